package schedule

import (
	"cmp"
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Check refuses a schedule that cannot work, and warns of one that cannot for ever.
// before is the stored record, or nil, and after is what request makes of it. Either
// may be an outline.
func Check(request identity.Request, before, after identity.Primary, now time.Time) ([]identity.Notice, error) {
	if !after.Head().Rotates() {
		return nil, nil
	}
	if err := checkPeriods(request, before, after, now); err != nil {
		return nil, err
	}
	return checkSize(request, after, now)
}

func checkPeriods(request identity.Request, before, after identity.Primary, now time.Time) error {
	head := after.Head()
	ca, isCA := request.(identity.CARequest)
	if !isCA {
		return checkRetiresInTime(head.RetireAfter, "rotate_every", head.RotateEvery)
	}
	roots, err := identity.As[*identity.Roots](after)
	if err != nil {
		return err
	}
	err = cmp.Or(
		CheckDistribution(ca.Target(), roots.Distribution),
		checkValidity(ca),
		checkRetiresInTime(head.RetireAfter, "rotate_roots_every", head.RotateRootsEvery),
	)
	// What follows depends on the stored CAs. It must not come to block a later change.
	isNew := before == nil || before.Head().Schedule != head.Schedule
	if err != nil || !isNew {
		return err
	}
	return cmp.Or(checkStoredCAs(roots), checkNoOutage(ca, roots, now))
}

// CheckDistribution refuses a schedule that the cluster's distribution cannot follow.
func CheckDistribution(target identity.Target, d identity.Distribution) error {
	argument := periodArgument(target.Schedule)
	switch {
	case target.Schedule.Rotates() && !d.Shape().Rotatable:
		return identity.Refuse(argument, fmt.Sprintf("%s cannot follow a schedule", d),
			"Cluster %q runs %s, whose servers would no longer start with new CAs, keys or tokens. Remove %s, or move the workloads to a new cluster.",
			target.Cluster, d, argument)
	case target.Schedule.RotateRootsEvery != 0 && !d.TakesChains():
		return refuseOutage(fmt.Sprintf("Cluster %q runs %s, which takes one certificate per CA, so old and new trust cannot overlap", target.Cluster, d),
			"Keep rotate_every, which renews the CAs on their keys, and take new roots by hand with root_generation and allow_outage")
	}
	return nil
}

func refuseOutage(cause, wayOut string) error {
	return identity.Refuse("rotate_roots_every", "A schedule never plans an outage", "%s. Remove rotate_roots_every. %s.", cause, wayOut)
}

func checkValidity(q identity.CARequest) error {
	argument, period := shortest(q.Schedule)
	return cmp.Or(
		checkShorter(argument, period, "validity", q.Validity),
		checkShorter("rotate_roots_every", q.Schedule.RotateRootsEvery, "root_validity", q.RootValidity),
	)
}

func checkShorter(argument string, period identity.Period, lifetimeArgument string, lifetime time.Duration) error {
	if time.Duration(period) < lifetime {
		return nil
	}
	return identity.Refuse(argument, "The CAs would expire before their rotation",
		"%s is %s, and %s is only %s. Shorten the one or lengthen the other. With a period of at most %s, there is time to wait for a cluster that is stuck.",
		argument, period, lifetimeArgument, pki.FormatDuration(lifetime), roughly(lifetime/2))
}

// checkRetiresInTime refuses a retire_after that each rotation would start anew.
func checkRetiresInTime(after identity.Period, argument string, period identity.Period) error {
	if period == 0 || after < period {
		return nil
	}
	return identity.Refuse("retire_after", "Nothing would ever be retired",
		"retire_after is %s, counted from the last rotation, and with %s = %q the next one comes first. Make retire_after the shorter of the two.",
		after, argument, period)
}

// checkStoredCAs refuses a schedule whose first rotation would fail or come too late.
func checkStoredCAs(roots *identity.Roots) error {
	argument := periodArgument(roots.Schedule)
	due := roots.RotateAt()
	if _, end := roots.Window(); !due.Before(end) {
		return identity.Refuse(argument, "The CAs would expire before their rotation",
			"The CAs of cluster %q, or a certificate above them, end on %s, and the next rotation would be due only on %s. "+
				"Shorten %s, or first rotate by hand to CAs that last longer.",
			roots.Cluster, stamp(end), stamp(due), argument)
	}
	if roots.RotateRootsEvery == 0 && roots.SignUntil().IsZero() {
		return identity.Refuse(argument, "The first rotation needs new roots",
			"Cluster %q was imported, so the store holds no root key to sign new CAs with. "+
				"Add rotate_roots_every, and the first rotation makes new roots, or set root_generation = %d to make them now.",
			roots.Cluster, roots.Generation+1)
	}
	return nil
}

// checkNoOutage rehearses the next new roots. Any other refusal of them may be
// gone by the time that they are due.
func checkNoOutage(q identity.CARequest, roots *identity.Roots, now time.Time) error {
	if roots.RotateRootsEvery == 0 {
		return nil
	}
	q.Policy = identity.Policy{}
	q.Incident = identity.Label{}
	q.Generation = roots.Generation + 1
	q.RootGeneration = q.Generation
	q.Algorithm = pki.ECDSAP256
	q.AllowOutage = true
	_, next, err := identity.Foresee(q, roots, identity.Attempt{Now: now, Rehearsal: true})
	if causesOutage := err == nil && next.Head().Change.Outage; !causesOutage {
		return nil
	}
	return refuseOutage(fmt.Sprintf("The CAs of cluster %q cannot cross-sign new roots", roots.Cluster),
		"Take the first new roots by hand, with root_generation and allow_outage, and then add it again")
}
