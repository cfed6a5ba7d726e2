package rollout

import (
	"slices"
	"time"
)

// Memory is what a node keeps on its own disk from one decision to the next.
// Other releases read it too, so its JSON keys must not change.
type Memory struct {
	// Enrolled is set once the server has been seen as part of its cluster. From
	// then on no round begins without it.
	Enrolled bool `json:"enrolled,omitempty"`
	// Round is the open round that this server is prepared for.
	Round string `json:"round,omitempty"`
	// Submitted names the last submission that was answered with success.
	Submitted string `json:"submitted,omitempty"`
	// Passwords has the generations of the server token that the datastore may
	// be encrypted with, while there is more than one.
	Passwords []int `json:"passwords,omitempty"`
	// Planned is the generation that sync chose for the coming start.
	Planned int `json:"planned,omitempty"`
	// Tried is the generation of a start that has not been seen to succeed.
	Tried int `json:"tried,omitempty"`

	Attempt     *Attempt `json:"attempt,omitempty"`
	LastFailure *Failure `json:"setback,omitempty"`
	// RestartedFor has the latest causes that got their restart.
	RestartedFor []string `json:"spent,omitempty"`
	// NotRenewed has the leaves that a restart did not renew.
	NotRenewed []string `json:"stubborn,omitempty"`
	// DownSince is when the service was first seen not to be Ready.
	DownSince time.Time `json:"down_since,omitzero"`
	// OnlyPeer names the other server of a cluster that has two, and CutOffSince is
	// when no API server answered this one any more.
	OnlyPeer    string    `json:"only_peer,omitempty"`
	CutOffSince time.Time `json:"cut_off_since,omitzero"`
	// Outdated is the StartID of an agent whose token was changed while it ran.
	Outdated *string `json:"outdated,omitempty"`
	// OutdatedToken is the generation that it goes on running.
	OutdatedToken int `json:"outdated_token,omitempty"`
	// Request is an agent's open request for a turn, and LastTicket that of its last turn.
	Request    Request `json:"request,omitzero"`
	LastTicket string  `json:"last_ticket,omitempty"`
	// Loaded is kept only where the view has Files.
	Loaded *Loaded `json:"loaded,omitempty"`
}

// Attempt is a restart that has not been seen to end.
type Attempt struct {
	Cause string    `json:"goal"`
	At    time.Time `json:"at"`
	// StartID is that of the process that the restart is to end.
	StartID string `json:"boot"`
	// Leaves has the IDs of the leaves that are to be replaced.
	Leaves []string `json:"leaves,omitempty"`
	// Issued is set once the restart command has succeeded.
	Issued bool   `json:"issued,omitempty"`
	Error  string `json:"error,omitempty"`
	// UpAt is when the service was first seen to be Ready again.
	UpAt time.Time `json:"up_at,omitzero"`
}

// Failure is a failed restart or submission. It gets another try after a pause
// that doubles with Count.
type Failure struct {
	Cause  string    `json:"goal"`
	At     time.Time `json:"at"`
	Count  int       `json:"count"`
	Reason string    `json:"reason"`
}

// ClearFailures returns m without the failures that hold further tries back.
func (m Memory) ClearFailures() Memory {
	m.LastFailure = nil
	m.RestartedFor = nil
	m.NotRenewed = nil
	if m.Attempt != nil && m.Attempt.Error != "" {
		m.Attempt = nil
	}
	return m
}

func (m *Memory) markFailed(cause, reason string, now time.Time) {
	failure := Failure{Cause: cause, At: now, Count: 1, Reason: reason}
	if m.lastFailedFor(cause) {
		failure.Count += m.LastFailure.Count
	}
	m.LastFailure = &failure
}

func (m *Memory) lastFailedFor(cause string) bool {
	return m.LastFailure != nil && m.LastFailure.Cause == cause
}

func (m *Memory) forgetFailure(cause string) {
	if m.lastFailedFor(cause) {
		m.LastFailure = nil
	}
}

// maxRestartedFor is well above the number of causes that can be current at once.
const maxRestartedFor = 8

func (m *Memory) markRestartedFor(cause string) {
	if m.restartedFor(cause) {
		return
	}
	// Concat copies, so the memory in the caller's view stays as it was.
	causes := slices.Concat(m.RestartedFor, []string{cause})
	excess := max(0, len(causes)-maxRestartedFor)
	m.RestartedFor = causes[excess:]
}

func (m *Memory) restartedFor(cause string) bool { return slices.Contains(m.RestartedFor, cause) }
