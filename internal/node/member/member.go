// Package member keeps a node of a Kubernetes cluster current. It gathers the
// view that package rollout decides on, and carries the decision out. What is
// peculiar to a distribution is behind [Machine].
package member

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/fetch"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/journal"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/leaves"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/material"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/status"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/window"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Machine is one distribution on one node, for the length of one look.
type Machine interface {
	Facts() Facts
	// Ready fails if the service, which listens, is not yet fit for work. api
	// has the node's own credentials.
	Ready(ctx context.Context, api kube.Client) error
	// Observe adds to view what rotation needs, and describes the node's
	// identity. stored is nil without a store. roster is zero on an agent.
	Observe(ctx context.Context, view *rollout.View, stored *fetch.Material, roster kube.Roster) ([]status.Item, error)
	// Configure and Submit are as in rollout.Effects. They follow Observe.
	Configure(rollout.Config) error
	Submit(context.Context, rollout.Round) error
	// Prime is called before every restart.
	Prime() error
}

// Facts is what a node's files say about it.
type Facts struct {
	kube.Seat

	Distribution identity.Distribution
	Agent        bool
	Service      string
	// Nodeless marks a server that has no Node although its peers may.
	Nodeless bool
	// Address takes connections while the service runs. It is empty if the
	// service is not this program's to look after.
	Address string
	// StartMark is a file that every start rewrites.
	StartMark string
	Leaves    []distro.Leaf
	Backdate  time.Duration
	// Aside has files to keep from every start that this program causes.
	Aside []string
	// APIs has the URLs of API servers to try, the node's own first.
	APIs   []string
	Access kube.Access
}

// Member is a loop.Node.
type Member struct {
	Host host.Host
	// Open reads the node's configuration afresh.
	Open func() (Machine, error)
	// Source is nil on a node that has no store.
	Source    *fetch.Poller
	Restarter service.Restarter
	Renewal   pki.RenewalWindow
	Window    window.Window
	// Advisory is set if nothing will be applied, so that no way to restart is needed.
	Advisory bool
	// Pause and Grace are as in rollout.Policy.
	Pause, Grace time.Duration
	Now          func() time.Time

	// An agent remembers what it published, so as not to ask for its Node at every look.
	published   rollout.Report
	publishedAt time.Time
}

// look is one observation, and then the effects of the decision on it.
type look struct {
	*Member

	machine Machine
	facts   Facts
	journal journal.Journal
	stored  *fetch.Material
	found   leaves.Inventory
	view    rollout.View

	api    kube.Client
	lock   kube.Lock
	roster kube.Roster
	// troubles are what the operator must see to, although they stop no step.
	troubles []error
}

// Look implements loop.Node.
func (m *Member) Look(ctx context.Context) (loop.Outlook, error) {
	l := &look{Member: m}
	items, err := l.observe(ctx)
	if err != nil {
		return loop.Outlook{}, err
	}
	decision := rollout.Decide(l.view)
	if decision.Refresh {
		m.Source.Hasten()
	}
	verdict, report := l.report(decision, items)
	round := l.lock.Round
	return loop.Outlook{
		Report: report, Verdict: verdict, Restarts: decision.Restart != nil,
		Hurry: !l.facts.Agent && (l.lock.Holder != "" || round != nil && round.FailedOn == "" && (round.Phase != rollout.Announced || l.view.NextWindow.IsZero())),
		Apply: func(ctx context.Context) error { return decision.Apply(ctx, l) },
	}, nil
}

