package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Outcome is the result of a request, as planned or as applied.
type Outcome struct {
	// Entry holds the record that the store has, or would have, afterwards. A
	// plan that changes the record makes trial keys, so only what is not random
	// will come true: Describe, the serial, and whatever Before has too.
	Entry

	Action identity.Action
	// Before is the record that the request started from, or nil for a new identity.
	Before identity.Primary
	// Changes is set if Record differs from Before.
	Changes bool
	// Warnings are for the author of the configuration.
	Warnings []identity.Notice
	// Surprises are warnings of an apply that no plan could give.
	Surprises []identity.Notice
}

// Plan is a dry run of Apply: it makes the same refusals, and writes nothing.
// inState is the state's copy, or nil if Terraform shows none.
func (l *Ledger) Plan(ctx context.Context, request identity.Request, inState *Copy) (Outcome, error) {
	outcome, found, err := l.decide(ctx, request, inState, true)
	if err != nil {
		return Outcome{}, err
	}
	changesStored := outcome.Changes && outcome.Action != identity.Create
	if !l.WithoutKeys && (changesStored || found.isMove(inState)) {
		if err := l.requireWritable(ctx, request.Target().Kind); err != nil {
			return Outcome{}, err
		}
	}
	if outcome.Action == identity.Create {
		outcome.Location = l.plannedLocation(ctx)
		outcome.Warnings = append(outcome.Warnings, l.warnIfClusterExists(ctx, request.Target().Kind)...)
	}
	return outcome, nil
}

// decide reads the store, and works out the record that request leads to.
func (l *Ledger) decide(ctx context.Context, request identity.Request, inState *Copy, dryRun bool) (Outcome, survey, error) {
	target := request.Target()
	found, err := l.survey(ctx, target.Kind, inState, target.Generation)
	if err != nil {
		return Outcome{}, survey{}, err
	}
	now := l.Now()
	from := found.startingPoint(target, inState, now)
	action, record, err := identity.Foresee(request, from, identity.Attempt{Now: now, Rehearsal: dryRun, Context: ctx})
	if err != nil {
		return Outcome{}, survey{}, err
	}
	if err := l.checkAction(ctx, request, action, found); err != nil {
		return Outcome{}, survey{}, err
	}

	outcome := Outcome{Action: action, Warnings: request.Advise(record, now)}
	if found.newest != nil {
		outcome.Entry = *found.newest
		outcome.Before = found.newest.Record
	}
	outcome.Changes = record != outcome.Before
	if outcome.Changes {
		if err := l.setRecord(&outcome.Entry, record); err != nil {
			return Outcome{}, survey{}, err
		}
	}
	if action == identity.Adopt && inState == nil {
		outcome.Warnings = append(outcome.Warnings, l.adoptionNotice(target))
	}
	return outcome, found, nil
}

// startingPoint returns the record that a request builds on, or nil if there is
// none. Whoever has the current owner's state may name a new owner, though not
// together with a rotation.
func (s survey) startingPoint(target identity.Target, inState *Copy, now time.Time) identity.Primary {
	if s.newest == nil {
		return nil
	}
	isOwner := inState != nil && inState.Owner == s.newest.Owner
	if isOwner && target.Generation == s.generation() {
		return identity.Reown(s.newest.Record, target.Owner, now)
	}
	return s.newest.Record
}

// checkAction makes the refusals that depend on more than the resource's own record.
func (l *Ledger) checkAction(ctx context.Context, request identity.Request, action identity.Action, found survey) error {
	if action == identity.Rotate {
		if err := l.checkRotation(ctx, request.Target().Kind, found); err != nil {
			return err
		}
	}
	if token, ok := request.(identity.TokenRequest); ok && action != identity.Adopt {
		return l.checkPasswordNotShared(ctx, token)
	}
	return nil
}

