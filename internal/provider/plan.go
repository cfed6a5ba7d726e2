package provider

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// priorGeneration is a key of private state. A replacement is planned in two
// calls, and this is all that the second, which looks like a create, hears of the first.
const priorGeneration = "prior_generation"

// planning is one call of ModifyPlan.
type planning struct {
	*identityResource

	diags *diag.Diagnostics
	// plan is what is being planned, and request is what it asks for.
	plan    model
	request identity.Request
	// unknown has the arguments that are not known yet.
	unknown []string
}

// ModifyPlan makes every refusal that it can, since a replacement may delete
// the old object before Create runs.
func (r *identityResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	const title = "Cannot plan the identity"
	diags := &resp.Diagnostics
	if req.Plan.Raw.IsNull() {
		r.warnOfRemains(r.decode(ctx, req.State.Get, diags), diags)
		return
	}
	p := planning{identityResource: r, diags: diags, plan: r.decode(ctx, req.Plan.Get, diags), unknown: unknownArguments(req.Config.Raw)}
	if diags.HasError() || failed(diags, title, p.requireKnown()) {
		return
	}
	var err error
	if p.request, err = r.requestOf(p.plan, req.Config); failed(diags, title, err) {
		return
	}
	finish := func(err error) {
		if !failed(diags, title, err) {
			diags.Append(resp.Plan.Set(ctx, p.plan)...)
		}
	}

	if req.State.Raw.IsNull() {
		replaced, readDiags := req.Private.GetKey(ctx, priorGeneration)
		diags.Append(readDiags...)
		generation, _ := strconv.Atoi(string(replaced)) // 0 unless this is a second call
		finish(p.create(ctx, generation))
		return
	}

	prior := r.decode(ctx, req.State.Get, diags)
	was := prior.base()
	if diags.Append(resp.Private.SetKey(ctx, priorGeneration, []byte(was.Generation.String()))...); diags.HasError() {
		return
	}
	switch unchanged := req.Plan.Raw.Equal(req.State.Raw); {
	case unchanged && was.InSync.ValueBool() && p.keepsSettings(prior):
		p.advise(prior)
	case !was.Generation.Equal(p.plan.base().Generation):
		resp.RequiresReplace.Append(path.Root("generation"))
		finish(p.rotate(ctx, prior))
	default:
		retires := !attributesOf(req.Plan.Raw)["retire_before"].Equal(attributesOf(req.State.Raw)["retire_before"])
		finish(p.update(ctx, prior, unchanged, retires))
	}
}

// requireKnown refuses to leave to the apply the arguments that a review is about.
func (p planning) requireKnown() error {
	for _, name := range []string{"generation", "root_generation", "retire_before", "distribution", "keep_keys_in_state"} {
		if slices.Contains(p.unknown, name) {
			return identity.Refuse(name, name+" must be known at plan time",
				"The value of %s will be known only after apply, so the plan cannot say what would happen to the cluster. Give it a literal value or a variable.", name)
		}
	}
	return nil
}

// undecided returns the unknown arguments that the ledger's decision rests on.
// A token's ca_hash and token_wo change nothing but its secret results.
func (p planning) undecided() []string { return without(p.unknown, "ca_hash", "token_wo") }

// requireDecided is for a change to an existing identity.
func (p planning) requireDecided() error {
	names := p.undecided()
	if len(names) == 0 {
		return nil
	}
	return identity.Refuse(names[0], "The change cannot be checked at plan time",
		"A rotation, retirement or replacement is checked in full before anything is touched, but %s will be known only after apply. First apply what it depends on, with -target.",
		strings.Join(names, " and "))
}

func (p planning) keepsSettings(prior model) bool {
	return !p.backend.ready() || settingsValue(p.backend.settings).Equal(storedOf(prior.base().Stored).Settings)
}

// create plans for an object that the call does not show: there is none, it is
// tainted, or it is being replaced and was at generation replaced.
func (p planning) create(ctx context.Context, replaced int) error {
	target := p.request.Target()
	if replaced == target.Generation {
		return identity.Refuse("generation", "Replacing does not rotate",
			"This resource is to be replaced, by -replace or replace_triggered_by, but would get the same keys again. To rotate, set generation = %d and drop the request to replace.",
			target.Generation+1)
	}
	inState, exists := p.backend.memory.state(p.key(p.plan))
	if !exists && target.Generation == 1 && (len(p.undecided()) > 0 || !p.backend.ready()) {
		// Whatever the unknown values are, a first generation reads the same.
		if outcome, err := p.rehearse(ctx, nil); err == nil && outcome.Action == identity.Create {
			return p.accept(outcome)
		}
		postpone(p.plan)
		return nil
	}
	if err := p.requireDecided(); err != nil {
		return err
	}
	outcome, err := p.rehearse(ctx, nil)
	if errors.Is(err, store.ErrScheduled) && !exists {
		// A destroy makes this call for what an earlier one has already removed.
		warnOfDeletion(p.diags, err)
		postpone(p.plan)
		return nil
	}
	if err != nil {
		return err
	}
	if before := outcome.Before; exists && (before == nil || before.Head().Lineage != inState.Lineage || before.Head().Serial < inState.Serial) {
		return identity.Refuse("", "The state holds an identity that the store lacks",
			"A tainted, renamed or replaced resource holds the %s record of cluster %q at serial %d, and creating this one would put other keys in its place. Run `terraform untaint`, or add a moved block, and apply to repair the store. To give the identity up for good, run `terraform state rm` on that resource.",
			p.kind, target.Cluster, inState.Serial)
	}
	return p.accept(outcome)
}

