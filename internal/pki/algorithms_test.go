package pki_test

import (
	"crypto/x509"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// FuzzAlgorithmChecks holds the checks against Go's own verifier.
func FuzzAlgorithmChecks(f *testing.F) {
	key := pkitest.OpenSSLKey(f, "-algorithm", "RSA")
	for _, signing := range [][]string{
		nil,
		{"-md", "sha224"},
		{"-sigopt", "rsa_padding_mode:pss", "-sigopt", "rsa_pss_saltlen:max"},
	} {
		root := pkitest.OpenSSLRequest{Name: "root", Key: key, Signing: signing}.Make(f)
		f.Add(derOf(root.Cert))
	}
	f.Fuzz(func(t *testing.T, der []byte) {
		cert, err := x509.ParseCertificate(der)
		if err != nil {
			return
		}
		refusal := pki.CheckSignatureAlgorithm(cert)
		if refusal != nil && cert.CheckSignatureFrom(cert) == nil {
			t.Errorf("Go verifies a certificate that %v", refusal)
		}
		if refusal == nil && cert.SignatureAlgorithm == x509.UnknownSignatureAlgorithm {
			t.Error("an unknown signature algorithm passed")
		}
		if pki.CheckKeyAlgorithm(cert) == nil && cert.PublicKey == nil {
			t.Error("an unknown kind of key passed")
		}
	})
}
