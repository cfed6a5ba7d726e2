package ledger

import (
	"context"
	"errors"
	"fmt"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Read returns one record, verified, with a single call to the store. Errors
// wrap those of package store, identity.ErrDamaged or identity.ErrNewerFormat.
func Read[R identity.Record](ctx context.Context, l *Ledger, kind identity.Kind) (R, error) {
	found, err := l.fetch(ctx, kind)
	return intact[R](found, err)
}

// intact takes the results of fetch, and makes an absent or damaged secret an error.
func intact[R identity.Record](found reading, err error) (R, error) {
	var none R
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

// Open reads a record from the Data of a Copy, with no call to the store.
func (l *Ledger) Open(kind identity.Kind, data pki.Secret) (*Entry, error) {
	record, stamp, err := identity.Decode(l.Cluster, kind, []byte(data.Reveal()))
	if err != nil {
		return nil, fmt.Errorf("the state's copy of %q %w", l.Name(kind), err)
	}
	return newEntry(record, stamp, data)
}

// A reading is the result of reading one secret.
type reading struct {
	secret store.Secret
	// record is nil if the secret is absent or damaged, and fault then says which.
	record identity.Record
	fault  error
	// stamp is set for a damaged record too, if that much of it can be read.
	stamp identity.Stamp
	// locked is set if the fault is a dead KMS key, and the state knows the version.
	locked bool
}

func (r reading) absent() bool { return errors.Is(r.fault, store.ErrNotFound) }

func (r reading) data() pki.Secret { return pki.NewSecret(string(r.secret.Value)) }

// mismatch says why the secret called name does not hold an intact record at
// serial. It is nil if the secret does.
func (r reading) mismatch(name string, serial int) error {
	if r.fault != nil {
		return r.fault
	}
	if r.stamp.Serial != serial {
		return fmt.Errorf("secret %q is at serial %d, not %d", name, r.stamp.Serial, serial)
	}
	return nil
}

// fetch reads one secret. An absent or damaged secret is a result and not an
// error. An error means that we do not know what the secret holds.
func (l *Ledger) fetch(ctx context.Context, kind identity.Kind) (reading, error) {
	if !l.mayRead(kind) {
		return reading{}, l.refuseToRead(kind)
	}
	secret, err := l.Store.Get(ctx, l.Name(kind))
	return l.interpret(kind, secret, err)
}

// interpret is fetch, given the store's answer.
func (l *Ledger) interpret(kind identity.Kind, secret store.Secret, err error) (reading, error) {
	name := l.Name(kind)
	if errors.Is(err, store.ErrNotFound) {
		return reading{fault: err}, nil
	}
	if err != nil {
		return reading{}, err
	}
	record, stamp, err := identity.Decode(l.Cluster, kind, secret.Value)
	found := reading{secret: secret, record: record, stamp: stamp}
	if err != nil {
		found.fault = fmt.Errorf("secret %q %w", name, err)
	}
	if errors.Is(err, identity.ErrNewerFormat) {
		return reading{}, found.fault
	}
	return found, nil
}

// location returns the store's location, which must be where the state last saw
// the record. A wrong region or account would otherwise look like a lost secret.
func (l *Ledger) location(ctx context.Context, inState *Copy) (string, error) {
	here, err := l.Store.Location(ctx)
	if err != nil {
		return "", err
	}
	if inState == nil || inState.Location == here || inState.Location == l.MoveFrom {
		return here, nil
	}
	return "", identity.Refuse("", "The store has changed",
		"Cluster %q is kept in %q, but the provider now points at %q. Check its store, name_prefix, region and credentials. "+
			"To copy the identity to the new place, set move_from = %q on the provider.",
		l.Cluster, inState.Location, here, inState.Location)
}
