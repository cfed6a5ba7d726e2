package identity

import (
	"encoding/json"
	"slices"
)

// MaxSize is the largest record, in bytes, that a store accepts.
const MaxSize = 65536

const (
	// headerSpare is left free by a rotation, for what a change in place may add:
	// an owner, a schedule, a label.
	headerSpare = 512
	// frameSize bounds the format, the checksum and the short fields of any record.
	frameSize = 320
	// headerRoom is what a forecast sets aside for a header and the two above, unless the header needs more.
	headerRoom = 1536
)

// roomFor returns the bytes to set aside for a header like h.
func roomFor(h Header) int {
	encoded, _ := json.Marshal(h) // plain data always encodes
	return max(headerRoom, len(encoded)+frameSize+headerSpare)
}

// fits reports whether record, and each record derived from it, fits in a secret with bytes to spare.
func fits(record Primary, spare int) bool {
	for _, member := range record.Family() {
		data, err := Encode(member)
		if err != nil || len(data)+spare > MaxSize {
			return false
		}
	}
	return true
}

// shrinkToFit drops from a new generation what it can do without, the least
// useful first, until it fits. It reports whether it does.
func (r *Roots) shrinkToFit() bool {
	return r.shrinkHistory(headerSpare) || r.tryEach(headerSpare, r.dropUnneededSigners)
}

// shrinkHistory drops what only helps a cluster that is behind, and so must
// never block a change. It leaves the bundles as they are.
func (r *Roots) shrinkHistory(spare int) bool {
	if fits(r, spare) {
		return true
	}
	// After an incident, the cluster is still under the roots of this generation.
	previous := r.Generation - 1
	incident := r.IsIncident()

	var cuts []func()
	for _, generation := range r.retiredGenerations() {
		if generation != previous || !incident {
			cuts = append(cuts, func() { r.dropEntries(func(e entry) bool { return e.until == generation }) })
		}
	}
	cuts = append(cuts, r.blankOldSigners, r.dropOldSigners)
	if incident {
		// The cross-certificates stay, because the cluster cannot follow without them.
		leakedRoot := func(e entry) bool { return e.retired(r.RetireBefore) && e.role != certCross }
		cuts = append(cuts, func() { r.dropEntries(leakedRoot) })
	}
	return r.tryEach(spare, cuts...)
}

// tryEach makes one cut after another until the record fits, and reports whether it does.
func (r *Roots) tryEach(spare int, cuts ...func()) bool {
	for _, cut := range cuts {
		cut()
		if fits(r, spare) {
			return true
		}
	}
	return false
}

// retiredGenerations returns those with which a retired certificate ended, oldest first.
func (r *Roots) retiredGenerations() []int {
	var generations []int
	for _, a := range r.authorities {
		for _, e := range a.entries {
			if e.retired(r.RetireBefore) {
				generations = append(generations, e.until)
			}
		}
	}
	return sortedSet(generations)
}

// However full a record is, Signers names the last namedSigners generations and
// has a place for the last listedSigners. That takes signersRoom bytes.
const (
	namedSigners  = 24
	listedSigners = 100
	signersRoom   = namedSigners*signerIDLength + listedSigners*len(`"",`)
)

// blankOldSigners keeps each place, since the first release counts generations by place.
func (r *Roots) blankOldSigners() {
	r.Signers = slices.Clone(r.Signers)
	clear(r.Signers[:max(0, len(r.Signers)-namedSigners)])
}

func (r *Roots) dropOldSigners() {
	r.Signers = r.Signers[max(0, len(r.Signers)-listedSigners):]
}

// dropUnneededSigners is the last resort of new roots with the largest keys.
func (r *Roots) dropUnneededSigners() {
	for purpose, a := range r.authorities {
		if !needsOldSigners(purpose) {
			r.authorities[purpose] = a.without(func(e entry) bool { return e.role == certSigner && !e.current() })
		}
	}
}

// needsOldSigners reports whether some of a CA's leaves are sent without their
// chain, as those from the Kubernetes CSR API are. That API signs with the server
// and client CAs alone. See controllerManager in k3s-io/k3s, pkg/daemons/control/server.go.
func needsOldSigners(purpose Purpose) bool {
	return purpose != PurposeRequestHeader && purpose != PurposeEtcdServer && purpose != PurposeEtcdPeer
}
