// Package leave takes a node of k3s or RKE2 out of its cluster. Each step can be
// repeated, and the node's state.Departure lets a second run go on from the first.
package leave

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/etcdapi"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
)

const (
	poll = time.Second
	// tidyTimeout is for what is done after a failure or a signal.
	tidyTimeout = 30 * time.Second
)

// Machine is the node that leaves.
type Machine struct {
	kube.Self

	// Program is "k3s" or "rke2".
	Program string
	IsAgent bool
	// Nodeless marks a server that runs no kubelet.
	Nodeless bool
	// APIs has the URLs of API servers to try, the node's own first.
	APIs   []string
	Access kube.Access
	// Etcd is nil unless the node runs a member.
	Etcd *OwnMember
	// Stop stops the service.
	Stop func(context.Context) error
}

// OwnMember is a server's etcd member.
type OwnMember struct {
	Name, Address string
	Client        etcdapi.Client
}

// Options is what the operator says about leaving.
type Options struct {
	// DrainTimeout is how long pods get to go. With 0, none is evicted.
	DrainTimeout time.Duration
	// Pause is the least time for which a server fails its health check before it goes.
	Pause time.Duration
	// Timeout bounds the whole.
	Timeout time.Duration
	// Doomed is set if the machine ends whatever happens, so that it drains even while it may not go.
	Doomed bool
}

// Leaver is one try at leaving.
type Leaver struct {
	Machine
	Options

	Host host.Host
	Log  *slog.Logger
	// AwaitSync returns once sync has ended the step that it may be taking.
	AwaitSync func(context.Context) error

	departure state.Departure
}

// Check fails if the node would refuse to leave. It changes nothing.
func (l *Leaver) Check(ctx context.Context) error {
	var err error
	if l.departure, err = state.LoadDeparture(l.Host); err != nil {
		return err
	}
	if l.IsAgent || l.departure.Requested || l.departure.Left {
		return nil
	}
	seen, err := l.observe(ctx)
	if err != nil {
		return refusal(err.Error())
	}
	verdict := Judge(seen.view)
	if verdict.Answer == Last || verdict.Answer == Unsafe && !l.Doomed {
		return refusal(verdict.Reason)
	}
	return nil
}

func refusal(reason string) error { return fmt.Errorf("this server does not leave: %s", reason) }

// Run leaves. If it fails while the node is still a full member, that goes back to work.
func (l *Leaver) Run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, l.Timeout)
	defer cancel()
	err := l.Check(ctx)
	if err == nil && !l.departure.Left {
		err = l.depart(ctx)
	}
	if err != nil {
		return errors.Join(err, l.withdraw(ctx))
	}
	// A server that ran on could register again, or join etcd as a new member.
	stopErr := l.Stop(ctx)
	if l.IsAgent {
		return stopErr // a kubelet may not delete its Node
	}
	if err := l.retry(ctx, l.deleteNode); err != nil {
		return errors.Join(stopErr, fmt.Errorf("this server has left, but not tidied up: %w; run `k3spki leave` again", err))
	}
	return stopErr
}

// depart takes the node up to the point at which its service can stop.
func (l *Leaver) depart(ctx context.Context) error {
	if l.departure.BegunAt.IsZero() {
		l.departure.BegunAt = time.Now()
	}
	// From here on the health check fails, and sync takes no further step.
	if err := l.departure.Save(l.Host); err != nil {
		return err
	}
	if err := l.AwaitSync(ctx); err != nil {
		return err
	}
	if l.IsAgent {
		l.giveUpTurn(ctx)
	}
	if !l.departure.Requested {
		l.drain(ctx)
	}
	if !l.IsAgent {
		if err := l.departAsServer(ctx); err != nil {
			return err
		}
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	l.departure.Left = true
	return l.departure.Save(l.Host)
}

// giveUpTurn frees the agent's place in a wave, and tells the servers not to expect it back.
func (l *Leaver) giveUpTurn(ctx context.Context) {
	api, err := l.findAPI(ctx)
	if err == nil {
		err = api.PublishTurn(ctx, l.Name, rollout.Turn{Leaving: true})
	}
	if err != nil {
		l.Log.Warn("the servers do not know that this agent leaves, and a rotation may wait until its Node is deleted", "reason", err)
	}
}

// withdraw undoes a departure, unless that has gone too far or never began.
func (l *Leaver) withdraw(ctx context.Context) error {
	if l.departure.BegunAt.IsZero() || l.departure.Requested || l.departure.Left {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	var uncordonErr error
	if l.departure.Cordoned {
		uncordonErr = l.uncordon(ctx)
	}
	// If this server has taken the lease, sync gives it back.
	return errors.Join(uncordonErr, l.Host.Remove(state.DeparturePath))
}

// findAPI returns a client of the first API server that is ready. It tries the
// other servers first, since the node's own ends with its etcd member.
func (l *Leaver) findAPI(ctx context.Context) (kube.Client, error) {
	api, err := kube.New(l.Host, "", l.Access)
	if err != nil {
		return api, err
	}
	for _, urls := range [][]string{l.departure.Peers, l.APIs} {
		for _, url := range urls {
			if err = isReady(ctx, api.At(url)); err == nil {
				return api.At(url), nil
			}
		}
	}
	return api, fmt.Errorf("no API server is ready, as when etcd has no quorum: %w", err)
}

// finalError ends [Leaver.retry] at once.
type finalError struct{ error }

// retry repeats step until it succeeds. If ctx ends first, it returns the last failure that ctx did not cause.
func (l *Leaver) retry(ctx context.Context, step func(context.Context) error) error {
	var last error
	for {
		err := step(ctx)
		if _, final := errors.AsType[finalError](err); final || err == nil {
			return err
		}
		if ctx.Err() != nil && last != nil {
			return last
		}
		if ctx.Err() != nil {
			return err
		}
		if last == nil || err.Error() != last.Error() {
			l.Log.Info("waiting to leave", "reason", err)
		}
		last = err
		loop.Sleep(ctx, poll)
	}
}
