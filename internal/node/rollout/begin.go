package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// rotate takes a Ready server's next step in a rotation.
func (d *decider) rotate() Decision {
	switch {
	case d.Files != nil:
		return d.rotateFiles()
	case d.Store == nil:
		return Decision{}
	case !d.Store.covers(d.record.Serials):
		d.problem = "its reading of the store is older than another server's"
		decision := waiting("the cluster has newer records than this node last read from the store; if that lasts, the store was rolled back, and `terraform apply` restores it")
		decision.Refresh = true
		return decision
	case d.Store.OtherCluster != "":
		d.problem = d.Store.OtherCluster
		decision := attention("%s", d.Store.OtherCluster)
		decision.Refresh = d.record.Round != nil
		return decision
	}
	r := d.record.Round
	var obstacle string
	if r != nil {
		obstacle = d.Store.RoundBlockers[r.Kind]
	}
	// Token files are read only at a start, which may come at any moment.
	if config := d.config(); config != nil && *config != d.Configured && obstacle == "" && (r != nil || d.Configured.ServerToken != 0) {
		return Decision{Verdict: Act, Reason: "bring the token files up to date", Configure: config}
	}
	switch {
	case r == nil:
		return d.begin()
	case r.Phase == Announced && d.outdated(*r):
		record := d.record
		record.Round, record.Serials = nil, d.Store.Serials
		return d.write(record, "withdraw the round that would %s", r.Summary)
	case obstacle != "":
		d.problem, d.Memory.Round = obstacle, ""
		return attention("cannot %s: %s", r.Summary, obstacle)
	}
	d.Memory.Round = r.ID
	switch {
	case r.FailedOn != "" && r.FailedOn != d.Name && d.isPeer(r.FailedOn):
		return attention("the rotation has stopped on %s: %s", r.FailedOn, r.Failure)
	case r.Phase != Saved && d.Follower:
		// If its call failed halfway, no peer would let it start again.
		return waiting("a server with an etcd member is to %s", r.Summary)
	case r.Phase == Announced:
		return d.open(*r)
	case r.Phase == Submitting:
		return d.halting(*r, d.submit(*r))
	}
	return d.halting(*r, d.follow(*r))
}

// pending returns the round that this server needs next, if any. An agent token
// goes first where agents use the server's, and otherwise after it, as the CAs
// do: whoever has the old server token can download both.
func (d *decider) pending() (Round, bool) {
	r := Round{From: d.Running, To: d.Running, CAHash: d.CAHash}
	unsaved := d.Datastore != nil && d.Datastore.AgentToken != d.Running.AgentToken
	switch store := d.Store; {
	case d.Running.AgentToken > 0 && d.Running.ServerToken < store.ServerToken:
		r.Kind, r.To.ServerToken = ServerToken, store.ServerToken
		r.Summary = fmt.Sprintf("rotate the server token to generation %d", store.ServerToken)
	case d.Running.AgentToken < store.AgentToken || unsaved:
		r.Kind, r.To.AgentToken = AgentToken, store.AgentToken
		r.Summary = fmt.Sprintf("rotate the agent token to generation %d", store.AgentToken)
	case store.Next != nil:
		r.Kind, r.To.KeysDigest, r.CAHash, r.Summary = CAsAndKeys, store.Next.KeysDigest, store.Next.CAHash, store.Next.Summary
	}
	return r, r.Kind != ""
}

// begin announces a round, once all servers run what the datastore holds.
func (d *decider) begin() Decision {
	r, pending := d.pending()
	if decision, needed := d.catchUp(pending); needed {
		return decision
	}
	if !pending {
		if d.Store.Refusal != "" {
			return attention("%s", d.Store.Refusal)
		}
		// Nothing waits on the note yet, so the node counts as settled without it.
		return Decision{Lock: d.settle().Lock}
	}
	if obstacle := d.Store.RoundBlockers[r.Kind]; obstacle != "" {
		d.problem = obstacle
		return attention("cannot %s: %s", r.Summary, obstacle)
	}
	for _, peer := range d.Cluster.Peers {
		switch report := peer.Report; {
		case report == nil:
			return waiting("cannot %s until server %s runs `k3spki sync` too", r.Summary, peer.Name)
		case report.Running == State{}:
			return waiting("cannot %s because of server %s: %s", r.Summary, peer.Name, report.Problem)
		case !r.startsFrom(report.Running) || report.OtherDigest != d.OtherDigest:
			return waiting("cannot %s until server %s runs the same as this one", r.Summary, peer.Name)
		}
	}
	if r.Kind == CAsAndKeys && d.Store.Next.WaitsForAllNodes {
		if decision := d.settle(); decision.Verdict != Settled {
			if decision.Verdict == Waiting {
				decision.Reason = fmt.Sprintf("cannot %s yet: %s", r.Summary, decision.Reason)
			}
			return decision
		}
		if end := d.record.SettledAt.Add(d.Grace); d.Grace > 0 && d.Now.Before(end) {
			return waiting("will %s when the grace period ends, at %s", r.Summary, clock(end))
		}
	}
	record := d.record
	r.ID, r.Phase = fmt.Sprintf("%s-%d", r.Kind, d.Now.UnixMilli()), Announced
	record.Round, record.Lineage, record.Serials = &r, d.Store.Lineage, d.Store.Serials
	return d.write(record, "announce a round to %s", r.Summary)
}

