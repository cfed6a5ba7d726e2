package provider

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// certificateResource is a leaf that replaces itself. Read notes that it is
// due, the plan follows the note, and Create works it out again from the store.
// No plan reads the clock, so a saved one applies on either side of renew_at.
type certificateResource struct{ backend *backend }

var (
	_ resource.ResourceWithModifyPlan  = (*certificateResource)(nil)
	_ resource.ResourceWithImportState = (*certificateResource)(nil)
)

// caPatience is how long Create waits for a CA that it was not told to depend on.
const caPatience = 30 * time.Second

func (*certificateResource) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_certificate"
}

func (*certificateResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = certificateSchema()
}

func (r *certificateResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m certificateModel
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	if !failed(&resp.Diagnostics, "Cannot issue the certificate", r.issue(ctx, &m, &resp.Diagnostics)) {
		resp.Diagnostics.Append(resp.State.Set(ctx, &m)...)
	}
}

func (r *certificateResource) issue(ctx context.Context, m *certificateModel, diags *diag.Diagnostics) error {
	request := m.request()
	l, err := r.backend.ledger(request.Cluster)
	if err != nil {
		return err
	}
	issued, err := l.IssueCertificate(ctx, request, caPatience)
	if err != nil {
		return err
	}
	warn(diags, issued.Warnings...)
	settings := settingsValue(r.backend.settings)
	m.show(&issued, settings)
	if settings.Equal(settingsValue(&store.Settings{})) {
		return nil
	}
	return l.Configure(ctx, request.Kind(), store.Settings{})
}

func (r *certificateResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var m, prior certificateModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...)
	if resp.Diagnostics.Append(req.State.Get(ctx, &prior)...); resp.Diagnostics.HasError() {
		return
	}
	if !failed(&resp.Diagnostics, "Cannot store the certificate", r.mend(ctx, &m, &prior)) {
		resp.Diagnostics.Append(resp.State.Set(ctx, &m)...)
	}
}

func (r *certificateResource) mend(ctx context.Context, m, prior *certificateModel) error {
	l, held, err := r.open(prior)
	if err != nil {
		return err
	}
	request := m.request()
	issued, err := l.RepairCertificate(ctx, request.Name, prior.Certificate.ValueString(), request.Window, *held)
	if err != nil {
		return err
	}
	settings, applied := settingsValue(r.backend.settings), storedOf(prior.Stored).Settings
	m.show(&issued, settings)
	if settings.Equal(applied) && held.Location == issued.Location {
		return nil
	}
	return l.Configure(ctx, request.Kind(), recordedSettings(applied))
}

func (r *certificateResource) open(state *certificateModel) (*ledger.Ledger, *ledger.Copy, error) {
	l, err := r.backend.ledger(state.Cluster.ValueString())
	if err != nil {
		return nil, nil, err
	}
	held, err := state.copy()
	return l, held, err
}

func (r *certificateResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m certificateModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &m)...); resp.Diagnostics.HasError() || !r.backend.ready() {
		return
	}
	if !failed(&resp.Diagnostics, "Cannot read the certificate", r.refresh(ctx, &m, &resp.Diagnostics)) {
		resp.Diagnostics.Append(resp.State.Set(ctx, &m)...)
	}
}

func (r *certificateResource) refresh(ctx context.Context, m *certificateModel, diags *diag.Diagnostics) error {
	l, held, err := r.open(m)
	if err != nil {
		return err
	}
	status, err := l.RefreshCertificate(ctx, m.Name.ValueString(), held)
	if err != nil {
		return err
	}
	if issued := status.Issued; issued != nil {
		m.follow(issued.Record.Request())
		m.show(issued, storedOf(m.Stored).Settings)
		warn(diags, issued.Record.Advise()...)
	}
	m.InSync, m.Due = types.BoolValue(status.Drift == nil), optionalValue(string(status.Due))
	switch {
	case errors.Is(status.Drift, store.ErrScheduled):
		warnOfDeletion(diags, status.Drift)
	case status.Drift != nil:
		diags.AddWarning("The store differs from the state", sentence(status.Drift)+"\n\nThe next apply mends this.")
	}
	return nil
}

// Delete writes nothing, as it cannot tell a replacement from a destroy.
func (*certificateResource) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {
}

// ImportState cannot see the configuration, so it brings no key.
func (r *certificateResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	const title = "Cannot import the certificate"
	cluster, name, _ := strings.Cut(req.ID, "/")
	if err := errors.Join(identity.ValidateName("cluster", cluster), identity.ValidateName("certificate", name)); err != nil {
		resp.Diagnostics.AddError(title, `The id is the cluster's name, a slash and the certificate's name, such as "prod/apiserver".`)
		return
	}
	l, err := r.backend.ledger(cluster)
	if failed(&resp.Diagnostics, title, err) {
		return
	}
	status, err := l.RefreshCertificate(ctx, name, nil)
	if err == nil && status.Issued == nil {
		err = fmt.Errorf("%w; check the id, the store and the region", status.Drift)
	}
	if failed(&resp.Diagnostics, title, err) {
		return
	}
	var m certificateModel
	m.Cluster, m.Name, m.KeepKeys = types.StringValue(cluster), types.StringValue(name), types.BoolValue(false)
	m.follow(status.Issued.Record.Request())
	m.show(status.Issued, settingsValue(&store.Settings{}))
	resp.Diagnostics.Append(resp.State.Set(ctx, &m)...)
}
