package identity

import (
	"cmp"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Certificate is one named leaf and its key. Unlike the other records it is no
// identity: a lost one is issued again. So that nodes take such a one, it has
// its CA's lineage, and a serial that follows the clock.
type Certificate struct {
	Header

	// Chain is the leaf, then the links to send with it.
	Chain []*x509.Certificate
	Key   pki.Secret

	CA        Purpose
	Algorithm pki.Algorithm
	Validity  time.Duration
	Window    pki.RenewalWindow
	// CAGeneration and RootGeneration are those of the CA that signed.
	CAGeneration, RootGeneration int
	// Capped is set if the leaf ends with its CA, so that renewing gains nothing.
	Capped bool
}

// DefaultLeafValidity is the lifetime of a leaf for which none is set.
const DefaultLeafValidity = pki.Year

// PEM returns the chain as a certificate file.
func (c *Certificate) PEM() string { return pki.EncodeCertificates(c.Chain...) }

// ExpiresAt is the end of the leaf.
func (c *Certificate) ExpiresAt() time.Time { return c.Chain[0].NotAfter }

// RenewAt is when the leaf falls due.
func (c *Certificate) RenewAt() time.Time { return c.Window.RenewAt(c.Chain[0], c.Chain[0].NotBefore) }

// Request returns the configuration that c answers.
func (c *Certificate) Request() CertificateRequest {
	leaf := LeafOf(c.Chain[0])
	leaf.Validity = c.Validity
	return CertificateRequest{
		Cluster: c.Cluster, Name: c.Kind.Name(), Generation: c.Generation,
		CA: c.CA, Leaf: leaf, Algorithm: c.Algorithm, Window: c.Window,
	}
}

// Due says why a certificate needs issuing again, or is NotDue.
type Due string

// The reasons.
const (
	NotDue     Due = ""
	DueByClock Due = "renew_at has passed"
	DueByCA    Due = "its CA has rotated"
	DueByLoss  Due = "its secret is lost"
)

// Due says why c needs issuing again at now. trust is nil if it is not known.
func (c *Certificate) Due(trust *Trust, now time.Time) Due {
	switch {
	case trust != nil && (trust.Lineage != c.Lineage || trust.Generation > c.CAGeneration):
		return DueByCA
	case !c.Capped && !now.Before(c.RenewAt()):
		return DueByClock
	}
	return NotDue
}

// Advise returns the warnings that c deserves.
func (c *Certificate) Advise() []Notice {
	if !c.Capped {
		return nil
	}
	return []Notice{{"validity", "The certificate ends with its CA", fmt.Sprintf(
		"The %s secret of cluster %q ends at %s, sooner than validity asks, because its CA does. A renewal would end then too, so none is planned. Rotate the CA before then.",
		c.Kind, c.Cluster, c.ExpiresAt().Format(time.RFC3339))}}
}

// WithWindow returns c under another renewal window, or c itself if it has that one.
func (c *Certificate) WithWindow(window pki.RenewalWindow, now time.Time) *Certificate {
	if c.Window == window {
		return c
	}
	next := *c
	next.Header, next.Window = c.clocked(c.Change, now), window
	return &next
}

// serialEpoch keeps a serial that counts seconds within 31 bits until 2088.
var serialEpoch = time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC)

func (h Header) clocked(change Change, now time.Time) Header {
	h = h.amended(change, now)
	h.Serial = max(h.Serial, int(now.Sub(serialEpoch)/time.Second))
	return h
}

func (c *Certificate) verify() error {
	key, err := pki.ParseKey(c.Key)
	if err != nil {
		return err
	}
	if !pki.SameKey(key.Public(), c.Chain[0].PublicKey) {
		return errors.New("the private key does not match the certificate")
	}
	return c.Window.Validate()
}

// CertificateRequest is the configuration of one named leaf.
type CertificateRequest struct {
	Leaf

	Cluster, Name string
	// Generation asks for a new key whenever it changes.
	Generation int
	CA         Purpose
	// CAGeneration is the lowest generation of the CA that may sign, or 0.
	CAGeneration int
	Algorithm    pki.Algorithm
	Window       pki.RenewalWindow
}

// Kind is the kind of the record that q asks for.
func (q CertificateRequest) Kind() Kind { return CertificateKind(q.Name) }

