// Package loop drives a node: look, take one step, look again. It knows nothing
// of any distribution.
package loop

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// Node is something that can be kept current.
type Node interface {
	// Observe observes and decides. It changes nothing.
	Observe(context.Context) (Observation, error)
}

// Observation is what one look found.
type Observation struct {
	Report  report.Node
	Verdict rollout.Verdict
	// PollSoon is set if other nodes wait on this one's next look.
	PollSoon bool
	// Restarts is set if Apply restarts the service.
	Restarts bool
	// Apply takes the step. It is called whatever the verdict.
	Apply func(context.Context) error
}

// Loop runs a node.
type Loop struct {
	Node Node
	// Poll is the time between looks while nothing is under way.
	Poll time.Duration
	// LockFile keeps two programs on one node from taking steps at once.
	LockFile string
	// Metrics may be nil.
	Metrics *Metrics
	Log     *slog.Logger

	last report.Node
}

// hurriedPoll is the longest time between looks while something is under way.
const hurriedPoll = 2 * time.Second

// maxFailures is the number of failed steps in a row after which Run gives up.
const maxFailures = 3

// Run takes steps until none is left for this node, waiting up to patience for
// the steps of others. It returns the last observation, and the last failure unless
// the node is settled after all.
func (l *Loop) Run(ctx context.Context, patience time.Duration) (Observation, error) {
	deadline := time.Now().Add(patience)
	var failure error
	for failures := 0; ; {
		observation, pause, err := l.step(ctx)
		if failures++; err == nil {
			failures = 0
		} else if failure = err; failures == maxFailures || observation.Apply == nil {
			return observation, err
		}
		switch {
		case err != nil:
		case observation.Verdict == rollout.Settled:
			return observation, nil
		case observation.Verdict == rollout.Attention, observation.Verdict == rollout.Waiting && !time.Now().Before(deadline):
			return observation, failure
		}
		if !sleep(ctx, min(pause, hurriedPoll)) {
			return observation, ctx.Err()
		}
	}
}

// Watch takes steps until ctx ends. It outlasts every failure.
func (l *Loop) Watch(ctx context.Context) {
	for failures := 0; ; {
		_, pause, err := l.step(ctx)
		if failures++; err == nil {
			failures = 0
		} else {
			pause = min(l.Poll, hurriedPoll<<min(failures-1, 10))
		}
		if !sleep(ctx, pause) {
			return
		}
	}
}

// step returns the pause to make before the next.
func (l *Loop) step(ctx context.Context) (Observation, time.Duration, error) {
	hurried := min(l.Poll, hurriedPoll)
	observation, err := l.lookAndApply(ctx)
	repeated := observation.Report.Next == l.last.Next
	l.last = observation.Report
	switch {
	case ctx.Err() != nil:
		return observation, 0, ctx.Err()
	case errors.Is(err, rollout.ErrRace):
		l.Log.Info("the step was not taken", "reason", err)
		observation.Verdict = rollout.Working
		return observation, hurried / 4, nil
	case err != nil:
		l.Metrics.failed()
		l.Log.Error("a step failed", "reason", err)
		return observation, hurried, err
	case observation.Verdict == rollout.Act && !repeated:
		return observation, 0, nil
	case observation.PollSoon || observation.Verdict >= rollout.Working:
		return observation, hurried, nil
	}
	return observation, l.Poll, nil
}

func (l *Loop) lookAndApply(ctx context.Context) (Observation, error) {
	lock := flock.New(l.LockFile)
	err := os.MkdirAll(filepath.Dir(l.LockFile), 0o755) //nolint:gosec // it also holds what any user may read
	if err == nil {
		_, err = lock.TryLockContext(ctx, 200*time.Millisecond)
	}
	if err != nil {
		return Observation{}, fmt.Errorf("locking %s, which takes root: %w", l.LockFile, err)
	}
	defer lock.Close()

	observation, err := l.Node.Observe(ctx)
	if err != nil || ctx.Err() != nil {
		return Observation{}, errors.Join(err, ctx.Err())
	}
	l.Metrics.observe(observation)
	l.announce(ctx, observation)
	if err = observation.Apply(ctx); observation.Restarts && !errors.Is(err, rollout.ErrRace) {
		l.Metrics.restarted()
	}
	return observation, err
}

// announce logs every step, and anything else only when it changes.
func (l *Loop) announce(ctx context.Context, observation Observation) {
	report := observation.Report
	for _, warning := range report.Warnings {
		if !slices.Contains(l.last.Warnings, warning) {
			l.Log.Warn("take note", "warning", warning)
		}
	}
	if observation.Verdict != rollout.Act && report.State == l.last.State && report.Next == l.last.Next {
		return
	}
	level := slog.LevelInfo
	if observation.Verdict == rollout.Attention {
		level = slog.LevelError
	}
	l.Log.Log(ctx, level, report.State, "next", report.Next)
}

// Jitter returns d, give or take a fifth, so that nodes drift apart.
func Jitter(d time.Duration) time.Duration {
	return time.Duration(float64(d) * (0.8 + 0.4*rand.Float64())) //nolint:gosec // jitter is no secret
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(Jitter(d)):
		return ctx.Err() == nil
	}
}
