package identity

import (
	"errors"
	"fmt"
	"time"
)

// Policy is the part of a configuration that all four resources have alike, and
// that Decide does not look at.
type Policy struct {
	Schedule Schedule
	// MustExist forbids a new identity.
	MustExist bool
}

// checkExists enforces MustExist. stored is nil if the store has no record.
func (t Target) checkExists(stored Primary) error {
	if stored != nil || !t.MustExist {
		return nil
	}
	// The CLIs fold warnings that share a title, but show every error.
	return Refuse("must_exist", "No identity to adopt",
		"The store has no %s secret for cluster %q, and must_exist forbids making one. "+
			"Check the cluster's name and the provider's store, name_prefix, region and account. "+
			"For a running cluster, run `k3spki import` first. For a new cluster, remove must_exist for the first apply.",
		t.Kind, t.Cluster)
}

// withSchedule returns a starting point that already has the target's schedule,
// so that what is made from it has that too. Its serial is still that of stored.
func (t Target) withSchedule(stored Primary) Primary {
	if stored == nil || stored.Head().Schedule == t.Schedule {
		return stored
	}
	header := stored.Head()
	header.Schedule = t.Schedule
	return stored.withHeader(header)
}

// finish records in next, which was made from stored, what the policy adds.
func (t Target) finish(action Action, stored, next Primary, now time.Time) Primary {
	header := next.Head()
	switch {
	case action == Rotate && !header.IsIncident():
		header.Change.Due = t.dueBy(stored.Head(), header.Change.Step == StepNewRoots, now)
		return next.withHeader(header)
	case action == Adopt && next != stored && header.Serial == stored.Head().Serial:
		// Only the schedule has changed.
		return next.withHeader(header.nextSerial(header.Change, now))
	}
	return next
}

// refuseMovedOn replaces Decide's advice on generation, which a configuration
// with a schedule does not set.
func (t Target) refuseMovedOn(err error) error {
	refusal, ok := errors.AsType[*RefusalError](err)
	if !ok || refusal.Argument != "generation" || !t.Schedule.Rotates() {
		return err
	}
	return Refuse("", "The store has changed since the plan",
		"The %s secret of cluster %q is no longer at the generation that this plan started from. Plan again, with a refresh.", t.Kind, t.Cluster)
}

// dueBy returns the setting that asks for a rotation of stored, or "" if a person does.
func (t Target) dueBy(stored Header, newRoots bool, now time.Time) string {
	stored.Schedule = t.Schedule
	switch {
	case !stored.Rotates(), newRoots && stored.RotateRootsEvery == 0:
		return ""
	case newRoots && (stored.RotateEvery == 0 || !now.Before(stored.RotateRootsAt())):
		return "rotate_roots_every = " + stored.RotateRootsEvery.String()
	}
	return "rotate_every = " + stored.RotateEvery.String()
}

// explainByHand adds to the refusal of a rotation how a schedule can take its advice.
func (t Target) explainByHand(action Action, err error) error {
	refusal, ok := errors.AsType[*RefusalError](err)
	if ok && action == Rotate && t.Schedule.Rotates() {
		refusal.Detail += fmt.Sprintf("\n\nThis resource has a schedule. To take the rotation by hand, put generation = %d in its place for one apply.", t.Generation)
	}
	return err
}
