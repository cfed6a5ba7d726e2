package identity

import (
	"bytes"
	"context"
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
	// signer is nil if the configuration has no way to sign.
	signer pki.Issuer
	// remote is set if signer is a service, which is asked for nothing until a generation is made.
	remote   bool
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
	issuer.certs = certs
	if key.IsZero() {
		return issuer.withChainsOf(nil)
	}
	private, err := readIssuerKey(key)
	if err != nil {
		return nil, refuseIssuer("private_key_pem_wo: %v.", err)
	}
	issuer.signer = pki.LocalIssuer{Key: private}
	return issuer.withChainsOf(private.Public())
}

// ParseRemoteIssuer is ParseIssuer for a CA whose key stays with signer. It does not call signer.
func ParseRemoteIssuer(certificates string, signer pki.Issuer, purposes []Purpose) (*Issuer, error) {
	issuer, err := ParseIssuer(certificates, pki.Secret{}, purposes)
	if err != nil {
		return nil, err
	}
	issuer.signer = signer
	issuer.remote = true
	return issuer, nil
}

// withRemoteKey asks a remote signer for its public key, and returns i with only
// the chains that start from that key. i may be nil.
func (i *Issuer) withRemoteKey(ctx context.Context) (*Issuer, error) {
	if i == nil || !i.remote {
		return i, nil
	}
	key, err := i.signer.PublicKey(ctx)
	if err != nil {
		return nil, Refuse("issuer", "The issuer cannot be used",
			"New CAs are to be signed, but reading the public key of %s failed: %v. The store is unchanged.", i.signer, err)
	}
	return i.withChainsOf(key)
}

// withChainsOf returns i with the chains that start from key, or with all if key is nil.
func (i *Issuer) withChainsOf(key crypto.PublicKey) (*Issuer, error) {
	issuing, err := issuingCertificates(i.certs, key)
	if err != nil {
		return nil, err
	}
	if key != nil {
		// A CA that was renewed with a new key has others under the same name.
		matching := holdingKey(issuing, key)
		if len(matching) == 0 {
			return nil, i.refuseOtherKey(issuing[0])
		}
		issuing = matching
	}
	next := *i
	next.candidates = findChains(issuing, i.certs)
	next.chain = next.candidates[0]
	if !next.chain.complete() {
		return nil, refuseIncomplete(next.chain, i.certs)
	}
	return &next, nil
}

func (i *Issuer) refuseOtherKey(issuing *x509.Certificate) error {
	if i.remote {
		return refuseIssuer("The public key of %s does not match the issuing certificate, %q. "+
			"Name the signer that has that certificate's key, or put this signer's own certificate and chain in certificate_pem.", i.signer, issuing.Subject)
	}
	return refuseIssuer("private_key_pem_wo does not match the issuing certificate, %q. "+
		"Give that certificate's key, or take it out of certificate_pem if a CA above it is to sign. "+
		"If a CA below it is to sign, add the certificate of that CA.", issuing.Subject)
}

// holdingKey returns those of certs that hold key's public half. key may be nil.
func holdingKey(certs []*x509.Certificate, key crypto.PublicKey) []*x509.Certificate {
	if key == nil {
		return nil
	}
	var matching []*x509.Certificate
	for _, cert := range certs {
		if pki.SameKey(key, cert.PublicKey) {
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
