package identity_test

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func issuerOf(chain ...pkitest.CA) *identity.Issuer {
	return pkitest.Must(identity.ParseIssuer(pkitest.Bundle(chain...), pki.NewSecret(pkitest.PKCS8(chain[0].Key)), nil))
}

func under(issuer *identity.Issuer, request identity.CARequest) identity.CARequest {
	request.Issuer = issuer
	return request
}

func TestIssuerSignsTheServerCAAlone(t *testing.T) {
	root := pkitest.Root("company", pkitest.PathLength(2))
	issuing := root.Sub("issuing", pkitest.PathLength(1))
	shuffled := "\ufeff" + strings.ReplaceAll(pkitest.Bundle(root, issuing, root), "\n", "\r\n")
	issuer := pkitest.Must(identity.ParseIssuer(shuffled, pki.NewSecret(pkitest.SEC1(issuing.Key)), nil))

	first := step[*identity.Roots](t, under(issuer, caRequest(1, 1, 1)), nil)
	second := step[*identity.Roots](t, under(issuerOf(issuing, root), caRequest(2, 1, 1)), first)
	wantMutualTrust(t, first, second, identity.PurposeServer)
	for _, roots := range []*identity.Roots{first, second} {
		if !strings.HasSuffix(roots.Trust().Bundle(), pkitest.Bundle(issuing, root)) || roots.CAHash != pki.Fingerprint(root.Cert) {
			t.Errorf("generation %d does not end in the issuer's chain", roots.Generation)
		}
		if !accepts(t, pkitest.Bundle(root), roots, identity.PurposeServer) || accepts(t, pkitest.Bundle(root), roots, identity.PurposeClient) {
			t.Errorf("generation %d: the company's root should vouch for servers and no clients", roots.Generation)
		}
		if strings.Contains(string(pkitest.Must(identity.Encode(roots))), strings.Split(pkitest.SEC1(issuing.Key), "\n")[1]) {
			t.Error("the issuer's key is stored")
		}
	}

	keyless := pkitest.Must(identity.ParseIssuer(shuffled, pki.Secret{}, nil))
	step[*identity.Roots](t, under(keyless, caRequest(1, 1, 1)), first)
	wantRefusal(t, under(keyless, caRequest(2, 1, 1)), first, "issuer", "Set private_key_pem_wo")
	wantRefusal(t, caRequest(2, 1, 1), first, "issuer", "root_generation to 2")
}

func TestMovingBetweenIssuers(t *testing.T) {
	root, other := pkitest.Root("company"), pkitest.Root("acquirer")
	stored := step[*identity.Roots](t, caRequest(1, 1, 1), nil)
	for i, c := range []struct {
		chain   []pkitest.CA
		newHash bool
	}{
		{[]pkitest.CA{root.Sub("a"), root}, true},
		{[]pkitest.CA{root.Sub("b"), root}, false},
		{[]pkitest.CA{other}, true},
		{nil, true},
	} {
		request := caRequest(i+2, i+2, i+1)
		if c.chain != nil {
			request.Issuer = issuerOf(c.chain...)
		}
		next := step[*identity.Roots](t, request, stored)
		wantMutualTrust(t, stored, next, identity.PurposeServer)
		if c.chain != nil && !accepts(t, pkitest.Bundle(c.chain[len(c.chain)-1]), next, identity.PurposeServer) {
			t.Errorf("step %d: the company's root alone does not verify servers", i)
		}
		if (next.CAHash != stored.CAHash) != c.newHash || next.Change.NewHash != c.newHash {
			t.Errorf("step %d: want a new hash: %v", i, c.newHash)
		}
		if summary, _ := next.Describe(); i > 0 && strings.Contains(summary, "company's current root stays valid") != (c.chain != nil) {
			t.Errorf("step %d: %s", i, summary)
		}
		stored = next
	}
}

