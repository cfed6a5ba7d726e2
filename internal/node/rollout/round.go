package rollout

import "fmt"

// submit changes the datastore. Whoever has the lock may do it, and may do it
// again: a call whose fate is unknown is repeated with the same result.
func (d *decider) submit(r Round) Decision {
	if holder := d.holder(); holder != "" {
		return waiting("%s is about to %s", holder, r.Summary)
	}
	if decision, missing := d.awaitPrepared(r); missing && r.Submissions == 0 {
		return decision // it has joined since the round began
	}
	loaded := r.Kind == CAsAndKeys && (d.Running == r.To || d.Datastore != nil && d.Datastore.State == r.To)
	if loaded || d.Memory.Submitted == r.submission() {
		r.Phase, r.FailedOn, r.Failure = Saved, "", ""
		if d.Memory.Submitted == r.submission() {
			r.SavedBy = d.Name
		}
		record := d.with(r)
		record.Saved = r.To
		return Decision{Verdict: Act, Reason: "note that the datastore has changed", Lock: d.hold(record)}
	}

	if r.Kind == ServerToken {
		r.To.AgentToken = d.Running.AgentToken // the call saves this server's
	}

	// The distribution saves from the disk of the server that takes the call, so
	// that disk must hold nothing older than the datastore.
	config := d.config()
	reload := func(goal, reason string) Decision {
		if d.Memory.spent(goal) {
			return attention("%s, even after a restart; mend the cause and run `k3spki sync --retry`", reason)
		}
		return d.restartInTurn(goal, reason, config)
	}
	switch {
	case config == nil:
		return attention("cannot %s: the token file holds a password that the store does not have", r.Summary)
	case r.Kind == AgentToken && d.Running.AgentToken != r.To.AgentToken:
		config.AgentToken = r.To.AgentToken
		return reload("agent/"+r.ID, "this server does not have the new agent token, which it must before it can save it")
	case !d.fitToSave(r):
		return reload("reload/"+r.submission(), "this server's disk differs from the datastore")
	case r.Kind == CAsAndKeys && (d.Store.Next == nil || d.Store.Next.KeysDigest != r.To.KeysDigest):
		return d.abandon(r)
	}

	if decision, held := d.heldBack(r.submitGoal()); held {
		return decision
	}
	if s, goal := d.Memory.LastFailure, "resolve/"+r.submission(); s != nil && s.Cause == r.submitGoal() && d.Disk.ServerToken != d.Running.ServerToken && !d.Memory.spent(goal) {
		// A call that failed halfway leaves the server unsure of its own
		// password. Whichever one it starts with is the datastore's.
		return d.restartInTurn(goal, "the server took the new token only in part ("+s.Reason+")", config)
	}
	r.Submissions++
	return Decision{Verdict: Act, Reason: r.Summary + " in the datastore", Lock: d.hold(d.with(r)), Submit: &r}
}

func (d *decider) fitToSave(r Round) bool {
	disk, running := d.Disk, d.Running
	if r.Kind == ServerToken {
		// An earlier call may have come this far.
		for _, state := range []*State{&disk, &running} {
			if state.ServerToken == r.From.ServerToken {
				state.ServerToken = r.To.ServerToken
			}
		}
	}
	want := r.To
	if r.Kind == CAsAndKeys {
		want = r.From
	}
	return disk == want && running == want && (d.Datastore == nil || !d.Datastore.Differs && d.Datastore.KeysDigest == want.KeysDigest)
}

// abandon ends a round whose material can no longer be made, since the store
// has moved on. That is safe only if no submission took effect.
func (d *decider) abandon(r Round) Decision {
	if goal := "reload/" + r.submission(); r.Submissions > 0 && d.Datastore == nil && !d.Memory.spent(goal) {
		return d.restartInTurn(goal, "only a restart shows whether the datastore took the last change", d.config())
	}
	record := d.record
	record.Round, record.Serials = nil, d.Store.Serials
	return d.write(record, "withdraw the round that would %s", r.Summary)
}

func (r Round) restartGoal() string { return "round/" + r.ID }

// moved reports whether this server has done its part. To run the right
// passwords is not enough: it may have rewritten cred/passwd to get there, and
// would then fail its next start.
func (d *decider) moved(r Round) bool {
	running := d.Running
	running.AgentToken = min(running.AgentToken, r.To.AgentToken) // a newer one gets a round of its own
	return r.Phase == Saved && running == r.To && d.Memory.Attempt == nil &&
		(r.Kind == AgentToken && r.SavedBy == d.Name || d.Memory.spent(r.restartGoal()))
}

// follow restarts this server into a saved round, and closes the round after the last.
func (d *decider) follow(r Round) Decision {
	var behind []Peer
	for _, peer := range d.Cluster.Peers {
		if peer.Report == nil || peer.Report.Moved != r.ID {
			behind = append(behind, peer)
		}
	}
	switch moved := d.moved(r); {
	case moved && len(behind) > 0:
		return waiting("server %s has yet to restart to %s", behind[0].Name, r.Summary)
	case moved:
		record := d.record
		record.Round = nil
		return d.write(record, "close the round: every server has restarted to %s", r.Summary)
	case d.Memory.spent(r.restartGoal()):
		return attention("the server restarted to %s, but runs %s and not %s; read its log, mend the cause and run `k3spki sync --retry` there",
			r.Summary, d.Running, r.To)
	}
	for _, peer := range behind {
		if d.Follower && (peer.Report == nil || !peer.Report.Follower) {
			return waiting("server %s goes first, as this one has no etcd member", peer.Name)
		}
	}
	return d.restartInTurn(r.restartGoal(), r.Summary, d.config())
}

func (s State) String() string {
	return fmt.Sprintf("server token %d, agent token %d and material %s", s.ServerToken, s.AgentToken, s.KeysDigest)
}

// halting tells the other servers of a failure here, which stops them, and of its end.
func (d *decider) halting(r Round, decision Decision) Decision {
	switch failed := decision.Verdict == Attention; {
	case failed && r.FailedOn != d.Name && d.holder() == "":
		r.FailedOn, r.Failure = d.Name, decision.Reason
		return d.write(d.with(r), "stop the rotation: %s", decision.Reason)
	case r.FailedOn == d.Name && decision.Verdict != Act && !failed && (d.moved(r) || d.Follower):
		r.FailedOn, r.Failure = "", ""
		return d.write(d.with(r), "let the rotation go on")
	}
	return decision
}
