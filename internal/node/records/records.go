// Package records reads a node's records: side by side, verified, never older
// than what the node has seen, and waiting for a store that is away.
//
// Every sync reads the store when it starts. After that, unless it has an --interval:
//
//	the server with the store's duty  reads every minute, and notes the serials on a Lease
//	any other server                  reads when that note changes
//	a k3s or RKE2 agent               reads when a server's CAs or password change
//	a k0s worker                      reads when kube-system/kube-root-ca.crt changes
//	a standalone etcd member          reads every minute
//	an etcd client                    reads at [DefaultInterval]
//
// A node that waits for a change also reads at [RareInterval], and at
// DefaultInterval while its cluster does not answer.
package records

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"

	"golang.org/x/sync/errgroup"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Records is the records that were asked for. The others are nil, except that
// Trust is part of CA.
type Records struct {
	Trust       *identity.Trust
	CA          *identity.CA
	ServiceKeys *identity.ServiceKeys
	ServerToken *identity.Token
	AgentToken  *identity.Token
	// Certificates has the named certificates, by name.
	Certificates map[string]*identity.Certificate
	// Seen is the Fetcher's marks, brought up to these records.
	Seen map[identity.Kind]identity.Mark
}

// ErrStale marks a record that is older than one which the node has acted on.
var ErrStale = errors.New("the store is behind this node")

// Fetcher reads one cluster's records.
type Fetcher struct {
	Ledger *ledger.Ledger
	// Seen has the newest records that the node has acted on.
	Seen map[identity.Kind]identity.Mark
	// NewLineage accepts a record of another lineage than the one in Seen.
	NewLineage bool
	Log        *slog.Logger
	// Check, if set, sees the CAs as soon as they are read. Its error ends the wait for the other records.
	Check func(*identity.Trust) error
}

// Once reads each record with one call.
func (f Fetcher) Once(ctx context.Context, kinds ...identity.Kind) (Records, error) {
	return f.all(ctx, kinds, f.read)
}

// Await is Once, but keeps asking for a record that is missing, stale or out of
// reach until ctx ends. Give ctx a deadline.
func (f Fetcher) Await(ctx context.Context, kinds ...identity.Kind) (Records, error) {
	return f.all(ctx, kinds, func(ctx context.Context, kind identity.Kind) (record identity.Record, err error) {
		err = Retry(ctx, f.Log, fmt.Sprintf("secret %q", f.Ledger.Name(kind)), func() (bool, error) {
			record, err = f.read(ctx, kind)
			mayPass := errors.Is(err, store.ErrUnavailable) || errors.Is(err, store.ErrNotFound) || errors.Is(err, ErrStale)
			return mayPass, err
		})
		return record, err
	})
}

func (f Fetcher) all(ctx context.Context, kinds []identity.Kind, read func(context.Context, identity.Kind) (identity.Record, error)) (Records, error) {
	records := make([]identity.Record, len(kinds))
	group, ctx := errgroup.WithContext(ctx)
	for i, kind := range kinds {
		group.Go(func() (err error) {
			if records[i], err = read(ctx, kind); err != nil || f.Check == nil {
				return err
			}
			switch record := records[i].(type) {
			case *identity.Trust:
				return f.Check(record)
			case *identity.CA:
				return f.Check(&record.Trust)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return Records{}, err
	}
	stored := Records{Certificates: map[string]*identity.Certificate{}, Seen: map[identity.Kind]identity.Mark{}}
	maps.Copy(stored.Seen, f.Seen)
	for _, record := range records {
		stored.add(record)
	}
	return stored, nil
}

func (m *Records) add(record identity.Record) {
	m.Seen[record.Head().Kind] = record.Head().Mark
	switch record := record.(type) {
	case *identity.Trust:
		m.Trust = record
	case *identity.CA:
		m.CA = record
		m.Trust = &record.Trust
	case *identity.ServiceKeys:
		m.ServiceKeys = record
	case *identity.Certificate:
		m.Certificates[record.Kind.Name()] = record
	case *identity.Token:
		if record.Kind == identity.KindServerToken {
			m.ServerToken = record
		} else {
			m.AgentToken = record
		}
	}
}

func (f Fetcher) read(ctx context.Context, kind identity.Kind) (identity.Record, error) {
	record, err := ledger.Read[identity.Record](ctx, f.Ledger, kind)
	if err != nil {
		return nil, err
	}
	seen := f.Seen[kind]
	now := record.Head()
	switch {
	case seen.Lineage != "" && seen.Lineage != now.Lineage:
		if !f.NewLineage {
			return nil, fmt.Errorf("secret %q holds another identity (lineage %.40s) than the one this node was given (%s); restore the secret, or run `k3spki install --new-lineage` if it was made anew on purpose",
				f.Ledger.Name(kind), now.Lineage, seen.Lineage)
		}
	case now.Serial < seen.Serial:
		return nil, fmt.Errorf("%w: secret %q is at serial %d and this node has seen %d; if it was rolled back, `terraform apply` restores it",
			ErrStale, f.Ledger.Name(kind), now.Serial, seen.Serial)
	}
	return record, nil
}
