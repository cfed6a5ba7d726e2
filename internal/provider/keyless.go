package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
)

// This file is what differs with plan_reads_keys = false. A refresh then compares
// versions, and a plan rehearses on the record, or its outline, in state.
//
// The second call of a replacement, and Create, are not given that state. They
// get it from memory, which sees it whenever Terraform loads the object. An apply
// with create_before_destroy loads it too late, and reads the store instead.

// withoutKeys reports whether the provider has plan_reads_keys = false.
func (b *backend) withoutKeys() bool {
	setting := b.arguments.PlanReadsKeys
	return !setting.IsNull() && !setting.IsUnknown() && !setting.ValueBool()
}

// hold remembers an object in state, for the calls that are not shown it.
func (r *identityResource) hold(state identityModel) {
	if r.backend.withoutKeys() {
		r.backend.memory.noteObject(r.key(state), state)
	}
}

// storeIsUnseen reports whether the store differs from state in a way that this
// plan may not read.
func (p planner) storeIsUnseen(state identityModel) bool {
	return p.backend.withoutKeys() && p.backend.ready() && !state.common().InSync.ValueBool()
}

// updateUnseen plans for secrets that have changed and cannot be read. Even a new
// generation is then an update in place, so that the apply has the state to
// compare the store with, and keeps it if it refuses.
func (p planner) updateUnseen(ctx context.Context, prior identityModel, changesRecord bool) error {
	if err := p.requireSameCluster(prior); err != nil {
		return err
	}
	if changesRecord {
		if err := p.requireKnownForChange(); err != nil {
			return err
		}
	}
	if err := p.checkUnseen(ctx, prior); err != nil {
		return err
	}
	if !changesRecord {
		return p.updateWithoutStore(prior, false)
	}
	p.leaveToApply()
	return nil
}

// checkUnseen makes the refusals that hold however far the store is ahead of state.
func (p planner) checkUnseen(ctx context.Context, state identityModel) error {
	if !p.canDecide() {
		return nil
	}
	l, inState, err := p.open(state)
	if err != nil {
		return err
	}
	target := p.request.Target()
	if err := l.CheckUnseen(ctx, target, *inState); err != nil {
		return err
	}
	if p.priorRecord(state) == nil {
		return nil
	}
	outcome, err := p.rehearse(ctx, state)
	storeMayBeThere := target.Generation > intOf(state.common().Generation)
	switch {
	case err != nil && storeMayBeThere:
		return nil // What the state's record refuses, a newer one may allow.
	case err != nil:
		return err
	}
	if err := p.review(ctx, outcome); err != nil {
		return err
	}
	warn(p.diags, outcome.Warnings...)
	return nil
}

// leaveToApply plans a change whose results cannot be known.
func (p planner) leaveToApply() {
	markAllUnknown(p.plan)
	p.diags.AddWarning("The change is checked only during the apply",
		"The store differs from the state, and with plan_reads_keys = false this plan cannot see how, so summary and impact are not known. "+
			"If another run has made the same change, the apply adopts it. If the apply refuses, the store and the state stay as they are.")
}

// warnOfKeysInState says that plan_reads_keys = false protects nothing here.
func (p planner) warnOfKeysInState() {
	if p.backend.withoutKeys() && p.plan.common().KeepKeys.ValueBool() {
		warnOfKeysInState(p.diags)
	}
}

func warnOfKeysInState(diags *diag.Diagnostics) {
	diags.AddWarning("Whoever plans can still read keys",
		"The provider has plan_reads_keys = false, but this resource keeps its keys in the state, which every plan reads. Set keep_keys_in_state = false.")
}

// warnOfUnrecorded is for a refresh that has no version to compare with.
func (b *backend) warnOfUnrecorded(inState *ledger.Copy, diags *diag.Diagnostics) {
	if b.withoutKeys() && inState.Versions == nil {
		diags.AddWarning("Drift cannot be seen yet",
			"The state is from an earlier release, which recorded no versions, so this plan knows only that the secrets exist. "+ledger.RecordAdvice)
	}
}

// putBack returns to the state the object that this run deleted for a replacement
// whose Create has failed. Terraform marks it tainted. Without it, the next plan
// would be an adoption, which needs keys.
func (r *identityResource) putBack(ctx context.Context, key recordKey, resp *resource.CreateResponse) {
	old := r.backend.memory.deletedObject(key)
	if old == nil {
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, old)...)
	resp.Diagnostics.AddWarning("The state keeps the previous generation",
		"Terraform shows the resource as tainted, which changes no key. Remove the cause of the error, or put generation back, and plan again.")
}
