package pki

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"time"
)

// RenewalWindow is the part of a certificate's life, in per cent, in which it
// becomes due for renewal.
type RenewalWindow struct{ From, To int }

// DefaultRenewalWindow leaves a fifth of the lifetime for retries.
func DefaultRenewalWindow() RenewalWindow { return RenewalWindow{From: 50, To: 80} }

// Validate refuses a window that would renew at once or too late.
func (w RenewalWindow) Validate() error {
	if w.From < 1 || w.To > 99 || w.From > w.To {
		return fmt.Errorf("the renewal window %d to %d must be two percentages from 1 to 99, the lower first", w.From, w.To)
	}
	return nil
}

// RenewAt is when cert becomes due, for a life that began at start (usually its
// NotBefore). The position in the window comes from a hash of the certificate,
// so nodes spread out evenly and every call gives the same answer. A new random
// position at each poll would make every node renew near the window's start.
func (w RenewalWindow) RenewAt(cert *x509.Certificate, start time.Time) time.Time {
	sum := sha256.Sum256(cert.Raw)
	position := float64(binary.BigEndian.Uint32(sum[:])) / (1 << 32) // from 0 to 1
	share := (float64(w.From) + position*float64(w.To-w.From)) / 100
	lifetime := cert.NotAfter.Sub(start)
	age := time.Duration(share * float64(lifetime))
	return start.Add(age).Truncate(time.Second)
}
