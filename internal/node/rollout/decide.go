package rollout

import (
	"fmt"
	"slices"
	"time"
)

// decider holds a view while its memory is brought up to date.
type decider struct {
	View

	Store                      *Desired
	Running, Disk              State
	CAHash, OtherDigest, Trust string
	Follower                   bool
	Configured                 TokenFiles
	Datastore                  *Datastore
	Accepted                   *Accepted

	// record is the cluster's, or zero if that is unknown or about another identity.
	record Record
	// problem is why this server is not prepared for the open round.
	problem string
}

func newDecider(v View) decider {
	d := decider{View: v}
	if r := v.Rounds; r != nil {
		d = decider{
			View: v, Store: r.Desired, Running: r.Running, Disk: r.Disk, CAHash: r.CAHash, OtherDigest: r.OtherDigest,
			Trust: r.Trust, Follower: r.Follower, Configured: r.Configured, Datastore: r.Datastore,
		}
	}
	if a := v.Agent; a != nil {
		d = decider{View: v, CAHash: a.CAHash, Trust: a.Trust, Configured: a.Configured, Accepted: a.Accepted}
		if a.Desired != nil {
			d.Store = &Desired{Serials: Serials{AgentToken: a.Desired.AgentToken}}
			if a.Desired.OtherCAs {
				d.Store.Next = &Step{}
			}
		}
	}
	return d
}

// Decide returns a node's next step.
func Decide(v View) Decision {
	d := newDecider(v)
	if v.Cluster != nil && (d.Store == nil || d.Store.Lineage == v.Cluster.Lock.Lineage) {
		d.record = v.Cluster.Lock.Record
	}
	decision := d.decide()
	decision.RestoreFiles = d.Memory.Attempt == nil && (d.Health == Ready || v.Memory.Attempt != nil)
	decision.Memory, decision.Report, decision.now = d.Memory, d.report(), v.Now
	return decision
}

func (d *decider) decide() Decision {
	d.takeStock()
	d.noteLoaded()
	if decision, busy := d.followUp(); busy {
		return decision
	}
	if decision, needed := d.mendFiles(); needed {
		return decision
	}
	// A server with an expired certificate is as good as down, and may be
	// unable to ask anyone for leave.
	if leaf, found := d.expired(); found {
		return d.restart(expiredGoal, fmt.Sprintf("%s expired at %s", leaf.Path, clock(leaf.NotAfter)), d.config())
	}
	switch {
	case d.IsAgent && d.Files != nil:
		return d.followFiles()
	case d.IsAgent:
		return d.agent()
	case d.Health != Ready:
		return d.revive()
	case d.Cluster == nil:
		return attention("no API server answers this server, so it cannot agree on anything with the others")
	}
	decision := d.rotate()
	if decision.Verdict != Act {
		if renewal := d.renew(); renewal.Verdict > decision.Verdict {
			decision = renewal
		}
	}
	if decision.Verdict != Act && d.Cluster.Lock.Holder == d.Name {
		return d.write(d.record, "give the lease back")
	}
	return decision
}

// takeStock notes what a look at the node settles.
func (d *decider) takeStock() {
	m := &d.Memory
	m.NotRenewed = slices.DeleteFunc(slices.Clone(m.NotRenewed), func(mark string) bool {
		return !slices.ContainsFunc(d.Leaves, func(leaf Leaf) bool { return d.mark(leaf) == mark })
	})
	if m.Outdated != nil && *m.Outdated != d.StartID {
		m.Outdated = nil
	}
	if d.Health != Ready {
		if m.DownSince.IsZero() {
			m.DownSince = d.Now
		}
		return
	}
	m.DownSince, m.Planned, m.Tried = time.Time{}, 0, 0
	if m.LastFailure != nil && m.LastFailure.Cause == reviveGoal {
		m.LastFailure = nil
	}
	if d.Cluster == nil || d.Store == nil || !d.Store.covers(d.record.Serials) {
		return
	}
	passwords := []int{d.Running.ServerToken, d.Configured.ServerToken, d.datastoreToken()}
	r := d.record.Round
	if r != nil && r.Kind == ServerToken && r.Phase != Saved {
		passwords = append(passwords, r.From.ServerToken, r.To.ServerToken)
	}
	m.Passwords, m.Enrolled = doubt(passwords), true
	if r == nil || r.ID != m.Round {
		m.Round = ""
	}
}

