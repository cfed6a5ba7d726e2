// Package ledger keeps one cluster's records in a store: it reads them, commits
// their successors, and repairs them from the copy that Terraform's state holds.
// It never replaces an identity with another one.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Ledger is one cluster's records in one store.
type Ledger struct {
	Store   store.Store
	Cluster string
	// MoveFrom is a location whose records may be written to Store from state.
	MoveFrom string
	// Now is the clock.
	Now func() time.Time
	// Patience is the pauses before each further read, when the store seems to
	// be behind what is known of it. Reads can be stale.
	Patience []time.Duration
	// Absences may be shared by the ledgers of one store, or be nil.
	Absences *Absences
}

// New returns the ledger of cluster, with the real clock and a few seconds' patience.
func New(s store.Store, cluster string) (*Ledger, error) {
	if err := identity.ValidateName("cluster", cluster); err != nil {
		return nil, err
	}
	return &Ledger{
		Store: s, Cluster: cluster, Now: time.Now,
		Patience: []time.Duration{100 * time.Millisecond, 300 * time.Millisecond, 600 * time.Millisecond, time.Second},
	}, nil
}

// Name is the name of a record's secret, below the store's prefix.
func (l *Ledger) Name(kind identity.Kind) string { return l.Cluster + "/" + string(kind) }

// Copy is what Terraform's state remembers of a record.
type Copy struct {
	identity.Stamp

	Owner string
	// Location is the store in which the record was last seen.
	Location string
	// Data is the stored value, or empty if keys are kept out of state.
	Data pki.Secret
}

// Entry is a record and where it stands.
type Entry struct {
	Copy

	Record identity.Primary
	// ARN is the address of the secret that servers read, so never that of the
	// roots. It is empty if that secret does not exist.
	ARN string
}

// Read returns one record, verified, with a single call to the store. Errors
// wrap those of package store, identity.ErrDamaged or identity.ErrNewerFormat.
func Read[R identity.Record](ctx context.Context, l *Ledger, kind identity.Kind) (R, error) {
	var none R
	found, err := l.fetch(ctx, kind)
	switch {
	case err != nil:
		return none, err
	case found.absent():
		return none, fmt.Errorf("%w; check the cluster's name and the store (for AWS, its account and region), and that `terraform apply` has run", found.fault)
	case found.fault != nil:
		return none, fmt.Errorf("%w; `terraform apply` puts it back from state", found.fault)
	}
	return identity.As[R](found.record)
}

// slot is what one secret was found to hold.
type slot struct {
	secret store.Secret
	// record is nil if the secret is absent or damaged, and fault then says which.
	record identity.Record
	fault  error
	// stamp is zero if not even that was legible.
	stamp identity.Stamp
}

func (s slot) absent() bool { return errors.Is(s.fault, store.ErrNotFound) }

// fetch fails for anything that leaves open what the secret holds.
func (l *Ledger) fetch(ctx context.Context, kind identity.Kind) (slot, error) {
	secret, err := l.Store.Get(ctx, l.Name(kind))
	if errors.Is(err, store.ErrNotFound) {
		return slot{fault: err}, nil
	}
	if err != nil {
		return slot{}, err
	}
	found := slot{secret: secret}
	if found.record, found.stamp, err = identity.Decode(l.Cluster, kind, secret.Value); err != nil {
		found.fault = fmt.Errorf("secret %q %w", l.Name(kind), err)
	}
	if errors.Is(err, identity.ErrNewerFormat) {
		return slot{}, found.fault
	}
	return found, nil
}

// pause waits before attempt number n + 1, and reports whether to make it.
func (l *Ledger) pause(ctx context.Context, n int) bool {
	if n >= len(l.Patience) {
		return false
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(l.Patience[n]):
		return true
	}
}
