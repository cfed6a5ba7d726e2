package acceptance

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"testing"
	"time"
)

type certificate = x509.Certificate

// An authority is a CA that a test made, without the product.
type authority struct {
	cert *certificate
	key  crypto.Signer
}

func newKey(t *testing.T) *ecdsa.PrivateKey {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	return key
}

// newAuthority makes a CA, self-signed if parent is nil. edit may be nil.
func newAuthority(t *testing.T, name string, key crypto.Signer, parent *authority, edit func(*certificate)) *authority {
	t.Helper()
	template := &certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-48 * time.Hour), NotAfter: time.Now().AddDate(15, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	if edit != nil {
		edit(template)
	}
	if parent == nil {
		parent = &authority{template, key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.cert, key.Public(), parent.key)
	must(t, err)
	cert, err := x509.ParseCertificate(der)
	must(t, err)
	return &authority{cert, key}
}

func encodePEM(label string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}

func (a *authority) pem() string { return encodePEM("CERTIFICATE", a.cert.Raw) }

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func pkcs8(t *testing.T, key crypto.Signer) string {
	t.Helper()
	der, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	return encodePEM("PRIVATE KEY", der)
}

func sec1(t *testing.T, key crypto.Signer) string {
	t.Helper()
	der, err := x509.MarshalECPrivateKey(key.(*ecdsa.PrivateKey))
	must(t, err)
	return encodePEM("EC PRIVATE KEY", der)
}

// A company is a root and an issuing CA, and the two files that it hands out.
type company struct {
	root, issuing *authority
	chain, key    string
}

func newCompany(t *testing.T, editIssuing, editRoot func(*certificate)) company {
	t.Helper()
	root := newAuthority(t, "Example Root", newKey(t), nil, editRoot)
	issuing := newAuthority(t, "Example Issuing CA", newKey(t), root, editIssuing)
	return company{root, issuing, issuing.pem() + root.pem(), pkcs8(t, issuing.key)}
}

func (c company) with(chain, key string) company {
	c.chain, c.key = chain, key
	return c
}

// save writes the files that issuer refers to.
func (c company) save(s *stack) { c.saveAs(s, "company") }

func (c company) saveAs(s *stack, name string) {
	s.WriteFile(name+"-chain.pem", c.chain)
	s.WriteFile(name+"-key.pem", c.key)
}

func issuer(more string) string { return issuerFrom("company", more) }

func issuerFrom(name, more string) string {
	return fmt.Sprintf("issuer = {\ncertificate_pem = file(\"%[1]s-chain.pem\")\nprivate_key_pem_wo = file(\"%[1]s-key.pem\")\n%s\n}", name, more)
}