func TestUnusableIssuersAreRefusedWithTheReason(t *testing.T) {
	root, tight := pkitest.Root("company"), pkitest.Root("tight", pkitest.PathLength(1))
	with := func(edit pkitest.Edit) []pkitest.CA { return []pkitest.CA{root.Sub("issuing", edit), root} }
	nameless := pkitest.CA{Cert: new(*root.Cert), Key: root.Key}
	nameless.Cert.SubjectKeyId = nil
	for want, chain := range map[string][]pkitest.CA{
		"path length 0": with(pkitest.PathLength(0)),
		"path length 1": {tight.Sub("issuing"), tight},
		"CA:TRUE":       with(func(c *x509.Certificate) { c.IsCA = false }),
		"keyCertSign":   with(func(c *x509.Certificate) { c.KeyUsage = 0 }),
		"expired on":    with(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Hour) }),
		"critical extension 1.2.3": with(func(c *x509.Certificate) {
			c.ExtraExtensions = []pkix.Extension{{Id: []int{1, 2, 3}, Critical: true, Value: []byte{5, 0}}}
		}),
		"signed with SHA-1":           with(func(c *x509.Certificate) { c.SignatureAlgorithm = x509.ECDSAWithSHA1 }),
		"valid only from":             with(func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Hour) }),
		"incompatible key usage":      with(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} }),
		"not authorized to sign":      with(func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"example.com"} }),
		"no authority key identifier": {nameless.Sub("issuing"), root},
	} {
		wantRefusal(t, under(issuerOf(chain...), caRequest(1, 1, 1)), nil, "issuer", want)
	}
	wantRefusal(t, under(issuerOf(root), identity.NewCARequest("prod", identity.K0s)), nil, "issuer", "self-signed")

	issuing := root.Sub("issuing")
	for want, c := range map[string]struct{ certificates, key string }{
		`lacks "CN=company"`:  {pkitest.Bundle(issuing), pkitest.SEC1(issuing.Key)},
		"exactly one chain":   {pkitest.Bundle(issuing, root, tight), pkitest.SEC1(issuing.Key)},
		"does not match":      {pkitest.Bundle(issuing, root), pkitest.SEC1(tight.Key)},
		"holds a private key": {pkitest.Bundle(root) + pkitest.SEC1(root.Key), pkitest.SEC1(root.Key)},
		"is encrypted":        {pkitest.Bundle(root), pkitest.Block("ENCRYPTED PRIVATE KEY", []byte("x"))},
	} {
		_, err := identity.ParseIssuer(c.certificates, pki.NewSecret(c.key), nil)
		pkitest.WantError(t, err, want)
	}
}

func TestIssuerWarnings(t *testing.T) {
	root := pkitest.Root("company", func(c *x509.Certificate) { c.NotAfter = time.Now().Add(2 * pki.Year) })
	issuing, at := root.Sub("issuing"), now()
	issuer := pkitest.Must(identity.ParseIssuer(pkitest.Bundle(issuing, root), pki.NewSecret(pkitest.SEC1(issuing.Key)), []identity.Purpose{"server", "client"}))
	request := under(issuer, caRequest(1, 1, 1))
	_, record, err := identity.Next(request, nil, at)
	if err != nil {
		t.Fatal(err)
	}
	if signer, _, _ := reread[*identity.Roots](t, record).CA().Signer("server"); !signer.Cert.NotAfter.Equal(root.Cert.NotAfter) {
		t.Errorf("the CA ends at %v, and the root above its issuer at %v", signer.Cert.NotAfter, root.Cert.NotAfter)
	}
	if got := request.Advise(record, at.Now); len(got) != 2 || !strings.Contains(got[0].Title, "capped") || !strings.Contains(got[1].Title, "administrators") {
		t.Errorf("warnings when made: %v", got)
	}
	if got := request.Advise(record, at.Now.Add(time.Hour)); len(got) != 0 {
		t.Errorf("warnings in a later plan: %v", got)
	}
}

func FuzzParseIssuer(f *testing.F) {
	root := pkitest.Root("company")
	issuing := root.Sub("issuing")
	f.Add(pkitest.Bundle(root, issuing), pkitest.SEC1(issuing.Key))
	f.Fuzz(func(t *testing.T, certificates, key string) {
		issuer, err := identity.ParseIssuer(certificates, pki.NewSecret(key), nil)
		if err != nil {
			return
		}
		if _, record, err := identity.Next(under(issuer, caRequest(1, 1, 1)), nil, now()); err == nil {
			reread[*identity.Roots](t, record)
		}
	})
}
