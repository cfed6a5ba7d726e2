package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Outcome is what a request comes to.
type Outcome struct {
	// Entry holds the record that the store has, or would have, afterwards. In a
	// plan whose Changes is set it is a rehearsal: of its content, only what is
	// not random (Describe, the serial, whatever Before has too) will come true.
	Entry

	Action identity.Action
	// Before is the record that was started from, or nil for a new identity.
	Before identity.Primary
	// Changes is set when Record is another record than Before.
	Changes bool
	// Warnings are for the author of the configuration.
	Warnings []identity.Notice
}

// Plan rehearses Apply, with the same refusals, and writes nothing. held is the
// state's copy, or nil if Terraform shows none.
func (l *Ledger) Plan(ctx context.Context, request identity.Request, held *Copy) (Outcome, error) {
	outcome, _, err := l.decide(ctx, request, held, true)
	if err == nil && outcome.Action == identity.Create {
		outcome.Warnings = append(outcome.Warnings, l.warnOfSurvivors(ctx, request.Target().Kind)...)
	}
	return outcome, err
}

// Apply brings the store to what request asks for, and mends whatever else of
// the resource's secrets is missing, damaged or behind. The write of the primary
// record commits; it is safe to stop at any point and call Apply again.
func (l *Ledger) Apply(ctx context.Context, request identity.Request, held *Copy) (Outcome, error) {
	var committed *Outcome
	for n := 0; ; n++ {
		outcome, found, err := l.decide(ctx, request, held, false)
		if err != nil {
			return Outcome{}, err
		}
		if err = l.commit(ctx, &outcome.Entry, &found); err == nil {
			if committed == nil {
				committed, held = &outcome, &outcome.Copy
			}
			err = l.derive(ctx, &outcome.Entry, &found)
		}
		if err == nil {
			committed.Entry = outcome.Entry
			return *committed, nil
		}
		if !errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrRolledBack) || !l.pause(ctx, n) {
			return Outcome{}, err
		}
	}
}

func (l *Ledger) decide(ctx context.Context, request identity.Request, held *Copy, rehearsal bool) (Outcome, survey, error) {
	target := request.Target()
	found, err := l.look(ctx, target.Kind, held, target.Generation)
	if err != nil {
		return Outcome{}, found, err
	}
	at := identity.Attempt{Now: l.Now(), Rehearsal: rehearsal}
	var outcome Outcome
	var from identity.Primary
	if found.base != nil {
		outcome.Entry, outcome.Before, from = *found.base, found.base.Record, found.base.Record
		// Holding the state of the current owner is the right to name another.
		if held != nil && held.Owner == found.base.Owner && target.Generation == found.generation() {
			from = identity.Reown(from, target.Owner, at.Now)
		}
	}
	action, record, err := identity.Next(request, from, at)
	if err == nil && action == identity.Rotate {
		err = l.checkRotation(ctx, target.Kind, found)
	}
	if token, own := request.(identity.TokenRequest); err == nil && own && action != identity.Adopt {
		err = l.checkApart(ctx, token)
	}
	if err != nil {
		return Outcome{}, found, err
	}
	outcome.Action, outcome.Changes, outcome.Warnings = action, record != outcome.Before, request.Advise(record, at.Now)
	if outcome.Changes {
		err = l.replace(&outcome.Entry, record)
	}
	if action == identity.Adopt && held == nil {
		// The CLIs show only one of the warnings that share a title.
		outcome.Warnings = append(outcome.Warnings, identity.Notice{Title: "Adopting the stored identity: " + string(target.Kind), Detail: fmt.Sprintf(
			"Secret %q already holds generation %d, and its keys are kept: nothing is rotated. To rotate, raise generation. For a fresh identity, choose another cluster name.",
			l.Name(target.Kind), target.Generation)})
	}
	return outcome, found, err
}

// replace puts record in entry, by way of its stored form: what cannot be read
// back is never written.
func (l *Ledger) replace(entry *Entry, record identity.Primary) error {
	entry.Record = record
	return l.encode(&entry.Copy, record)
}

func (l *Ledger) encode(into *Copy, record identity.Record) error {
	data, err := identity.Encode(record)
	if err != nil {
		return err
	}
	_, stamp, err := identity.Decode(l.Cluster, record.Head().Kind, data)
	if err != nil {
		return fmt.Errorf("the new %s record %w", record.Head().Kind, err)
	}
	into.Stamp, into.Owner, into.Data = stamp, record.Head().Owner, pki.NewSecret(string(data))
	return nil
}

