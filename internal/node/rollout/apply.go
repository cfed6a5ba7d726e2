package rollout

import (
	"context"
	"errors"
)

// ErrRace means that another server changed the lock first. Observe again.
var ErrRace = errors.New("another server came first")

// Effects is how a decision reaches a node and its cluster.
type Effects interface {
	// RestoreFiles puts back what PrepareRestart set aside and no start has replaced.
	RestoreFiles() error
	Remember(Memory) error
	// Recall reads the memory again, which a starting service may have changed.
	Recall() (Memory, error)
	Publish(context.Context, Report) error
	PublishTurn(context.Context, Turn) error
	// SwapLock replaces the lock that the View held, or fails with ErrRace.
	SwapLock(context.Context, Lock) error
	// Configure writes the token files. Only a view with Rounds or Agent leads to it.
	Configure(TokenFiles) error
	// ReplaceFiles writes files that the view's Files offered.
	ReplaceFiles(Replacement) error
	// Submit makes the datastore hold the round's To.
	Submit(context.Context, Round) error
	// Do does a chore, or fails with ErrRace.
	Do(context.Context, Chore) error
	// PrepareRestart makes the next start replace the given leaves. While tokens
	// change, it also makes it take the datastore's passwords whatever the disk holds.
	PrepareRestart(leaves []string) error
	Restart(context.Context) error
}

// Apply carries the decision out, and stops at the first effect that fails. Each
// intent is on disk or in the cluster before the act that it announces.
func (d Decision) Apply(ctx context.Context, on Effects) error {
	if d.RestoreFiles {
		if err := on.RestoreFiles(); err != nil {
			return err
		}
	}
	if err := on.Remember(d.Memory); err != nil {
		return err
	}
	if d.Report != nil {
		if err := d.publish(ctx, on); err != nil {
			return err
		}
	}
	if d.Turn != nil {
		if err := d.publishTurn(ctx, on); err != nil {
			return err
		}
	}
	if d.Lock != nil {
		if err := on.SwapLock(ctx, *d.Lock); err != nil {
			return err
		}
	}
	if d.Configure != nil {
		if err := on.Configure(*d.Configure); err != nil {
			return err
		}
	}
	if d.Replace != nil {
		if err := on.ReplaceFiles(*d.Replace); err != nil {
			return err
		}
	}
	if d.Submit != nil {
		if err := d.submit(ctx, on); err != nil {
			return err
		}
	}
	if d.Chore != "" {
		if err := on.Do(ctx, d.Chore); err != nil {
			return err
		}
	}
	if d.Restart != nil {
		return d.restart(ctx, on)
	}
	return nil
}

func (d Decision) publish(ctx context.Context, on Effects) error {
	err := on.Publish(ctx, *d.Report)
	if d.Verdict == Act && d.Lock == nil {
		// The step does not need the API, and may be what brings it back.
		return nil
	}
	return err
}

// publishTurn fails only where servers act on the Turn. They would give the seat of an
// agent that restarted unannounced to another.
func (d Decision) publishTurn(ctx context.Context, on Effects) error {
	err := on.PublishTurn(ctx, *d.Turn)
	if d.admitted || d.AwaitsTurn {
		return err
	}
	return nil
}

// submit makes the call and remembers its result. An interrupted call has none.
func (d Decision) submit(ctx context.Context, on Effects) error {
	memory := d.Memory
	err := on.Submit(ctx, *d.Submit)
	switch {
	case err == nil:
		memory.Submitted = d.Submit.lastSubmission()
		memory.LastFailure = nil
	case ctx.Err() == nil:
		memory.markFailed(causeSubmit(*d.Submit), err.Error(), d.now)
	}
	return errors.Join(err, on.Remember(memory))
}

// restart remembers the attempt before the command runs, and its result after.
func (d Decision) restart(ctx context.Context, on Effects) error {
	if err := on.PrepareRestart(d.Restart.Leaves); err != nil {
		return err
	}
	memory := d.Memory
	memory.Attempt = new(*d.Restart)
	if d.Configure != nil && memory.Passwords != nil {
		// This tells ChoosePassword, which runs before the start, to keep this token.
		memory.Planned = d.Configure.ServerToken
		memory.Tried = d.Configure.ServerToken
	}
	if err := on.Remember(memory); err != nil {
		return err
	}

	restartErr := on.Restart(ctx)
	if ctx.Err() != nil {
		// The service manager may go on with the restart, so its result is unknown.
		return ctx.Err()
	}

	memory, err := on.Recall()
	if err != nil {
		return errors.Join(restartErr, err)
	}
	memory.Planned = 0
	memory.Attempt = new(*d.Restart)
	if restartErr == nil {
		memory.Attempt.Issued = true
	} else {
		memory.Attempt.Error = restartErr.Error()
	}
	return errors.Join(restartErr, on.Remember(memory))
}
