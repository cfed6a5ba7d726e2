package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/schedule"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// priorGenerationKey is a key of private state. Terraform plans a replacement in
// two calls. The second looks like a create, and private state is all that it
// gets from the first.
const priorGenerationKey = "prior_generation"

const planErrorTitle = "Cannot plan the identity"

// planner is one call of ModifyPlan.
type planner struct {
	*identityResource

	diags *diag.Diagnostics
	// plan is what is being planned, and request is what it asks for.
	plan    identityModel
	request identity.Request
	config  map[string]tftypes.Value
	// unknown names the arguments that are not known yet.
	unknown []string
	// hasIncident is set if the configuration names an incident, or the record has had one.
	hasIncident bool
}

// ModifyPlan makes every refusal that it can, because a replacement may delete
// the old object before Create runs.
func (r *identityResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	diags := &resp.Diagnostics
	if req.Plan.Raw.IsNull() {
		state := r.decode(ctx, req.State, diags)
		r.warnThatSecretsRemain(state, diags)
		return
	}
	p := planner{identityResource: r, diags: diags, config: attributesOf(req.Config.Raw), unknown: unknownArguments(req.Config.Raw)}
	p.plan = r.decode(ctx, req.Plan, diags)
	var prior identityModel
	if !req.State.Raw.IsNull() {
		prior = r.decode(ctx, req.State, diags)
	}
	if diags.HasError() {
		return
	}
	err := p.requireKnownForReview()
	if reportError(diags, planErrorTitle, err) {
		return
	}
	err = p.aim(ctx, prior, req.Config, resp.Private)
	if reportError(diags, planErrorTitle, err) {
		return
	}
	p.warnOfKeysInState()
	if prior == nil {
		p.withoutState(ctx, req, resp)
	} else {
		p.withState(ctx, prior, req, resp)
	}
}

// withoutState handles a call that shows no prior object.
func (p planner) withoutState(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	value, diags := req.Private.GetKey(ctx, priorGenerationKey)
	p.diags.Append(diags...)
	replacedGeneration, _ := strconv.Atoi(string(value)) // 0 unless this is a replacement's second call
	err := p.create(ctx, replacedGeneration)
	p.finish(ctx, resp, err)
}

// withState handles a call for an object that exists.
func (p planner) withState(ctx context.Context, prior identityModel, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	defer p.backend.memory.forgetRefresh(p.key(prior))
	was := prior.common()
	p.diags.Append(resp.Private.SetKey(ctx, priorGenerationKey, []byte(was.Generation.String()))...)
	if p.diags.HasError() {
		return
	}
	planned := p.plan.counters()
	rotates := planned.differ(prior.counters(), "generation")
	record := p.priorRecord(prior)
	retires := planned.differ(prior.counters(), "retire_before") || mayGiveUpPasswords(prior, p.plan)
	amends := retires || p.keysRequest().Announces(record)
	sameCounters := !rotates && !amends && !planned.differ(prior.counters(), "root_generation")
	// Another configuration may have stored a schedule of its own.
	sameSchedule := record == nil || record.Head().Schedule == p.plan.schedule()
	sameArguments := req.Plan.Raw.Equal(req.State.Raw) && sameCounters && sameSchedule && !p.hasLostLabel(record)
	nothingToDo := sameArguments && was.InSync.ValueBool() && !p.backend.settingsChanged(was.appliedSettings())
	if nothingToDo {
		p.warnWithoutStore(record)
		return
	}
	p.backend.warnOfNewKey(&was.recordModel, p.diags)
	if p.storeIsUnseen(prior) {
		err := p.updateUnseen(ctx, prior, rotates || amends || p.followsAny())
		p.finish(ctx, resp, err)
		return
	}
	if rotates {
		resp.RequiresReplace.Append(path.Root("generation"))
		err := p.rotate(ctx, prior)
		p.finish(ctx, resp, err)
		return
	}
	err := p.update(ctx, prior, sameArguments, amends)
	p.finish(ctx, resp, err)
}

// finish reports err or, if there is none, hands the plan to Terraform.
func (p planner) finish(ctx context.Context, resp *resource.ModifyPlanResponse, err error) {
	if reportError(p.diags, planErrorTitle, err) {
		return
	}
	if recordIsUnseen := p.plan.common().Summary.IsUnknown(); recordIsUnseen {
		p.leaveCountersToApply()
	}
	p.diags.Append(resp.Plan.Set(ctx, p.plan)...)
}