func (l *look) observe(ctx context.Context) (items []status.Item, err error) {
	if l.machine, err = l.Open(); err != nil {
		return nil, err
	}
	if l.journal, err = journal.Load(l.Host); err != nil {
		return nil, err
	}
	if l.stored, err = l.Source.Latest(ctx); err != nil {
		l.troubles = append(l.troubles, fmt.Errorf("the store cannot be read: %w", err))
	}
	l.facts = l.machine.Facts()
	now := l.Now()
	l.view = rollout.View{
		Policy: rollout.Policy{Timeout: l.Restarter.Timeout, Pause: l.Pause, Grace: l.Grace, NextWindow: l.Window.Next(now)},
		Now:    now, Name: l.facts.Name, Agent: l.facts.Agent, Memory: l.journal.Memory, Boot: l.boot(),
	}
	l.connect(ctx)
	l.readLeaves(ctx)
	if items, err = l.machine.Observe(ctx, &l.view, l.stored, l.roster); err != nil {
		return nil, err
	}
	if l.boot() != l.view.Boot {
		l.view.Health, l.view.Ailment = rollout.Unready, "it is starting"
	}
	if cluster := l.view.Cluster; cluster != nil && l.view.WatchesAgents(l.lock.Record) {
		// After the restore of a snapshot, an agent may be at the goal already.
		goal := material.Set{Bundles: l.stored.Trust.Bundles}.Trust()
		if cluster.Laggard, err = l.api.Laggard(ctx, l.view.Trust, goal); err != nil {
			l.view.Cluster, l.troubles = nil, append(l.troubles, err)
		}
	}
	return items, nil
}

func (l *look) boot() string {
	info, err := l.Host.Stat(l.facts.StartMark)
	if err != nil || l.facts.StartMark == "" {
		return ""
	}
	return info.ModTime().UTC().Format(time.RFC3339Nano)
}

// connect judges the service's health and, on a server, reads the cluster.
func (l *look) connect(ctx context.Context) {
	view := &l.view
	if l.facts.Address == "" {
		view.Health = rollout.Ready
		return
	}
	api, unusable := kube.New(l.Host, l.facts.APIs[0], l.facts.Access)
	err := unusable
	if l.api = api; !Listening(ctx, l.facts.Address) {
		err = errors.New("nothing listens on " + l.facts.Address)
	} else if view.Health = rollout.Unready; err == nil {
		err = l.machine.Ready(ctx, api)
	}
	if err == nil {
		view.Health = rollout.Ready
	} else {
		view.Ailment = err.Error()
	}
	if l.facts.Agent || unusable != nil {
		return
	}
	for _, url := range slices.Concat(l.facts.APIs, l.journal.Peers) {
		api := l.api.At(url)
		if l.lock, err = api.ReadLock(ctx); err != nil {
			continue
		}
		if l.roster, err = api.ReadRoster(ctx, l.facts.Seat, view.Now); err == nil {
			l.api, view.Cluster = api, &rollout.Cluster{Lock: l.lock.Lock, Peers: l.roster.Peers}
			break
		}
	}
	switch {
	case view.Health != rollout.Ready:
	case err != nil:
		l.troubles = append(l.troubles, err)
	case l.facts.Nodes && !l.facts.Nodeless && !l.roster.Registered:
		view.Health, view.Ailment = rollout.Unready, "no server's Node is named "+l.facts.Name
	}
}

// Listening reports whether address takes a connection.
func Listening(ctx context.Context, address string) bool {
	conn, err := (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, "tcp", address)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

func (l *look) readLeaves(ctx context.Context) {
	l.found = leaves.Reader{Host: l.Host, Window: l.Renewal, Backdate: l.facts.Backdate}.Read(ctx, l.facts.Leaves, l.view.Now)
	l.troubles = append(l.troubles, l.found.Damaged...)
	for _, leaf := range l.found.Leaves {
		if !leaf.Watched {
			l.view.Leaves = append(l.view.Leaves, rollout.Leaf{
				ID: pki.Fingerprint(leaf.Cert)[:16], Path: leaf.Path, RenewAt: leaf.RenewAt, NotAfter: leaf.Cert.NotAfter,
				Superseded: leaf.Superseded, Served: leaf.Served, Optional: leaf.Optional,
			})
		}
	}
	if err := l.Restarter.Check(); err != nil && !l.Advisory {
		l.view.Hazard = err.Error()
	}
	for _, ca := range l.found.Authorities {
		// An agent's copy is replaced by the very restart.
		if _, end := pki.Window(pki.Chain(ca.Bundle)); l.view.Now.After(end) && !l.facts.Agent {
			l.view.Hazard = fmt.Sprintf("the CA %s expired at %s, which no restart mends", ca.Path, end.UTC().Format(time.RFC3339))
		}
	}
}