// Validate returns a *RefusalError for a request that no CA could answer.
func (q CertificateRequest) Validate() error {
	if err := ValidateName("certificate", q.Name); err != nil {
		return Refuse("name", "Unusable certificate name", "%s.", sentence(err))
	}
	if err := q.Leaf.Validate(); err != nil {
		return err
	}
	if err := q.Window.Validate(); err != nil {
		return Refuse("renew_between", "Unusable renewal window", "%s.", sentence(err))
	}
	// The start and the moment of renewal are each rounded down to a second.
	past := pki.LeafBackdate(q.Validity)
	if share := int(100 * (past + 2*time.Second) / (past + q.Validity)); q.Window.From <= share {
		return Refuse("renew_between", "The certificate would be due at once",
			"A certificate starts a little in the past, which is %d%% of this one's life. Start renew_between above %d, or raise validity.", share, share)
	}
	return nil
}

// CheckCA returns a *RefusalError if trust has no CA for q.
func (q CertificateRequest) CheckCA(trust *Trust) error {
	if _, err := trust.Distribution.Resolve(q.CA); err != nil {
		return Refuse("ca", "No such CA", "Cluster %q cannot sign this certificate: %v.", q.Cluster, err)
	}
	return nil
}

// AdviseOverwriting warns if stored looks like the certificate of another
// resource with q's name.
func (q CertificateRequest) AdviseOverwriting(stored *Certificate) []Notice {
	if q.CA == stored.CA && q.CommonName == stored.Chain[0].Subject.CommonName {
		return nil
	}
	return []Notice{{"name", "Overwriting a certificate for someone else", fmt.Sprintf(
		"The %s secret of cluster %q holds a certificate for %q from the %s CA. If another resource manages that one, choose another name.",
		q.Kind(), q.Cluster, stored.Chain[0].Subject.CommonName, stored.CA)}}
}

// SameCertificate reports whether a certificate issued for other answers q too.
// The renewal window is no part of a certificate.
func (q CertificateRequest) SameCertificate(other CertificateRequest) bool {
	return q.sameKey(other) && q.Equal(other.Leaf)
}

func (q CertificateRequest) sameKey(other CertificateRequest) bool {
	return q.Cluster == other.Cluster && q.Name == other.Name && q.Generation == other.Generation &&
		q.CA == other.CA && q.Algorithm == other.Algorithm && q.sameSubject(other.Leaf)
}

// Next returns the record that the store should hold: stored itself while that
// answers q and is not due, and otherwise a new one. stored is nil if there is
// no intact one, and serial is the highest that the secret is known to have had.
//
// A new certificate keeps the stored key, so that a host has one file to swap
// and no handshake meets a pair that does not match. A new subject, generation,
// algorithm or root gets a new key.
func (q CertificateRequest) Next(stored *Certificate, serial int, ca *CA, now time.Time) (*Certificate, error) {
	if err := cmp.Or(q.Validate(), q.CheckCA(&ca.Trust)); err != nil {
		return nil, err
	}
	if stored != nil && q.SameCertificate(stored.Request()) {
		if kept := stored.WithWindow(q.Window, now); kept.Due(&ca.Trust, now) == NotDue {
			return kept, nil
		}
	}
	step := StepRotated
	if stored == nil {
		step = StepCreated
	}
	header := Header{Mark: Mark{Lineage: ca.Lineage, Serial: serial}, Kind: q.Kind(), Cluster: q.Cluster, Generation: q.Generation}
	next := &Certificate{
		Header: header.clocked(Change{Step: step}, now),
		CA:     q.CA, Algorithm: q.Algorithm, Validity: q.Validity, Window: q.Window,
		CAGeneration: ca.Generation, RootGeneration: ca.RootGeneration,
	}
	var key crypto.Signer
	var err error
	if stored != nil && q.sameKey(stored.Request()) && stored.Lineage == ca.Lineage && stored.RootGeneration == ca.RootGeneration {
		next.Key = stored.Key
		key, err = pki.ParseKey(next.Key)
	} else {
		key, next.Key, err = pki.NewKey(q.Algorithm)
	}
	if err != nil {
		return nil, err
	}
	if next.Chain, err = ca.Issue(q.CA, q.Leaf, key.Public(), now); err != nil {
		return nil, err
	}
	next.Capped = ca.Caps(q.CA, next.Chain[0])
	return next, nil
}

// Caps reports whether leaf ends with the CA that does purpose's work.
func (t *Trust) Caps(purpose Purpose, leaf *x509.Certificate) bool {
	trusted, _ := t.Certificates(purpose)
	return len(trusted) > 0 && !leaf.NotAfter.Before(trusted[0].NotAfter)
}
