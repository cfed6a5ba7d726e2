// Package ledger keeps one cluster's records in a store. It reads them, writes
// their successors, and repairs them from the copy in Terraform's state. It
// never replaces one identity with another.
//
// Each Terraform resource owns one primary record. Further records may be
// derived from it, as the ca and trust records are from roots. Together they are
// the resource's family, and each has a secret of its own.
package ledger

import (
	"context"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Ledger is one cluster's records in one store.
type Ledger struct {
	Store   store.Store
	Cluster string
	// MoveFrom is another store's location. Records that the state last saw
	// there may be copied to Store.
	MoveFrom string
	// Move, if set, lets a move carry the founder secret along.
	Move *Move
	// KMSKeyID is the key in the store's settings, or UnknownKey.
	KMSKeyID string
	// ChecksSettings makes a refresh report the store's settings that a secret lacks.
	ChecksSettings bool
	// Now is the clock.
	Now func() time.Time
	// RetryDelays are the waits before each further try, after a read that may
	// have been stale or a write that lost a race.
	RetryDelays []time.Duration
	// Absences may be shared by the ledgers of one store, or be nil.
	Absences *Absences
	// Shared may be shared by the ledgers of one store, or be nil.
	Shared *SharedReads
	// WithoutKeys forbids reading a secret that holds a key or a token, except in
	// an adoption and in the methods that only an apply calls.
	WithoutKeys bool
}

// New returns the ledger of cluster. It uses the real clock, and retries for two seconds.
func New(s store.Store, cluster string) (*Ledger, error) {
	if err := identity.ValidateName("cluster", cluster); err != nil {
		return nil, err
	}
	return &Ledger{
		Store:       s,
		Cluster:     cluster,
		Now:         time.Now,
		RetryDelays: []time.Duration{100 * time.Millisecond, 300 * time.Millisecond, 600 * time.Millisecond, time.Second},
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
	// Outline is what identity.EncodeOutline gives. Only a Copy that comes from a
	// state without keys has it.
	Outline  []byte
	Versions Versions
	// KMSKeyID is the key that the secrets were last given. Only a Copy that comes
	// from state has it.
	KMSKeyID string
}

// Entry is a primary record, with its stored form and its place in the store.
type Entry struct {
	Copy

	Record identity.Primary
	// ARN is the address of the secret that servers read, so never that of the
	// roots. It is empty if that secret does not exist.
	ARN string
}

func newEntry(record identity.Record, stamp identity.Stamp, data pki.Secret) (*Entry, error) {
	primary, err := identity.As[identity.Primary](record)
	if err != nil {
		return nil, err
	}
	return &Entry{
		Record: primary,
		Copy:   Copy{Stamp: stamp, Owner: primary.Head().Owner, Data: data},
	}, nil
}

// waitToRetry waits after the given try, counted from 0, and reports whether to
// try again.
func (l *Ledger) waitToRetry(ctx context.Context, try int) bool {
	if try >= len(l.RetryDelays) {
		return false
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(l.RetryDelays[try]):
		return true
	}
}
