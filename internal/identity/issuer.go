package identity

import (
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// maxIssuerCertificates bounds the work of sorting a chain.
const maxIssuerCertificates = 16

// Issuer is a company's CA. Its key signs, and is never stored.
type Issuer struct {
	// chain runs from the issuing certificate to the root.
	chain    []*x509.Certificate
	key      crypto.Signer
	purposes []Purpose
}

func refuseIssuer(format string, args ...any) error {
	return Refuse("issuer", "The issuer cannot serve this cluster", format, args...)
}

// ParseIssuer reads a company CA as people export it: the issuing certificate
// and its chain up to the root, in any order. key may be empty as long as
// nothing is to be signed. No purposes means the server CA alone.
func ParseIssuer(certificates string, key pki.Secret, purposes []Purpose) (*Issuer, error) {
	if len(purposes) == 0 {
		purposes = []Purpose{PurposeServer}
	}
	issuer := &Issuer{purposes: sortedSet(purposes)}
	certs, err := readIssuerCertificates(certificates)
	if err != nil {
		return nil, refuseIssuer("certificate_pem: %v.", err)
	}
	if !key.IsZero() {
		issuer.key, err = readIssuerKey(key)
		if err != nil {
			return nil, refuseIssuer("private_key_pem_wo: %v.", err)
		}
	}
	issuer.chain, err = sortChain(certs)
	if err != nil {
		return nil, err
	}
	issuing := issuer.chain[0]
	if issuer.key != nil && !pki.SameKey(issuer.key.Public(), issuing.PublicKey) {
		return nil, refuseIssuer("private_key_pem_wo does not match the issuing certificate, %q. "+
			"Give that certificate's key, or take it out of certificate_pem if a CA above it is to sign.", issuing.Subject)
	}
	return issuer, nil
}

// sortChain orders certs from the issuing certificate up to the root. The
// issuing certificate is the one that signed none of the others.
func sortChain(certs []*x509.Certificate) ([]*x509.Certificate, error) {
	var issuing []*x509.Certificate
	for _, candidate := range certs {
		isChild := func(cert *x509.Certificate) bool { return cert != candidate && pki.Issued(candidate, cert) }
		if !slices.ContainsFunc(certs, isChild) {
			issuing = append(issuing, candidate)
		}
	}
	if len(issuing) != 1 {
		return nil, refuseIssuer("certificate_pem does not hold exactly one chain. " +
			"Give the issuing certificate and every certificate above it up to the root, and no others.")
	}
	chain := pki.Chain(slices.Concat(issuing, certs))
	top := chain[len(chain)-1]
	if !pki.SelfIssued(top) {
		return nil, refuseIssuer("certificate_pem lacks %q, which signed %q. "+
			"k3s needs the chain up to a self-signed root; add the missing certificates.", top.Issuer, top.Subject)
	}
	return chain, nil
}

func readIssuerCertificates(text string) ([]*x509.Certificate, error) {
	clean, err := pki.CleanPEM(text)
	if err != nil {
		return nil, err
	}
	if pki.HasPrivateKey(clean) {
		return nil, errors.New("it holds a private key, which state and plans would keep; give the key only as private_key_pem_wo")
	}
	parsed, err := pki.ParseCertificates(clean)
	if err != nil {
		return nil, err
	}
	var certs []*x509.Certificate
	for _, cert := range parsed {
		if !pki.Contains(certs, cert) {
			certs = append(certs, cert)
		}
		if len(certs) > maxIssuerCertificates {
			return nil, fmt.Errorf("it holds more than %d certificates; give only the issuer's chain", maxIssuerCertificates)
		}
	}
	return certs, nil
}

func readIssuerKey(text pki.Secret) (crypto.Signer, error) {
	clean, err := pki.CleanPEM(text.Reveal())
	if err != nil {
		return nil, err
	}
	return pki.ParseKey(pki.NewSecret(clean))
}

func (i *Issuer) ca() pki.CA { return pki.CA{Cert: i.chain[0], Key: i.key} }

// remaining is how long from now the whole chain is valid. A company's
// intermediate may well outlive its root.
func (i *Issuer) remaining(now time.Time) time.Duration {
	_, end := pki.Window(i.chain)
	return end.Sub(now)
}

// signs reports whether the issuer signs purpose's CA. i may be nil.
func (i *Issuer) signs(purpose Purpose) bool {
	return i != nil && slices.Contains(i.purposes, purpose)
}

// issuerID is what a record stores of its issuer, so that a change is noticed.
type issuerID struct {
	Fingerprints []string  `json:"fingerprints"`
	Purposes     []Purpose `json:"purposes"`
}

// id returns nil for a nil Issuer.
func (i *Issuer) id() *issuerID {
	if i == nil {
		return nil
	}
	id := &issuerID{Purposes: i.purposes}
	for _, cert := range i.chain {
		id.Fingerprints = append(id.Fingerprints, pki.Fingerprint(cert))
	}
	return id
}

func (id *issuerID) equal(other *issuerID) bool {
	if id == nil || other == nil {
		return id == other
	}
	return slices.Equal(id.Fingerprints, other.Fingerprints) && slices.Equal(id.Purposes, other.Purposes)
}

func (id *issuerID) String() string {
	if id == nil {
		return "no issuer"
	}
	return fmt.Sprintf("an issuer above %v whose chain has the SHA-256 fingerprints %.12s", id.Purposes, id.Fingerprints)
}
