package pki_test

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// savedForms are ways in which people save and pass on a PEM file.
func savedForms(clean string) map[string]string {
	utf16 := []byte("\xff\xfe")
	for _, b := range []byte(strings.ReplaceAll(clean, "\n", "\r\n")) {
		utf16 = append(utf16, b, 0)
	}
	return map[string]string{
		"clean":            clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":              "\ufeff" + clean,
		"BOM on each file": strings.ReplaceAll(clean, "-----BEGIN", "\ufeff-----BEGIN"),
		"UTF-16":           string(utf16),
		"indented":         "  " + strings.ReplaceAll(clean, "\n", " \n\t  "),
		"one line":         strings.ReplaceAll(clean, "\n", " "),
		"no line breaks":   strings.ReplaceAll(clean, "\n", ""),
		"escaped":          string(pkitest.Must(json.Marshal(clean))),
		"bag attributes":   strings.ReplaceAll(clean, "-----BEGIN", "Bag Attributes\n    friendlyName: é\nsubject=CN = x\n-----BEGIN") + "regards",
		"base64":           base64.StdEncoding.EncodeToString([]byte(clean)) + "\n",
	}
}

func TestCleanPEMTakesFilesAsPeopleSaveThem(t *testing.T) {
	root := pkitest.Root("root")
	clean := pkitest.Bundle(root.Sub("issuing"), root) + pkitest.SEC1(root.Key)
	for name, text := range savedForms(clean) {
		if got, err := pki.CleanPEM(text); got != clean {
			t.Errorf("%s: differs from the clean file, error %v", name, err)
		}
	}
	trusted, err := pkitest.OpenSSL(t, pkitest.Bundle(root), "x509", "-addtrust", "serverAuth", "-text")
	if got, cleanErr := pki.CleanPEM(trusted); err != nil || got != pkitest.Bundle(root) {
		t.Errorf("OpenSSL's trusted certificate: %v, %v", err, cleanErr)
	}
}

func TestCleanPEMNeverSkipsADamagedBlock(t *testing.T) {
	good := pkitest.Bundle(pkitest.Root("root"))
	for want, text := range map[string]string{
		"no END line":        good[:200] + good,
		"no BEGIN line":      good + good[200:],
		"not base64":         good + strings.Replace(good, "\nM", "\n?", 1),
		"not its path":       "./ca.pem",
		"the limit is":       strings.Repeat(good, 1000),
		"pkcs7 -print_certs": pkitest.Block("PKCS7", []byte("x")),
	} {
		_, err := pki.CleanPEM(text)
		pkitest.WantError(t, err, want)
	}
}

func TestParseKeyTakesWhatOpenSSLWrites(t *testing.T) {
	for want, args := range map[string][]string{
		"*ecdsa.PrivateKey SEC1 with parameters": {"ecparam", "-genkey", "-name", "prime256v1"},
		"*ecdsa.PrivateKey PKCS#8":               {"genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-384"},
		"*rsa.PrivateKey PKCS#8":                 {"genpkey", "-algorithm", "RSA"},
		"*rsa.PrivateKey PKCS#1":                 {"genrsa", "-traditional", "2048"},
		"encrypted PKCS#8":                       {"genpkey", "-algorithm", "ed25519", "-aes128", "-pass", "pass:unused"},
		"encrypted PKCS#1":                       {"genrsa", "-traditional", "-aes128", "-passout", "pass:unused", "1024"},
	} {
		text := pkitest.Must(pkitest.OpenSSL(t, "", args...))
		key, err := pki.ParseKey(pki.NewSecret(pkitest.Must(pki.CleanPEM(text))))
		if strings.HasPrefix(want, "encrypted") {
			pkitest.WantError(t, err, "encrypted", "openssl pkey")
		} else if !strings.HasPrefix(want, fmt.Sprintf("%T ", key)) {
			t.Errorf("%s: got %T, %v", want, key, err)
		}
	}
}

func TestKubernetesVerifiesWithEveryKeyThatIsWritten(t *testing.T) {
	key := pkitest.NewKey()
	_, err := pki.ParsePublicKeys(pkitest.PKCS8(key))
	pkitest.WantError(t, err, "SEC1")
	if keys, err := pki.ParsePublicKeys(pkitest.Must(pki.EncodeKey(key)).Reveal()); err != nil || !pki.SameKey(keys[0], key.Public()) {
		t.Errorf("a re-encoded key does not verify: %v", err)
	}
	_, edwards, _ := ed25519.GenerateKey(nil)
	_, err = pki.EncodeKey(edwards)
	pkitest.WantError(t, err, "only RSA and ECDSA")
}

func TestCompactKeyIsLossless(t *testing.T) {
	_, rsaKey, _ := pki.NewKey(pki.RSA2048)
	if compact := pki.CompactKey(rsaKey); len(compact.Reveal())*4 > len(rsaKey.Reveal()) {
		t.Errorf("an RSA key shrank only to %d bytes", len(compact.Reveal()))
	}
	for _, text := range []string{rsaKey.Reveal(), "# note\n" + rsaKey.Reveal(), pkitest.SEC1(pkitest.NewKey()), ""} {
		if back, err := pki.ExpandKey(pki.CompactKey(pki.NewSecret(text))); back.Reveal() != text {
			t.Errorf("a key of %d bytes changed: %v", len(text), err)
		}
	}
}

func TestSecretNeverPrints(t *testing.T) {
	secret := pki.NewSecret("marker")
	holder := struct{ Open, hidden pki.Secret }{secret, secret}
	var out bytes.Buffer
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
		fmt.Fprintf(&out, verb+verb, secret, holder)
	}
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "a", secret, "b", holder)
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "a", secret, "b", holder)
	if strings.Contains(out.String(), "marker") {
		t.Error(out.String())
	}
}

func FuzzCleanPEM(f *testing.F) {
	root := pkitest.Root("root")
	for _, text := range savedForms(pkitest.Bundle(root) + pkitest.SEC1(root.Key)) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		clean, err := pki.CleanPEM(text)
		if err != nil || len(clean) > pki.MaxPEMSize {
			return
		}
		if again, err := pki.CleanPEM(clean); again != clean {
			t.Errorf("cleaning is not stable: %v", err)
		}
		if certs, err := pki.ParseCertificates(clean); err == nil && !strings.Contains(clean, pki.EncodeCertificates(certs[0])) {
			t.Error("a certificate does not encode as it was read")
		}
		_, _ = pki.ParseKey(pki.NewSecret(clean))
		_, _ = pki.ParsePublicKeys(clean)
	})
}

func FuzzExpandKey(f *testing.F) {
	_, key, _ := pki.NewKey(pki.RSA2048)
	f.Add(pki.CompactKey(key).Reveal())
	f.Add("rsa:AA==:")
	f.Fuzz(func(t *testing.T, text string) {
		expanded, err := pki.ExpandKey(pki.NewSecret(text))
		if err == nil && strings.HasPrefix(text, "rsa:") {
			if _, err := pki.ParseKey(expanded); err != nil {
				t.Errorf("expanded to no key: %v", err)
			}
		}
	})
}