func (l *Ledger) checkRotation(ctx context.Context, kind identity.Kind, found survey) error {
	if found.fromState {
		// A replacement's create cannot see the state that it replaces.
		return identity.Refuse("generation", "Repair the store before rotating",
			"Only the state holds generation %d: %v. Apply with generation = %d to put it back, then rotate.",
			found.generation(), found.slots[0].problem(l.Name(kind), found.base.Serial), found.generation())
	}
	if kind == identity.KindRoots {
		return nil
	}
	// Only the CA records know the distribution, and a cluster need not have them.
	ca, err := l.fetch(ctx, identity.KindTrust)
	if trust, ok := ca.record.(*identity.Trust); ok {
		return identity.CheckRotatable(l.Cluster, trust.Distribution)
	}
	if errors.Is(err, store.ErrDenied) {
		return nil
	}
	return err
}

// checkApart holds a password of the user's own against the cluster's other token.
func (l *Ledger) checkApart(ctx context.Context, request identity.TokenRequest) error {
	if request.Password.IsZero() {
		return nil
	}
	found, _ := l.fetch(ctx, request.Counterpart()) // another configuration may own it, and a server's install checks again
	if other, ok := found.record.(*identity.Token); ok && other.GenerationOf(request.Password) != 0 {
		return request.RefuseShared()
	}
	return nil
}

// warnOfSurvivors notices a new record in an old cluster, which is what the loss
// of both a secret and its state looks like.
func (l *Ledger) warnOfSurvivors(ctx context.Context, kind identity.Kind) []identity.Notice {
	other := identity.KindTrust
	if kind == identity.KindRoots {
		other = identity.KindServerToken
	}
	if l.Absences.sawMade(l.Name(other)) {
		return nil
	}
	found, _ := l.fetchIfAny(ctx, other) // a warning is not worth failing a plan for
	// This run may have written it meanwhile.
	if found.record == nil || l.Absences.sawMade(l.Name(other)) {
		return nil
	}
	return []identity.Notice{{Argument: "cluster", Title: "A new " + string(kind) + " secret for an existing cluster", Detail: fmt.Sprintf(
		"Secret %q dates from %s, yet %q does not exist and will be made anew. If the cluster is running, it will not accept the new one: restore the secret, or run `k3spki import` on a server, instead of applying.",
		l.Name(other), found.record.Head().UpdatedAt.Format(time.DateOnly), l.Name(kind))}}
}

// commit writes entry's record unless the store has it.
func (l *Ledger) commit(ctx context.Context, entry *Entry, found *survey) error {
	if err := l.put(ctx, &found.slots[0], entry.Record, []byte(entry.Data.Reveal())); err != nil {
		return err
	}
	var err error
	entry.Location, err = l.Store.Location(ctx)
	return err
}

// derive writes the records that follow from entry's, unless the store has them.
func (l *Ledger) derive(ctx context.Context, entry *Entry, found *survey) error {
	var group errgroup.Group
	for i, record := range entry.Record.Family()[1:] {
		group.Go(func() error {
			data, err := identity.Encode(record)
			if err != nil {
				return err
			}
			return l.put(ctx, &found.slots[i+1], record, data)
		})
	}
	err := group.Wait()
	entry.ARN = found.arn()
	return err
}

func (l *Ledger) put(ctx context.Context, into *slot, record identity.Record, data []byte) error {
	head := record.Head()
	if into.record != nil && into.stamp.Mark == head.Mark {
		return nil
	}
	defer l.Absences.forget(l.Name(head.Kind))
	var err error
	into.secret, err = l.Store.Put(ctx, l.Name(head.Kind), store.Write{
		Value: data, Base: into.secret.Version,
		Supersedes: func(newest []byte) bool {
			intact, theirs, err := identity.Decode(l.Cluster, head.Kind, newest)
			_, ours, _ := identity.Decode(l.Cluster, head.Kind, data)
			switch {
			case errors.Is(err, identity.ErrNewerFormat):
				return false
			case theirs.Lineage != head.Lineage:
				return true // someone wrote it by mistake and took it back
			}
			return theirs.Serial < ours.Serial || theirs.Serial == ours.Serial && (intact == nil || theirs == ours)
		},
	})
	return err
}

// Configure gives a resource's secrets the store's tags, key and replicas.
func (l *Ledger) Configure(ctx context.Context, kind identity.Kind, previous store.Settings) error {
	var group errgroup.Group
	for _, member := range kind.Family() {
		group.Go(func() error { return l.Store.Configure(ctx, l.Name(member), previous) })
	}
	return group.Wait()
}
