package interop

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/issuer/kms"
	vaultissuer "github.com/k3spki/terraform-provider-k3spki/internal/issuer/vault"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/secretsmanager"
	api "github.com/k3spki/terraform-provider-k3spki/internal/vault"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/vault"
)

// A signer is an issuer, and the chain that its company hands out.
type signer struct {
	name   string
	issuer *identity.Issuer
	chain  string
}

// useAWS points the SDK in this process at an empty account.
func useAWS(t *testing.T) *moto.Proxy {
	aws := moto.New(t)
	none := filepath.Join(t.TempDir(), "none")
	for _, variable := range append(aws.Env(), "AWS_CONFIG_FILE="+none, "AWS_SHARED_CREDENTIALS_FILE="+none, "AWS_PROFILE=", "AWS_SESSION_TOKEN=") {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	t.Setenv("AWS_ENDPOINT_URL_KMS", aws.URL)
	t.Setenv("AWS_ENDPOINT_URL_STS", aws.URL)
	return aws
}

func remoteSigner(name, chain string, remote pki.Issuer) signer {
	return signer{name: name, chain: chain, issuer: pkitest.Must(identity.ParseRemoteIssuer(chain, remote, nil))}
}

// kmsChain makes a key and has a new company root certify it.
func kmsChain(aws *moto.Proxy, region, spec string) (arn, chain string) {
	arn, key := aws.SigningKey(region, spec)
	root := pkitest.Root("root above " + spec)
	return arn, root.Certify("KMS issuing CA", key) + pkitest.Bundle(root)
}

func kmsSigner(aws *moto.Proxy, spec string) signer {
	arn, chain := kmsChain(aws, moto.Region, spec)
	return remoteSigner("KMS "+spec, chain, pkitest.Must(kms.New(kms.Config{KeyID: arn})))
}

func vaultSigner(t *testing.T, server *vault.Server) signer {
	mount, chain := server.MountPKI(t)
	server.Setenv(t, server.Token(t, vault.SigningPolicy(mount)))
	return remoteSigner("Vault", chain, pkitest.Must(vaultissuer.New(mount, api.Config{})))
}

func (s site) applyCAs(t *testing.T, number, roots int, by signer) (ledger.Outcome, error) {
	request := identity.NewCARequest("prod", identity.K3s)
	request.Generation = number
	request.RootGeneration = roots
	request.RetireBefore = max(1, roots-2)
	request.Issuer = by.issuer
	return s.ledger.Apply(t.Context(), request, nil)
}

// serverBundle applies a generation of the CAs alone, and returns the server CA's file.
func (s site) serverBundle(t *testing.T, number, roots int, by signer) string {
	t.Helper()
	outcome, err := s.applyCAs(t, number, roots, by)
	if err != nil {
		t.Fatalf("generation %d with %s: %v", number, by.name, err)
	}
	bundle := pkitest.Must(identity.As[*identity.Roots](outcome.Record)).Trust().Bundle()
	if by.issuer != nil {
		certs := pkitest.Must(pki.ParseCertificates(by.chain))
		wantVerified(t, by.name+", with the company's root alone", pki.EncodeCertificates(certs[len(certs)-1]), bundle)
	}
	return bundle
}

// wantVerified has a strict OpenSSL verify the first certificate of sent.
func wantVerified(t *testing.T, what, trusted, sent string) {
	t.Helper()
	trustedFile := filepath.Join(t.TempDir(), "trusted")
	sentFile := filepath.Join(t.TempDir(), "sent")
	put(t, trustedFile, trusted)
	put(t, sentFile, sent)
	out, err := pkitest.OpenSSL(t, "", "verify", "-x509_strict", "-no-CApath", "-no-CAstore", "-CAfile", trustedFile, "-untrusted", sentFile, sentFile)
	if err != nil {
		t.Errorf("%s: %s", what, out)
	}
}

func TestIssuersThatKeepTheirKeys(t *testing.T) {
	aws := useAWS(t)
	server := vault.Start(t, vault.Options{TLS: true})
	inVault := vaultSigner(t, server)
	inKMS := kmsSigner(aws, "ECC_NIST_P256")

	t.Run("no rotation fails a request", func(t *testing.T) {
		s := newSite(t)
		var old string
		for _, g := range []generation{
			{number: 1, roots: 1, retireBefore: 1, issuer: inVault.issuer},
			{number: 2, roots: 1, retireBefore: 1, issuer: inVault.issuer},
			{number: 3, roots: 3, retireBefore: 1, issuer: inKMS.issuer},
			{number: 4, roots: 3, retireBefore: 3, issuer: inKMS.issuer},
			{number: 5, roots: 5, retireBefore: 3, issuer: inVault.issuer},
		} {
			s.apply(t, g)
			next := s.install(t)
			if old != "" {
				t.Run(fmt.Sprint("generation ", g.number), func(t *testing.T) { checkOverlap(t, old, next) })
			}
			old = next
		}
	})

	t.Run("every move", func(t *testing.T) {
		root := pkitest.Root("company")
		local := signer{name: "a local key", chain: pkitest.Bundle(root)}
		local.issuer = pkitest.Must(identity.ParseIssuer(local.chain, pki.NewSecret(pkitest.PKCS8(root.Key)), nil))
		all := []signer{inVault, inKMS, local, {name: "self-made roots"}}
		for _, from := range all {
			for _, to := range all {
				s := newSite(t)
				first := s.serverBundle(t, 1, 1, from)
				second := s.serverBundle(t, 2, 2, to)
				wantVerified(t, from.name+" to "+to.name+", old clients", first, second)
				wantVerified(t, from.name+" to "+to.name+", old servers", second, first)
			}
		}
	})

	t.Run("each type of KMS key", func(t *testing.T) {
		for _, spec := range []string{"ECC_NIST_P384", "ECC_NIST_P521", "RSA_2048"} {
			newSite(t).serverBundle(t, 1, 1, kmsSigner(aws, spec))
		}
	})

	t.Run("KMS follows the AWS settings", func(t *testing.T) {
		arn, chain := kmsChain(aws, "eu-west-1", "ECC_NIST_P256")
		aws.DoKMS("eu-west-1", "CreateAlias", map[string]any{"AliasName": "alias/issuing", "TargetKeyId": arn})
		role := &secretsmanager.AssumeRole{RoleARN: "arn:aws:iam::" + aws.Account + ":role/pki"}
		for _, config := range []kms.Config{
			{KeyID: arn, Region: "us-west-2"},
			{KeyID: "alias/issuing", Region: "eu-west-1"},
			{KeyID: arn, AssumeRole: role},
		} {
			aws.ResetCalls()
			newSite(t).serverBundle(t, 1, 1, remoteSigner("KMS", chain, pkitest.Must(kms.New(config))))
			calls := aws.Calls()
			last := calls[len(calls)-1]
			assumed := last.AccessKey != "testing"
			if last.Action != "Sign" || last.Region != "eu-west-1" || assumed != (config.AssumeRole != nil) {
				t.Errorf("%+v ended in %+v", config, last)
			}
		}
	})

	t.Run("an unusable signer is explained", func(t *testing.T) {
		refuses := func(chain string, remote pki.Issuer, want ...string) {
			t.Helper()
			_, err := newSite(t).applyCAs(t, 1, 1, remoteSigner("", chain, remote))
			pkitest.WantError(t, err, want...)
		}
		kmsKey := func(id string) pki.Issuer { return pkitest.Must(kms.New(kms.Config{KeyID: id})) }
		otherKey, _ := aws.SigningKey(moto.Region, "ECC_NIST_P256")
		encrypting := aws.DoKMS(moto.Region, "CreateKey", map[string]any{"KeyUsage": "ENCRYPT_DECRYPT", "KeySpec": "RSA_2048"})
		refuses(inKMS.chain, kmsKey(otherKey), "does not match")
		refuses(inKMS.chain, kmsKey("alias/absent"), "check kms_key_id")
		refuses(inKMS.chain, kmsKey(fmt.Sprint(encrypting["KeyMetadata"].(map[string]any)["KeyId"])), "SIGN_VERIFY")
		aws.Inject(moto.Rule{Action: "GetPublicKey", Times: 1, Fault: moto.Fail(http.StatusBadRequest, "DisabledException", "It is disabled.")})
		refuses(inKMS.chain, kmsKey(otherKey), "enable the key")
		aws.Inject(moto.Rule{Action: "GetPublicKey", Fault: moto.Drop})
		refuses(inKMS.chain, kmsKey(otherKey), "the network")

		mountAt := func(address string) pki.Issuer { return pkitest.Must(vaultissuer.New(address, api.Config{Backoff: 1})) }
		mount, chain := server.MountPKI(t)
		empty := vault.Name("empty")
		server.Call(t, http.MethodPost, "sys/mounts/"+empty, vault.Fields{"type": "pki"}, nil)
		refuses(inVault.chain, mountAt(mount), "does not match")
		refuses(chain, mountAt(mount+"/"), "permission denied", `"update" on "`+mount+`/root/sign-intermediate"`)
		for _, wrong := range []string{"absent", empty, server.MountKV(t)} {
			refuses(chain, mountAt(wrong), "check that a PKI engine is mounted there")
		}
		tokenFile := filepath.Join(t.TempDir(), "token")
		put(t, tokenFile, server.Token(t, vault.SigningPolicy(mount)))
		newSite(t).serverBundle(t, 1, 1, remoteSigner("Vault", chain, mountAt(mount+"?token_file="+tokenFile)))
		hangsUp := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
		defer hangsUp.Close()
		refuses(chain, mountAt(mount+"?address="+hangsUp.URL), "that Vault runs")
		server.Seal(t)
		refuses(chain, mountAt(mount), "vault operator unseal")
	})
}
