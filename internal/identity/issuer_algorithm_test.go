package identity_test

import (
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func pss(salt string, more ...string) []string {
	return append([]string{"-sigopt", "rsa_padding_mode:pss", "-sigopt", "rsa_pss_saltlen:" + salt}, more...)
}

func TestASignatureThatGoCannotVerifyIsNamed(t *testing.T) {
	rsaRoot := order{Name: "root", Key: pkitest.OpenSSLKey(t, "-algorithm", "RSA")}.Make(t)
	ecdsaRoot := order{Name: "root"}.Make(t)
	for want, request := range map[string]order{
		"RSA-PSS (SHA-256, with a salt of 222 bytes)": {Parent: rsaRoot, Signing: pss("max")},
		"RSA-PSS (SHA-384, with a salt of 32 bytes)":  {Parent: rsaRoot, Signing: pss("32", "-md", "sha384")},
		"RSA-PSS (SHA-1, with a salt of 20 bytes)":    {Parent: rsaRoot, Signing: pss("digest", "-md", "sha1")},
		"and MGF1 with SHA-1":                         {Parent: rsaRoot, Signing: pss("digest", "-sigopt", "rsa_mgf1_md:sha1")},
		"MD5":                                         {Parent: rsaRoot, Signing: []string{"-md", "md5"}},
		"signed with SHA-1":                           {Parent: rsaRoot, Signing: []string{"-md", "sha1"}},
		"RSA with SHA-224":                            {Parent: rsaRoot, Signing: []string{"-md", "sha224"}},
		"RSA with SHA3-256":                           {Parent: rsaRoot, Signing: []string{"-md", "sha3-256"}},
		"ECDSA with SHA-224":                          {Parent: ecdsaRoot, Signing: []string{"-md", "sha224"}},
	} {
		t.Run(want, func(t *testing.T) {
			request.Name = "middle"
			middle := request.Make(t)
			below := order{Name: "issuing", Parent: middle}.Make(t)
			expired := order{Name: "middle", Key: middle.Key, Parent: request.Parent, FromDay: -900, ToDay: -2}.Make(t)
			// OpenSSL finds nothing wrong, so the refusal has to say what Go does.
			pkitest.MustOpenSSL(t, middle.Cert, "verify", "-no-CApath", "-no-CAstore", "-CAfile", pkitest.TempFile(t, request.Parent.Cert))

			wantSameRefusal(t, export{middle, request.Parent}, middle.Key, `"CN=middle"`, want, "reissued")
			wantSameRefusal(t, export{below, middle, expired, request.Parent}, below.Key, `"CN=middle"`, want)
		})
	}
}

func TestAKeyThatGoCannotUseIsNamed(t *testing.T) {
	dsaParameters := pkitest.TempFile(t, pkitest.OpenSSLKey(t, "-genparam", "-algorithm", "DSA", "-pkeyopt", "dsa_paramgen_bits:1024"))
	for want, args := range map[string][]string{
		"RSA-PSS":     {"-algorithm", "RSA-PSS"},
		"Ed448":       {"-algorithm", "ED448"},
		"DSA":         {"-paramfile", dsaParameters},
		"512-bit RSA": {"-algorithm", "RSA", "-pkeyopt", "rsa_keygen_bits:512"},
	} {
		t.Run(want, func(t *testing.T) {
			root := order{Name: "root", Key: pkitest.OpenSSLKey(t, args...)}.Make(t)
			issuing := order{Name: "issuing", Parent: root}.Make(t)
			wantSameRefusal(t, export{issuing, root}, issuing.Key, `"CN=root"`, want, "key")
			wantSameRefusal(t, export{root}, root.Key, want, "key")
		})
	}
}

func TestSignaturesThatGoVerifiesAreAccepted(t *testing.T) {
	rsaKey := pkitest.OpenSSLKey(t, "-algorithm", "RSA")
	// Nobody verifies a root's own signature, so any algorithm will do there.
	rsaRoot := order{Name: "root", Key: rsaKey, Signing: pss("max")}.Make(t)
	edwardsRoot := order{Name: "root", Key: pkitest.OpenSSLKey(t, "-algorithm", "ED25519")}.Make(t)
	for name, request := range map[string]order{
		"PSS with SHA-256": {Parent: rsaRoot, Signing: pss("digest")},
		"PSS with SHA-512": {Parent: rsaRoot, Signing: pss("digest", "-md", "sha512")},
		"Ed25519":          {Parent: edwardsRoot},
	} {
		request.Name = "issuing"
		issuing := request.Make(t)
		roots, notices, err := createUnder(pemOf(request.Parent, issuing), issuing.Key)
		if err != nil || len(notices) > 0 {
			t.Fatalf("%s: error %v, warnings %v", name, err, notices)
		}
		if !accepts(t, request.Parent.Cert, roots, identity.PurposeServer) {
			t.Errorf("%s: the company's root does not verify servers", name)
		}
	}
}
