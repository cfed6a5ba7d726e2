package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// AgentNode is an agent as a server sees it in its Node. Report and Turn are the
// agent's own words, and may be lies.
type AgentNode struct {
	Name  string
	Ready bool
	// ReadyChangedAt is when the Ready condition took its present value.
	ReadyChangedAt time.Time
	// Ignored is set by the annotation k3spki/ignore.
	Ignored bool
	// Leaving is set if the Node is being deleted, or its machine taken away.
	Leaving bool
	// Report is nil unless the agent runs sync with a store.
	Report *Report
	// Turn is nil unless the agent runs a sync that knows waves.
	Turn *Turn
}

// isUnbounded reports whether the agent runs a sync that restarts without asking.
func (a AgentNode) isUnbounded() bool { return a.Report != nil && a.Turn == nil }

func (a AgentNode) restartsUnseated() bool { return a.Turn != nil && a.Turn.Unseated }

// ticket is empty unless the agent asks for a turn, or is taking one.
func (a AgentNode) ticket() string {
	if a.Turn == nil {
		return ""
	}
	return a.Turn.Ticket
}

// Material is the part of an identity that an agent holds. It is zero if that is not known.
type Material struct {
	// Trust is as in [Report].
	Trust string `json:"trust,omitempty"`
	// AgentToken is 0 where agents do not keep using one.
	AgentToken int `json:"agent_token,omitempty"`
}

func (m Material) isRunBy(agent AgentNode) bool {
	if agent.Report == nil {
		return false
	}
	return agent.Report.Trust == m.Trust && agent.Report.Running.AgentToken >= m.AgentToken
}

// Goal is what a server expects of agents. It is zero on a server without a store.
type Goal struct {
	// Stored is what the store holds, and Served what this server hands out.
	Stored, Served Material
	// ChangedAt is when Stored last changed. It is zero if nothing of it was ever
	// rotated, so that an agent which publishes nothing can have missed nothing.
	ChangedAt time.Time
	// TokenChangedAt is the same for the agent token alone.
	TokenChangedAt time.Time
}

func (g Goal) isMetBy(agent AgentNode) bool {
	switch {
	case g.Stored == Material{}:
		return true
	case agent.Report == nil:
		return g.ChangedAt.IsZero()
	}
	return g.Stored.isRunBy(agent)
}

// Expects reports whether the agent may soon publish something that matters. For
// any other, a server can do with what it read a while ago.
func (g Goal) Expects(agent AgentNode) bool {
	hasMoved := g.isMetBy(agent) || g.Served.isRunBy(agent)
	return !hasMoved || agent.Ignored || agent.ticket() != "" || agent.restartsUnseated()
}

// Laggard is a node, and what is the matter with it.
type Laggard struct {
	Name, Reason string
}

// Census is how a cluster's agents stand. Each is counted in Current, or listed
// in one of Behind, Down and Ignored, by name.
type Census struct {
	Current               int
	Behind, Down, Ignored []Laggard
	// Stuck has those of Down that have stopped the rollout.
	Stuck []Laggard
	// Unbounded names the agents that restart without waiting for a wave.
	Unbounded []string

	// The rest leaves out the Ignored.

	// Trusts counts the agents by the Trust that they publish, which may be "".
	Trusts map[string]int
	// LowestAgentToken is 0 if there is no agent, or if one's generation is not known.
	LowestAgentToken int
	// LeafExpiry is the earliest that any agent publishes, or zero.
	LeafExpiry time.Time
}

// Fleet is what a server sees of the agents.
type Fleet struct {
	// Agents is sorted by name.
	Agents []AgentNode
	Goal   Goal
	Wave   Wave
	Tokens TokenSightings
}

// OutdatedAgent names a Ready agent that has published neither the served CAs nor
// the stored ones, or returns "". After the restore of a snapshot, an agent may
// have the store's before the servers do.
func (f Fleet) OutdatedAgent() string {
	trusts := []string{f.Goal.Served.Trust, f.Goal.Stored.Trust}
	for _, agent := range f.Agents {
		upToDate := agent.Report != nil && slices.Contains(trusts, agent.Report.Trust)
		if agent.Ready && !agent.Ignored && !upToDate {
			return agent.Name
		}
	}
	return ""
}

// Census counts the agents. timeout is how long a restart may take.
func (f Fleet) Census(now time.Time, timeout time.Duration) Census {
	census := Census{Trusts: map[string]int{}}
	var tokens []int
	for _, agent := range f.Agents {
		if agent.isUnbounded() {
			census.Unbounded = append(census.Unbounded, agent.Name)
		}
		if reason := f.reasonToIgnore(agent); reason != "" {
			census.Ignored = append(census.Ignored, Laggard{Name: agent.Name, Reason: reason})
			continue
		}
		f.count(&census, agent, now, timeout)

		published := f.published(agent, now)
		census.Trusts[published.Trust]++
		tokens = append(tokens, published.AgentToken)
		if agent.Turn != nil {
			census.LeafExpiry = earliest(census.LeafExpiry, agent.Turn.LeafExpiry)
		}
	}
	if len(tokens) > 0 {
		census.LowestAgentToken = slices.Min(tokens)
	}
	return census
}

