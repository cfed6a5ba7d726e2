// Package jitter keeps nodes that started together from acting together.
package jitter

import (
	"math/rand/v2"
	"time"
)

// Vary returns d, give or take a fifth.
func Vary(d time.Duration) time.Duration {
	return time.Duration(float64(d) * (0.8 + 0.4*rand.Float64())) //nolint:gosec // jitter is no secret
}
