package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
)

// identityResource is the lifecycle of the four resources that each own a record.
type identityResource struct {
	backend  *backend
	kind     identity.Kind
	schema   func() schema.Schema
	newModel func() identityModel
}

var (
	_ resource.ResourceWithModifyPlan  = (*identityResource)(nil)
	_ resource.ResourceWithImportState = (*identityResource)(nil)
)

func (r *identityResource) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	for name, kind := range resourceKinds {
		if kind == r.kind {
			resp.TypeName = name
		}
	}
}

func (r *identityResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = r.schema()
}

// planOrState is a tfsdk.Plan or a tfsdk.State.
type planOrState interface {
	Get(ctx context.Context, target any) diag.Diagnostics
}

func (r *identityResource) decode(ctx context.Context, from planOrState, diags *diag.Diagnostics) identityModel {
	m := r.newModel()
	diags.Append(from.Get(ctx, m)...)
	return m
}

func (r *identityResource) key(m identityModel) recordKey {
	return recordKey{kind: r.kind, cluster: m.common().Cluster.ValueString()}
}

func (r *identityResource) requestOf(plan, prior identityModel, config tfsdk.Config) (identity.Request, error) {
	c := plan.common()
	target := identity.Target{
		Policy:     identity.Policy{Schedule: plan.schedule(), MustExist: c.MustExist.ValueBool()},
		Kind:       r.kind,
		Cluster:    c.Cluster.ValueString(),
		Owner:      c.Owner.ValueString(),
		Generation: intOf(c.Generation),
		Incident:   labelOf(plan, prior),
	}
	arguments := attributesOf(config.Raw)
	request, err := plan.request(target, arguments)
	if err != nil {
		return nil, err
	}
	return r.backend.withIssuer(request, arguments)
}

// open returns the ledger of the state's cluster, and the state's copy of the record.
func (r *identityResource) open(state identityModel) (*ledger.Ledger, *ledger.Copy, error) {
	l, err := r.backend.ledger(state.common().Cluster.ValueString())
	if err != nil {
		return nil, nil, err
	}
	inState, err := state.common().stateCopy()
	return l, inState, err
}