// create plans a new object. An old one may exist all the same: it may be
// tainted, or be in the middle of a replacement and at replacedGeneration.
func (p planner) create(ctx context.Context, replacedGeneration int) error {
	target := p.request.Target()
	if replacedGeneration == target.Generation {
		instead := ""
		if target.Schedule.Rotates() {
			instead = " in place of the schedule"
		}
		return identity.Refuse("generation", "Replacing does not rotate",
			"This resource is to be replaced, by -replace or replace_triggered_by, but would get the same keys again. "+
				"To rotate, set generation = %d%s and drop the request to replace.",
			target.Generation+1, instead)
	}
	inState, existsInState := p.backend.memory.newestInState(p.key(p.plan))
	if !existsInState && target.Generation == 1 && !p.canDecide() {
		return p.createWithUnknowns(ctx)
	}
	if err := p.requireKnownForChange(); err != nil {
		return err
	}
	held := p.backend.memory.object(p.key(p.plan)) // nil in a plan that reads keys
	if held != nil && p.storeIsUnseen(held) {
		p.leaveToApply()
		return nil
	}
	outcome, err := p.dryRun(ctx, held)
	if errors.Is(err, store.ErrScheduled) && !existsInState {
		// A destroy makes this call for a resource that an earlier destroy removed.
		warnOfDeletion(p.diags, err)
		markAllUnknown(p.plan)
		return nil
	}
	if err != nil {
		return err
	}
	if existsInState {
		if err := p.requireStoreHas(inState, outcome.Before); err != nil {
			return err
		}
	}
	return p.accept(outcome)
}

// createWithUnknowns plans generation 1 while an argument is unknown. The plan of
// a new identity is the same whatever its arguments are. Anything else, such as
// an adoption, is left to the apply.
func (p planner) createWithUnknowns(ctx context.Context) error {
	outcome, err := p.dryRun(ctx, nil)
	if err == nil && outcome.Action == identity.Create {
		return p.accept(outcome)
	}
	if refusal, ok := errors.AsType[*identity.RefusalError](err); ok && refusal.Argument == "must_exist" {
		return err
	}
	markAllUnknown(p.plan)
	return nil
}

// rotate is the first call of a replacement. The CLIs show its warnings, and
// drop those of the second call.
func (p planner) rotate(ctx context.Context, prior identityModel) error {
	if err := errors.Join(p.requireSameCluster(prior), p.requireKnownForChange()); err != nil {
		return err
	}
	outcome, err := p.dryRun(ctx, prior)
	if err != nil {
		return err
	}
	if p.backend.settingsRemoved(prior.common().appliedSettings()) {
		return identity.Refuse("generation", "Change the provider's settings before rotating",
			"A tag, a replica or the KMS key was removed from the provider. "+
				"A replacement cannot see what the secrets had before, and would leave it on them. "+
				"Apply with generation = %d first, then rotate.",
			intOf(prior.common().Generation))
	}
	if slices.Contains(p.unknown, "token_wo") {
		p.diags.AddWarning("token_wo is checked only during the apply",
			"Its value is not known yet. If it is refused then, the store keeps the current token, and the next apply with a usable value rotates.")
	}
	return p.accept(outcome)
}

// update plans a change in place. One that amends the keys, as a retirement does,
// is always checked against the store. Any other can be planned without it.
func (p planner) update(ctx context.Context, prior identityModel, sameArguments, amends bool) error {
	if err := p.requireSameCluster(prior); err != nil {
		return err
	}
	nothingToCheckAgainst := p.backend.withoutKeys() && p.priorRecord(prior) == nil
	if !amends && (nothingToCheckAgainst || !p.canDecide()) {
		return p.updateWithoutStore(prior, sameArguments)
	}
	if err := p.requireKnownForChange(); err != nil {
		return err
	}
	outcome, err := p.dryRun(ctx, prior)
	if errors.Is(err, store.ErrScheduled) && !amends {
		// A destroy makes this call too, and must work after a purge.
		warnOfDeletion(p.diags, err)
		return p.updateWithoutStore(prior, sameArguments)
	}
	if err != nil {
		return err
	}
	p.warnOfReusedLabel(outcome.Record)
	if err := p.accept(outcome); err != nil {
		return err
	}
	was := prior.common()
	writesNothing := !outcome.Changes && was.InSync.ValueBool() && !p.backend.settingsChanged(was.appliedSettings())
	if writesNothing {
		p.plan.common().keepVersions(storedOf(was.Stored).Versions)
	}
	return nil
}

