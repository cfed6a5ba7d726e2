package identity

import (
	"cmp"
	"fmt"
	"slices"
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
	Cluster    string
	Owner      string
	Generation int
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
	// AllowOutage permits new roots that the old ones cannot vouch for.
	AllowOutage bool
}

// NewCARequest returns the defaults for generation 1.
func NewCARequest(cluster string, distribution Distribution) CARequest {
	return CARequest{
		Cluster: cluster, Distribution: distribution, Generation: 1, RootGeneration: 1, RetireBefore: 1,
		Algorithm: pki.ECDSAP256, Validity: DefaultValidity, RootValidity: DefaultRootValidity,
	}
}

// Target implements Request.
func (q CARequest) Target() Target {
	return Target{Kind: KindRoots, Cluster: q.Cluster, Owner: q.Owner, Generation: q.Generation}
}

func (q CARequest) first(at Attempt) (Primary, error) {
	q.Distribution = cmp.Or(q.Distribution, DefaultDistribution)
	if _, err := ParseDistribution(string(q.Distribution)); err != nil {
		return nil, Refuse("distribution", "Unknown distribution", "%s.", sentence(err))
	}
	if q.RootGeneration != 1 {
		return nil, Refuse("root_generation", "No such root generation", "A new cluster's roots are made in generation 1. Remove root_generation.")
	}
	if err := checkRetirement(q.RetireBefore, 1, 1, "A new cluster has nothing to retire."); err != nil {
		return nil, err
	}
	if at.Rehearsal && q.Issuer == nil {
		q.Algorithm = pki.ECDSAP256 // a first generation always fits
	}
	roots := &Roots{
		Header: firstHeader(q.Target(), StepCreated, at.Now),
		Lineup: Lineup{Distribution: q.Distribution, RootGeneration: 1, RetireBefore: 1},
	}
	return q.build(roots, at, func(p Purpose) (authority, error) { return q.newAuthority(p, at.Now) })
}

func (q CARequest) amend(stored Primary, at Attempt) (Primary, error) {
	old, err := q.check(stored, false)
	if err != nil || q.RetireBefore == old.RetireBefore {
		return stored, err
	}
	next := old.copyWith(old.amended(Change{Step: StepRetired, Retires: true}, at.Now))
	next.retire(q.RetireBefore)
	return next, nil
}

func (q CARequest) successor(stored Primary, at Attempt) (Primary, error) {
	newRoots := q.RootGeneration == q.Generation
	old, err := q.check(stored, newRoots)
	if err != nil {
		return nil, err
	}
	q.Distribution = old.Distribution
	if err := CheckRotatable(q.Cluster, q.Distribution); err != nil {
		return nil, err
	}
	if newRoots {
		return q.rotateRoots(old, at)
	}
	return q.rotateSigners(old, at)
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
		"Cluster %q runs %s, whose k3s has neither `certificate rotate-ca` nor `token rotate`: servers given new material would stop starting. Keep the generation, or move the workloads to a new cluster.", cluster, d)
}

// check compares the settings that describe a stored record with that record.
func (q CARequest) check(stored Primary, newRoots bool) (*Roots, error) {
	old, err := As[*Roots](stored)
	switch {
	case err != nil:
		return nil, err
	case q.Distribution != "" && q.Distribution != old.Distribution:
		return nil, Refuse("distribution", "The distribution cannot change",
			"Cluster %q has CAs for %s, not %s. Set distribution = %q, or choose another cluster name.", q.Cluster, old.Distribution, q.Distribution, old.Distribution)
	case !newRoots && q.RootGeneration != old.RootGeneration:
		return nil, Refuse("root_generation", "No such root generation",
			"The current roots were made in generation %d, not %d. Set root_generation = %d to keep them. For new roots, set both generation and root_generation to %d.",
			old.RootGeneration, q.RootGeneration, old.RootGeneration, old.Generation+1)
	case !newRoots && !q.Issuer.mark().equal(old.issuer):
		return nil, Refuse("issuer", "Another issuer needs new roots",
			"The stored CAs have %s, and the configuration has %s. Put issuer back as it was, or set both generation and root_generation to %d.",
			old.issuer, q.Issuer.mark(), old.Generation+1)
	}
	return old, checkRetirement(q.RetireBefore, old.RetireBefore, old.RootGeneration,
		"Nothing is revoked while its root stays. Rotate the roots with root_generation, let every node follow, then raise retire_before in a later apply.")
}

// Advise implements Request.
func (q CARequest) Advise(record Primary, now time.Time) []Notice {
	roots, err := As[*Roots](record)
	if err != nil {
		return nil
	}
	var notices []Notice
	_, end := roots.Trust().Window()
	date := end.Format(time.DateOnly)
	// Only a record made at this very moment owes its lifetime to these settings.
	made := roots.UpdatedAt.Equal(now.Truncate(time.Second)) && roots.Change.Step != StepImported && roots.Change.Step != StepRetired
	if made && end.Before(roots.UpdatedAt.Add(q.Validity)) {
		notices = append(notices, Notice{"validity", "CA lifetime is capped", fmt.Sprintf(
			"A CA cannot outlive its root or issuer, so the first of cluster %q's CAs ends on %s, sooner than validity asks.", q.Cluster, date)})
	}
	if end.Sub(now) < pki.Year {
		notices = append(notices, Notice{"generation", "CAs expire within a year", fmt.Sprintf(
			"The first of cluster %q's CAs, or a root above it, ends on %s. Nothing rotates by itself, and k3s refuses a rotation from an expired root. Raise generation before then, and root_generation with it if a root is what ends.",
			q.Cluster, date)})
	}
	if made && q.Issuer != nil && slices.ContainsFunc(q.Issuer.purposes, func(p Purpose) bool { return p != PurposeServer }) {
		notices = append(notices, Notice{"issuer", "The company's root vouches for cluster administrators", fmt.Sprintf(
			"The issuer is above %v. Every certificate in a CA file is trusted, so anyone who can get a client certificate under the company's root may act as an administrator or reach etcd, and CAs that share it accept each other's certificates. Name only \"server\" to avoid that.",
			q.Issuer.purposes)})
	}
	return notices
}
