package identity

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// maxIssuerCertificates bounds the work of finding the chains in a file.
const maxIssuerCertificates = 16

// Issuer is a company's CA. Its key signs, and is never stored.
type Issuer struct {
	key      crypto.Signer
	purposes []Purpose
	// certs holds all that the user gave.
	certs []*x509.Certificate
	// candidates holds every chain through certs, best first.
	candidates []issuerChain
	// chain is the one in use. It starts as the best candidate, and is settled
	// by withStoredChain or withUsableChain.
	chain issuerChain
}

func refuseIssuer(format string, args ...any) error {
	return Refuse("issuer", "The issuer cannot serve this cluster", format, args...)
}

// ParseIssuer reads a company CA as people export it: the issuing certificate
// and its chain up to the root, in any order, perhaps with renewed, expired and
// cross-signed copies. key may be empty as long as nothing is to be signed. No
// purposes means the server CA alone.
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
	issuing, err := issuingCertificates(certs, issuer.key)
	if err != nil {
		return nil, err
	}
	if issuer.key != nil {
		issuing, err = certificatesOfKey(issuing, issuer.key)
		if err != nil {
			return nil, err
		}
	}
	issuer.certs = certs
	issuer.candidates = findChains(issuing, certs)
	issuer.chain = issuer.candidates[0]
	if !issuer.chain.complete() {
		return nil, refuseIncomplete(issuer.chain, certs)
	}
	return issuer, nil
}

// certificatesOfKey picks from issuing those that key belongs to. A CA that was
// renewed with a new key has others under the same name.
func certificatesOfKey(issuing []*x509.Certificate, key crypto.Signer) ([]*x509.Certificate, error) {
	matching := holdingKey(issuing, key)
	if len(matching) == 0 {
		return nil, refuseIssuer("private_key_pem_wo does not match the issuing certificate, %q. "+
			"Give that certificate's key, or take it out of certificate_pem if a CA above it is to sign. "+
			"If a CA below it is to sign, add the certificate of that CA.", issuing[0].Subject)
	}
	return matching, nil
}

// holdingKey returns those of certs that hold key's public half. key may be nil.
func holdingKey(certs []*x509.Certificate, key crypto.Signer) []*x509.Certificate {
	if key == nil {
		return nil
	}
	var matching []*x509.Certificate
	for _, cert := range certs {
		if pki.SameKey(key.Public(), cert.PublicKey) {
			matching = append(matching, cert)
		}
	}
	return matching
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
	// Not even an error may depend on the order of the file.
	slices.SortFunc(certs, func(a, b *x509.Certificate) int { return bytes.Compare(a.Raw, b.Raw) })
	return certs, nil
}

func readIssuerKey(text pki.Secret) (crypto.Signer, error) {
	clean, err := pki.CleanPEM(text.Reveal())
	if err != nil {
		return nil, err
	}
	return pki.ParseKey(pki.NewSecret(clean))
}

func (i *Issuer) withChain(chain issuerChain) *Issuer {
	next := *i
	next.chain = chain
	return &next
}

// withStoredChain returns i with the chain that stored CAs were made under, as
// long as the user's file still holds it. Adding a renewed certificate to the
// file then changes nothing until the next new roots. Either side may be nil.
func (i *Issuer) withStoredChain(stored *issuerID) *Issuer {
	if i == nil || stored == nil {
		return i
	}
	for _, chain := range i.candidates {
		if slices.Equal(chain.fingerprints(), stored.Fingerprints) {
			return i.withChain(chain)
		}
	}
	return i
}

// withUsableChain returns i with the best chain that can sign CAs for
// distribution at now. If none can, it says what is wrong with the best one.
func (i *Issuer) withUsableChain(distribution Distribution, now time.Time) (*Issuer, error) {
	if i == nil {
		return nil, nil
	}
	// The fault of a current chain is of more use than the expiry of an old one.
	candidates := slices.Clone(i.candidates)
	slices.SortStableFunc(candidates, func(a, b issuerChain) int { return trueFirst(a.validAt(now), b.validAt(now)) })

	var refusals []error
	for _, chain := range candidates {
		issuer := i.withChain(chain)
		err := issuer.check(distribution, now)
		if err == nil {
			return issuer, nil
		}
		refusals = append(refusals, err)
	}
	return nil, refusals[0]
}

func (i *Issuer) ca() pki.CA { return pki.CA{Cert: i.chain[0], Key: i.key} }

// remaining is how long from now the whole chain is valid. A company's
// intermediate may well outlive its root.
func (i *Issuer) remaining(now time.Time) time.Duration {
	return i.chain.expiry().Sub(now)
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
	return &issuerID{Fingerprints: i.chain.fingerprints(), Purposes: i.purposes}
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
