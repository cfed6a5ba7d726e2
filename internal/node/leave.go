package node

import (
	"context"
	"errors"
	"io"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/leave"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
)

// Departed says what has left, or would.
type Departed struct {
	Name    string
	IsAgent bool
}

// Leave takes the node out of its cluster. With options.ReadOnly, it only fails if it would refuse to.
func (t Target) Leave(ctx context.Context, options SyncOptions, leaving leave.Options) (Departed, error) {
	machine, err := t.openToLeave(ctx, options)
	if err != nil {
		return Departed{}, err
	}
	departed := Departed{Name: machine.Name, IsAgent: machine.IsAgent}
	leaving.Pause = options.Pause
	leaver := &leave.Leaver{Machine: machine, Options: leaving, Host: t.Host, Log: t.Log, AwaitSync: t.awaitSync}
	if options.ReadOnly {
		return departed, leaver.Check(ctx)
	}
	options.Restarter.Host = t.Host
	if err := options.Restarter.CheckStop(); err != nil {
		return departed, err
	}
	lock, err := t.lock(ctx, state.DepartureLockPath)
	if err != nil {
		return departed, err
	}
	defer lock.Close()
	return departed, leaver.Run(ctx)
}

// openToLeave needs no store.
func (t Target) openToLeave(ctx context.Context, options SyncOptions) (leave.Machine, error) {
	profile, err := t.Profile()
	if err != nil {
		return leave.Machine{}, err
	}
	options.withoutStore = true
	opened, err := t.open(ctx, profile, options)
	if err != nil {
		return leave.Machine{}, err
	}
	kubernetes, ok := opened.(*syncer.Syncer)
	if !ok {
		return leave.Machine{}, syncer.ErrCannotLeave
	}
	return kubernetes.Leaving()
}

func (t Target) lock(ctx context.Context, name string) (io.Closer, error) {
	file, err := t.Host.Resolve(name)
	if err != nil {
		return nil, err
	}
	return loop.Lock(ctx, file)
}

func (t Target) awaitSync(ctx context.Context) error {
	lock, err := t.lock(ctx, state.LockPath)
	if err != nil {
		return err
	}
	return lock.Close()
}

// checkStaying fails for a node that is leaving or has left, and if that cannot be read.
func (t Target) checkStaying() error {
	departure, err := state.LoadDeparture(t.Host)
	if err != nil {
		return err
	}
	return departure.Err()
}

func isDeparture(err error) bool {
	return errors.Is(err, state.ErrLeaving) || errors.Is(err, state.ErrLeft)
}

// refuseIfLeft keeps the service of a node that has left from starting. A server would
// join etcd as a new member. See the tombstone in k3s-io/k3s, pkg/etcd/etcd.go.
func (t Target) refuseIfLeft() error {
	if err := t.checkStaying(); errors.Is(err, state.ErrLeft) {
		return err
	}
	return nil
}
