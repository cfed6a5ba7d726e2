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
	attemptTimeout   = 30 * time.Second
	// patience ends the tries early where each of them hangs.
	patience = 3 * time.Minute

	// With half of all calls throttled, one call in 2^32 fails.
	throttledTries = 32
	// The waits add up to seven seconds or so.
	failedTries = 10
	// The waits add up to two minutes or so.
	laggingTries = 85
)

// call makes one request, and repeats it while it is throttled or fails on the
// way. Every request must therefore be safe to repeat.
func call[T any](ctx context.Context, s *Store, action, id string, request func(context.Context, *clients) (T, error)) (T, error) {
	var none T
	c, err := s.connect(ctx)
	if err != nil {
		return none, err
	}
	attempt := func() (T, error) {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		if _, err := c.credentials.Retrieve(ctx); err != nil {
			return none, credentialsError{err}
		}
		return request(ctx, c)
	}
	b := s.backoff(id)
	for failures := 0; ; {
		out, err := attempt()
		switch {
		case err == nil:
			return out, nil
		case ctx.Err() != nil:
			return none, b.interrupted(ctx)
		case throttled(err):
		case transient(err):
			failures++
		default:
			return none, classify(action, err)
		}
		limit := throttledTries
		if failures == failedTries {
			limit = 0
		}
		if err := b.wait(ctx, limit, fmt.Errorf("%s: %w", action, cause(err))); err != nil {
			return none, err
		}
	}
}

// A backoff spaces out the tries of one operation.
type backoff struct {
	config *Config
	id     string
	start  time.Time
	tries  int
	reason error
}

func (s *Store) backoff(id string) *backoff {
	return &backoff{config: &s.config, id: id, start: time.Now()}
}

// wait sleeps after a try that failed for the given reason, or gives up if
// that was the last of limit tries.
func (b *backoff) wait(ctx context.Context, limit int, reason error) error {
	b.tries++
	b.reason = reason
	if b.tries >= limit || time.Since(b.start) > patience {
		return fmt.Errorf("%w after %d tries: %w", store.ErrUnavailable, b.tries, reason)
	}
	ceiling := b.config.Backoff * time.Duration(min(1<<min(b.tries-1, 16), maxBackoffFactor))
	delay := ceiling/2 + rand.N(ceiling/2+1) //nolint:gosec // Jitter is no secret.
	b.config.Logger.InfoContext(ctx, "waiting for Secrets Manager",
		"secret", b.id, "reason", reason.Error(), "try", b.tries, "delay", delay.Round(time.Millisecond))
	select {
	case <-ctx.Done():
		return b.interrupted(ctx)
	case <-time.After(delay):
		return nil
	}
}

// lag waits for one part of the service to catch up with another.
func (b *backoff) lag(ctx context.Context, symptom string) error {
	return b.wait(ctx, laggingTries, errors.New(symptom))
}

func (b *backoff) interrupted(ctx context.Context) error {
	if b.reason == nil {
		return fmt.Errorf("%w: %w", store.ErrUnavailable, ctx.Err())
	}
	return fmt.Errorf("%w: %w (%w)", store.ErrUnavailable, b.reason, ctx.Err())
}
