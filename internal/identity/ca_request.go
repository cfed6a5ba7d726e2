package identity

import (
	"cmp"
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Default lifetimes.
const (
	DefaultValidity     = 10 * pki.Year
	DefaultRootValidity = 20 * pki.Year
)

// CARequest is the configuration of a cluster's CAs.
type CARequest struct {
	Policy

	Cluster    string
	Owner      string
	Generation int
	Incident   Label
	// Distribution may be empty, for that of the stored record, or else DefaultDistribution.
	Distribution   Distribution
	RootGeneration int
	RetireBefore   int
	// Algorithm, Validity and RootValidity apply to the next keys made.
	Algorithm    pki.Algorithm
	Validity     time.Duration
	RootValidity time.Duration
	// Issuer is a company CA above some of the CAs, or nil.
	Issuer *Issuer
	// AllowOutage permits new roots that the old ones cannot cross-sign.
	AllowOutage bool
}

// NewCARequest returns the defaults for generation 1.
func NewCARequest(cluster string, distribution Distribution) CARequest {
	return CARequest{
		Cluster:        cluster,
		Distribution:   distribution,
		Generation:     1,
		RootGeneration: 1,
		RetireBefore:   1,
		Algorithm:      pki.ECDSAP256,
		Validity:       DefaultValidity,
		RootValidity:   DefaultRootValidity,
	}
}

// Target implements Request.
func (q CARequest) Target() Target {
	return Target{Policy: q.Policy, Kind: KindRoots, Cluster: q.Cluster, Owner: q.Owner, Generation: q.Generation, Incident: q.Incident}
}

// draftFirst makes generation 1, short of the issuer's signature.
func (q CARequest) draftFirst(at Attempt) (Primary, error) {
	q.Distribution = cmp.Or(q.Distribution, DefaultDistribution)
	if _, err := ParseDistribution(string(q.Distribution)); err != nil {
		return nil, refuseBecause("distribution", "Unknown distribution", err)
	}
	if q.RootGeneration != 1 {
		return nil, Refuse("root_generation", "No such root generation", "A new cluster's roots are made in generation 1. Remove root_generation.")
	}
	if err := checkNothingRetired(q.RetireBefore); err != nil {
		return nil, err
	}
	issuer, err := q.Issuer.withUsableChain(q.Distribution, at.Now)
	if err != nil {
		return nil, err
	}
	q.Issuer = issuer
	if err := q.forecastFirst(at.Now).check(); err != nil {
		return nil, err
	}
	roots := emptyRoots(firstHeader(q.Target(), StepCreated, at.Now), q.Distribution)
	return q.build(roots, at, func(purpose Purpose) (authority, error) {
		return q.newAuthority(purpose, at)
	})
}

func (q CARequest) amend(stored Primary, at Attempt) (Primary, error) {
	old, err := As[*Roots](stored)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(q.checkDistribution(old), q.checkSameRoots(old), q.checkRetireBefore(old)); err != nil {
		return nil, err
	}
	if q.RetireBefore == old.RetireBefore {
		return stored, nil
	}
	next := old.copyWith(old.nextSerial(Change{Step: StepRetired, Retires: true}, at.Now))
	next.retire(q.RetireBefore)
	next.shrinkHistory(0) // Without its retired certificates, it is smaller than old.
	return next, nil
}

// draftNext makes the generation after old, short of the issuer's signature.
func (q CARequest) draftNext(old *Roots, at Attempt) (Primary, error) {
	if err := q.checkDistribution(old); err != nil {
		return nil, err
	}
	q.Distribution = old.Distribution
	if q.Schedule.RotateRootsEvery != 0 && !old.incidentIsNext() {
		q.AllowOutage = false // A schedule never plans an outage.
	}
	if old.incidentIsNext() {
		return q.replaceLeaked(old, at)
	}
	newRoots := q.RootGeneration == q.Generation
	if !newRoots {
		if err := q.checkSameRoots(old); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(q.checkRetireBefore(old), CheckRotatable(q.Cluster, q.Distribution)); err != nil {
		return nil, err
	}
	if newRoots {
		return q.rotateRoots(old, at)
	}
	return q.rotateSigners(old, at)
}

// replaceLeaked makes an incident's generation. The link from the old roots is
// retired with them, and stays in the record for the cluster to follow.
func (q CARequest) replaceLeaked(old *Roots, at Attempt) (Primary, error) {
	err := cmp.Or(
		CheckRotatable(q.Cluster, q.Distribution),
		requireForIncident("root_generation", q.RootGeneration, q.Generation),
		requireForIncident("retire_before", q.RetireBefore, q.Generation),
	)
	if err != nil {
		return nil, err
	}
	return q.rotateRoots(old, at)
}

// CheckRotatable refuses any rotation on a distribution that cannot take one.
func CheckRotatable(cluster string, d Distribution) error {
	if _, err := ParseDistribution(string(d)); err != nil {
		return err
	}
	if d.Shape().Rotatable {
		return nil
	}
	return Refuse("generation", fmt.Sprintf("%s cannot take a rotation", d),
		"Cluster %q runs %s, whose k3s has neither `certificate rotate-ca` nor `token rotate`: servers given new CAs, keys or tokens "+
			"would no longer start. Keep the generation, or move the workloads to a new cluster.", cluster, d)
}

func (q CARequest) checkDistribution(old *Roots) error {
	if q.Distribution == "" || q.Distribution == old.Distribution {
		return nil
	}
	return Refuse("distribution", "The distribution cannot change",
		"Cluster %q has CAs for %s, not %s. Set distribution = %q, or choose another cluster name.",
		q.Cluster, old.Distribution, q.Distribution, old.Distribution)
}

// wayToNewRoots is a clause that says what to set. A period excludes the numbers that it takes the place of.
func (q CARequest) wayToNewRoots(old *Roots) string {
	next := old.Generation + 1
	switch {
	case q.Schedule.RotateRootsEvery != 0:
		return fmt.Sprintf("set both generation and root_generation to %d in place of the schedule for one apply", next)
	case q.Schedule.RotateEvery != 0:
		return fmt.Sprintf("set root_generation = %d", next)
	}
	return fmt.Sprintf("set both generation and root_generation to %d", next)
}

// checkSameRoots checks that a request for no new roots describes the stored ones.
func (q CARequest) checkSameRoots(old *Roots) error {
	if q.RootGeneration != old.RootGeneration {
		return Refuse("root_generation", "No such root generation",
			"The current roots were made in generation %d, not %d. Set root_generation = %d to keep them. For new roots, %s.",
			old.RootGeneration, q.RootGeneration, old.RootGeneration, q.wayToNewRoots(old))
	}
	configured := q.Issuer.withStoredChain(old.issuer).id()
	if !configured.equal(old.issuer) {
		return Refuse("issuer", "Another issuer needs new roots",
			"The stored CAs have %s, and the configuration has %s. Put issuer back as it was, or %s.",
			old.issuer, configured, q.wayToNewRoots(old))
	}
	return nil
}

func (q CARequest) checkRetireBefore(old *Roots) error {
	limit := old.RootGeneration
	if q.RootGeneration > old.Generation {
		// New roots may push out old signing CAs. The roots that are in use stay.
		limit = old.Generation
	}
	return checkRetirement(q.RetireBefore, old.RetireBefore, limit,
		"Nothing is revoked while its root stays. Rotate the roots with root_generation, let every node follow, then raise retire_before in a later apply.")
}
