package rollout

import "time"

// This file keeps new keys and tokens from whoever has a leaked server token.

// Incident is what the store's incident labels mean for a node.
type Incident struct {
	// Open is set while the node uses or trusts anything that has leaked.
	Open bool
	// Blocker says why nothing but the server token may change, if that is so.
	Blocker string
	// ServerToken is the first generation after the latest leak, or 0.
	ServerToken int
}

// InIncident returns the policy without the waits that only spare workloads.
// Restarts still take turns.
func (p Policy) InIncident() Policy {
	p.Grace = 0
	p.NextWindow = time.Time{}
	p.IgnoreWorkloads = true
	return p
}

// RunningTokens returns the generations that a Ready node uses, or nil where it has no such token.
func (v View) RunningTokens() (server, agent *int) {
	switch {
	case v.Health != Ready:
		return nil, nil
	case v.Rounds != nil:
		return new(v.Rounds.Running.ServerToken), new(v.Rounds.Running.AgentToken)
	case v.Agent != nil:
		return nil, new(newDecider(v).asAgentNode().runningToken())
	}
	return nil, nil
}

// incidentBlocker lets a round go on that has begun, because its keys are from before the incident.
func (s roundServer) incidentBlocker(r Round) string {
	hasBegun := r.Phase == Submitting || r.Phase == Saved
	if hasBegun || r.Kind == ServerToken {
		return ""
	}
	return s.Incident.Blocker
}

// exposesAgentToken reports whether r saves an agent token that the leaked server
// token can read. That is so where agents have none of their own yet.
func (s roundServer) exposesAgentToken(r Round) bool {
	return r.Kind == AgentToken && s.Running.ServerToken < s.Incident.ServerToken
}

// askForAnotherAgentToken applies while the store's agent token is one that was exposed.
func (s roundServer) askForAnotherAgentToken() (Decision, bool) {
	exposed := s.record.ExposedAgentToken
	if exposed == 0 || exposed < s.Desired.AgentToken {
		return Decision{}, false
	}
	return attention("the agents had no token of their own, so generation %d was introduced while the leaked server token could still read it; "+
		"rotate k3spki_agent_token once more", exposed), true
}

// incidentBlocker says why a server with [Files] must not take new keys yet. Any
// controller hands them to a join token that its leader accepts: see caHandler in
// k0sproject/k0s, cmd/api/api.go.
func (f filesNode) incidentBlocker() string {
	if f.Incident.Blocker != "" || !f.Incident.Open {
		return f.Incident.Blocker
	}
	if tokens := f.awaitPeersTokens(); tokens.Verdict != Settled {
		return "an incident replaces the join tokens first, and " + tokens.Reason
	}
	return ""
}
