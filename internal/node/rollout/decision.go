package rollout

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Verdict is how a node stands, least pressing first.
type Verdict int

// The verdicts.
const (
	// Settled means that there is nothing to do.
	Settled Verdict = iota
	// Waiting means that the next step is another node's, or is for later.
	Waiting
	// Attention means that nothing more happens without the operator.
	Attention
	// Working means that something this node began will end by itself shortly.
	Working
	// Act means that there is a step to take now.
	Act
)

func (v Verdict) String() string {
	return [...]string{"settled", "waiting", "attention", "working", "act"}[v]
}

// Decision is the next step, or the reason that there is none. Apply it
// whatever the verdict, as it also carries what the node has learnt.
type Decision struct {
	Verdict Verdict
	Reason  string
	// Warning is what the step will cost.
	Warning string
	// Refresh asks for the store to be read again.
	Refresh bool

	// RestoreFiles puts back what was set aside for a restart and has not been replaced.
	RestoreFiles bool
	Memory       Memory
	// Report is nil if there is nowhere to publish it, or nothing to say.
	Report    *Report
	Lock      *Lock
	Configure *TokenFiles
	Replace   *Replacement
	Submit    *Round
	// Restart's Leaves are set aside first.
	Restart *Attempt

	now time.Time
}

// ErrRace means that another server changed the lock first. Look again.
var ErrRace = errors.New("another server came first")

// Effects is how a decision reaches a node and its cluster.
type Effects interface {
	RestoreFiles() error
	Remember(Memory) error
	// Recall reads the memory again, which a starting service may have changed.
	Recall() (Memory, error)
	Publish(context.Context, Report) error
	// SwapLock replaces the lock that the View held, or fails with ErrRace.
	SwapLock(context.Context, Lock) error
	Configure(TokenFiles) error
	ReplaceFiles(Replacement) error
	// Submit makes the datastore hold the round's To.
	Submit(context.Context, Round) error
	// PrepareRestart makes the next start replace the given leaves, and take the
	// datastore's passwords whatever the disk holds.
	PrepareRestart(leaves []string) error
	Restart(context.Context) error
}

// Apply carries the decision out. Each intent is on disk or in the cluster
// before the act that it announces.
func (d Decision) Apply(ctx context.Context, on Effects) error {
	steps := []struct {
		needed bool
		do     func() error
	}{
		{d.RestoreFiles, on.RestoreFiles},
		{true, func() error { return on.Remember(d.Memory) }},
		{d.Report != nil, func() error {
			err := on.Publish(ctx, *d.Report)
			if d.Lock == nil && d.Verdict == Act {
				return nil // the step may be what brings the API back
			}
			return err
		}},
		{d.Lock != nil, func() error { return on.SwapLock(ctx, *d.Lock) }},
		{d.Configure != nil, func() error { return on.Configure(*d.Configure) }},
		{d.Replace != nil, func() error { return on.ReplaceFiles(*d.Replace) }},
		{d.Submit != nil, func() error { return d.submit(ctx, on) }},
		{d.Restart != nil, func() error { return d.restart(ctx, on) }},
	}
	for _, step := range steps {
		if !step.needed {
			continue
		}
		if err := step.do(); err != nil {
			return err
		}
	}
	return nil
}

func (r Round) submission() string { return fmt.Sprintf("%s/%d", r.ID, r.Submissions) }

const submitPrefix = "submit/"

func (r Round) submitGoal() string { return submitPrefix + r.ID }

func (d Decision) submit(ctx context.Context, on Effects) error {
	memory := d.Memory
	err := on.Submit(ctx, *d.Submit)
	if err == nil {
		memory.Submitted, memory.LastFailure = d.Submit.submission(), nil
	} else if ctx.Err() == nil {
		memory.fail(d.Submit.submitGoal(), err.Error(), d.now)
	}
	return errors.Join(err, on.Remember(memory))
}

func (d Decision) restart(ctx context.Context, on Effects) error {
	if err := on.PrepareRestart(d.Restart.Leaves); err != nil {
		return err
	}
	memory, attempt := d.Memory, *d.Restart
	memory.Attempt = &attempt
	if d.Configure != nil && memory.Passwords != nil {
		memory.Planned, memory.Tried = d.Configure.ServerToken, d.Configure.ServerToken
	}
	if err := on.Remember(memory); err != nil {
		return err
	}
	failure := on.Restart(ctx)
	if ctx.Err() != nil {
		return ctx.Err() // the restart may well go on without us
	}
	memory, err := on.Recall()
	if err != nil {
		return errors.Join(failure, err)
	}
	ended := attempt
	if ended.Issued = failure == nil; failure != nil {
		ended.Error = failure.Error()
	}
	memory.Attempt, memory.Planned = &ended, 0
	return errors.Join(failure, on.Remember(memory))
}
