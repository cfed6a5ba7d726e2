package node

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
)

// idlePoll is the time between two observations of an idle node, which call no store.
const idlePoll = 30 * time.Second

// Loop returns what takes a node's steps.
func (t Target) Loop(opened loop.Node, options SyncOptions) (*loop.Loop, error) {
	lockFile, err := t.Host.Resolve(state.LockPath)
	return &loop.Loop{Node: opened, Poll: min(options.Interval, idlePoll), LockFile: lockFile, Log: t.Log}, err
}

// betweenSteps changes the node's files while no sync is taking a step, which
// would undo the change or lose its own. It leaves newer and damaged files alone.
func (t Target) betweenSteps(ctx context.Context, change func() error) error {
	lock, err := t.lock(ctx, state.LockPath)
	if err != nil {
		return err
	}
	defer lock.Close()
	if _, err := t.checkedProfile(); err != nil {
		return nil // Open reports it
	}
	return change()
}

// RecordedFlags returns the settings of the node's last `sync --watch`.
func (t Target) RecordedFlags() (map[string]string, error) {
	journal, err := state.LoadJournal(t.Host)
	if _, stalled := stall(err); stalled {
		return nil, nil // Open reports it
	}
	return journal.Flags, err
}

// RecordFlags keeps the settings of `sync --watch`, for status to judge by.
func (t Target) RecordFlags(ctx context.Context, flags map[string]string) error {
	return t.betweenSteps(ctx, func() error {
		return state.UpdateJournal(t.Host, func(journal *state.Journal) { journal.Flags = flags })
	})
}

// ClearFailures forgets the restarts that have failed, so that they are tried again.
func (t Target) ClearFailures(ctx context.Context) error {
	return t.betweenSteps(ctx, func() error {
		errs := []error{state.UpdateJournal(t.Host, func(journal *state.Journal) { journal.Memory = journal.Memory.ClearFailures() })}
		for _, driver := range each[Retrier](t.Drivers) {
			errs = append(errs, driver.ClearFailures(t.Host))
		}
		return errors.Join(errs...)
	})
}

// Watched returns a node for `sync --watch`. It is opened again when install
// records another lineage or other settings, as it does when a cluster that was
// only being renewed is adopted.
func (t Target) Watched(ctx context.Context, options SyncOptions) loop.Node {
	options.watched = true
	options.Watching = true
	return &reopening{
		profile: t.checkedProfile,
		open:    func() (loop.Node, error) { return t.Open(ctx, options) },
	}
}

type reopening struct {
	profile func() (state.Profile, error)
	open    func() (loop.Node, error)

	// node was opened for the profile last.
	node loop.Node
	last state.Profile
}

func (r *reopening) Close() { loop.Close(r.node) }

func (r *reopening) Observe(ctx context.Context) (loop.Observation, error) {
	profile, err := r.profile()
	if isDeparture(err) {
		// Should the node stay after all, what it remembers of publishing no longer holds.
		r.Close()
		r.node = nil
	}
	if stalled, ok := stall(err); ok {
		return stalled.Observe(ctx)
	}
	if err != nil {
		return loop.Observation{}, err
	}
	// The serials do not count: the open node raises them itself.
	for kind, mark := range profile.Seen {
		profile.Seen[kind] = identity.Mark{Lineage: mark.Lineage}
	}
	if r.node == nil || !reflect.DeepEqual(profile, r.last) {
		opened, err := r.open()
		if err != nil {
			return loop.Observation{}, err
		}
		loop.Close(r.node)
		r.node = opened
		r.last = profile
	}
	return r.node.Observe(ctx)
}