// Create sets no new state if it fails. The next apply adopts whatever was written.
func (r *identityResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	plan := r.decode(ctx, req.Plan, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	err := r.apply(ctx, plan, nil, req.Config, &resp.Diagnostics)
	if reportError(&resp.Diagnostics, "Cannot store the identity", err) {
		r.putBack(ctx, r.key(plan), resp)
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
}

func (r *identityResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	plan := r.decode(ctx, req.Plan, &resp.Diagnostics)
	prior := r.decode(ctx, req.State, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	err := r.apply(ctx, plan, prior, req.Config, &resp.Diagnostics)
	if reportError(&resp.Diagnostics, "Cannot store the identity", err) {
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
}

// apply makes the store match plan, and fills in plan's results. prior is nil in a create.
func (r *identityResource) apply(ctx context.Context, plan, prior identityModel, config tfsdk.Config, diags *diag.Diagnostics) error {
	l, err := r.backend.ledger(plan.common().Cluster.ValueString())
	if err != nil {
		return err
	}
	var updated *recordModel
	if prior != nil {
		updated = &prior.common().recordModel
	} else {
		// A plan without keys could not compare the store with the object that is
		// being replaced, so the apply does.
		prior = r.backend.memory.object(r.key(plan))
	}
	var inState *ledger.Copy
	if prior != nil {
		inState, err = prior.common().stateCopy()
		if err != nil {
			return err
		}
	}
	if err := r.followStore(ctx, *l, plan, prior, inState); err != nil {
		return err
	}
	request, err := r.requestOf(plan, prior, config)
	if err != nil {
		return err
	}

	outcome, err := l.Apply(ctx, request, inState)
	if err != nil {
		return err
	}
	tflog.Info(ctx, "Stored a record", map[string]any{"secret": l.Name(r.kind), "action": string(outcome.Action), "serial": outcome.Serial})
	changeWasPlanned := storedOf(plan.common().Stored).Checksum.IsUnknown()
	if changeWasPlanned && !outcome.Changes {
		// Another run made the change first, so the plan showed other warnings than these.
		warn(diags, outcome.Warnings...)
	}

	warn(diags, outcome.Surprises...)

	// A new identity's secrets got the provider's settings when they were created.
	if outcome.Action != identity.Create {
		if err := r.backend.configure(ctx, l, r.kind, updated, &outcome.Copy); err != nil {
			return err
		}
	}
	r.backend.memory.noteState(r.key(plan), outcome.Mark)
	plannedVersions := storedOf(plan.common().Stored).Versions
	err = setAllResults(plan, &outcome.Entry, settingsValue(r.backend.settings))
	// If a secret was rewritten after the plan, the next refresh notices.
	plan.common().keepVersions(plannedVersions)
	return err
}

// Read never removes the resource, because the state may hold the last copy.
func (r *identityResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	state := r.decode(ctx, req.State, &resp.Diagnostics)
	if resp.Diagnostics.HasError() || !r.backend.ready() {
		return
	}
	changed, err := r.refresh(ctx, state, &resp.Diagnostics)
	if reportError(&resp.Diagnostics, "Cannot read the identity", err) {
		return
	}
	r.hold(state)
	r.noteRetirement(ctx, state, resp.Private, &resp.Diagnostics)
	if changed {
		resp.Diagnostics.Append(resp.State.Set(ctx, state)...)
	}
}

// refresh updates state from the store. It leaves an unchanged state alone,
// which saves computing and encoding the results again.
func (r *identityResource) refresh(ctx context.Context, state identityModel, diags *diag.Diagnostics) (changed bool, err error) {
	l, inState, err := r.open(state)
	if err != nil {
		return false, err
	}
	l.ChecksSettings = r.backend.checksSettings(state.common().appliedSettings())
	status, err := l.Refresh(ctx, r.kind, *inState)
	if err != nil {
		return false, err
	}
	remedy := "Unless the plan is refused, an apply repairs this with the same keys."
	if l.WithoutKeys {
		remedy = "With plan_reads_keys = false, only an apply can see what changed. It repairs the store with the same keys, or refuses and changes nothing. " +
			"If another run has rotated and there is no schedule, raise generation to match."
	}
	warnOfDrift(diags, status.Drift, remedy)
	r.backend.warnOfUnrecorded(inState, diags)

	c := state.common()
	inSync := status.Drift == nil
	changed = inSync != c.InSync.ValueBool()
	if entry := status.Entry; entry != nil {
		r.backend.memory.noteRefresh(r.key(state), entry.Record)
		priorARN := c.SecretARN.ValueString()
		if entry.ARN == "" {
			entry.ARN = priorARN
		}
		sameVersions := versionsValue(entry.Versions).Equal(storedOf(c.Stored).Versions)
		lacksOutline := inState.Data.IsZero() && len(inState.Outline) == 0
		fromEarlierRelease := lacksOutline || c.RotatedAt.IsNull()
		if entry.Stamp != inState.Stamp || entry.ARN != priorARN || !sameVersions || fromEarlierRelease {
			changed = true
			if err := setAllResults(state, entry, c.appliedSettings()); err != nil {
				return false, err
			}
		}
	}
	c.InSync = types.BoolValue(inSync)
	return changed, nil
}

// Delete writes nothing, because it cannot tell a replacement from a destroy.
// It only checks that the state is not the last copy.
func (r *identityResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	const title = "Cannot check that the store keeps the identity"
	state := r.decode(ctx, req.State, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	l, inState, err := r.open(state)
	if reportError(&resp.Diagnostics, title, err) {
		return
	}
	r.noteReplacement(ctx, state, req.Private, &resp.Diagnostics)
	err = l.Release(ctx, r.kind, *inState)
	if !reportError(&resp.Diagnostics, title, err) && l.WithoutKeys {
		r.hold(state)
		r.backend.memory.noteDeleted(r.key(state), state)
	}
}

// ImportState puts no keys in the state. It cannot see the configuration, which
// may have keep_keys_in_state = false.
func (r *identityResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	const title = "Cannot import the identity"
	l, err := r.backend.ledger(req.ID)
	if reportError(&resp.Diagnostics, title, err) {
		return
	}
	status, err := l.Find(ctx, r.kind)
	if reportError(&resp.Diagnostics, title, err) {
		return
	}
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("cluster"), req.ID)...)
	state := r.decode(ctx, resp.State, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	state.common().KeepKeys = types.BoolValue(false)
	state.common().Owner = optionalValue(status.Entry.Owner)
	err = setAllResults(state, status.Entry, noSettings())
	if reportError(&resp.Diagnostics, title, err) {
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, state)...)
}
