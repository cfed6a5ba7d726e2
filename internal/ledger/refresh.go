package ledger

import (
	"context"
	"errors"
	"fmt"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Status is how the store compares with the state's copy.
type Status struct {
	// Entry is the newest record of the copy's lineage. It is ahead of the copy
	// if an apply crashed after its write, and nil while a secret is scheduled
	// for deletion. Its Owner and Location stay those of the copy, because only
	// Apply changes them.
	Entry *Entry
	// Drift says what an apply would have to repair, or is nil.
	Drift error
}

// Refresh compares the store with the state's copy. If they agree, it reads each
// secret once. A secret that is scheduled for deletion counts as drift, because
// an error here would block `terraform destroy` after a purge.
func (l *Ledger) Refresh(ctx context.Context, kind identity.Kind, inState Copy) (Status, error) {
	if l.WithoutKeys {
		return l.refreshWithoutKeys(ctx, kind, inState)
	}
	found, err := l.survey(ctx, kind, &inState, anyGeneration)
	if errors.Is(err, store.ErrScheduled) {
		return Status{Drift: err}, nil
	}
	if err != nil {
		return Status{}, err
	}
	entry := found.newest
	lacks, err := l.settingsDrift(ctx, kind)
	if err != nil {
		return Status{}, err
	}
	drift := errors.Join(found.drift(), lacks)
	if entry.Owner != inState.Owner {
		drift = errors.Join(drift, fmt.Errorf("secret %q now has owner %q", l.Name(kind), entry.Owner))
		entry.Owner = inState.Owner
	}
	if entry.Location != inState.Location {
		drift = errors.Join(drift, fmt.Errorf("the identity is to move to %q", entry.Location))
		entry.Location = inState.Location
	}
	return Status{Entry: entry, Drift: drift}, nil
}

// Find returns the stored record for a resource that has no state yet.
func (l *Ledger) Find(ctx context.Context, kind identity.Kind) (Status, error) {
	if l.WithoutKeys {
		return Status{}, l.refuseToRead(kind)
	}
	// Generation 2 needs a record to follow, so survey retries on an empty store.
	const afterFirst = 2
	found, err := l.survey(ctx, kind, nil, afterFirst)
	if err != nil {
		return Status{}, err
	}
	if found.newest == nil {
		return Status{}, fmt.Errorf("%w; check the cluster's name and the store (for AWS, its account and region)", found.primary().fault)
	}
	return Status{Entry: found.newest, Drift: found.drift()}, nil
}

// Current returns the record that Plan would start from, or nil for a new
// identity. With WithoutKeys it may be an outline. inState may be nil.
func (l *Ledger) Current(ctx context.Context, kind identity.Kind, inState *Copy) (identity.Primary, error) {
	found, err := l.survey(ctx, kind, inState, anyGeneration)
	if err != nil || found.newest == nil {
		return nil, err
	}
	return found.newest.Record, nil
}

// Release checks that the state's copy may be dropped, and writes nothing. It
// fails if that may be the last copy of the record.
func (l *Ledger) Release(ctx context.Context, kind identity.Kind, inState Copy) error {
	if inState.Data.IsZero() {
		return nil
	}
	found, err := l.withKeys().survey(ctx, kind, &inState, anyGeneration)
	switch {
	case errors.Is(err, store.ErrScheduled):
		return nil
	case err != nil:
		return l.refuseRelease(err)
	case found.onlyInState:
		mismatch := found.primaryMismatch(inState.Serial)
		return l.refuseRelease(fmt.Errorf("%w. Apply the unchanged configuration first to put it back", mismatch))
	}
	return nil
}

func (l *Ledger) refuseRelease(reason error) error {
	return identity.Refuse("", "The state may hold the last copy",
		"Destroying this resource could lose the identity of cluster %q: %v\n\n"+
			"To give the identity up for good, run `terraform state rm` on the resource.",
		l.Cluster, reason)
}
