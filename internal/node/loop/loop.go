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
	"github.com/k3spki/terraform-provider-k3spki/internal/node/status"
)

// Node is something that can be kept current.
type Node interface {
	// Look observes and decides. It changes nothing.
	Look(context.Context) (Outlook, error)
}

// Outlook is what one look found.
type Outlook struct {
	Report  status.Report
	Verdict rollout.Verdict
	// Hurry is set if other nodes wait on this one's next look.
	Hurry bool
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

	last status.Report
}

// hurriedPoll is the longest time between looks while something is under way.
const hurriedPoll = 2 * time.Second

// maxFailures is the number of failed steps in a row after which Run gives up.
const maxFailures = 3

// Run takes steps until none is left for this node, waiting up to patience for
// the steps of others. It returns the last outlook, and the last failure unless
// the node is settled after all.
func (l *Loop) Run(ctx context.Context, patience time.Duration) (Outlook, error) {
	deadline := time.Now().Add(patience)
	var failure error
	for failures := 0; ; {
		outlook, pause, err := l.step(ctx)
		if failures++; err == nil {
			failures = 0
		} else if failure = err; failures == maxFailures || outlook.Apply == nil {
			return outlook, err
		}
		switch {
		case err != nil:
		case outlook.Verdict == rollout.Settled:
			return outlook, nil
		case outlook.Verdict == rollout.Attention, outlook.Verdict == rollout.Waiting && !time.Now().Before(deadline):
			return outlook, failure
		}
		if !sleep(ctx, min(pause, hurriedPoll)) {
			return outlook, ctx.Err()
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
func (l *Loop) step(ctx context.Context) (Outlook, time.Duration, error) {
	hurried := min(l.Poll, hurriedPoll)
	outlook, err := l.lookAndApply(ctx)
	repeated := outlook.Report.Next == l.last.Next
	l.last = outlook.Report
	switch {
	case ctx.Err() != nil:
		return outlook, 0, ctx.Err()
	case errors.Is(err, rollout.ErrRace):
		l.Log.Info("the step was not taken", "reason", err)
		outlook.Verdict = rollout.Working
		return outlook, hurried / 4, nil
	case err != nil:
		l.Metrics.failed()
		l.Log.Error("a step failed", "reason", err)
		return outlook, hurried, err
	case outlook.Verdict == rollout.Act && !repeated:
		return outlook, 0, nil
	case outlook.Hurry || outlook.Verdict >= rollout.Working:
		return outlook, hurried, nil
	}
	return outlook, l.Poll, nil
}

func (l *Loop) lookAndApply(ctx context.Context) (Outlook, error) {
	lock := flock.New(l.LockFile)
	err := os.MkdirAll(filepath.Dir(l.LockFile), 0o755) //nolint:gosec // it also holds what any user may read
	if err == nil {
		_, err = lock.TryLockContext(ctx, 200*time.Millisecond)
	}
	if err != nil {
		return Outlook{}, fmt.Errorf("locking %s, which takes root: %w", l.LockFile, err)
	}
	defer lock.Close()

	outlook, err := l.Node.Look(ctx)
	if err != nil || ctx.Err() != nil {
		return Outlook{}, errors.Join(err, ctx.Err())
	}
	l.Metrics.observe(outlook)
	l.announce(ctx, outlook)
	if err = outlook.Apply(ctx); outlook.Restarts && !errors.Is(err, rollout.ErrRace) {
		l.Metrics.restarted()
	}
	return outlook, err
}

// announce logs every step, and anything else only when it changes.
func (l *Loop) announce(ctx context.Context, outlook Outlook) {
	report := outlook.Report
	for _, warning := range report.Warnings {
		if !slices.Contains(l.last.Warnings, warning) {
			l.Log.Warn("take note", "warning", warning)
		}
	}
	if outlook.Verdict != rollout.Act && report.State == l.last.State && report.Next == l.last.Next {
		return
	}
	level := slog.LevelInfo
	if outlook.Verdict == rollout.Attention {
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