// startsFrom reports whether the round suits a server that runs state. Servers
// may differ in their agent token while no other round is wanted: each takes it
// from its own configuration, and only that round makes them agree.
func (r Round) startsFrom(state State) bool {
	if r.Kind != CAsAndKeys {
		state.AgentToken = r.From.AgentToken
	}
	return state == r.From
}

// outdated reports whether an announced round is no longer the one to make.
func (d *decider) outdated(r Round) bool {
	return d.Store.Serials != d.record.Serials || !r.startsFrom(d.Running) ||
		r.Kind == CAsAndKeys && (d.Store.Next == nil || d.Store.Next.KeysDigest != r.To.KeysDigest)
}

// catchUp restarts a server that missed a round, or a change made by hand.
func (d *decider) catchUp(pending bool) (Decision, bool) {
	var goal, reason string
	differs := func(peer Peer) bool {
		return peer.UnhealthyReason == "" && peer.Report != nil && peer.Report.Running != State{} &&
			(peer.Report.Running.KeysDigest != d.Running.KeysDigest || peer.Report.OtherDigest != d.OtherDigest)
	}
	switch token := d.datastoreToken(); {
	case d.Running.ServerToken < token || d.Running.AgentToken < d.record.Saved.AgentToken:
		goal, reason = fmt.Sprintf("tokens/%d/%d", token, d.record.Saved.AgentToken), "the cluster has newer tokens than this server"
	case !pending:
		return Decision{}, false
	case d.Datastore != nil && (d.Datastore.KeysDigest != d.Running.KeysDigest || d.Datastore.Differs):
		goal, reason = "load/"+d.Datastore.KeysDigest, "the datastore holds other bootstrap data than this server's disk"
	case d.Datastore == nil && slices.ContainsFunc(d.Cluster.Peers, differs):
		// Only a restart shows which of the two the datastore agrees with.
		peer := d.Cluster.Peers[slices.IndexFunc(d.Cluster.Peers, differs)]
		goal = "compare/" + peer.Report.Running.KeysDigest + peer.Report.OtherDigest
		if reason = "server " + peer.Name + " runs other bootstrap data than this one"; d.Memory.spent(goal) {
			return Decision{}, false
		}
	default:
		return Decision{}, false
	}
	if d.Memory.spent(goal) {
		return attention("%s, even after a restart; mend the cause and run `k3spki sync --retry`", reason), true
	}
	if wait, closed := d.outsideWindow(reason, time.Time{}); closed {
		return wait, true
	}
	return d.restartInTurn(goal, reason, d.config()), true
}

// settle starts the grace period once every node runs this server's material.
func (d *decider) settle() Decision {
	if laggard := d.laggard(); laggard != "" {
		return waiting("node %s has not published that it moved; it must run `k3spki sync`, or be marked to be ignored", laggard)
	}
	if d.record.Settled == d.Running.KeysDigest {
		return Decision{}
	}
	record := d.record
	record.Lineage, record.Settled, record.SettledAt = d.Store.Lineage, d.Running.KeysDigest, d.Now
	return d.write(record, "note that every node runs the same CAs and keys")
}

func (d *decider) laggard() string {
	if d.trust() == "" {
		return d.Name
	}
	for _, peer := range d.Cluster.Peers {
		if peer.Report == nil || peer.Report.Running.KeysDigest != d.Running.KeysDigest || peer.Report.Trust != d.Trust {
			return peer.Name
		}
	}
	return d.Cluster.OutdatedAgent
}

// open moves an announced round on, once every server is prepared for it. Past
// this point it is finished whatever the maintenance window says.
func (d *decider) open(r Round) Decision {
	if decision, missing := d.awaitPrepared(r); missing {
		return decision
	}
	if r.Kind == CAsAndKeys && d.Store.Next.WaitsForAllNodes && d.laggard() != "" {
		return waiting("cannot %s yet: node %s has not published that it moved", r.Summary, d.laggard())
	}
	if d.RestartBlocker != "" {
		return attention("cannot %s: %s", r.Summary, d.RestartBlocker)
	}
	if wait, closed := d.outsideWindow("ready to "+r.Summary, time.Time{}); closed {
		return wait
	}
	if wait, must := d.awaitTurn(); must {
		wait.Reason = "ready to " + r.Summary + "; " + wait.Reason
		return wait
	}
	r.Phase = Submitting
	return Decision{Verdict: Act, Reason: "begin to " + r.Summary, Lock: d.hold(d.with(r))}
}

func (d *decider) awaitPrepared(r Round) (Decision, bool) {
	for _, peer := range d.Cluster.Peers {
		switch {
		case peer.Report == nil:
			return waiting("cannot %s until server %s runs `k3spki sync` too", r.Summary, peer.Name), true
		case peer.Report.Prepared != r.ID:
			return waiting("cannot %s until server %s is prepared: %s", r.Summary, peer.Name, cmp.Or(peer.Report.Problem, "its `k3spki sync` has not answered yet")), true
		}
	}
	return Decision{}, false
}

// with returns the record with another state of its round.
func (d *decider) with(r Round) Record {
	record := d.record
	record.Round = &r
	return record
}
