package etcdnode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd/etcdnode/ostrust"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
)

// Syncer keeps a host of either etcd role current. It implements loop.Node.
type Syncer struct {
	syncer.Settings

	Host host.Host
	// Profile is the host's, or has only DataDir if it was never installed.
	Profile state.Profile
	// Source is nil on a host that has no store.
	Source *records.Poller
}

// look is what one look found.
type look struct {
	node   Node
	view   View
	plan   Plan
	files  []host.File
	system ostrust.Change
}

// Observe implements loop.Node.
func (k Syncer) Observe(ctx context.Context) (loop.Observation, error) {
	stored, away := k.Source.Latest(ctx)
	n, err := k.node(stored)
	if err != nil {
		return loop.Observation{}, err
	}
	l := look{node: n, view: k.view(ctx, n)}
	leave, retirement := l.view.leave()
	changes, err := l.prepare(leave)
	decision := l.view.decide(l.plan, changes, retirement)
	if err != nil {
		decision = Decision{Verdict: rollout.Attention, Reason: err.Error(), Memory: l.view.Memory}
	} else if away != nil && decision.Verdict == rollout.Settled {
		decision.Verdict, decision.Reason = rollout.Attention, fmt.Sprintf("the store cannot be read, so no rotation is seen: %v", away)
	}
	return loop.Observation{
		Report: l.report(decision), Verdict: decision.Verdict, PollSoon: decision.PollSoon, Restarts: decision.Restart,
		Apply: func(ctx context.Context) error { return k.apply(ctx, l, decision) },
	}, nil
}

// node reads the profile again, as install may have run since the last look.
// Records that are older than those which install saw are not used.
func (k Syncer) node(stored *records.Records) (Node, error) {
	p, err := state.LoadEtcdProfile(k.Host)
	if err != nil {
		return Node{}, err
	}
	if p.Role == "" || p.Cluster != k.Profile.Cluster {
		p = k.Profile
	}
	p.DataDir = cmp.Or(k.Profile.DataDir, p.DataDir)
	n, err := NewNode(k.Host, p, records.Records{}, k.Now())
	if n.Window = k.Renewal; err != nil || stored == nil {
		return n, err
	}
	k.Source.Kinds = p.Role.Reads(p.Etcd.Certificates...)
	if slices.ContainsFunc(k.Source.Kinds, func(kind identity.Kind) bool { return stored.Seen[kind].Serial < p.Seen[kind].Serial }) ||
		p.Role == identity.RoleEtcd && stored.CA == nil {
		k.Source.Hasten()
		return n, nil
	}
	for _, certificate := range stored.Certificates {
		if certificate.Due(stored.Trust, n.Now) != identity.NotDue {
			k.Source.Hasten()
		}
	}
	n.Stored = *stored
	return n, nil
}

func (k Syncer) view(ctx context.Context, n Node) View {
	v := View{
		Policy: k.Policy(n.Now),
		Memory: recall(k.Host), Cluster: n.observe(ctx), Now: n.Now,
		Disk: n.diskBundle(), Retiring: len(n.Retiring()) > 0,
		Chain: n.certificates(n.Layout().Paths(etcd.Node).Certificate), Hazard: k.Restarter.Check(),
	}
	if trust := n.Stored.Trust; trust != nil {
		v.Store, _ = n.stored()
		v.Change, v.Changed = trust.Change, trust.UpdatedAt
	}
	return v
}

// prepare plans the files, and returns what is to change.
func (l *look) prepare(leave Leave) (changes []string, err error) {
	if l.plan, err = l.node.Plan(leave); err != nil {
		return nil, err
	}
	if l.files, err = l.node.Host.Changed(l.plan.Files); err != nil {
		return nil, err
	}
	for _, file := range l.files {
		changes = append(changes, file.Path)
	}
	if len(l.node.Profile.Seen) == 0 {
		return changes, nil
	}
	if l.system, err = l.node.SystemTrust(l.plan); l.system.Needed() {
		changes = append(changes, "the system's trust store")
	}
	return changes, err
}

func (k Syncer) apply(ctx context.Context, l look, d Decision) error {
	h, v := l.node.Host, l.view
	if err := remember(h, d.Memory); err != nil {
		return err
	}
	var err error
	switch {
	case d.Write:
		if err = h.Write(l.files); err == nil {
			err = l.system.Apply(ctx)
		}
	case d.Lock:
		err = v.client.Swap(ctx, v.endpoint, v.Lock, v.Own.Name, v.Timeout)
	case d.Unlock:
		// The lock outlives its holder by the pause, in which clients reconnect.
		err = v.client.Swap(ctx, v.endpoint, v.Lock, "the pause after "+v.Own.Name+"'s restart", v.Pause)
	}
	if errors.Is(err, etcd.ErrRace) {
		return rollout.ErrRace
	}
	if err != nil || !d.Restart {
		return err
	}
	return k.restart(ctx, h, d.Memory, Attempt{Bundle: bundleID(v.Disk), At: v.Now})
}

func (k Syncer) restart(ctx context.Context, h host.Host, memory Memory, attempt Attempt) error {
	memory.Attempt = attempt
	if err := remember(h, memory); err != nil {
		return err
	}
	err := k.Restarter.Restart(ctx, etcd.Service)
	if ctx.Err() != nil {
		return ctx.Err() // the restart may well go on without us
	}
	if memory.Attempt.Issued = err == nil; err != nil {
		memory.Attempt.Error = err.Error()
	}
	return errors.Join(err, remember(h, memory))
}

func remember(h host.Host, memory Memory) error {
	if memory == (Memory{}) && !h.Exists(state.EtcdJournalPath) {
		return nil
	}
	file, err := state.Render(h, state.EtcdJournalPath, memory, 0o644)
	if err != nil {
		return err
	}
	return h.Update(file)
}

// recall does without a damaged memory: the grace period starts again, and a
// restart may be repeated.
func recall(h host.Host) (memory Memory) {
	_ = state.Read(h, state.EtcdJournalPath, &memory)
	return memory
}

// ClearFailures forgets a restart that has failed, so that it is tried again.
func (Driver) ClearFailures(h host.Host) error {
	memory := recall(h)
	memory.Attempt = Attempt{}
	return remember(h, memory)
}
