package provider

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// identityResource is the lifecycle of the four resources that each own a record.
type identityResource struct {
	backend  *backend
	kind     identity.Kind
	schema   func() schema.Schema
	newModel func() model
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

// decode reads a plan or a state, given its Get.
func (r *identityResource) decode(ctx context.Context, get func(context.Context, any) diag.Diagnostics, diags *diag.Diagnostics) model {
	m := r.newModel()
	diags.Append(get(ctx, m)...)
	return m
}

func (r *identityResource) key(m model) recordKey {
	return recordKey{r.kind, m.base().Cluster.ValueString()}
}

func (r *identityResource) requestOf(plan model, config tfsdk.Config) (identity.Request, error) {
	c := plan.base()
	target := identity.Target{Kind: r.kind, Cluster: c.Cluster.ValueString(), Owner: c.Owner.ValueString(), Generation: intOf(c.Generation)}
	return plan.request(target, attributesOf(config.Raw))
}

// open returns the ledger of state's cluster and the state's copy.
func (r *identityResource) open(state model) (*ledger.Ledger, *ledger.Copy, error) {
	l, err := r.backend.ledger(state.base().Cluster.ValueString())
	if err != nil {
		return nil, nil, err
	}
	held, err := state.base().held()
	return l, held, err
}

func (r *identityResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	m := r.decode(ctx, req.Plan.Get, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	// An error leaves no state, and so no taint: the next apply adopts whatever was written.
	if !failed(&resp.Diagnostics, "Cannot store the identity", r.apply(ctx, m, nil, req.Config, &resp.Diagnostics)) {
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

func (r *identityResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	m, prior := r.decode(ctx, req.Plan.Get, &resp.Diagnostics), r.decode(ctx, req.State.Get, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	if !failed(&resp.Diagnostics, "Cannot store the identity", r.apply(ctx, m, prior, req.Config, &resp.Diagnostics)) {
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

// apply brings the store to the plan m, and fills m in. prior is nil in a create.
func (r *identityResource) apply(ctx context.Context, m, prior model, config tfsdk.Config, diags *diag.Diagnostics) error {
	request, err := r.requestOf(m, config)
	if err != nil {
		return err
	}
	l, err := r.backend.ledger(request.Target().Cluster)
	if err != nil {
		return err
	}
	var held *ledger.Copy
	applied := settingsValue(&store.Settings{})
	if prior != nil {
		if held, err = prior.base().held(); err != nil {
			return err
		}
		applied = storedOf(prior.base().Stored).Settings
	}
	outcome, err := l.Apply(ctx, request, held)
	if err != nil {
		return err
	}
	tflog.Info(ctx, "Stored a record", map[string]any{"secret": l.Name(r.kind), "action": string(outcome.Action), "serial": outcome.Serial})
	if !outcome.Changes && storedOf(m.base().Stored).Checksum.IsUnknown() {
		warn(diags, outcome.Warnings...) // another run came first, so the plan gave other warnings
	}
	settings := settingsValue(r.backend.settings)
	moved := held != nil && held.Location != outcome.Location
	if outcome.Action != identity.Create && (moved || !settings.Equal(applied)) {
		if err := l.Configure(ctx, r.kind, recordedSettings(applied)); err != nil {
			return err
		}
	}
	r.backend.memory.noteState(r.key(m), outcome.Mark)
	return show(m, &outcome.Entry, settings)
}

// Read never drops the resource: the state may be the last copy.
func (r *identityResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	m := r.decode(ctx, req.State.Get, &resp.Diagnostics)
	if resp.Diagnostics.HasError() || !r.backend.ready() {
		return
	}
	changed, err := r.refresh(ctx, m, &resp.Diagnostics)
	if !failed(&resp.Diagnostics, "Cannot read the identity", err) && changed {
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

func (r *identityResource) refresh(ctx context.Context, m model, diags *diag.Diagnostics) (changed bool, err error) {
	l, held, err := r.open(m)
	if err != nil {
		return false, err
	}
	status, err := l.Refresh(ctx, r.kind, *held)
	if err != nil {
		return false, err
	}
	c := m.base()
	wasInSync := c.InSync.ValueBool()
	if entry := status.Entry; entry != nil {
		r.backend.memory.noteRefresh(r.key(m), entry.Record)
		if entry.ARN == "" {
			entry.ARN = c.SecretARN.ValueString()
		}
		if changed = entry.Stamp != held.Stamp || entry.ARN != c.SecretARN.ValueString(); changed {
			err = show(m, entry, storedOf(c.Stored).Settings)
		}
	}
	c.InSync = types.BoolValue(status.Drift == nil)
	switch {
	case errors.Is(status.Drift, store.ErrScheduled):
		warnOfDeletion(diags, status.Drift)
	case status.Drift != nil:
		diags.AddWarning("The store differs from the state", sentence(status.Drift)+"\n\nUnless the plan is refused, an apply mends this with the same keys.")
	}
	return changed || wasInSync != c.InSync.ValueBool(), err
}

func warnOfDeletion(diags *diag.Diagnostics, err error) {
	diags.AddWarning("A secret is scheduled for deletion", sentence(err)+"\n\nNodes cannot read it, and an apply fails until it is restored. A destroy works.")
}

// Delete writes nothing, as it cannot tell a replacement from a destroy.
func (r *identityResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	m := r.decode(ctx, req.State.Get, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	l, held, err := r.open(m)
	if err == nil {
		err = l.Release(ctx, r.kind, *held)
	}
	failed(&resp.Diagnostics, "Cannot check that the store keeps the identity", err)
}

// warnOfRemains is silent for the old object of a create-first rotation.
func (r *identityResource) warnOfRemains(state model, diags *diag.Diagnostics) {
	if newest, _ := r.backend.memory.state(r.key(state)); newest.Serial > intOf(storedOf(state.base().Stored).Serial) {
		return
	}
	cluster := state.base().Cluster.ValueString()
	diags.AddWarning("The secrets remain in the store", fmt.Sprintf(
		"Destroying this resource deletes nothing of cluster %q, and a later apply adopts whatever the store holds. To delete them, run `k3spki purge --cluster %s`.", cluster, cluster))
}

// ImportState cannot see the configuration, so it brings no keys.
func (r *identityResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	const title = "Cannot import the identity"
	l, err := r.backend.ledger(req.ID)
	if failed(&resp.Diagnostics, title, err) {
		return
	}
	status, err := l.Find(ctx, r.kind)
	if failed(&resp.Diagnostics, title, err) {
		return
	}
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("cluster"), req.ID)...)
	m := r.decode(ctx, resp.State.Get, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	c := m.base()
	c.KeepKeys, c.Owner = types.BoolValue(false), optionalValue(status.Entry.Owner)
	if !failed(&resp.Diagnostics, title, show(m, status.Entry, settingsValue(&store.Settings{}))) {
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}