// datastoreToken is the newest server token that the datastore is known to have had.
func (d *decider) datastoreToken() int {
	generation := max(d.Running.ServerToken, d.record.Saved.ServerToken)
	if d.Cluster != nil {
		for _, peer := range d.Cluster.Peers {
			if peer.Report != nil && peer.UnhealthyReason == "" && peer.Report.Running.ServerToken <= d.Store.ServerToken {
				generation = max(generation, peer.Report.Running.ServerToken)
			}
		}
	}
	return generation
}

// config returns what a server's token files should hold, or nil to leave them alone.
func (d *decider) config() *TokenFiles {
	if d.IsAgent || d.Store == nil || d.Store.OtherCluster != "" || !d.Store.covers(d.record.Serials) || d.Configured.ServerToken == Unknown {
		return nil
	}
	r := d.record.Round
	config := TokenFiles{
		ServerToken: max(d.Configured.ServerToken, d.datastoreToken()),
		AgentToken:  max(d.Configured.AgentToken, d.Running.AgentToken, d.record.Saved.AgentToken),
		CAHash:      d.CAHash,
	}
	if r != nil && r.Phase == Saved {
		config.CAHash = r.CAHash
	}
	if config.ServerToken == 0 {
		return nil
	}
	return &config
}

func (d *decider) report() *Report {
	if d.IsAgent {
		if d.Store == nil || d.Health != Ready {
			return nil
		}
		return &Report{Running: State{AgentToken: max(0, d.Configured.AgentToken)}, Trust: d.trust()}
	}
	if d.Cluster == nil || d.Health != Ready {
		return nil
	}
	if d.Files != nil {
		return d.filesReport()
	}
	report := Report{Follower: d.Follower, Problem: d.problem}
	if d.Store == nil {
		report.Problem = "it has no store, or cannot read it"
		return &report
	}
	report.Running, report.OtherDigest, report.Trust, report.Prepared = d.Running, d.OtherDigest, d.trust(), d.Memory.Round
	if r := d.record.Round; r != nil && d.moved(*r) {
		report.Moved = r.ID
	}
	return &report
}

// trust overlooks a file that a restart left alone, which nothing can be using.
func (d *decider) trust() string {
	if slices.ContainsFunc(d.Leaves, func(leaf Leaf) bool {
		return leaf.Superseded && (leaf.Served || !leaf.Optional && !d.stubborn(leaf))
	}) {
		return ""
	}
	return d.Trust
}

// write stores the record and leaves the lock free.
func (d *decider) write(record Record, format string, args ...any) Decision {
	if holder := d.holder(); holder != "" {
		return waiting("%s holds the lease", holder)
	}
	if d.Cluster.Lock.Holder == d.Name {
		record.ReleasedAt = d.Now
	}
	return Decision{Verdict: Act, Reason: fmt.Sprintf(format, args...), Lock: &Lock{Record: record}}
}

// hold returns the lock, held for longer than a restart is waited for.
func (d *decider) hold(record Record) *Lock {
	return &Lock{Record: record, Holder: d.Name, Expires: d.Now.Add(d.Timeout + 2*d.patience())}
}

// holder names the other server that holds the lock. One that has left the cluster does not.
func (d *decider) holder() string {
	if lock := d.Cluster.Lock; d.Now.Before(lock.Expires) && d.isPeer(lock.Holder) {
		return lock.Holder
	}
	return ""
}

func (d *decider) isPeer(name string) bool {
	return slices.ContainsFunc(d.Cluster.Peers, func(peer Peer) bool { return peer.Name == name })
}

func waiting(format string, args ...any) Decision {
	return Decision{Verdict: Waiting, Reason: fmt.Sprintf(format, args...)}
}

func working(format string, args ...any) Decision {
	return Decision{Verdict: Working, Reason: fmt.Sprintf(format, args...)}
}

func attention(format string, args ...any) Decision {
	return Decision{Verdict: Attention, Reason: fmt.Sprintf(format, args...)}
}

func clock(t time.Time) string { return t.UTC().Format(time.RFC3339) }