// rotate is the first call of a replacement. Its warnings are the ones shown.
func (p planning) rotate(ctx context.Context, prior model) error {
	if err := errors.Join(p.keepsCluster(prior), p.requireDecided()); err != nil {
		return err
	}
	outcome, err := p.rehearse(ctx, prior)
	if err != nil {
		return err
	}
	if next := p.backend.settings; next != nil && dropsSettings(recordedSettings(storedOf(prior.base().Stored).Settings), *next) {
		return identity.Refuse("generation", "Change the provider's settings before rotating",
			"The provider has lost a tag, a replica or its KMS key. A replacement cannot see what the secrets had before, and would leave that on them. Apply with generation = %d first, then rotate.",
			intOf(prior.base().Generation))
	}
	if slices.Contains(p.unknown, "token_wo") {
		warn(p.diags, identity.Notice{Title: "token_wo is checked only during the apply",
			Detail: "Its value is not known yet. If it is refused then, the store keeps the current token, and the next apply with a usable value rotates."})
	}
	return p.accept(outcome)
}

// update plans a change in place. unchanged means that no argument differs.
func (p planning) update(ctx context.Context, prior model, unchanged, retires bool) error {
	if err := p.keepsCluster(prior); err != nil {
		return err
	}
	if !retires && (len(p.undecided()) > 0 || !p.backend.ready()) {
		return p.carry(prior, unchanged)
	}
	if err := p.requireDecided(); err != nil {
		return err
	}
	outcome, err := p.rehearse(ctx, prior)
	if errors.Is(err, store.ErrScheduled) && !retires {
		// A destroy makes this call too, and must work after a purge.
		warnOfDeletion(p.diags, err)
		return p.carry(prior, unchanged)
	}
	if err != nil {
		return err
	}
	return p.accept(outcome)
}

func (p planning) keepsCluster(prior model) error {
	was, now := prior.base().Cluster, p.plan.base().Cluster
	if now.IsUnknown() || now.Equal(was) {
		return nil
	}
	return identity.Refuse("cluster", "The cluster cannot change",
		"This resource holds the identity of cluster %s, and the configuration names %s. Put the name back. For another cluster, add another resource, or run `terraform state rm` on this one first.", was, now)
}

func (p planning) rehearse(ctx context.Context, prior model) (*ledger.Outcome, error) {
	l, err := p.backend.ledger(p.request.Target().Cluster)
	if err != nil {
		return nil, err
	}
	if token, ok := p.request.(identity.TokenRequest); ok {
		if err := p.backend.memory.notePassword(token); err != nil {
			return nil, err
		}
	}
	var held *ledger.Copy
	if prior != nil {
		p.backend.memory.takeRefresh(p.key(prior))
		if held, err = prior.base().held(); err != nil {
			return nil, err
		}
	}
	outcome, err := l.Plan(ctx, p.request, held)
	return &outcome, err
}

func (p planning) accept(outcome *ledger.Outcome) error {
	warn(p.diags, outcome.Warnings...)
	return foresee(p.plan, outcome, settingsValue(p.backend.settings))
}

// advise gives a plan with nothing to do its warnings, without a call to the store.
func (p planning) advise(prior model) {
	if record := p.recall(prior); record != nil {
		warn(p.diags, p.request.Advise(record, time.Now())...)
	}
}

// carry plans an update without the store. No such update changes keys: it
// keeps them or is refused, so what depends on them need show no diff.
func (p planning) carry(prior model, unchanged bool) error {
	was, c := *prior.base(), p.plan.base()
	if !unchanged {
		postpone(p.plan)
		c.Summary, c.Impact = was.Summary, was.Impact
		if record := p.recall(prior); record != nil {
			if err := p.plan.show(record); err != nil {
				return err
			}
		}
	}
	c.InSync, c.Stored, c.SecretARN = types.BoolValue(true), types.ObjectUnknown(storedTypes), was.SecretARN
	if !was.InSync.ValueBool() || !p.backend.ready() {
		c.SecretARN = types.StringUnknown()
	}
	return nil
}

// recall returns the record that prior stands for, from this run's refresh or
// from the state, or nil if neither has it.
func (p planning) recall(prior model) identity.Primary {
	key := p.key(prior)
	if record := p.backend.memory.takeRefresh(key); record != nil {
		return record
	}
	held, err := prior.base().held()
	if err != nil || held.Data.IsZero() {
		return nil
	}
	record, _, _ := identity.Decode(key.cluster, key.kind, []byte(held.Data.Reveal())) // a repair reports a damaged copy
	primary, _ := record.(identity.Primary)
	return primary
}
