// Package syncer keeps a node of a Kubernetes cluster current. It gathers the
// view that package rollout decides on, and applies the decision. What is
// peculiar to a distribution is behind [Machine].
package syncer

import (
	"context"
	"errors"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/ended"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/reporter"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/served"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/window"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Settings is what the operator says about restarts and renewal.
type Settings struct {
	Restarter service.Restarter
	Renewal   pki.RenewalWindow
	Window    window.Window
	// Pause and Grace are as in rollout.Policy.
	Pause, Grace time.Duration
	// IgnoreWorkloads is as in rollout.Policy.
	IgnoreWorkloads bool
	// MaxUnavailable is as in rollout.Policy.
	MaxUnavailable rollout.Limit
	// Watching is set if the node will be observed for as long as the program runs.
	Watching bool
	// UserManaged has the keys and certificates that the user has replaced on purpose.
	UserManaged []served.Part
	// Advisory is set if nothing will be applied, so that no way to restart is needed.
	Advisory bool
	Now      func() time.Time
}

// Policy returns the settings as a decision at now takes them.
func (s Settings) Policy(now time.Time) rollout.Policy {
	return rollout.Policy{
		Timeout:         s.Restarter.Timeout,
		Pause:           s.Pause,
		Grace:           s.Grace,
		IgnoreWorkloads: s.IgnoreWorkloads,
		MaxUnavailable:  s.MaxUnavailable,
		NextWindow:      s.Window.Next(now),
	}
}

// Syncer implements loop.Node.
type Syncer struct {
	Settings

	Host host.Host
	// Open reads the node's configuration afresh.
	Open func() (Machine, error)
	// Source is nil on a node that has no store.
	Source *records.Poller
	// Reporter is nil unless the node writes the cluster's report.
	Reporter *reporter.Reporter
	// Sweeper is nil unless the node deletes the Nodes of terminated instances.
	Sweeper *ended.Sweeper

	// An agent remembers what it published, so as not to write to its Node at every step.
	published   rollout.Report
	publishedAt time.Time
	turn        rollout.Turn
	turnAt      time.Time

	agents fleetMemory
	// attentionSince is zero unless a server needs attention for a cause of its own.
	attentionSince time.Time

	lastKeys keysAnswer
	dating   datingTries
}

// Observe implements loop.Node.
func (s *Syncer) Observe(ctx context.Context) (loop.Observation, error) {
	current := &step{Syncer: s}
	if err := current.observe(ctx); err != nil {
		return loop.Observation{}, err
	}
	decision := rollout.Decide(current.view)
	if decision.Refresh {
		s.Source.Hasten()
	}
	verdict, status := current.status(decision)
	own := current.judgeServed(&status, verdict)
	own = excuse(&status, own, decision.Excuse)
	alone := ownState{verdict: own, next: status.Next, published: decision.Report}
	verdict = current.judgeOthers(&status, own)
	current.publishUnserved(decision.Report)
	current.publishStanding(alone, status)
	inDoubt := current.doubtsAttention(alone)
	observation := loop.Observation{
		Report:        status,
		Verdict:       verdict,
		Restarts:      decision.Restart != nil,
		PollSoon:      current.othersWait() || current.waveIsMoving() || inDoubt,
		OnlyOthersLag: own == rollout.Settled && verdict == rollout.Waiting,
		AwaitsTurn:    decision.AwaitsTurn,
		Apply:         func(ctx context.Context) error { return current.apply(ctx, decision) },
		Wait:          s.Source.Waiter(current.informant()),
	}
	current.offerSight(&observation, alone)
	return observation, nil
}

// apply admits agents first, because a restart may take minutes.
func (s *step) apply(ctx context.Context, decision rollout.Decision) error {
	admitErr := s.admit(ctx)
	err := decision.Apply(ctx, s)
	if decision.Restart == nil {
		s.sweep(ctx)
	}
	return errors.Join(err, admitErr)
}

// othersWait reports whether other servers may be waiting for this one's next step.
func (s *step) othersWait() bool {
	if s.facts.IsAgent {
		return false
	}
	round := s.lock.Round
	leaseHeld := s.lock.Holder != ""
	windowOpen := s.view.NextWindow.IsZero()
	roundOpen := round != nil && round.Known() && round.FailedOn == ""
	mayBegin := windowOpen && !s.view.Workloads.AreLagging()
	roundCanAdvance := roundOpen && (round.Phase != rollout.Announced || mayBegin)
	return leaseHeld || roundCanAdvance
}
