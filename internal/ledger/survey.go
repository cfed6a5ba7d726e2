package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// survey is one resource's secrets, held against the state's copy.
type survey struct {
	// slots has the primary secret, then the derived ones.
	slots []slot
	// base is the newest intact record, or nil if there is none anywhere.
	base *Entry
	// fromState is set when the store lacks base.
	fromState bool
}

// doubtError is a refusal that a fresher read might lift.
type doubtError struct{ error }

func (d doubtError) Unwrap() error { return d.error }

// look surveys a resource's secrets. It reads again while the store seems to be
// behind the state, or behind a wanted generation.
func (l *Ledger) look(ctx context.Context, kind identity.Kind, held *Copy, generation int) (survey, error) {
	for n := 0; ; n++ {
		fetch := l.fetch
		if held == nil && n == 0 && generation == 1 {
			fetch = l.fetchIfAny
		}
		found, err := l.surveyOnce(ctx, kind, held, fetch)
		_, doubtful := errors.AsType[doubtError](err)
		if err == nil {
			doubtful = found.fromState || held != nil && found.drift() != nil || found.generation()+1 < generation
		}
		if !doubtful || !l.pause(ctx, n) {
			return found, err
		}
	}
}

func (s survey) generation() int {
	if s.base == nil {
		return 0
	}
	return s.base.Record.Head().Generation
}

func (l *Ledger) surveyOnce(ctx context.Context, kind identity.Kind, held *Copy, fetch func(context.Context, identity.Kind) (slot, error)) (survey, error) {
	family := kind.Family()
	found := survey{slots: make([]slot, len(family))}
	var group errgroup.Group
	for i, member := range family {
		group.Go(func() (err error) {
			found.slots[i], err = fetch(ctx, member)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return survey{}, err
	}
	if held == nil && !slices.ContainsFunc(found.slots, func(s slot) bool { return !s.absent() }) {
		return found, nil
	}
	here, err := l.locate(ctx, held)
	if err != nil {
		return survey{}, err
	}
	if err := l.chooseBase(&found, kind, held); err != nil {
		return survey{}, err
	}
	found.base.Location, found.base.ARN = here, found.arn()
	for i, s := range found.slots {
		if s.stamp.Serial > found.base.Serial {
			return survey{}, doubtError{identity.Refuse("", "The newest record is missing",
				"Secret %q has seen serial %d, but the newest intact %s record is at serial %d. Nodes may run the newer one, so the older is not written over it. Make the newest version of %q current again, or apply from the state that wrote it.",
				l.Name(family[i]), s.stamp.Serial, kind, found.base.Serial, l.Name(kind))}
		}
	}
	return found, nil
}

// arn is the address of the first derived secret, if the resource has any.
func (s survey) arn() string { return s.slots[min(1, len(s.slots)-1)].secret.ARN }

// locate returns the store's location, which must be where held was last seen.
// A wrong region or account would otherwise look like a lost secret.
func (l *Ledger) locate(ctx context.Context, held *Copy) (string, error) {
	here, err := l.Store.Location(ctx)
	if err == nil && held != nil && held.Location != here && held.Location != l.MoveFrom {
		err = identity.Refuse("", "The store has changed",
			"Cluster %q is kept in %q, but the provider now points at %q. Check its store, name_prefix, region and credentials. To copy the identity to the new place, set move_from = %q on the provider.",
			l.Cluster, held.Location, here, held.Location)
	}
	return here, err
}

// chooseBase takes the store's record unless the state's copy is newer.
func (l *Ledger) chooseBase(found *survey, kind identity.Kind, held *Copy) error {
	primary, name := found.slots[0], l.Name(kind)
	lineage := primary.stamp.Lineage
	if held != nil {
		lineage = held.Lineage
	}
	for i, s := range found.slots {
		if s.stamp.Lineage != "" && lineage != "" && s.stamp.Lineage != lineage {
			return identity.Refuse("cluster", "The store holds another identity",
				"Secret %q is of lineage %.40s, not %s, and one identity is never written over another. If the stored one is right, run `terraform state rm` on this resource and apply to adopt it. If it is wrong, make the secret's earlier version current again, or delete the secret for good and apply.",
				l.Name(kind.Family()[i]), s.stamp.Lineage, lineage)
		}
	}
	data := pki.NewSecret(string(primary.secret.Value))
	switch {
	case primary.record == nil && held == nil:
		return doubtError{identity.Refuse("cluster", "The stored identity is incomplete",
			"Cluster %q has secrets, so no new identity is made, but %v. Apply from a state that holds a copy, or make an intact version of %q current again. To start afresh, delete the cluster's secrets for good, or choose another cluster name.",
			l.Cluster, primary.fault, name)}
	case primary.record != nil && held != nil && primary.stamp.Serial == held.Serial && primary.stamp.Checksum != held.Checksum:
		return identity.Refuse("", "The store and the state have diverged",
			"Secret %q and the state hold different records at serial %d. Find out with `k3spki status` which one the cluster runs. To keep the store's, run `terraform state rm` on this resource and apply. To keep the state's, delete the secret for good and apply.",
			name, held.Serial)
	case primary.record != nil && (held == nil || primary.stamp.Serial >= held.Serial):
		record, err := identity.As[identity.Primary](primary.record)
		found.base = newEntry(record, primary.stamp, data)
		return err
	case held.Data.IsZero():
		return doubtError{identity.Refuse("keep_keys_in_state", "The stored identity is lost",
			"The state holds no keys to repair it with, and %v. Make the version of %q with serial %d current again, or import it from a server as the disaster recovery guide describes.",
			primary.problem(name, held.Serial), name, held.Serial)}
	}
	var err error
	found.base, err = l.Open(kind, held.Data)
	found.fromState = true
	return err
}

// Open reads a record from the Data of a Copy, with no call to the store.
func (l *Ledger) Open(kind identity.Kind, data pki.Secret) (*Entry, error) {
	record, stamp, err := identity.Decode(l.Cluster, kind, []byte(data.Reveal()))
	if err != nil {
		return nil, fmt.Errorf("the state's copy of %q %w", l.Name(kind), err)
	}
	primary, err := identity.As[identity.Primary](record)
	if err != nil {
		return nil, err
	}
	return newEntry(primary, stamp, data), nil
}

func newEntry(record identity.Primary, stamp identity.Stamp, data pki.Secret) *Entry {
	return &Entry{Record: record, Copy: Copy{Stamp: stamp, Owner: record.Head().Owner, Data: data}}
}

// problem says why the slot does not hold the record at serial, or is nil.
func (s slot) problem(name string, serial int) error {
	if s.fault == nil && s.stamp.Serial != serial {
		return fmt.Errorf("secret %q is at serial %d, not %d", name, s.stamp.Serial, serial)
	}
	return s.fault
}

// drift says what keeps the store from holding base and all that derives from it.
func (s survey) drift() error {
	head := s.base.Record.Head()
	problems := make([]error, len(s.slots))
	for i, member := range head.Kind.Family() {
		problems[i] = s.slots[i].problem(head.Cluster+"/"+string(member), head.Serial)
	}
	return errors.Join(problems...)
}
