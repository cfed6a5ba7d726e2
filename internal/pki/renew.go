package pki

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"time"
)

// RenewalWindow is the part of a certificate's life, in per cent, in which it
// falls due.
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

// RenewAt is the moment at which cert falls due, for a life that began at
// start (usually its NotBefore). The point in the window comes from the
// certificate itself, so it is uniform across nodes and the same on every
// call. Drawing it afresh at each poll would renew at the window's start.
func (w RenewalWindow) RenewAt(cert *x509.Certificate, start time.Time) time.Time {
	sum := sha256.Sum256(cert.Raw)
	point := float64(binary.BigEndian.Uint32(sum[:])) / (1 << 32)
	share := (float64(w.From) + point*float64(w.To-w.From)) / 100
	return start.Add(time.Duration(share * float64(cert.NotAfter.Sub(start)))).Truncate(time.Second)
}
