package identity

import "fmt"

// MaxSize is the largest record, in bytes, that a store accepts.
const MaxSize = 65536

// rehearsalMargin covers the few bytes by which signatures and keys vary in
// length, so that a record that fits at plan also fits at apply.
const rehearsalMargin = 128

// fits reports whether record, and each record derived from it, fits in a secret.
func fits(record Primary, at Attempt) bool {
	limit := MaxSize
	if at.Rehearsal {
		limit -= rehearsalMargin
	}
	for _, member := range record.Family() {
		data, err := Encode(member)
		if err != nil || len(data) > limit {
			return false
		}
	}
	return true
}

// shrinkToFit drops retired certificates, oldest first, until the record fits,
// and reports whether it does. They only help a cluster that is far behind, so
// they must never block a rotation.
func (r *Roots) shrinkToFit(at Attempt) bool {
	for before := 2; !fits(r, at); before++ {
		if before > r.RetireBefore {
			return false
		}
		r.dropEntries(func(e entry) bool { return e.retired(before) })
	}
	return true
}

// previousRootGeneration is the root generation of the stored record that r was
// made from. It is the highest retire_before that this apply allows.
func (r *Roots) previousRootGeneration() int {
	if r.Change.Step == StepRotated {
		return r.RootGeneration
	}
	// r has new roots. The previous ones began where the roots before them ended.
	previous := r.Generation - 1
	generation := 1
	for _, a := range r.authorities {
		for _, e := range a.entries {
			if e.role != certSigner && e.until < previous {
				generation = max(generation, e.until+1)
			}
		}
	}
	return generation
}

func (r *Roots) refuseTooLarge() error {
	retirable := r.previousRootGeneration()
	var fix string
	switch {
	case retirable > r.RetireBefore:
		fix = fmt.Sprintf("Once every node has left the old roots, set retire_before = %d.", retirable)
	case r.Change.Step == StepRotated:
		fix = fmt.Sprintf("Old signing CAs can be retired only with their roots: set root_generation = %d, and in a later apply retire_before = %d.",
			r.Generation, r.Generation)
	default:
		fix = `There is nothing to retire yet. Choose a smaller algorithm for this rotation, such as "ecdsa-p256", and retire the old roots afterwards.`
	}
	return Refuse("generation", "The CA record would be too large",
		"Generation %d of cluster %q would exceed the 64 KiB that a secret holds, or leave no room for new roots. %s", r.Generation, r.Cluster, fix)
}
