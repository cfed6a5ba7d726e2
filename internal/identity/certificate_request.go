package identity

import (
	"cmp"
	"crypto"
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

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
		return refuseBecause("name", "Unusable certificate name", err)
	}
	if err := q.Leaf.Validate(); err != nil {
		return err
	}
	if err := q.Window.Validate(); err != nil {
		return refuseBecause("renew_between", "Unusable renewal window", err)
	}
	share := backdatedPercent(q.Validity)
	if q.Window.From <= share {
		return Refuse("renew_between", "The certificate would be due at once",
			"A certificate starts a little in the past, which is %d%% of this one's life. Start renew_between above %d, or raise validity.", share, share)
	}
	return nil
}

// backdatedPercent is how much of a new leaf's life may already have passed.
func backdatedPercent(validity time.Duration) int {
	// The start and the moment of renewal are each rounded down to a second.
	const rounding = 2 * time.Second
	backdate := pki.LeafBackdate(validity)
	return int(100 * (backdate + rounding) / (backdate + validity))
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
	storedName := stored.Chain[0].Subject.CommonName
	if q.CA == stored.CA && q.CommonName == storedName {
		return nil
	}
	return []Notice{{
		Argument: "name",
		Title:    "Overwriting a certificate for someone else",
		Detail: fmt.Sprintf("The %s secret of cluster %q holds a certificate for %q from the %s CA. If another resource manages that one, choose another name.",
			q.Kind(), q.Cluster, storedName, stored.CA),
	}}
}

// SameCertificate reports whether a certificate issued for other satisfies q
// too. The renewal window is not part of a certificate, so it may differ.
func (q CertificateRequest) SameCertificate(other CertificateRequest) bool {
	return q.canShareKey(other) && q.Equal(other.Leaf)
}

// canShareKey reports whether the two requests differ in nothing that calls for a new key.
func (q CertificateRequest) canShareKey(other CertificateRequest) bool {
	sameSecret := q.Cluster == other.Cluster && q.Name == other.Name
	sameKeySettings := q.Generation == other.Generation && q.Algorithm == other.Algorithm
	sameHolder := q.CA == other.CA && q.sameSubject(other.Leaf)
	return sameSecret && sameKeySettings && sameHolder
}

// Next returns the record that the store should hold: stored itself while that
// satisfies q and is not due, and otherwise a new one. stored is nil if there is
// no intact one, and serial is the highest that the secret is known to have had.
func (q CertificateRequest) Next(stored *Certificate, serial int, ca *CA, now time.Time) (*Certificate, error) {
	if err := cmp.Or(q.Validate(), q.CheckCA(&ca.Trust)); err != nil {
		return nil, err
	}
	if stored != nil && q.SameCertificate(stored.Request()) {
		kept := stored.WithWindow(q.Window, now)
		if kept.Due(&ca.Trust, now) == NotDue {
			return kept, nil
		}
	}
	return q.issue(stored, serial, ca, now)
}

func (q CertificateRequest) issue(stored *Certificate, serial int, ca *CA, now time.Time) (*Certificate, error) {
	key, keyPEM, err := q.nextKey(stored, ca)
	if err != nil {
		return nil, err
	}
	chain, err := ca.Issue(q.CA, q.Leaf, key.Public(), now)
	if err != nil {
		return nil, err
	}
	step := StepRotated
	if stored == nil {
		step = StepCreated
	}
	header := Header{
		Mark:       Mark{Lineage: ca.Lineage, Serial: serial},
		Kind:       q.Kind(),
		Cluster:    q.Cluster,
		Generation: q.Generation,
	}
	return &Certificate{
		Header:         header.nextClockSerial(Change{Step: step}, now),
		Chain:          chain,
		Key:            keyPEM,
		CA:             q.CA,
		Algorithm:      q.Algorithm,
		Validity:       q.Validity,
		Window:         q.Window,
		CAGeneration:   ca.Generation,
		RootGeneration: ca.RootGeneration,
		Capped:         ca.Caps(q.CA, chain[0]),
	}, nil
}

// nextKey keeps the stored key where it can. A host then has only one file to
// replace, so no handshake meets a certificate and key that do not match. A new
// subject, generation, algorithm or root gets a new key.
func (q CertificateRequest) nextKey(stored *Certificate, ca *CA) (crypto.Signer, pki.Secret, error) {
	if stored == nil {
		return pki.NewKey(q.Algorithm)
	}
	sameRoots := stored.Lineage == ca.Lineage && stored.RootGeneration == ca.RootGeneration
	if !sameRoots || !q.canShareKey(stored.Request()) {
		return pki.NewKey(q.Algorithm)
	}
	key, err := pki.ParseKey(stored.Key)
	return key, stored.Key, err
}
