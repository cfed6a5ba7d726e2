package provider

import (
	"context"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
)

// storedRecord returns the record that this plan starts from, for its public
// facts: the header, certificates and public keys. It may be an outline. It works
// in every call of ModifyPlan, with or without plan_reads_keys, and asks the store
// only if neither the refresh nor the state has the record. prior is nil in a
// call that shows no object. The result is nil for a new identity.
func (p planner) storedRecord(ctx context.Context, prior identityModel) (identity.Primary, error) {
	if prior == nil {
		prior = p.backend.memory.object(p.key(p.plan))
	}
	l, err := p.backend.ledger(p.plan.common().Cluster.ValueString())
	if err != nil {
		return nil, err
	}
	if prior == nil {
		return l.Current(ctx, p.kind, nil)
	}
	if record := p.priorRecord(prior); record != nil {
		return record, nil
	}
	inState, err := prior.common().stateCopy()
	if err != nil {
		return nil, err
	}
	return l.Current(ctx, p.kind, inState)
}

// priorRecord returns the record that prior stands for, or its outline, from this
// run's refresh or from the state. It returns nil if neither has it.
func (p planner) priorRecord(prior identityModel) identity.Primary {
	key := p.key(prior)
	if record := p.backend.memory.refresh(key); record != nil {
		return record
	}
	inState, err := prior.common().stateCopy()
	if err != nil {
		return nil
	}
	// A damaged copy is reported when a change needs it.
	entry, _ := ledger.Recall(key.cluster, key.kind, *inState)
	if entry == nil {
		return nil
	}
	return entry.Record
}
