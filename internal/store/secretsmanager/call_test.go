package secretsmanager

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// offlineStore has credentials and no client, so it can reach nothing.
func offlineStore() *Store {
	return &Store{
		config:  Config{Logger: slog.New(slog.DiscardHandler), Backoff: defaultBackoff},
		clients: &clients{credentials: credentials.NewStaticCredentialsProvider("id", "key", "")},
	}
}

func TestRetryLimits(t *testing.T) {
	throttling := apiError("ThrottlingException", "")
	for name, c := range map[string]struct {
		answer func(ctx context.Context, try int) error
		tries  int
		want   error
	}{
		"throttled for good": {
			answer: func(context.Context, int) error { return throttling },
			tries:  32,
			want:   store.ErrUnavailable,
		},
		"failing for good": {
			answer: func(context.Context, int) error { return apiError("InternalFailure", "") },
			tries:  10,
			want:   store.ErrUnavailable,
		},
		"throttled for a while": {
			answer: func(_ context.Context, try int) error {
				if try < 20 {
					return throttling
				}
				return nil
			},
			tries: 20,
		},
		"denied": {
			answer: func(context.Context, int) error { return apiError("AccessDeniedException", "") },
			tries:  1,
			want:   store.ErrDenied,
		},
		"hanging": {
			answer: func(ctx context.Context, _ int) error {
				<-ctx.Done()
				return ctx.Err()
			},
			tries: 6, // Three minutes, at 30 seconds each.
			want:  store.ErrUnavailable,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tries := 0
				_, err := withRetries(t.Context(), offlineStore(), actionGet, "id", func(ctx context.Context, _ *clients) (int, error) {
					tries++
					return 0, c.answer(ctx, tries)
				})
				if tries != c.tries || !errors.Is(err, c.want) {
					t.Errorf("got %v after %d tries, want %v after %d", err, tries, c.want, c.tries)
				}
			})
		})
	}
}

func TestAnInterruptedRetrySaysWhatItWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := withRetries(ctx, offlineStore(), actionGet, "id", func(context.Context, *clients) (int, error) {
			return 0, apiError("ThrottlingException", "")
		})
		if !errors.Is(err, store.ErrUnavailable) || !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "Throttling") {
			t.Error(err)
		}
	})
}

func TestDelaysDoubleUpToTwoSeconds(t *testing.T) {
	b := offlineStore().newBackoff("id")
	for tries, ceiling := range map[int]time.Duration{
		1:  50 * time.Millisecond,
		4:  400 * time.Millisecond,
		7:  2 * time.Second,
		84: 2 * time.Second,
	} {
		b.tries = tries
		for range 100 {
			if delay := b.delay(); delay < ceiling/2 || delay > ceiling {
				t.Fatalf("the delay after try %d is %s", tries, delay)
			}
		}
	}
}
