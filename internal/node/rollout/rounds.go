package rollout

import "cmp"

// roundServer has the rules of a server with [Rounds]. This file picks the rule
// for the open round's phase, and each of the rounds_*.go files has one part.
type roundServer struct {
	*decider
	Rounds
}

// asRoundServer treats a view without Rounds as a server without a store.
func (d *decider) asRoundServer() roundServer {
	if d.Rounds == nil {
		return roundServer{decider: d}
	}
	return roundServer{decider: d, Rounds: *d.Rounds}
}

// storeIsStale reports whether a round was based on a newer reading of the store than Desired.
func (s roundServer) storeIsStale() bool { return s.Desired.behind(s.record.Serials) }

// step takes the next step in a rotation, on a Ready server that sees its cluster.
func (s roundServer) step() Decision {
	switch {
	case s.Desired == nil:
		return settled()
	case s.storeIsStale():
		s.problem = "its reading of the store is older than another server's"
		decision := waiting("the cluster has newer records than this node last read from the store; %s", storeRolledBack)
		decision.Refresh = true
		return decision
	case s.Desired.OtherCluster != "":
		s.problem = s.Desired.OtherCluster
		decision := attention("%s", s.Desired.OtherCluster)
		// During a round, the server may run something that it has yet to read.
		decision.Refresh = s.record.Round != nil
		return decision
	}
	if decision, needed := s.updateTokenFiles(); needed {
		return decision
	}
	if s.record.Round == nil {
		return s.betweenRounds()
	}
	return s.takePart(*s.record.Round)
}

// takePart takes this server's next step in the open round.
func (s roundServer) takePart(r Round) Decision {
	if r.Phase == Announced && s.isOutdated(r) {
		return s.withdraw(r)
	}
	if decision, blocked := s.refuseRound(r); blocked {
		s.Memory.Round = ""
		return decision
	}
	if decision, held := s.holdForWorkloads(r); held {
		s.Memory.Round = ""
		return decision
	}
	s.Memory.Round = r.ID // The report now says that this server is prepared.

	// A failure on a server that has left the cluster stops nothing.
	stoppedElsewhere := s.isPeer(r.FailedOn)
	switch {
	case stoppedElsewhere:
		return attention("the rotation has stopped on %s: %s", r.FailedOn, r.Failure)
	case s.Follower && r.Phase != Saved:
		// If its call failed halfway, no peer would let it start again.
		return waiting("a server with an etcd member is to %s", r.Summary)
	case r.Phase == Announced:
		return s.beginSubmitting(r)
	case r.Phase == Submitting:
		return s.shareFailure(r, s.submit(r))
	}
	return s.shareFailure(r, s.restartIntoRound(r))
}

// refuseRound applies if this server cannot take part in a round of r's kind.
func (s roundServer) refuseRound(r Round) (Decision, bool) {
	blocker := cmp.Or(s.Desired.RoundBlockers[r.Kind], s.incidentBlocker(r))
	if blocker == "" {
		return Decision{}, false
	}
	s.problem = blocker
	return attention("cannot %s: %s", r.Summary, blocker), true
}

// withdraw closes a round that has not changed the datastore.
func (s roundServer) withdraw(r Round) Decision {
	record := s.record
	record.Round = nil
	record.Serials = s.Desired.Serials
	return s.writeRecord(record, "withdraw the round that would "+r.Summary)
}

// shareFailure stops the other servers if decision needs the operator, and lets
// them go on once this server has recovered. Otherwise it returns decision.
func (s roundServer) shareFailure(r Round, decision Decision) Decision {
	stoppedHere := r.FailedOn == s.Name
	if decision.Verdict == Attention {
		if stoppedHere || s.otherHolder() != "" {
			return decision
		}
		r.FailedOn = s.Name
		r.Failure = decision.Reason
		return s.writeRecord(s.record.withRound(r), "stop the rotation: "+decision.Reason)
	}
	// A follower cannot finish its part until the others have gone on.
	recovered := s.hasFinished(r) || s.Follower
	if stoppedHere && recovered && decision.Verdict != Act {
		r.FailedOn = ""
		r.Failure = ""
		return s.writeRecord(s.record.withRound(r), "let the rotation go on")
	}
	return decision
}

// ownReport is what a Ready server publishes.
func (s roundServer) ownReport() *Report {
	if s.Desired == nil {
		return &Report{Follower: s.Follower, UnsavedEncryption: s.UnsavedEncryption, Problem: "it has no store, or cannot read it"}
	}
	report := Report{
		Running:           s.Running,
		OtherDigest:       s.OtherDigest,
		Trust:             s.publishedTrust(s.Trust),
		Prepared:          s.Memory.Round,
		Problem:           s.problem,
		Follower:          s.Follower,
		UnsavedEncryption: s.UnsavedEncryption,
	}
	if r := s.record.Round; r != nil && s.hasFinished(*r) {
		report.Moved = r.ID
	}
	return &report
}
