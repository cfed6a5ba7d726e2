package rollout

import "slices"

// Start is what is known of a server that is about to start.
type Start struct {
	// Configured is the generation in its token file.
	Configured int
	// Written is the generation in the distribution's own token file, which a
	// rotation rewrites on the server that handles it. See tokenRotate in
	// k3s-io/k3s, pkg/server/handlers/token.go.
	Written int
	// Stored is the newest generation, if the server joined through another.
	Stored int
	// Record is nil if no other server answers.
	Record *Record
}

// ChoosePassword returns the generation of the server token to start with, and
// the memory to keep.
//
// Nothing tells which password encrypts the server's copy of the datastore, as
// the server may have been down while that changed. A wrong one only fails the
// start: see getBootstrapKeyFromStorage in k3s-io/k3s, pkg/cluster/storage.go.
// So the first start takes the likeliest, and then the candidates take turns.
func (m Memory) ChoosePassword(s Start) (int, Memory) {
	choice := m.likeliestPassword(s)
	generations := slices.Concat(m.Passwords, m.missedPasswords(s), []int{s.Configured, choice})
	m.Passwords = candidateTokens(generations)
	if m.Passwords == nil {
		m.Planned = 0
		m.Tried = 0
		return s.Configured, m
	}
	switch {
	case m.Planned != 0:
		choice = m.Planned
	case m.Tried != 0:
		next := slices.Index(m.Passwords, m.Tried) + 1
		choice = m.Passwords[next%len(m.Passwords)]
	}
	m.Planned = 0
	m.Tried = choice
	return choice, m
}

// likeliestPassword is the newest generation that the datastore is likely to have reached.
func (m Memory) likeliestPassword(s Start) int {
	generation := s.Configured
	if slices.Contains(m.Passwords, s.Written) {
		generation = max(generation, s.Written)
	}
	if s.Record != nil {
		generation = max(generation, s.Record.Saved.ServerToken)
	}
	return generation
}

// missedPasswords returns the generations of rounds that may have begun without this server.
func (m Memory) missedPasswords(s Start) []int {
	if s.Record != nil {
		r := s.Record.Round
		if s.Record.roundHasBegun() && r.Known() && r.Kind == ServerToken {
			return []int{r.To.ServerToken}
		}
		return nil
	}
	if m.Enrolled {
		return nil
	}
	// Any number of rounds may have run while it was joining.
	var generations []int
	for generation := s.Configured + 1; generation <= s.Stored; generation++ {
		generations = append(generations, generation)
	}
	return generations
}

// candidateTokens returns the distinct generations in order, or nil if there is
// no choice to make. It reuses its argument.
func candidateTokens(generations []int) []int {
	generations = slices.DeleteFunc(generations, func(generation int) bool { return generation < 1 })
	slices.Sort(generations)
	generations = slices.Compact(generations)
	if len(generations) < 2 {
		return nil
	}
	return generations
}
