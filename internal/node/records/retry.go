package records

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"
)

// Retry calls try until it succeeds, fails for good, or ctx ends. It says what
// it is waiting for, and why whenever that changes.
func Retry(ctx context.Context, log *slog.Logger, what string, try func() (again bool, err error)) error {
	var last error
	for pause := 200 * time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		again, err := try()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil && last != nil:
			// The earlier error says more than a call that was cut short.
		case ctx.Err() != nil:
			last = err
		case !again:
			return err
		default:
			if last == nil || last.Error() != err.Error() {
				log.Warn("waiting for "+what, "reason", err)
			}
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting for %s: %w", what, last)
		case <-time.After(pause/2 + rand.N(pause)): //nolint:gosec // jitter is no secret
		}
	}
}
