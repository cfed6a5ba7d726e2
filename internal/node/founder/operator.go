package founder

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
)

// ReadExisting is Read, but fails for a cluster that the store does not have: a
// mistyped name or region must not look like a cluster with no founder.
func ReadExisting(ctx context.Context, cluster *ledger.Ledger) (Stored, error) {
	stored, err := Read(ctx, cluster)
	if err == nil && stored.State == Absent {
		_, err = ledger.Read[identity.Record](ctx, cluster, identity.KindAgentToken)
	}
	return stored, err
}

// Change replaces the founder secret with what an operator's command makes of
// it, and returns that. A damaged secret is replaced too.
func Change(ctx context.Context, cluster *ledger.Ledger, dryRun bool, change func(Record) (Record, error)) (Record, error) {
	stored, err := ReadExisting(ctx, cluster)
	replaceable := errors.Is(err, identity.ErrDamaged) && stored != Stored{}
	if err != nil && !replaceable {
		return Record{}, err
	}
	next, err := change(stored.Record)
	if err != nil || dryRun || next.Serial == stored.Serial {
		return next, err
	}
	_, err = stored.Replace(ctx, cluster, next)
	return next, err
}

// MarkByHand returns the record of a cluster that an operator says exists.
func (r Record) MarkByHand(by string, now time.Time) (Record, error) {
	if r.State == Claimed {
		return r, fmt.Errorf("the cluster %s; to keep what that server made, run `k3spki founder confirm` on it; otherwise stop it, then reset and mark", r)
	}
	if r.State == Founded {
		return r, nil
	}
	return r.Marked(by, now), nil
}
