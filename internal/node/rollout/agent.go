package rollout

import "slices"

// Agent is what an agent of a k3s or RKE2 cluster knows.
type Agent struct {
	// Desired is nil on a node that has no store, or cannot read it.
	Desired *AgentDesired
	// Trust is a digest of the server and client bundles on disk.
	Trust string
	// CAHash is the K10 hash of the CA on disk.
	CAHash string
	// Configured is what the token file holds. It is zero if there is none.
	Configured TokenFiles
	// Accepted is nil if the agent had no reason to ask. See [View.NeedsAccepted].
	Accepted *Accepted
}

// AgentDesired is what the store asks of an agent.
type AgentDesired struct {
	AgentToken int
	// OtherCAs is set if the store has other CAs than the agent.
	OtherCAs bool
}

// Accepted is what all servers accept from an agent.
type Accepted struct {
	// NotYet says why they cannot be followed yet: they differ, or do not answer.
	NotYet string
	// Refused is set if a server accepts no password that this agent knows.
	Refused bool
	// Tokens has an AgentToken of 0 if they accept one that the store does not have.
	Tokens TokenFiles
	Trust  string
}

// NeedsAccepted reports whether an agent's decision can depend on
// [Agent.Accepted]. An idle agent leaves the servers alone.
func (v View) NeedsAccepted() bool {
	a := newDecider(v).asAgentNode()
	if slices.ContainsFunc(a.Leaves, a.isDue) {
		return true
	}
	if a.Desired == nil {
		return false
	}
	behindStore := a.Desired.OtherCAs || a.Configured.AgentToken != a.Desired.AgentToken
	pinsAnotherCA := a.Configured.CAHash != a.CAHash
	awaitsRestart := a.Memory.Outdated != nil
	return behindStore || pinsAnotherCA || awaitsRestart || a.Health != Ready
}

// agentNode has the rules of an agent. It follows what its servers answer, and
// not the store, which may be ahead of them.
type agentNode struct {
	*decider
	Agent
}

// asAgentNode treats a view without an Agent as an agent without a store.
func (d *decider) asAgentNode() agentNode {
	if d.Agent == nil {
		return agentNode{decider: d}
	}
	return agentNode{decider: d, Agent: *d.Agent}
}

func (a agentNode) step() Decision {
	renewalReason, leavesVerdict := a.renewalReason()
	renewalDue := renewalReason != ""
	switch {
	case a.Accepted == nil && a.Health != Ready:
		return a.notReady()
	case a.Accepted == nil:
		return leavesVerdict
	case a.Accepted.NotYet != "":
		// An agent starts nothing until a server takes its token, so it must not
		// restart now. See Run in k3s-io/k3s, pkg/agent/run.go.
		return Decision{Verdict: Waiting, Reason: a.Accepted.NotYet, Refresh: a.Accepted.Refused}
	}

	following := a.followServers()
	switch {
	case following.Verdict == Act:
		return following
	case renewalDue:
		return a.restartNow(causeRenew, renewalReason, nil)
	case following.Verdict != Settled:
		return following
	case a.Health != Ready:
		return a.notReady()
	case leavesVerdict.Verdict == Settled && a.serversAreBehindStore():
		return waiting("the servers go first")
	}
	return leavesVerdict
}

// serversAreBehindStore is for an agent that has all that the servers have.
func (a agentNode) serversAreBehindStore() bool {
	if a.Desired == nil {
		return false
	}
	return a.Desired.OtherCAs || a.Accepted.Tokens.AgentToken < a.Desired.AgentToken
}

// followServers configures the token that the servers accept, and then restarts
// to use that token or to fetch their CAs.
func (a agentNode) followServers() Decision {
	if a.Desired == nil {
		return settled()
	}
	tokenIsStored := a.Accepted.Tokens.AgentToken > 0
	if tokenIsStored && a.Accepted.Tokens != a.Configured {
		return a.configureToken()
	}

	hasStarted := a.StartID != ""
	runsOldToken := a.Memory.Outdated != nil
	var reason string
	switch {
	case hasStarted && a.Trust != a.Accepted.Trust:
		reason = "the servers have other CAs"
	case runsOldToken:
		reason = "the agent token has changed"
	default:
		return settled()
	}

	cause := a.followCause()
	if a.Memory.restartedFor(cause) && !runsOldToken {
		return attention("%s, and a restart did not fetch them; %s", reason, fixAndRetry)
	}
	if a.Health == Ready {
		if wait, closed := a.awaitWindow(reason); closed {
			return wait
		}
	} else if a.mayBeStarting() {
		return waiting("%s, but the service may be starting", reason)
	}
	return a.restartNow(cause, reason, nil)
}

func (a agentNode) configureToken() Decision {
	tokens := a.Accepted.Tokens
	// The process keeps the token that it read at its start, even while it fails
	// to join with it. See Run in k3s-io/k3s, pkg/agent/run.go. So a new CA hash
	// alone needs a restart only if the agent is stuck.
	newPassword := tokens.AgentToken != a.Configured.AgentToken
	if newPassword || a.Health != Ready {
		a.Memory.OutdatedToken = a.runningToken()
		a.Memory.Outdated = new(a.StartID)
	}
	return Decision{Verdict: Act, Reason: "configure the token that the servers accept", Configure: &tokens}
}

// runningToken is the generation that the process read at its start, or 0.
func (a agentNode) runningToken() int {
	if a.Memory.Outdated != nil {
		return a.Memory.OutdatedToken
	}
	return max(0, a.Configured.AgentToken)
}

// followRetries is how often an agent restarts again for the same CAs. A server
// that was down when all were asked may have answered the restart with old ones.
const followRetries = 2

// followCause returns the cause of the next try, or of the last if none is left.
func (a agentNode) followCause() string {
	for retries := range followRetries {
		if cause := causeFollowServers(*a.Accepted, retries); !a.Memory.restartedFor(cause) {
			return cause
		}
	}
	return causeFollowServers(*a.Accepted, followRetries)
}

// ownReport is what a Ready agent publishes, or nil if it has no store.
func (a agentNode) ownReport() *Report {
	if a.Desired == nil {
		return nil
	}
	return &Report{
		Running: State{AgentToken: a.runningToken()},
		Trust:   a.publishedTrust(a.Trust),
	}
}
