package identity

import "fmt"

// MaxSize is the largest record, in bytes, that a store takes.
const MaxSize = 65536

// rehearsalMargin covers the few bytes by which signatures and keys vary in
// length, so that what passes a plan also passes its apply.
const rehearsalMargin = 128

func fits(record Primary, at Attempt) bool {
	limit := MaxSize
	if at.Rehearsal {
		limit -= rehearsalMargin
	}
	for _, member := range record.Family() {
		if data, err := Encode(member); err != nil || len(data) > limit {
			return false
		}
	}
	return true
}

// shrinkToFit forgets retired certificates, oldest first, for as long as the
// record is too large. They are a courtesy, and must never block a rotation.
func (r *Roots) shrinkToFit(at Attempt) bool {
	for before := 2; !fits(r, at); before++ {
		if before > r.RetireBefore {
			return false
		}
		r.dropEntries(func(e entry) bool { return e.retired(before) })
	}
	return true
}

// retirable is the highest retire_before that the stored record, which r was to follow, takes.
func (r *Roots) retirable() int {
	if r.Change.Step == StepRotated {
		return r.RootGeneration
	}
	generation := 1
	for _, a := range r.authorities {
		for _, e := range a.entries {
			if e.role != roleSigner && e.until < r.Generation-1 {
				generation = max(generation, e.until+1)
			}
		}
	}
	return generation
}

func (r *Roots) tooLarge() error {
	var fix string
	switch previousRoots := r.retirable(); {
	case previousRoots > r.RetireBefore:
		fix = fmt.Sprintf("Once every node has left the old roots, set retire_before = %d.", previousRoots)
	case r.Change.Step == StepRotated:
		fix = fmt.Sprintf("Old signing CAs can be retired only with their roots: set root_generation = %d, and in a later apply retire_before = %d.", r.Generation, r.Generation)
	default:
		fix = `There is nothing to retire yet. Choose a smaller algorithm for this rotation, such as "ecdsa-p256", and retire the old roots afterwards.`
	}
	return Refuse("generation", "The CA record would be too large",
		"Generation %d of cluster %q would pass the 64 KiB that a secret holds, or leave no room for new roots. %s", r.Generation, r.Cluster, fix)
}
