package report

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

// Agents is a cluster's agents, as one server sees them. Its lists have only the first few.
type Agents struct {
	Counts

	// Stuck counts those of Down that have stopped the rollout.
	Stuck int `json:"stuck"`
	// Laggards has the agents that are stuck, down and behind, in that order.
	Laggards        []Laggard `json:"laggards"`
	IgnoredAgents   []Laggard `json:"ignored_agents"`
	UnboundedAgents []string  `json:"unbounded_agents"`

	// LowestAgentToken is the lowest generation among the agents that are not ignored.
	// It is 0 if there are none, or if one's is not known.
	LowestAgentToken int `json:"lowest_agent_token"`
	// LeafExpiry is the earliest that those agents publish.
	LeafExpiry time.Time `json:"leaf_expiry,omitzero"`
}

func (r Node) writeAgents(table io.Writer, now time.Time) {
	agents := r.Agents
	if agents == nil || agents.Total() == 0 {
		return
	}
	writeRow(table, "\nAGENTS", "CURRENT", "BEHIND", "DOWN", "IGNORED", "FIRST EXPIRY")
	writeRow(table, strconv.Itoa(agents.Total()), strconv.Itoa(agents.Current), strconv.Itoa(agents.Behind),
		strconv.Itoa(agents.Down), strconv.Itoa(agents.Ignored), relative(agents.LeafExpiry, now))

	notCurrent := agents.Total() - agents.Current
	if notCurrent > 0 {
		writeRow(table, "\nAGENT", "STATE", "NOTE")
	}
	for i, agent := range agents.Laggards {
		state := "behind"
		if i < agents.Down {
			state = "down"
		}
		writeRow(table, agent.Name, state, agent.Reason)
	}
	for _, agent := range agents.IgnoredAgents {
		writeRow(table, agent.Name, "ignored", agent.Reason)
	}
	if unlisted := notCurrent - len(agents.Laggards) - len(agents.IgnoredAgents); unlisted > 0 {
		fmt.Fprintf(table, "and %d more\n", unlisted)
	}
	if agents.Unbounded == 0 {
		return
	}
	names := strings.Join(agents.UnboundedAgents, ", ")
	if unlisted := agents.Unbounded - len(agents.UnboundedAgents); unlisted > 0 {
		names += fmt.Sprintf(" and %d more", unlisted)
	}
	fmt.Fprintf(table, "\nUnbounded, as their k3spki does not wait for waves: %s\n", names)
}
