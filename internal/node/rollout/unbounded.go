package rollout

import "time"

// The first release publishes a new agent token before the restart that it needs, and
// says nothing of that restart. This file keeps such an agent from counting too soon.

// tokenRestart is long enough for a Node whose kubelet has gone to be no longer Ready.
const tokenRestart = 90 * time.Second

// TokenSightings is what a server remembers of the tokens that unbounded agents publish, by name.
type TokenSightings map[string]tokenSighting

type tokenSighting struct {
	generation int
	// roseAt is zero unless this server saw the generation rise.
	roseAt time.Time
}

// Seeing returns the sightings after a look at agents.
func (t TokenSightings) Seeing(agents []AgentNode, now time.Time) TokenSightings {
	next := TokenSightings{}
	for _, agent := range agents {
		if !agent.isUnbounded() {
			continue
		}
		sighting, seenBefore := t[agent.Name]
		generation := agent.Report.Running.AgentToken
		if seenBefore && generation > sighting.generation {
			sighting.roseAt = now
		}
		sighting.generation = generation
		next[agent.Name] = sighting
	}
	return next
}

func (t TokenSightings) mayBeRestarting(agent AgentNode, now time.Time) bool {
	return now.Sub(t[agent.Name].roseAt) < tokenRestart
}
