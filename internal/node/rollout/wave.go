package rollout

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// This file has what agents and servers tell each other about waves. Other
// releases read it too, so its JSON keys must not change.

// Turn is what an agent publishes beside its Report, with a store or without.
type Turn struct {
	// Ticket is set from when the agent asks to restart until it is back, or no
	// longer asks. No two requests have the same.
	Ticket string `json:"ticket,omitempty"`
	// Begun is published before the restart.
	Begun bool `json:"begun,omitempty"`
	// Unseated is published before a restart outside a wave, and until the agent is back.
	Unseated bool `json:"unseated,omitempty"`
	// Done is the last ticket with which the agent restarted and came back.
	Done string `json:"done,omitempty"`
	// Leaving is published, with no ticket, by an agent that leaves the cluster.
	Leaving bool `json:"leaving,omitempty"`

	AwaitsWindow bool `json:"awaits_window,omitempty"`
	// Problem says why the agent needs attention.
	Problem string `json:"problem,omitempty"`
	// LeafExpiry is when its first certificate ends.
	LeafExpiry time.Time `json:"leaf_expiry,omitzero"`
}

// The most bytes that a server keeps of an agent's texts.
const (
	maxTicket  = 20
	maxProblem = 200
)

// Bounded returns the turn without more text than an honest agent writes.
func (t Turn) Bounded() Turn {
	t.Ticket = plainTicket(t.Ticket)
	t.Done = plainTicket(t.Done)
	t.Problem = strings.Clone(shorten(t.Problem))
	if year := t.LeafExpiry.UTC().Year(); year < 1970 || year > 9999 {
		t.LeafExpiry = time.Time{}
	}
	return t
}

// plainTicket drops a ticket that is no number. Servers copy tickets into their Lease.
func plainTicket(ticket string) string {
	if len(ticket) > maxTicket || strings.Trim(ticket, "0123456789") != "" {
		return ""
	}
	return ticket
}

func shorten(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxProblem)], "")
}

// Wave says which agents may restart. Only servers can write it, and it lives in
// a Lease of its own, which agents may read.
type Wave struct {
	// Seats has, by name, the agents that were admitted and are not back yet.
	Seats      map[string]Seat `json:"seats,omitempty"`
	AdmittedAt time.Time       `json:"admitted_at,omitzero"`
	// ClosedAt is set once no more restarts may begin in this wave.
	ClosedAt time.Time `json:"closed_at,omitzero"`
	// Material is what the servers handed out at AdmittedAt.
	Material Material `json:"material,omitzero"`
	// Proven is set once an agent has come back on that, and Failed once one has not.
	Proven bool `json:"proven,omitempty"`
	Failed bool `json:"failed,omitempty"`
	// Last is the last name that was admitted. The next wave goes on from there, so
	// that an agent which asks again and again keeps no other waiting.
	Last string `json:"last,omitempty"`
	// Missed has, by name, tickets that were admitted and never used.
	Missed map[string]string `json:"missed,omitempty"`

	// Admitter is the server that last wrote this, at RenewedAt. They are the Lease's own fields.
	Admitter  string    `json:"-"`
	RenewedAt time.Time `json:"-"`
}

// Seat is one agent's place in a wave.
type Seat struct {
	Ticket string `json:"ticket"`
	// BegunAt is when a server first saw that the restart had begun.
	BegunAt time.Time `json:"begun_at,omitzero"`
	// Exempt marks an agent that was ignored or not Ready already. It holds up no other.
	Exempt bool `json:"exempt,omitempty"`
}

func (s Seat) isOverdue(now time.Time, timeout time.Duration) bool {
	return !s.BegunAt.IsZero() && now.Sub(s.BegunAt) > timeout
}

// wasTakenBy reports whether the agent is known to have begun its restart.
func (s Seat) wasTakenBy(agent AgentNode) bool {
	if !s.BegunAt.IsZero() {
		return true
	}
	if agent.Turn == nil {
		return false
	}
	return agent.Turn.Done == s.Ticket || agent.Turn.Ticket == s.Ticket && agent.Turn.Begun
}

// isVacatedBy reports whether an agent that took the seat is back. A Node stays Ready
// for most of a minute after its kubelet has gone, so the agent must say so too.
func (s Seat) isVacatedBy(agent AgentNode) bool { return agent.Ready && agent.ticket() != s.Ticket }

// isRestarting reports whether the rollout waits for the agent to come back.
func (w Wave) isRestarting(agent AgentNode) bool {
	seat, seated := w.Seats[agent.Name]
	return seated && !seat.Exempt && seat.wasTakenBy(agent) && !seat.isVacatedBy(agent)
}

// hasStopped reports whether the wave still waits for an agent that did not come back in time.
func (w Wave) hasStopped() bool { return w.Failed && len(w.Seats) > 0 }

func (w Wave) hasMissed(agent AgentNode) bool {
	return agent.ticket() != "" && w.Missed[agent.Name] == agent.ticket()
}

// maxSeats keeps a wave within what a Lease can hold.
const maxSeats = 250

// Limit is how many agents may be restarting at once. The zero Limit allows one.
type Limit struct {
	Count   int
	Percent int
}

// ParseLimit reads a count such as "5", or a percentage such as "10%".
func ParseLimit(text string) (Limit, error) {
	digits, isPercentage := strings.CutSuffix(strings.TrimSpace(text), "%")
	number, err := strconv.Atoi(strings.TrimSpace(digits))
	switch {
	case err != nil, number < 1, isPercentage && number > 100:
		return Limit{}, fmt.Errorf("%q is neither a count from 1 up nor a percentage from 1%% to 100%%", text)
	case isPercentage:
		return Limit{Percent: number}, nil
	}
	return Limit{Count: number}, nil
}

// Of returns the size of a wave in a cluster of so many agents. A percentage is rounded down.
func (l Limit) Of(agents int) int {
	return min(maxSeats, max(1, l.Count, agents*l.Percent/100))
}