// updateWithoutStore plans an update that either keeps the keys or is refused
// during the apply. The results that come from the keys stay known, so that
// resources which use them show no change.
func (p planner) updateWithoutStore(prior identityModel, sameArguments bool) error {
	was := prior.common()
	c := p.plan.common()
	if !sameArguments {
		markAllUnknown(p.plan)
		c.Summary = was.Summary
		c.Impact = was.Impact
		if record := p.priorRecord(prior); record != nil {
			if err := p.plan.setResults(record); err != nil {
				return err
			}
		}
	}
	markDatesUnknown(p.plan)
	c.InSync = types.BoolValue(true)
	c.Stored = storedOf(was.Stored).unknownButLineage()
	c.markOutlineUnknown()
	c.SecretARN = types.StringUnknown()
	if was.InSync.ValueBool() && p.backend.ready() {
		c.SecretARN = was.SecretARN
	}
	return nil
}

// dryRun asks the ledger what an apply would do, and reviews that. prior is nil if
// there is no object to start from.
func (p planner) dryRun(ctx context.Context, prior identityModel) (*ledger.Outcome, error) {
	outcome, err := p.rehearse(ctx, prior)
	if err != nil {
		return nil, err
	}
	return outcome, p.review(ctx, outcome)
}

// rehearse makes the refusals that follow from the record alone.
func (p planner) rehearse(ctx context.Context, prior identityModel) (*ledger.Outcome, error) {
	l, err := p.backend.ledger(p.request.Target().Cluster)
	if err != nil {
		return nil, err
	}
	if token, ok := p.request.(identity.TokenRequest); ok {
		if err := p.backend.memory.notePassword(token); err != nil {
			return nil, err
		}
	}
	var inState *ledger.Copy
	if prior != nil {
		inState, err = prior.common().stateCopy()
		if err != nil {
			return nil, err
		}
	}
	outcome, err := l.Plan(ctx, p.request, inState)
	if prior != nil && l.WithoutKeys {
		outcome.ARN = prior.common().SecretARN.ValueString()
	}
	return &outcome, err
}

// review makes the refusals and warnings that rest on more than the record.
func (p planner) review(ctx context.Context, outcome *ledger.Outcome) error {
	l, err := p.backend.ledger(p.request.Target().Cluster)
	if err != nil {
		return err
	}
	notices, err := schedule.Check(p.request, outcome.Before, outcome.Record, l.Now())
	if err != nil {
		return err
	}
	if err := p.checkIncident(ctx, l, *outcome); err != nil {
		return err
	}
	if err := p.checkWithdrawal(ctx, l, *outcome); err != nil {
		return err
	}
	if err := reviewGivingUp(ctx, l, outcome); err != nil {
		return err
	}
	outcome.Warnings = slices.Concat(outcome.Warnings, notices,
		incidentNotices(p.request.Target().Incident, *outcome), retirementNotices(ctx, l, *outcome))
	return nil
}

// accept puts the outcome of a dry run in the plan.
func (p planner) accept(outcome *ledger.Outcome) error {
	warn(p.diags, outcome.Warnings...)
	return setPlannedResults(p.plan, outcome, settingsValue(p.backend.settings))
}

// warnWithoutStore adds the warnings of a plan that changes nothing. record may be nil.
func (p planner) warnWithoutStore(record identity.Primary) {
	if record != nil {
		warn(p.diags, p.request.Advise(record, time.Now())...)
	}
}

// warnThatSecretsRemain is the plan of a destroy. It says nothing about the old
// object of a rotation under create_before_destroy, whose successor is in state.
func (r *identityResource) warnThatSecretsRemain(state identityModel, diags *diag.Diagnostics) {
	newest, _ := r.backend.memory.newestInState(r.key(state))
	if newest.Serial > state.common().serial() {
		return
	}
	cluster := state.common().Cluster.ValueString()
	diags.AddWarning("The secrets remain in the store", fmt.Sprintf(
		"Destroying this resource deletes nothing of cluster %q, and a later apply adopts whatever the store holds. "+
			"To delete them, run `k3spki purge --cluster %s`.",
		cluster, cluster))
}
