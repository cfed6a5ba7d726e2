package pki_test

import (
	"encoding/base64"
	"encoding/pem"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func derOf(text string) []byte {
	block, _ := pem.Decode([]byte(text))
	return block.Bytes
}

func TestCleanPEMUnpacksPKCS7UnderAnyLabel(t *testing.T) {
	root := pkitest.Root("root")
	chain := pkitest.Bundle(root.Sub("issuing"), root)
	der := derOf(pkitest.OpenSSLPKCS7(t, chain))
	for _, label := range []string{"PKCS7", "CMS", "CERTIFICATE", "PKCS #7 SIGNED DATA", "CERTIFICATE CHAIN"} {
		for form, text := range savedForms(pkitest.Block(label, der)) {
			if got, err := pki.CleanPEM(text); got != chain {
				t.Errorf("%s, %s: the certificates differ, error %v", label, form, err)
			}
		}
	}
	if got, err := pki.CleanPEM(base64.StdEncoding.EncodeToString(der)); got != chain {
		t.Errorf("base64 with no label: the certificates differ, error %v", err)
	}
	other := pkitest.Bundle(pkitest.Root("other"))
	if got, err := pki.CleanPEM(other + pkitest.Block("PKCS7", der) + other); got != other+chain+other {
		t.Errorf("between plain certificates: the certificates differ, error %v", err)
	}
}

// signedMessage is PKCS#7 with content and a signature around the certificate.
func signedMessage(t *testing.T, signer pkitest.CA, args ...string) []byte {
	t.Helper()
	command := []string{
		"cms", "-sign", "-nodetach", "-outform", "PEM",
		"-signer", pkitest.TempFile(t, pkitest.Bundle(signer)),
		"-inkey", pkitest.TempFile(t, pkitest.SEC1(signer.Key)),
	}
	return derOf(pkitest.MustOpenSSL(t, "message", append(command, args...)...))
}

func TestCleanPEMUnpacksASignedMessage(t *testing.T) {
	root := pkitest.Root("root")
	if got, err := pki.CleanPEM(pkitest.Block("CMS", signedMessage(t, root))); got != pkitest.Bundle(root) {
		t.Errorf("the certificates differ, error %v", err)
	}
}

func TestUnreadablePKCS7IsCalledPKCS7(t *testing.T) {
	root := pkitest.Root("root")
	der := derOf(pkitest.OpenSSLPKCS7(t, pkitest.Bundle(root)))
	streamed := pkitest.Block("CERTIFICATE", signedMessage(t, root, "-stream"))

	for _, text := range []string{streamed, pkitest.Block("CERTIFICATE", der[:len(der)/2])} {
		_, err := pki.CleanPEM(text)
		pkitest.WantError(t, err, "PKCS#7", "openssl pkcs7 -print_certs")
	}
	_, err := pki.CleanPEM(pkitest.Block("PKCS7", signedMessage(t, root, "-nocerts")))
	pkitest.WantError(t, err, "PKCS#7", "no certificates")

	// The command that the error names has to work.
	converted := pkitest.MustOpenSSL(t, streamed, "pkcs7", "-print_certs")
	if got, err := pki.CleanPEM(converted); got != pkitest.Bundle(root) {
		t.Errorf("after conversion the certificates differ, error %v", err)
	}
}

func FuzzPKCS7(f *testing.F) {
	root := pkitest.Root("root")
	f.Add(derOf(pkitest.OpenSSLPKCS7(f, pkitest.Bundle(root.Sub("issuing"), root))))
	f.Fuzz(func(t *testing.T, der []byte) {
		clean, err := pki.CleanPEM(pkitest.Block("PKCS7", der))
		if err != nil || len(clean) > pki.MaxPEMSize {
			return
		}
		if again, err := pki.CleanPEM(clean); again != clean {
			t.Errorf("cleaning is not stable: %v", err)
		}
		for block, rest := pem.Decode([]byte(clean)); block != nil; block, rest = pem.Decode(rest) {
			if block.Type != "CERTIFICATE" || !strings.Contains(string(der), string(block.Bytes)) {
				t.Errorf("a %s block is not a certificate from the input", block.Type)
			}
		}
	})
}