func (l *Ledger) checkRotation(ctx context.Context, kind identity.Kind, found survey) error {
	if found.onlyInState {
		// Terraform does not show a replacement's Create the state that it replaces.
		return identity.Refuse("generation", "Repair the store before rotating",
			"Only the state holds generation %d: %v. Apply with generation = %d to put it back, then rotate.",
			found.generation(), found.primaryMismatch(found.newest.Serial), found.generation())
	}
	if kind == identity.KindRoots {
		return nil
	}
	// Only the CA's records name the distribution. A cluster need not have them,
	// and this caller need not be allowed to read them.
	stored, err := l.fetchTrust(ctx)
	leftToApply := err != nil && l.WithoutKeys // See surveyWithoutKeys.
	if leftToApply || errors.Is(err, store.ErrDenied) {
		return nil
	}
	if err != nil {
		return err
	}
	if trust, ok := stored.record.(*identity.Trust); ok {
		return identity.CheckRotatable(l.Cluster, trust.Distribution)
	}
	return nil
}

// checkPasswordNotShared refuses a password from the user that the cluster's
// other token has too.
func (l *Ledger) checkPasswordNotShared(ctx context.Context, request identity.TokenRequest) error {
	if request.Password.IsZero() {
		return nil
	}
	// The error is dropped, because another configuration may own that token.
	// Install checks again on each server.
	found, _ := l.fetch(ctx, request.Counterpart())
	other, ok := found.record.(*identity.Token)
	if ok && other.GenerationOf(request.Password) != 0 {
		return request.RefuseShared()
	}
	return nil
}

// adoptionNotice has the kind in its title, because Terraform and OpenTofu show
// only one of the warnings that share a title.
func (l *Ledger) adoptionNotice(target identity.Target) identity.Notice {
	return identity.Notice{
		Title: "Adopting the stored identity: " + string(target.Kind),
		Detail: fmt.Sprintf(
			"Secret %q already holds generation %d, and its keys are kept: nothing is rotated. "+
				"To rotate, raise generation. For a fresh identity, choose another cluster name.",
			l.Name(target.Kind), target.Generation),
	}
}

// warnIfClusterExists warns of a new record in a cluster that has older ones.
// That is how it looks when both a secret and its state have been lost.
func (l *Ledger) warnIfClusterExists(ctx context.Context, kind identity.Kind) []identity.Notice {
	otherKind := identity.KindTrust
	if kind == identity.KindRoots {
		otherKind = identity.KindServerToken
	}
	otherName := l.Name(otherKind)
	if l.Absences.isNew(otherName) {
		return nil
	}
	evidence := l.evidenceOf(ctx, otherKind)
	// Another resource of this run may have written it during the read.
	if evidence == "" || l.Absences.isNew(otherName) {
		return nil
	}
	return []identity.Notice{{
		Argument: "cluster",
		Title:    "A new " + string(kind) + " secret for an existing cluster",
		Detail: fmt.Sprintf(
			"Secret %q %s, but %q does not exist and will be made anew. If the cluster is running, it will not accept the new one: "+
				"restore the secret, or run `k3spki import` on a server, instead of applying.",
			otherName, evidence, l.Name(kind)),
	}}
}

// evidenceOf ends a sentence about a secret that exists, and is "" for any other.
// It drops errors, because a warning is not worth failing a plan for.
func (l *Ledger) evidenceOf(ctx context.Context, kind identity.Kind) string {
	if !l.mayRead(kind) {
		if _, err := l.Store.Describe(ctx, l.Name(kind)); err != nil {
			return ""
		}
		return "exists"
	}
	found, _ := l.fetchLikelyAbsent(ctx, kind)
	if found.record == nil {
		return ""
	}
	return "dates from " + found.record.Head().UpdatedAt.Format(time.DateOnly)
}

// plannedLocation lets a reviewer see where a new identity would be made. It is
// "" if the store cannot say, as where only Secrets Manager is in reach and not STS.
// Terraform plans again during the apply, with no refresh, and a value that was
// known must then stay known. So it cannot come from what a refresh has read.
func (l *Ledger) plannedLocation(ctx context.Context) string {
	const timeout = 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	locate := l.Store.Location
	if locator, ok := l.Store.(store.Locator); ok {
		locate = locator.Locate
	}
	location, _ := locate(ctx)
	return location
}
