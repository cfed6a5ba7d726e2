package pki_test

import (
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func TestCAHashFollowsK3s(t *testing.T) {
	old, root := pkitest.Root("old"), pkitest.Root("root")
	middle := root.Sub("middle")
	signer, direct, cross := middle.Sub("signer"), root.Sub("direct"), old.Cross(root)
	for name, c := range map[string]struct {
		file  string
		shift time.Duration
		root  *x509.Certificate // nil if the whole file is hashed
	}{
		"one certificate":             {file: pkitest.Bundle(root)},
		"one, with a blank line":      {file: pkitest.Bundle(root) + "\n"},
		"a chain of three":            {file: pkitest.Bundle(signer, middle, root), root: root.Cert},
		"a chain with CRLF":           {file: strings.ReplaceAll(pkitest.Bundle(signer, middle, root), "\n", "\r\n"), root: root.Cert},
		"cross-signed, old root next": {file: pkitest.Bundle(direct, cross, old, root), root: root.Cert},
		"cross-signed, no new root":   {file: pkitest.Bundle(direct, cross, old), root: old.Cert},
		"self-signed first":           {file: pkitest.Bundle(root, old)},
		"not yet valid":               {file: pkitest.Bundle(direct, root), shift: -pki.Day},
	} {
		hashed := []byte(c.file)
		if c.root != nil {
			hashed = c.root.Raw
		}
		if got, err := pki.CAHash(c.file, time.Now().Add(c.shift)); got != fmt.Sprintf("%x", sha256.Sum256(hashed)) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestNothingOutlivesItsIssuer(t *testing.T) {
	now, key := time.Now(), pkitest.NewKey()
	root := pkitest.Must(pki.NewRoot("root", key, now, pki.Year))
	leaf := pkitest.Must(root.Issue(pki.Leaf{CommonName: "leaf", Validity: 2 * pki.Year}, key.Public(), now))
	if !leaf.NotAfter.Equal(root.Cert.NotAfter) {
		t.Errorf("the leaf ends at %v and its CA at %v", leaf.NotAfter, root.Cert.NotAfter)
	}
	_, err := root.Issue(pki.Leaf{Validity: time.Hour}, key.Public(), now.Add(2*pki.Year))
	pkitest.WantError(t, err, "expired")
}

func TestRenewalIsStableAndSpreadOverTheWindow(t *testing.T) {
	start, window := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), pki.DefaultRenewalWindow()
	var tenths [10]int
	for i := range 3000 {
		cert := &x509.Certificate{Raw: fmt.Append(nil, i), NotAfter: start.Add(10 * time.Hour)}
		due := window.RenewAt(cert, start)
		if !due.Equal(window.RenewAt(cert, start)) {
			t.Fatal("the moment moved between two calls")
		}
		tenths[due.Sub(start)/time.Hour]++
	}
	if tenths[5]+tenths[6]+tenths[7] != 3000 || min(tenths[5], tenths[6], tenths[7]) < 900 {
		t.Errorf("by tenth of life: %v", tenths)
	}
}

func TestJWKSDescribesTheKeysAsOpenSSLSeesThem(t *testing.T) {
	for algorithm, alg := range map[pki.Algorithm]string{pki.RSA2048: "RS256", pki.ECDSAP256: "ES256", pki.ECDSAP384: "ES384"} {
		key, text, _ := pki.NewKey(algorithm)
		var set struct {
			Keys []struct{ Kid, Alg, N, X, Y string }
		}
		if err := json.Unmarshal([]byte(pkitest.Must(pki.JWKS([]crypto.PublicKey{key.Public()}))), &set); err != nil {
			t.Fatal(err)
		}
		der := pkitest.Must(pkitest.OpenSSL(t, text.Reveal(), "pkey", "-pubout", "-outform", "DER"))
		sum, got := sha256.Sum256([]byte(der)), set.Keys[0]
		decode := func(s string) string { return string(pkitest.Must(base64.RawURLEncoding.DecodeString(s))) }
		numbers := decode(got.N) + decode(got.X) + decode(got.Y)
		if decode(got.Kid) != string(sum[:]) || got.Alg != alg || len(numbers) < 64 || !strings.Contains(der, numbers) {
			t.Errorf("%s: %+v", algorithm, got)
		}
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"10y": 3650 * pki.Day, "90d": 90 * pki.Day, "1.5d": 36 * time.Hour, "1y2d3h": 367*pki.Day + 3*time.Hour, "45m": 45 * time.Minute,
		"": 0, "10": 0, "0s": 0, "-1h": 0, "1w": 0, "101y": 0, "999999y": 0, "1d1y": 0, "10 y": 0,
	} {
		if got, err := pki.ParseDuration(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func FuzzParseDuration(f *testing.F) {
	f.Add("1y2d3h")
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := pki.ParseDuration(text); err == nil && (d <= 0 || pkitest.Must(pki.ParseDuration(d.String())) != d) {
			t.Errorf("%q gives %v", text, d)
		}
	})
}
