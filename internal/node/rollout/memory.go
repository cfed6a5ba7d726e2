package rollout

import (
	"slices"
	"time"
)

// Memory is what a node keeps on its own disk from one decision to the next.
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
	// Planned is the generation that sync chose for the coming start, and Tried
	// that of a start which has not been seen to succeed.
	Planned int `json:"planned,omitempty"`
	Tried   int `json:"tried,omitempty"`

	Attempt     *Attempt `json:"attempt,omitempty"`
	LastFailure *Failure `json:"setback,omitempty"`
	// RestartedFor has the latest goals that got their restart. None gets a second.
	RestartedFor []string `json:"spent,omitempty"`
	// NotRenewed has the leaves that a restart did not renew.
	NotRenewed []string  `json:"stubborn,omitempty"`
	DownSince  time.Time `json:"down_since,omitzero"`
	// Outdated is the StartID of an agent whose password was changed under it.
	Outdated *string `json:"outdated,omitempty"`
	// Loaded is kept only where the view has Files.
	Loaded *Loaded `json:"loaded,omitempty"`
}

// Attempt is a restart that has not been seen to end.
type Attempt struct {
	Cause string    `json:"goal"`
	At    time.Time `json:"at"`
	// StartID is the one that is to end.
	StartID string `json:"boot"`
	// Leaves has those that are to be replaced.
	Leaves []string `json:"leaves,omitempty"`
	// Issued is set once the restart command has succeeded.
	Issued bool      `json:"issued,omitempty"`
	Error  string    `json:"error,omitempty"`
	UpAt   time.Time `json:"up_at,omitzero"`
}

// Failure is a failure that is worth another try, after a pause that doubles.
type Failure struct {
	Cause  string    `json:"goal"`
	At     time.Time `json:"at"`
	Count  int       `json:"count"`
	Reason string    `json:"reason"`
}

// ClearFailures returns m without the failures that hold further tries back.
func (m Memory) ClearFailures() Memory {
	m.LastFailure, m.RestartedFor, m.NotRenewed = nil, nil, nil
	if m.Attempt != nil && m.Attempt.Error != "" {
		m.Attempt = nil
	}
	return m
}

func (m *Memory) fail(goal, reason string, now time.Time) {
	setback := Failure{Cause: goal, At: now, Count: 1, Reason: reason}
	if m.LastFailure != nil && m.LastFailure.Cause == goal {
		setback.Count += m.LastFailure.Count
	}
	m.LastFailure = &setback
}

// maxSpent is well above the number of goals that can be current at once.
const maxSpent = 8

func (m *Memory) spend(goal string) {
	if !m.spent(goal) {
		m.RestartedFor = slices.Concat(m.RestartedFor[max(0, len(m.RestartedFor)-maxSpent+1):], []string{goal})
	}
}

func (m *Memory) spent(goal string) bool { return slices.Contains(m.RestartedFor, goal) }

// Start is what is known of a server that is about to start.
type Start struct {
	// Configured is the generation in its token file.
	Configured int
	// Written is the generation in the distribution's own token file, which a
	// rotation rewrites on the server that handles it.
	Written int
	// Stored is the newest generation, if the server joined through another.
	Stored int
	// Record is nil if no other server answers.
	Record *Record
}

// ChoosePassword returns the generation of the server token to start with, and
// the memory to keep. Nothing tells which password the server's copy of the
// datastore has: it may have been away while that changed. A wrong one only
// fails the start, so after a likely guess the candidates take turns.
func (m Memory) ChoosePassword(s Start) (int, Memory) {
	guess, candidates := s.Configured, slices.Clone(m.Passwords)
	if slices.Contains(candidates, s.Written) {
		guess = max(guess, s.Written)
	}
	if s.Record != nil {
		guess = max(guess, s.Record.Saved.ServerToken)
		if r := s.Record.Round; r != nil && r.Kind == ServerToken && r.Phase != Announced {
			candidates = append(candidates, r.To.ServerToken)
		}
	} else if !m.Enrolled {
		// A round may have begun while it was joining.
		for generation := s.Configured + 1; generation <= s.Stored; generation++ {
			candidates = append(candidates, generation)
		}
	}
	if m.Passwords = doubt(append(candidates, s.Configured, guess)); m.Passwords == nil {
		m.Planned, m.Tried = 0, 0
		return s.Configured, m
	}
	switch {
	case m.Planned != 0:
		guess = m.Planned
	case m.Tried != 0:
		guess = m.Passwords[(slices.Index(m.Passwords, m.Tried)+1)%len(m.Passwords)]
	}
	m.Planned, m.Tried = 0, guess
	return guess, m
}

// doubt returns the distinct generations in order, or nil if there is only one.
func doubt(generations []int) []int {
	generations = slices.DeleteFunc(generations, func(g int) bool { return g < 1 })
	slices.Sort(generations)
	if generations = slices.Compact(generations); len(generations) < 2 {
		return nil
	}
	return generations
}
