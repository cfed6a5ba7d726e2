package rollout

import (
	"fmt"
	"time"
)

// agent follows the servers once they all offer the same. It believes what they
// answer, not the store, which may be ahead of them.
func (d *decider) agent() Decision {
	reason, otherwise := d.renewal()
	offer := d.Accepted
	switch {
	case offer == nil && d.Health != Ready:
		return attention("the service is not ready: %s", d.UnhealthyReason)
	case offer == nil:
		return otherwise
	case offer.NotYet != "":
		decision := waiting("%s", offer.NotYet)
		decision.Refresh = offer.Refused
		return decision
	}
	if decision := d.followServers(*offer); decision.Verdict != Settled {
		if reason == "" || decision.Verdict == Act {
			return decision
		}
	}
	switch {
	case reason != "":
		return d.restart("renew", reason, nil)
	case d.Health != Ready:
		return attention("the service is not ready: %s", d.UnhealthyReason)
	case otherwise.Verdict == Settled && d.Store != nil && (d.Store.Next != nil || offer.Tokens.AgentToken < d.Store.AgentToken):
		return waiting("the servers go first")
	}
	return otherwise
}

const followTries = 3

func (d *decider) followServers(offer Accepted) Decision {
	if d.Store == nil {
		return Decision{}
	}
	if offer.Tokens.AgentToken > 0 && offer.Tokens != d.Configured {
		// The running process keeps the token that it read at its start.
		if offer.Tokens.AgentToken != d.Configured.AgentToken || d.Health != Ready {
			d.Memory.Outdated = &d.StartID
		}
		return Decision{Verdict: Act, Reason: "configure the token that the servers accept", Configure: &offer.Tokens}
	}
	var reason string
	switch {
	case d.Trust != offer.Trust && d.StartID != "":
		reason = "the servers have other CAs"
	case d.Memory.Outdated != nil:
		reason = "the agent token has changed"
	default:
		return Decision{}
	}
	goal := fmt.Sprintf("follow/%s/%d", offer.Trust, offer.Tokens.AgentToken)
	// A server that was down when they were asked may have answered the restart.
	for try := 1; try < followTries && d.Memory.spent(goal); try++ {
		goal += "+"
	}
	if d.Memory.Outdated == nil && d.Memory.spent(goal) {
		return attention("%s, and a restart did not fetch them; mend the cause and run `k3spki sync --retry`", reason)
	}
	if wait, closed := d.outsideWindow(reason, time.Time{}); closed && d.Health == Ready {
		return wait
	}
	if d.Health != Ready && d.Now.Sub(d.Memory.DownSince) < d.patience() {
		return waiting("%s, but the service may be starting", reason)
	}
	return d.restart(goal, reason, nil)
}
