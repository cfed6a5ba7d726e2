package secretsmanager

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

const (
	defaultBackoff = 50 * time.Millisecond
	// maxBackoffFactor caps a wait at two seconds by default.
	maxBackoffFactor = 40
	// retryTimeout ends the retries early if each attempt hangs.
	retryTimeout = 3 * time.Minute

	// maxThrottledTries lets one call in 2^32 fail when half of all attempts are throttled.
	maxThrottledTries = 32
	// maxFailedTries waits about seven seconds in all for a network or server error to pass.
	maxFailedTries = 10
	// maxLaggingTries waits about two minutes in all for the service to become consistent.
	maxLaggingTries = 85
)

// A backoff spaces out the tries of one operation.
type backoff struct {
	config *Config
	// id names the secret in the log.
	id         string
	start      time.Time
	tries      int
	lastReason error
}

func (s *Store) newBackoff(id string) *backoff {
	return &backoff{config: &s.config, id: id, start: time.Now()}
}

// wait sleeps after a try that failed for the given reason. It returns an error
// instead if that was the last of limit tries.
func (b *backoff) wait(ctx context.Context, limit int, reason error) error {
	b.tries++
	b.lastReason = reason
	if b.tries >= limit || time.Since(b.start) > retryTimeout {
		return fmt.Errorf("%w after %d tries: %w", store.ErrUnavailable, b.tries, reason)
	}
	delay := b.delay()
	b.config.Logger.InfoContext(ctx, "waiting for Secrets Manager",
		"secret", b.id, "reason", reason.Error(), "try", b.tries, "delay", delay.Round(time.Millisecond))
	select {
	case <-ctx.Done():
		return b.interrupted(ctx)
	case <-time.After(delay):
		return nil
	}
}

// delay is random, between half of a ceiling and all of it. The ceiling doubles
// with each try, up to maxBackoffFactor times the first.
func (b *backoff) delay() time.Duration {
	doublings := min(b.tries-1, 16) // The shift must not overflow.
	factor := min(1<<doublings, maxBackoffFactor)
	ceiling := b.config.Backoff * time.Duration(factor)
	return ceiling/2 + rand.N(ceiling/2+1) //nolint:gosec // Jitter is no secret.
}

// waitForConsistency waits for one part of the service to catch up with another.
func (b *backoff) waitForConsistency(ctx context.Context, symptom string) error {
	return b.wait(ctx, maxLaggingTries, errors.New(symptom))
}

// interrupted is the error for a context that has ended.
func (b *backoff) interrupted(ctx context.Context) error {
	if b.lastReason == nil {
		return fmt.Errorf("%w: %w", store.ErrUnavailable, ctx.Err())
	}
	return fmt.Errorf("%w: %w (%w)", store.ErrUnavailable, b.lastReason, ctx.Err())
}
