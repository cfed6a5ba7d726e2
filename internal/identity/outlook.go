package identity

import (
	"crypto/x509"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// This file is what a schedule needs to know of the CAs. All of it works on an outline.

// Window is [Trust.Window]. It checks no signature unless the CAs are imported,
// since the record itself says which certificates are the current chain.
func (r *Roots) Window() (notBefore, notAfter time.Time) {
	var current []*x509.Certificate
	for _, a := range r.authorities {
		if a.imported != "" {
			return r.Trust().Window()
		}
		current = append(current, a.certs(entry.current)...)
	}
	return pki.Window(current)
}

// SignUntil returns the latest end that signing CAs can have without new roots.
// It is zero for imported CAs, whose root keys the store lacks. The end of a
// company's chain does not count, since new roots would not put it off.
func (r *Roots) SignUntil() time.Time {
	until := r.UpdatedAt.Add(2 * pki.MaxDuration) // later than any period reaches
	if !r.Distribution.TakesChains() {
		return until // The CAs are renewed on their own keys.
	}
	for _, a := range r.authorities {
		if a.imported != "" {
			return time.Time{}
		}
		for _, root := range a.certs(func(e entry) bool { return e.role == certRoot && e.current() }) {
			until = earlier(until, root.NotAfter)
		}
	}
	return until
}

// EarlierRootGeneration returns the generation in which the roots before the
// current ones were made, or 1 if the record no longer shows that.
func (r *Roots) EarlierRootGeneration() int {
	generation := 1
	for _, a := range r.authorities {
		for _, e := range a.entries {
			if e.role != certSigner && e.until+1 < r.RootGeneration {
				generation = max(generation, e.until+1)
			}
		}
	}
	return generation
}

// renewsInTime reports whether r's own schedule answers for the end of its CAs:
// a rotation comes first, and nothing above them that it keeps ends within a year.
func (r *Roots) renewsInTime(now time.Time) bool {
	_, end := r.Window()
	if !r.Rotates() || !r.RotateAt().Before(end) {
		return false
	}
	nextYear := now.Add(pki.Year)
	for _, a := range r.authorities {
		for _, cert := range a.companyChain() {
			if cert.NotAfter.Before(nextYear) {
				return false
			}
		}
	}
	return r.RotateRootsEvery != 0 || r.SignUntil().After(nextYear)
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
