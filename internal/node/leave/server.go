package leave

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

// lockTerm is how long the others wait for a server that has gone silent while it left.
const lockTerm = 5 * time.Minute

// departAsServer ends with the rollout's lock held, and the member gone from etcd.
func (l *Leaver) departAsServer(ctx context.Context) error {
	loop.Sleep(ctx, min(l.Pause, time.Until(l.departure.BegunAt.Add(l.Pause))))
	err := l.retry(ctx, l.advance)
	switch {
	case err == nil:
		return nil
	case l.departure.Requested:
		return fmt.Errorf("the removal of this server's etcd member is asked for, and not confirmed: %w; run `k3spki leave` again", err)
	}
	return refusal(err.Error())
}

// advance takes the next step, and fails until there is none left.
func (l *Leaver) advance(ctx context.Context) error {
	seen, err := l.observe(ctx)
	if err != nil {
		return err
	}
	// k3s also notes a removal on the Node, but not if its controller ran on this very
	// server. So the word is that of etcd, as another server's member gives it.
	isMember := slices.ContainsFunc(seen.view.Members, func(m Member) bool { return m.Own })
	switch {
	case l.Etcd != nil && !isMember:
		l.Log.Info("another server confirms that the etcd member is removed", "member", l.Etcd.Name)
		return nil
	case isMember && seen.ownNode.Going:
		return errors.New(l.Program + " has yet to remove the etcd member")
	}
	verdict := Judge(seen.view)
	if verdict.Answer == Last {
		return finalError{errors.New(verdict.Reason)}
	}
	if verdict.Answer != Go {
		return errors.New(verdict.Reason)
	}
	held := rollout.Lock{Record: seen.lock.Record, Holder: l.Name, Expires: seen.view.Now.Add(lockTerm)}
	if err := seen.api.SwapLock(ctx, seen.lock, held, seen.view.Now); err != nil || !isMember {
		return err
	}
	return l.requestRemoval(ctx, seen)
}

func (l *Leaver) requestRemoval(ctx context.Context, seen sight) error {
	l.handOverLeadership(ctx, seen)
	l.departure.Requested = true
	if err := l.departure.Save(l.Host); err != nil {
		return err
	}
	if err := seen.api.RequestMemberRemoval(ctx, l.Program, l.Name); err != nil {
		return err
	}
	return errors.New(l.Program + " has yet to remove the etcd member")
}

// handOverLeadership spares the others an election, during which every request would wait.
func (l *Leaver) handOverLeadership(ctx context.Context, seen sight) {
	heir := slices.IndexFunc(seen.view.Members, func(m Member) bool { return m.Healthy && !m.Own && !m.Going })
	if heir < 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if l.Etcd.Client.MoveLeader(ctx, l.Etcd.Address, seen.members[heir]) == nil {
		l.Log.Info("handed etcd's leadership over", "member", seen.members[heir].Name)
	}
}

// deleteNode also gives the lock back.
func (l *Leaver) deleteNode(ctx context.Context) error {
	api, err := l.findAPI(ctx)
	if err != nil {
		return err
	}
	if err := api.DeleteNode(ctx, l.Name); err != nil {
		return err
	}
	lock, err := api.ReadLock(ctx)
	if err != nil || lock.Holder != l.Name {
		return err
	}
	now := time.Now()
	record := lock.Record
	record.ReleasedAt = now
	return api.SwapLock(ctx, lock, rollout.Lock{Record: record}, now)
}
