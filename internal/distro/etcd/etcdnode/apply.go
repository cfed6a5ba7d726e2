package etcdnode

import (
	"cmp"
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
	cluster := view.clusterOf(d.Sibling)
	var err error
	switch {
	case d.Write:
		err = current.write(ctx)
	case d.Lock:
		err = current.swapLock(ctx, cluster, cluster.Own.Name, view.Timeout)
	case d.Unlock:
		// The lock outlives its holder by the pause, in which clients reconnect.
		err = current.swapLock(ctx, cluster, "the pause after "+cluster.Own.Name+"'s restart", view.Pause)
	}
	if err != nil || !d.Restart {
		return err
	}
	return s.restart(ctx, current, d)
}

func (s *step) write(ctx context.Context) error {
	if err := s.node.Host.Write(s.changed); err != nil {
		return err
	}
	return s.systemTrust.Apply(ctx)
}

func (s *step) swapLock(ctx context.Context, cluster Cluster, holder string, ttl time.Duration) error {
	err := s.client.Swap(ctx, cluster.endpoint, cluster.Lock, holder, ttl)
	if errors.Is(err, etcd.ErrRace) {
		return rollout.ErrRace
	}
	return err
}

// restart records the attempt before it makes it, and its result after.
func (s Syncer) restart(ctx context.Context, current *step, d Decision) error {
	attempt := Attempt{Bundle: bundleID(current.view.Disk), At: current.view.Now}
	if err := saveMemory(s.Host, d.Memory.withAttempt(d.Sibling, attempt)); err != nil {
		return err
	}
	restarter := s.Restarter
	restarter.Name = cmp.Or(d.Sibling, current.services.name)
	err := restarter.Restart(ctx, restarter.Name)
	if ctx.Err() != nil {
		return ctx.Err() // the restart may well go on without us
	}
	if err != nil {
		attempt.Error = err.Error()
	} else {
		attempt.Issued = true
	}
	return errors.Join(err, saveMemory(s.Host, d.Memory.withAttempt(d.Sibling, attempt)))
}