// isRestarting reports whether the agent has yet to come back from a restart by sync.
func (f Fleet) isRestarting(agent AgentNode) bool {
	return f.Wave.isRestarting(agent) || agent.restartsUnseated()
}

// published returns what the agent is taken to run. One that is down runs nothing,
// whatever it said last.
func (f Fleet) published(agent AgentNode, now time.Time) Material {
	switch {
	case f.isRestarting(agent), !agent.Ready, f.Tokens.mayBeRestarting(agent, now):
		return Material{}
	case agent.Report != nil:
		return Material{Trust: agent.Report.Trust, AgentToken: max(0, agent.Report.Running.AgentToken)}
	case f.Goal.ChangedAt.IsZero():
		return f.Goal.Stored
	}
	return Material{}
}

// reasonToIgnore is empty for an agent that counts.
func (f Fleet) reasonToIgnore(agent AgentNode) string {
	switch {
	case agent.Ignored:
		return "it is marked k3spki/ignore"
	case agent.Leaving && !agent.Ready:
		return "it is leaving the cluster"
	case agent.Ready, f.isRestarting(agent), f.mayHaveRestartedUnasked(agent):
		return ""
	}
	return "it is not Ready, and was not restarted by a rollout"
}

// mayHaveRestartedUnasked is for an agent that is not Ready. One that knows no waves
// does not say when it restarts, so it cannot be told from a machine that was ended.
func (f Fleet) mayHaveRestartedUnasked(agent AgentNode) bool {
	wentDownBehind := !f.Goal.isMetBy(agent) && agent.ReadyChangedAt.After(f.Goal.ChangedAt)
	sinceNewToken := agent.ReadyChangedAt.Sub(f.Goal.TokenChangedAt)
	wentDownForToken := 0 < sinceNewToken && sinceNewToken < tokenRollout
	return agent.isUnbounded() && (wentDownBehind || wentDownForToken)
}

// tokenRollout is how long after a new agent token an outage may be its doing. The
// first release publishes that token before the restart that it needs.
const tokenRollout = time.Hour

// count adds an agent that is not ignored.
func (f Fleet) count(census *Census, agent AgentNode, now time.Time, timeout time.Duration) {
	laggard := Laggard{Name: agent.Name}
	restarting := f.Wave.isRestarting(agent)
	switch {
	case restarting && f.Wave.Seats[agent.Name].isOverdue(now, timeout):
		laggard.Reason = fmt.Sprintf("it is not back %s after its restart began", timeout) + agent.ownWords()
		census.Down = append(census.Down, laggard)
		census.Stuck = append(census.Stuck, laggard)
	case restarting:
		laggard.Reason = "it is restarting"
		census.Down = append(census.Down, laggard)
	case !agent.Ready:
		laggard.Reason = "it has not been Ready since " + formatTime(agent.ReadyChangedAt)
		census.Down = append(census.Down, laggard)
	case agent.restartsUnseated():
		laggard.Reason = "it is restarting outside a wave"
		census.Down = append(census.Down, laggard)
	case f.Tokens.mayBeRestarting(agent, now):
		laggard.Reason = "it has just taken a new token, and its release does not say whether it came back"
		census.Behind = append(census.Behind, laggard)
	case f.Goal.isMetBy(agent):
		census.Current++
	default:
		laggard.Reason = f.reasonToLag(agent)
		census.Behind = append(census.Behind, laggard)
	}
}

func (f Fleet) reasonToLag(agent AgentNode) string {
	switch {
	case agent.Report == nil:
		return "it has not published what it runs; it must run `k3spki sync` with the store (on k0s, not the first release), or be marked k3spki/ignore"
	case f.Goal.Served.isRunBy(agent):
		return "the servers go first"
	case agent.Turn == nil:
		return "it has yet to restart, which its release does without waiting for a wave"
	case f.Wave.hasMissed(agent):
		return "it let its turn pass; check that `k3spki sync --watch` runs there"
	case agent.ticket() != "":
		return "it waits for its turn"
	case agent.Turn.AwaitsWindow:
		return "it waits for its maintenance window"
	}
	return "it has yet to take the change" + agent.ownWords()
}

// ownWords quotes the agent's problem, so that it cannot pass for the server's text.
func (a AgentNode) ownWords() string {
	if a.Turn == nil || a.Turn.Problem == "" {
		return ""
	}
	return fmt.Sprintf(" (it says %+q)", shorten(a.Turn.Problem))
}

// earliest passes over a time that is zero.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || b.IsZero() {
		return cmp.Or(a, b)
	}
	if b.Before(a) {
		return b
	}
	return a
}
