package identity

import (
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Certificate is one named leaf and its key. Unlike the other records it can be
// replaced: a lost one is simply issued again. Nodes refuse another lineage or a
// lower serial, so it has its CA's lineage and a serial that follows the clock.
type Certificate struct {
	Header

	// Chain is the leaf, then the intermediates to send with it.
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

// ExpiresAt is when the leaf expires.
func (c *Certificate) ExpiresAt() time.Time { return c.Chain[0].NotAfter }

// RenewAt is when the leaf becomes due for renewal.
func (c *Certificate) RenewAt() time.Time { return c.Window.RenewAt(c.Chain[0], c.Chain[0].NotBefore) }

// Request returns the configuration that c was issued for.
func (c *Certificate) Request() CertificateRequest {
	leaf := LeafOf(c.Chain[0])
	leaf.Validity = c.Validity
	return CertificateRequest{
		Leaf:       leaf,
		Cluster:    c.Cluster,
		Name:       c.Kind.Name(),
		Generation: c.Generation,
		CA:         c.CA,
		Algorithm:  c.Algorithm,
		Window:     c.Window,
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
	if trust != nil {
		caReplaced := trust.Lineage != c.Lineage
		caRotated := trust.Generation > c.CAGeneration
		if caReplaced || caRotated {
			return DueByCA
		}
	}
	if !c.Capped && !now.Before(c.RenewAt()) {
		return DueByClock
	}
	return NotDue
}

// Advise returns the warnings about c.
func (c *Certificate) Advise() []Notice {
	if !c.Capped {
		return nil
	}
	return []Notice{{
		Argument: "validity",
		Title:    "The certificate ends with its CA",
		Detail: fmt.Sprintf("The %s secret of cluster %q ends at %s, sooner than validity asks, because its CA does. "+
			"A renewal would end then too, so none is planned. Rotate the CA before then.",
			c.Kind, c.Cluster, c.ExpiresAt().Format(time.RFC3339)),
	}}
}

// WithWindow returns c under another renewal window, or c itself if it has that one.
func (c *Certificate) WithWindow(window pki.RenewalWindow, now time.Time) *Certificate {
	if c.Window == window {
		return c
	}
	next := *c
	next.Header = c.nextClockSerial(c.Change, now)
	next.Window = window
	return &next
}

// serialEpoch keeps a serial that counts seconds within 31 bits until 2088.
var serialEpoch = time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC)

// nextClockSerial is nextSerial, but raises the serial to at least the number of
// seconds since serialEpoch.
func (h Header) nextClockSerial(change Change, now time.Time) Header {
	h = h.nextSerial(change, now)
	h.Dates = Dates{} // A certificate has its own.
	seconds := int(now.Sub(serialEpoch) / time.Second)
	h.Serial = max(h.Serial, seconds)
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
