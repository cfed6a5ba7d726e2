package etcdnode

import (
	"context"
	"errors"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

// apply takes the steps of a decision. The program may be killed between any two.
func (s Syncer) apply(ctx context.Context, current *step, d Decision) error {
	if err := saveMemory(s.Host, d.Memory); err != nil {
		return err
	}
	view := current.view
	var err error
	switch {
	case d.Write:
		err = current.write(ctx)
	case d.Lock:
		err = current.swapLock(ctx, view.Own.Name, view.Timeout)
	case d.Unlock:
		// The lock outlives its holder by the pause, in which clients reconnect.
		err = current.swapLock(ctx, "the pause after "+view.Own.Name+"'s restart", view.Pause)
	}
	if err != nil || !d.Restart {
		return err
	}
	memory := d.Memory
	memory.Attempt = Attempt{Bundle: bundleID(view.Disk), At: view.Now}
	return s.restart(ctx, memory)
}

func (s *step) write(ctx context.Context) error {
	if err := s.node.Host.Write(s.changed); err != nil {
		return err
	}
	return s.systemTrust.Apply(ctx)
}

func (s *step) swapLock(ctx context.Context, holder string, ttl time.Duration) error {
	err := s.client.Swap(ctx, s.view.endpoint, s.view.Lock, holder, ttl)
	if errors.Is(err, etcd.ErrRace) {
		return rollout.ErrRace
	}
	return err
}

// restart records memory's attempt before it makes it, and its result after.
func (s Syncer) restart(ctx context.Context, memory Memory) error {
	if err := saveMemory(s.Host, memory); err != nil {
		return err
	}
	err := s.Restarter.Restart(ctx, etcd.Service)
	if ctx.Err() != nil {
		return ctx.Err() // the restart may well go on without us
	}
	if err != nil {
		memory.Attempt.Error = err.Error()
	} else {
		memory.Attempt.Issued = true
	}
	return errors.Join(err, saveMemory(s.Host, memory))
}
