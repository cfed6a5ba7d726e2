package rollout

import (
	"cmp"
	"fmt"
)

// betweenRounds announces the next round, once all servers run what the datastore holds.
func (s roundServer) betweenRounds() Decision {
	r, needed := s.neededRound()
	if decision, behind := s.catchUp(needed); behind {
		return decision
	}
	if !needed {
		return s.upToDate()
	}
	if decision, blocked := s.refuseRound(r); blocked {
		return decision
	}
	if wait, must := s.awaitSameState(r); must {
		return wait
	}
	if s.waitsForAllNodes(r) {
		if decision, must := s.awaitGracePeriod(r); must {
			return decision
		}
		if decision, must := s.awaitWorkloads(r.Summary); must {
			return decision
		}
	}
	r.ID = fmt.Sprintf("%s-%d", r.Kind, s.Now.UnixMilli())
	r.Phase = Announced
	record := s.record.withRound(r)
	record.Lineage = s.Desired.Lineage
	record.Serials = s.Desired.Serials
	if s.exposesAgentToken(r) {
		record.ExposedAgentToken = r.To.AgentToken
	}
	return s.writeRecord(record, "announce a round to "+r.Summary)
}

// neededRound returns the round that this server needs next, if any.
//
// The server token goes first, because whoever has the old one can download the
// new agent token and CAs: see serveBootstrap in k3s-io/k3s,
// pkg/cluster/bootstrap.go. But agents that use the server token must get a
// token of their own before it changes.
func (s roundServer) neededRound() (Round, bool) {
	desired := s.Desired
	agentsHaveOwnToken := s.Running.AgentToken > 0
	agentTokenUnsaved := s.Datastore != nil && s.Datastore.AgentToken != s.Running.AgentToken
	r := Round{From: s.Running, To: s.Running, CAHash: s.CAHash}
	switch {
	case s.Running.ServerToken < desired.ServerToken && agentsHaveOwnToken:
		r.Kind = ServerToken
		r.To.ServerToken = desired.ServerToken
		r.Summary = fmt.Sprintf("rotate the server token to generation %d", desired.ServerToken)
	case s.Running.AgentToken < desired.AgentToken || agentTokenUnsaved:
		r.Kind = AgentToken
		r.To.AgentToken = desired.AgentToken
		r.Summary = fmt.Sprintf("rotate the agent token to generation %d", desired.AgentToken)
	case desired.Next != nil:
		r.Kind = CAsAndKeys
		r.To.KeysDigest = desired.Next.KeysDigest
		r.CAHash = desired.Next.CAHash
		r.Summary = desired.Next.Summary
	default:
		return Round{}, false
	}
	return r, true
}

// upToDate is for a server that needs no round.
func (s roundServer) upToDate() Decision {
	if s.Desired.Refusal != "" {
		return attention("%s", s.Desired.Refusal)
	}
	if decision, exposed := s.askForAnotherAgentToken(); exposed {
		return decision
	}
	// The grace period starts now, for a later retirement. Nothing waits for it
	// yet, so the node is settled whether or not the note can be written.
	decision := settled()
	if !s.graceHasBegun() && s.outdatedNode() == "" {
		decision.Lock = s.startGracePeriod().Lock
	}
	return decision
}

// awaitSameState applies until every server has published that it runs what r starts from.
func (s roundServer) awaitSameState(r Round) (Decision, bool) {
	for _, peer := range s.Cluster.Peers {
		report := peer.Report
		switch {
		case report == nil:
			return awaitSync(r, peer), true
		case !report.hasStore():
			return waiting("cannot %s because of server %s: %s", r.Summary, peer.Name, report.Problem), true
		case !r.startsFrom(report.Running) || report.OtherDigest != s.OtherDigest:
			return waiting("cannot %s until server %s runs the same as this one", r.Summary, peer.Name), true
		}
	}
	return Decision{}, false
}

func awaitSync(r Round, peer Peer) Decision {
	return waiting("cannot %s until server %s runs `k3spki sync` too", r.Summary, peer.Name)
}

// startsFrom reports whether the round suits a server that runs state. Servers
// may differ in their agent token before a round of tokens, because each takes
// it from its own configuration, and only its round makes them agree.
func (r Round) startsFrom(state State) bool {
	if r.Kind != CAsAndKeys {
		state.AgentToken = r.From.AgentToken
	}
	return state == r.From
}

// isOutdated reports whether an announced round is no longer the one to make.
func (s roundServer) isOutdated(r Round) bool {
	storeChanged := s.Desired.Serials != s.record.Serials
	return storeChanged || !r.startsFrom(s.Running) || s.lacksFilesFor(r)
}

// lacksFilesFor reports whether r is to CAs and keys that the store no longer leads to.
func (s roundServer) lacksFilesFor(r Round) bool {
	return r.Kind == CAsAndKeys && !s.Desired.nextStepIs(r.To.KeysDigest)
}

// beginSubmitting moves an announced round on, once every server is prepared for
// it. Past this point it is finished whatever the maintenance window says.
func (s roundServer) beginSubmitting(r Round) Decision {
	if wait, must := s.awaitPrepared(r); must {
		return wait
	}
	if node := s.outdatedNode(); node != "" && s.waitsForAllNodes(r) {
		return awaitNode(r, node)
	}
	if s.RestartBlocker != "" {
		return attention("cannot %s: %s", r.Summary, s.RestartBlocker)
	}
	ready := "ready to " + r.Summary
	if wait, closed := s.awaitWindow(ready); closed {
		return wait
	}
	if wait, must := s.awaitTurn(ready); must {
		return wait
	}
	r.Phase = Submitting
	return Decision{Verdict: Act, Reason: "begin to " + r.Summary, Lock: s.takeLock(s.record.withRound(r))}
}

// awaitPrepared applies until every server has published that it is prepared for r.
func (s roundServer) awaitPrepared(r Round) (Decision, bool) {
	for _, peer := range s.Cluster.Peers {
		switch {
		case peer.Report == nil:
			return awaitSync(r, peer), true
		case peer.Report.Prepared != r.ID:
			problem := cmp.Or(peer.Report.Problem, "its `k3spki sync` has not answered yet")
			return waiting("cannot %s until server %s is prepared: %s", r.Summary, peer.Name, problem), true
		}
	}
	return Decision{}, false
}
