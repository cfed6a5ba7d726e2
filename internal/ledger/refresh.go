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
	// after an apply that crashed once it had written, and nil while a secret is
	// scheduled for deletion. Its Owner and Location stay those of the copy:
	// only Apply changes them.
	Entry *Entry
	// Drift says what an apply would have to mend, or is nil.
	Drift error
}

// Refresh compares the store with held. A quiet store is read once per secret.
// A secret scheduled for deletion is drift and not an error, because an error
// here would block `terraform destroy` after a purge.
func (l *Ledger) Refresh(ctx context.Context, kind identity.Kind, held Copy) (Status, error) {
	found, err := l.look(ctx, kind, &held, 0)
	if errors.Is(err, store.ErrScheduled) {
		return Status{Drift: err}, nil
	}
	if err != nil {
		return Status{}, err
	}
	entry := found.base
	status := Status{Entry: entry, Drift: found.drift()}
	if entry.Owner != held.Owner {
		status.Drift = errors.Join(status.Drift, fmt.Errorf("secret %q now has owner %q", l.Name(kind), entry.Owner))
	}
	if entry.Location != held.Location {
		status.Drift = errors.Join(status.Drift, fmt.Errorf("the identity is to move to %q", entry.Location))
	}
	entry.Owner, entry.Location = held.Owner, held.Location
	return status, nil
}

// Find returns the stored record for a resource that has no state yet.
func (l *Ledger) Find(ctx context.Context, kind identity.Kind) (Status, error) {
	found, err := l.look(ctx, kind, nil, 2) // asking for a successor makes it doubt an empty store
	if err != nil {
		return Status{}, err
	}
	if found.base == nil {
		return Status{}, fmt.Errorf("%w; check the cluster's name and the store (for AWS, its account and region)", found.slots[0].fault)
	}
	return Status{Entry: found.base, Drift: found.drift()}, nil
}

// Release writes nothing. It fails if held is the last copy of its record, and
// so must not be dropped.
func (l *Ledger) Release(ctx context.Context, kind identity.Kind, held Copy) error {
	if held.Data.IsZero() {
		return nil
	}
	found, err := l.look(ctx, kind, &held, 0)
	switch {
	case errors.Is(err, store.ErrScheduled):
		return nil
	case err == nil && !found.fromState:
		return nil
	case err == nil:
		err = fmt.Errorf("%w. Apply the unchanged configuration first to put it back", found.slots[0].problem(l.Name(kind), held.Serial))
	}
	return identity.Refuse("", "The state may hold the last copy",
		"Destroying this resource could lose the identity of cluster %q: %v\n\nTo give the identity up for good, run `terraform state rm` on the resource.", l.Cluster, err)
}
