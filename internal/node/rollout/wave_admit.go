package rollout

import (
	"maps"
	"reflect"
	"slices"
	"time"
)

// This file is the servers' side of waves. wave_turn.go is the agents'.

const (
	// AdmitterTerm is how long a healthy server may be silent before another admits in its place.
	AdmitterTerm = 90 * time.Second
	// renewWaveEvery is how often the admitter shows waiting agents that it is there.
	renewWaveEvery = 20 * time.Second
	// timeToBegin is how long an admitted agent has to begin its restart. It looks every 30 seconds.
	timeToBegin = 90 * time.Second
	// closingTime is for an agent that read its admission just before the wave closed.
	closingTime = 30 * time.Second
)

// Admit returns the Wave that this server is to write, or nil. The write must fail
// if the Wave has changed since it was read.
func (v View) Admit(fleet Fleet) *Wave {
	if v.Health != Ready || v.Cluster == nil || v.anotherAdmits(fleet.Wave) {
		return nil
	}
	a := admitter{View: v, fleet: fleet, wave: fleet.Wave}
	a.reviewSeats()
	a.forgetMissed()
	askers, exempt := a.askers()
	switch {
	case len(askers) > 0 && !a.awaitsAgents():
		a.beginWave(askers, false)
	case len(a.wave.Seats) > 0:
	case len(exempt) > 0:
		a.beginWave(exempt, true)
	default:
		// The rollout is over, and the next begins with one agent again.
		a.wave.Proven = false
	}

	isFirst := fleet.Wave.RenewedAt.IsZero()
	changed := !reflect.DeepEqual(a.wave, fleet.Wave)
	// An idle cluster has no agent that listens, and costs no write.
	renewalDue := len(a.wave.Seats) > 0 && v.Now.Sub(fleet.Wave.RenewedAt).Abs() >= renewWaveEvery
	if !isFirst && !changed && !renewalDue {
		return nil
	}
	a.wave.Admitter = v.Name
	a.wave.RenewedAt = v.Now
	return &a.wave
}

// anotherAdmits leaves the Wave to one server, whose view of the Nodes never goes back in time.
func (v View) anotherAdmits(wave Wave) bool {
	isAdmitter := func(peer Peer) bool { return peer.Name == wave.Admitter && peer.healthy() }
	return v.Now.Sub(wave.RenewedAt).Abs() < AdmitterTerm && slices.ContainsFunc(v.Cluster.Peers, isAdmitter)
}

// admitter works out the next state of a Wave. It changes no map that it did not make.
type admitter struct {
	View

	fleet Fleet
	wave  Wave
}

// reviewSeats keeps the seats that the wave still waits for.
func (a *admitter) reviewSeats() {
	var kept map[string]Seat
	unused := false
	for _, agent := range a.fleet.Agents {
		seat, seated := a.wave.Seats[agent.Name]
		if !seated {
			continue
		}
		if seat.BegunAt.IsZero() && seat.wasTakenBy(agent) {
			seat.BegunAt = a.Now
		}
		if a.keepsSeat(agent, seat) {
			kept = with(kept, agent.Name, seat)
			unused = unused || seat.BegunAt.IsZero()
		}
	}
	a.wave.Seats = kept
	if unused && a.wave.ClosedAt.IsZero() && a.Now.Sub(a.wave.AdmittedAt).Abs() > timeToBegin {
		a.wave.ClosedAt = a.Now
	}
}

// keepsSeat also notes in the wave what the end of a seat shows.
func (a *admitter) keepsSeat(agent AgentNode, seat Seat) bool {
	begun := !seat.BegunAt.IsZero()
	overdue := seat.isOverdue(a.Now, a.Timeout)
	closed := !a.wave.ClosedAt.IsZero() && a.Now.Sub(a.wave.ClosedAt).Abs() > closingTime
	switch {
	case !begun && agent.ticket() != seat.Ticket:
		return false // it no longer asks, as when its window has closed
	case !begun && closed:
		a.wave.Missed = with(maps.Clone(a.wave.Missed), agent.Name, seat.Ticket)
		return false
	case !begun:
		return true
	case seat.Exempt:
		return !seat.isVacatedBy(agent) && !overdue
	case seat.isVacatedBy(agent):
		hasRestarted := agent.Turn != nil && agent.Turn.Done == seat.Ticket
		a.wave.Proven = a.wave.Proven || hasRestarted
		return false
	case agent.Leaving && !agent.Ready:
		return false
	}
	a.wave.Failed = a.wave.Failed || overdue || agent.Ignored
	return !agent.Ignored
}

// forgetMissed keeps the missed tickets that agents still show.
func (a *admitter) forgetMissed() {
	var missed map[string]string
	for _, agent := range a.fleet.Agents {
		if a.wave.hasMissed(agent) && len(missed) < maxSeats {
			missed = with(missed, agent.Name, agent.ticket())
		}
	}
	a.wave.Missed = missed
}

// awaitsAgents reports whether the present wave holds up the next.
func (a *admitter) awaitsAgents() bool {
	for _, seat := range a.wave.Seats {
		if !seat.Exempt {
			return true
		}
	}
	return false
}

// askers returns the agents that wait for a turn, in the order in which they get one.
// The exempt go last, as the Node of a machine that is gone may still show a ticket.
func (a *admitter) askers() (askers, exempt []AgentNode) {
	agents := a.fleet.Agents
	next := max(0, slices.IndexFunc(agents, func(agent AgentNode) bool { return agent.Name > a.wave.Last }))
	for i := range agents {
		agent := agents[(next+i)%len(agents)]
		switch {
		case agent.ticket() == "", agent.Turn.Begun, a.wave.hasMissed(agent):
		case agent.Ready && !agent.Ignored:
			askers = append(askers, agent)
		default:
			exempt = append(exempt, agent)
		}
	}
	return askers, exempt
}

// beginWave admits one agent alone, unless the last wave has shown that agents come back.
func (a *admitter) beginWave(askers []AgentNode, exempt bool) {
	served := a.fleet.Goal.Served
	proven := a.wave.Proven && !a.wave.Failed && a.wave.Material == served
	size := 1
	if proven {
		size = a.MaxUnavailable.Of(a.readyAgents())
	}
	a.wave = Wave{AdmittedAt: a.Now, Material: served, Proven: proven, Missed: a.wave.Missed}
	for _, agent := range askers[:min(size, len(askers))] {
		a.wave.Seats = with(a.wave.Seats, agent.Name, Seat{Ticket: agent.ticket(), Exempt: exempt})
		a.wave.Last = agent.Name
	}
}

func (a *admitter) readyAgents() int {
	count := 0
	for _, agent := range a.fleet.Agents {
		if agent.Ready && !agent.Ignored {
			count++
		}
	}
	return count
}

// with adds an entry to a map that may be nil. An empty map is always nil here, as it is once decoded.
func with[V any](entries map[string]V, name string, value V) map[string]V {
	if entries == nil {
		entries = map[string]V{}
	}
	entries[name] = value
	return entries
}
