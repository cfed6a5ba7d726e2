// Package loop drives a node: observe, take one step, observe again. It knows nothing
// of any distribution.
package loop

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/jitter"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// Node is something that can be kept current.
type Node interface {
	// Observe finds out how the node stands, and decides on a step. It changes nothing.
	Observe(context.Context) (Observation, error)
}

// Close ends what a node does in the background, if anything. node may be nil.
func Close(node Node) {
	if closer, ok := node.(interface{ Close() }); ok {
		closer.Close()
	}
}

// Observation is how a node stands, and its next step.
type Observation struct {
	Report  report.Node
	Verdict rollout.Verdict
	// PollSoon is set if other nodes wait on this one's next step.
	PollSoon bool
	// OnlyOthersLag is set if the node itself is settled, and Verdict is Waiting for the rest of its cluster.
	OnlyOthersLag bool
	// AwaitsTurn is set on an agent that waits to be admitted to a wave.
	AwaitsTurn bool
	// Restarts is set if Apply restarts the service.
	Restarts bool
	// Apply takes the step. It is called whatever the verdict.
	Apply func(context.Context) error
	// Wait, if set, passes the pause before Watch observes again. It may end sooner.
	Wait func(ctx context.Context, pause time.Duration)
	// Reportings has one entry for each cluster whose report the node may write.
	Reportings []Reporting
}

// Loop runs a node.
type Loop struct {
	Node Node
	// Poll is the time between observations while nothing is under way.
	Poll time.Duration
	// LockFile keeps two programs on one node from taking steps at once.
	LockFile string
	// Metrics may be nil.
	Metrics *Metrics
	Log     *slog.Logger

	last report.Node
}

// busyPoll is the longest time between observations while something is under way.
const busyPoll = 2 * time.Second

// turnWait is the least time that Run gives a server to admit an agent. A turn that
// came after Run had ended would pass unused. If no server admits any more, the agent
// goes ahead within this time.
const turnWait = rollout.AdmissionTimeout + time.Minute

// maxFailures is the number of failed steps in a row after which Run gives up.
const maxFailures = 3

// takeSteps is [Loop.Run] without the report.
func (l *Loop) takeSteps(ctx context.Context, timeout time.Duration) (Observation, error) {
	began := time.Now()
	var lastFailure error
	failures := 0
	for {
		observation, pause, err := l.step(ctx)
		if err != nil {
			lastFailure = err
			failures++
			observed := observation.Apply != nil
			if failures == maxFailures || !observed {
				return observation, err
			}
		} else {
			failures = 0
			if observation.Verdict == rollout.Settled || observation.OnlyOthersLag {
				return observation, nil
			}
			wait := timeout
			if observation.AwaitsTurn {
				wait = max(timeout, turnWait)
			}
			waitedEnough := observation.Verdict == rollout.Waiting && time.Since(began) >= wait
			if waitedEnough || observation.Verdict == rollout.Attention {
				return observation, lastFailure
			}
		}
		Sleep(ctx, jitter.Vary(min(pause, busyPoll)))
		if ctx.Err() != nil {
			return observation, ctx.Err()
		}
	}
}

// Watch takes steps until ctx ends. It outlasts every failure, with a pause that doubles.
func (l *Loop) Watch(ctx context.Context) {
	defer Close(l.Node)
	failures := 0
	for ctx.Err() == nil {
		observation, pause, err := l.step(ctx)
		if err != nil {
			pause = min(l.Poll, busyPoll<<min(failures, 10))
			failures++
		} else {
			failures = 0
		}
		wait := Sleep
		if observation.Wait != nil {
			wait = observation.Wait
		}
		wait(ctx, jitter.Vary(pause))
	}
}

// step returns the pause to make before the next.
func (l *Loop) step(ctx context.Context) (Observation, time.Duration, error) {
	soon := min(l.Poll, busyPoll)
	observation, err := l.observeAndApply(ctx)
	repeated := observation.Report.Next == l.last.Next
	l.last = observation.Report
	switch {
	case ctx.Err() != nil:
		return observation, 0, ctx.Err()
	case errors.Is(err, rollout.ErrRace):
		l.Log.Info("the step was not taken", "reason", err)
		observation.Verdict = rollout.Working
		return observation, soon / 4, nil
	case err != nil:
		l.Metrics.failed()
		l.Log.Error("a step failed", "reason", err)
		return observation, soon, err
	case observation.Verdict == rollout.Act && !repeated:
		return observation, 0, nil
	case observation.PollSoon || observation.Verdict >= rollout.Working:
		return observation, soon, nil
	}
	return observation, l.Poll, nil
}

// Lock waits until no other sync on the node is taking a step. Close the result to let them go on.
func Lock(ctx context.Context, file string) (io.Closer, error) {
	lock := flock.New(file)
	err := os.MkdirAll(filepath.Dir(file), 0o755) //nolint:gosec // it also holds what any user may read
	if err == nil {
		_, err = lock.TryLockContext(ctx, 200*time.Millisecond)
	}
	if err != nil {
		return nil, fmt.Errorf("locking %s, which takes root: %w", file, err)
	}
	return lock, nil
}

func (l *Loop) observeAndApply(ctx context.Context) (Observation, error) {
	lock, err := Lock(ctx, l.LockFile)
	if err != nil {
		return Observation{}, err
	}
	defer lock.Close()

	observation, err := l.Node.Observe(ctx)
	if err != nil || ctx.Err() != nil {
		return Observation{}, errors.Join(err, ctx.Err())
	}
	l.Metrics.observe(observation)
	l.announce(ctx, observation)
	err = observation.Apply(ctx)
	if observation.Restarts && !errors.Is(err, rollout.ErrRace) {
		l.Metrics.restarted()
	}
	return observation, err
}

// announce logs every step, and anything else only when it changes.
func (l *Loop) announce(ctx context.Context, observation Observation) {
	status := observation.Report
	for _, warning := range status.Warnings {
		if !slices.Contains(l.last.Warnings, warning) {
			l.Log.Warn("take note", "warning", warning)
		}
	}
	unchanged := status.State == l.last.State && status.Next == l.last.Next
	if unchanged && observation.Verdict != rollout.Act {
		return
	}
	level := slog.LevelInfo
	if observation.Verdict == rollout.Attention {
		level = slog.LevelError
	}
	l.Log.Log(ctx, level, status.State, "next", status.Next)
}

// Sleep returns after pause, or as soon as ctx ends.
func Sleep(ctx context.Context, pause time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(pause):
	}
}
