package identity

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Unlimited is the number of rotations that fit where a record does not grow.
const Unlimited = math.MaxInt32

const caTooLarge = "The CA record would be too large"

// PlainRotations returns how many rotations of the signing CAs fit between one
// set of roots and the next, if all have q's settings and the roots before them
// are retired. Each one takes room until its roots are retired, or it expires.
func (q CARequest) PlainRotations(now time.Time) int {
	q.Distribution = cmp.Or(q.Distribution, DefaultDistribution)
	if !q.Distribution.TakesChains() {
		return Unlimited
	}
	return q.forecastFirst(now).withNewRoots().plainRotations()
}

// HasRoom reports whether the size of the record allows the rotation of stored
// that q describes. It makes no key, and stored may be an outline.
func (q CARequest) HasRoom(stored *Roots, now time.Time) bool {
	q.Distribution = stored.Distribution
	q.Issuer = q.Issuer.withStoredChain(stored.issuer)
	return forecast{q: q, old: stored, now: now}.allowed()
}

func (q CARequest) forecastFirst(now time.Time) forecast {
	header := Header{Cluster: q.Cluster, Owner: q.Owner}
	return forecast{q: q, old: emptyRoots(header, q.Distribution), now: now}
}

// checkRoom refuses a rotation of old that would not fit, or would leave no way on.
func (q CARequest) checkRoom(old *Roots, at Attempt) error {
	if outline, ok := at.outline.(*Roots); ok {
		old = outline.copyWith(old.Header)
	}
	return forecast{q: q, old: old, now: at.Now}.check()
}

func (f forecast) check() error {
	if f.allowed() {
		return nil
	}
	return Refuse("generation", caTooLarge,
		"Generation %d of cluster %q would exceed the 64 KiB that a secret holds, or leave no room for new %s roots. %s",
		f.q.Generation, f.q.Cluster, f.q.Algorithm, f.wayOut())
}

func (f forecast) allowed() bool {
	switch {
	case !f.q.Distribution.TakesChains():
		return true // One certificate replaces another.
	case f.old.Generation == 0:
		return f.canRepeat()
	case f.q.RootGeneration != f.q.Generation:
		return f.plainRotationFits()
	}
	f = f.withNewRoots()
	if f.q.RetireBefore == f.q.Generation {
		return f.newRootsFit() // An incident cannot wait for better settings.
	}
	return f.newRootsFit() && f.canRepeat()
}

// wayOut names the least change to the configuration that is allowed.
func (f forecast) wayOut() string {
	for _, algorithm := range fallbacks(f.q.Algorithm) {
		for _, q := range f.alternatives(algorithm) {
			if (forecast{q: q, old: f.old, now: f.now}).allowed() {
				return f.advise(q)
			}
		}
	}
	if f.q.Issuer != nil {
		return "The issuer's chain takes too much room, even with the smallest keys. Name fewer purposes, or give a shorter chain. " +
			"If the old CAs take the room, first make new ecdsa-p256 roots without issuer, and retire the old ones."
	}
	return "The stored CAs leave no room for new ones beside them. Set incident, which replaces and retires them in one step."
}

// fallbacks returns algorithm, and then the smaller ones from the largest down.
func fallbacks(algorithm pki.Algorithm) []pki.Algorithm {
	all := pki.Algorithms()
	smaller := all[:slices.Index(all, algorithm)+1]
	slices.Reverse(smaller)
	return smaller
}

// alternatives lists the ways to make this generation with algorithm, mildest first.
func (f forecast) alternatives(algorithm pki.Algorithm) []CARequest {
	q := f.q
	q.Algorithm = algorithm
	if f.old.Generation == 0 {
		return []CARequest{q}
	}
	var requests []CARequest
	retiring := q
	retiring.RetireBefore = max(q.RetireBefore, f.old.RootGeneration)
	if algorithm == f.q.Algorithm {
		requests = append(requests, retiring)
	}

	q.RootGeneration = q.Generation
	requests = append(requests, q)
	q.RetireBefore = retiring.RetireBefore
	requests = append(requests, q)
	for _, generation := range f.old.oldSignerGenerations() {
		if generation >= q.RetireBefore {
			q.RetireBefore = generation + 1
			requests = append(requests, q)
		}
	}
	if q.RetireBefore < f.old.Generation { // Some signers have expired, and are gone.
		q.RetireBefore = f.old.Generation
		requests = append(requests, q)
	}
	return requests
}

// oldSignerGenerations returns those whose signing CA is still trusted, oldest first.
func (r *Roots) oldSignerGenerations() []int {
	var generations []int
	for _, e := range r.authorities[r.Distribution.firstPurpose()].entries {
		if e.role == certSigner && !e.current() {
			generations = append(generations, e.until)
		}
	}
	return sortedSet(generations)
}

// advise says how to get from the refused request to allowed, and what that does.
func (f forecast) advise(allowed CARequest) string {
	var settings []string
	var effects []string
	if allowed.RootGeneration != f.q.RootGeneration {
		settings = append(settings, fmt.Sprintf("root_generation = %d", allowed.RootGeneration))
		effects = append(effects, "Old signing CAs are retired with their roots, so retire those in a later apply.")
	}
	if allowed.RetireBefore != f.q.RetireBefore {
		settings = append(settings, fmt.Sprintf("retire_before = %d", allowed.RetireBefore))
		effects = append(effects, fmt.Sprintf("First wait until every node runs generation %d or a later one.", allowed.RetireBefore))
	}
	if allowed.RetireBefore > max(f.q.RetireBefore, f.old.RootGeneration) {
		effects = append(effects, "Certificates that earlier generations signed through the Kubernetes CSR API then stop working.")
	}
	if allowed.Algorithm != f.q.Algorithm {
		settings = append(settings, fmt.Sprintf("algorithm = %q", allowed.Algorithm))
		effects = append(effects, "Larger keys do not fit beside the imported CAs or the issuer's chain.")
	}
	return "To go on, set " + strings.Join(settings, " and ") + ". " + strings.Join(effects, " ")
}

// leavesRoomAfterImport reports whether new roots with the smallest keys fit beside imported CAs.
func (r *Roots) leavesRoomAfterImport(now time.Time) bool {
	q := NewCARequest(r.Cluster, r.Distribution)
	q.Generation = 2
	q.RootGeneration = 2
	return q.HasRoom(r, now)
}
