package identity

import (
	"slices"
	"strings"
)

// RotateRegardless makes new signing CAs without regard to the room that they
// leave, which the first release hardly had.
func (q CARequest) RotateRegardless(old *Roots, at Attempt) (*Roots, error) {
	header := old.nextGeneration(Change{Step: StepRotated}, at.Now)
	return q.build(old.copyWith(header), at, func(purpose Purpose) (authority, error) {
		return q.nextSigner(purpose, old, at)
	})
}

// AtGeneration returns a first generation as if it were a later one, with all before it retired.
func (r *Roots) AtGeneration(generation int) *Roots {
	aged := r.copyWith(r.Header)
	aged.Generation = generation
	aged.RootGeneration = generation
	aged.RetireBefore = generation
	earlier := slices.Repeat([]string{strings.Repeat("0", signerIDLength)}, generation-1)
	aged.Signers = slices.Concat(earlier, r.Signers)
	aged.shrinkToFit()
	return aged
}
