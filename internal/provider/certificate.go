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
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// certificateResource is a leaf certificate that is renewed by replacement. Read
// sets "due", the plan replaces a certificate that has it, and Create decides
// again from the store. No plan reads the clock, so a saved plan can be applied
// before or after renew_at.
type certificateResource struct{ backend *backend }

var (
	_ resource.ResourceWithModifyPlan  = (*certificateResource)(nil)
	_ resource.ResourceWithImportState = (*certificateResource)(nil)
)

// caTimeout is how long Create waits for a CA that it was not told to depend on.
const caTimeout = 30 * time.Second

func (*certificateResource) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_certificate"
}

func (*certificateResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = certificateSchema()
}

// open returns the ledger of the state's cluster, and the state's copy of the record.
func (r *certificateResource) open(state *certificateModel) (*ledger.Ledger, *ledger.Copy, error) {
	l, err := r.backend.ledger(state.Cluster.ValueString())
	if err != nil {
		return nil, nil, err
	}
	inState, err := state.recordCopy()
	return l, inState, err
}

func (r *certificateResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var plan certificateModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	if resp.Diagnostics.HasError() {
		return
	}
	err := r.issue(ctx, &plan, &resp.Diagnostics)
	if reportError(&resp.Diagnostics, "Cannot issue the certificate", err) {
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, &plan)...)
}

func (r *certificateResource) issue(ctx context.Context, plan *certificateModel, diags *diag.Diagnostics) error {
	request := plan.request()
	l, err := r.backend.ledger(request.Cluster)
	if err != nil {
		return err
	}
	issued, err := l.IssueCertificate(ctx, request, caTimeout)
	if err != nil {
		return err
	}
	warn(diags, issued.Warnings...)
	// The secret may have existed already, without the provider's settings.
	if err := r.backend.configure(ctx, l, request.Kind(), nil, &issued.Copy); err != nil {
		return err
	}
	plan.setResults(&issued, settingsValue(r.backend.settings))
	return nil
}

func (r *certificateResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan, prior certificateModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
	if resp.Diagnostics.HasError() {
		return
	}
	err := r.update(ctx, &plan, &prior)
	if reportError(&resp.Diagnostics, "Cannot store the certificate", err) {
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, &plan)...)
}

// update stores the same certificate again, with plan's renewal window and the
// provider's settings.
func (r *certificateResource) update(ctx context.Context, plan, prior *certificateModel) error {
	l, inState, err := r.open(prior)
	if err != nil {
		return err
	}
	request := plan.request()
	issued, err := l.RepairCertificate(ctx, request.Name, prior.Certificate.ValueString(), request.Window, *inState)
	if err != nil {
		return err
	}
	if err := r.backend.configure(ctx, l, request.Kind(), &prior.recordModel, &issued.Copy); err != nil {
		return err
	}
	plan.setResults(&issued, settingsValue(r.backend.settings))
	return nil
}

func (r *certificateResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var state certificateModel
	resp.Diagnostics.Append(req.State.Get(ctx, &state)...)
	if resp.Diagnostics.HasError() || !r.backend.ready() {
		return
	}
	err := r.refresh(ctx, &state, &resp.Diagnostics)
	if reportError(&resp.Diagnostics, "Cannot read the certificate", err) {
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, &state)...)
}

func (r *certificateResource) refresh(ctx context.Context, state *certificateModel, diags *diag.Diagnostics) error {
	l, inState, err := r.open(state)
	if err != nil {
		return err
	}
	l.ChecksSettings = r.backend.checksSettings(state.appliedSettings())
	status, err := certificateStatus(ctx, l, state, inState)
	if err != nil {
		return err
	}
	warn(diags, status.Warnings...)
	r.backend.warnOfUnrecorded(inState, diags)
	if l.WithoutKeys && state.KeepKeys.ValueBool() {
		warnOfKeysInState(diags)
	}
	if issued := status.Issued; issued != nil {
		state.setArguments(issued.Record.Request())
		state.setResults(issued, state.appliedSettings())
	}
	state.InSync = types.BoolValue(status.Drift == nil)
	state.Due = optionalValue(string(status.Due))
	warnOfDrift(diags, status.Drift, "The next apply repairs this.")
	return nil
}

func certificateStatus(ctx context.Context, l *ledger.Ledger, state *certificateModel, inState *ledger.Copy) (ledger.CertificateStatus, error) {
	if !l.WithoutKeys {
		return l.RefreshCertificate(ctx, state.Name.ValueString(), inState)
	}
	chain, err := pki.ParseCertificates(state.Certificate.ValueString())
	if err != nil {
		return ledger.CertificateStatus{}, fmt.Errorf("certificate_pem in the state: %w; refresh with plan_reads_keys = true to replace it", err)
	}
	request := state.request()
	known := identity.Certificate{
		Header:       identity.Header{Mark: inState.Mark, Kind: request.Kind(), Cluster: request.Cluster},
		Chain:        chain,
		CA:           request.CA,
		Window:       request.Window,
		CAGeneration: intOf(state.IssuerGeneration),
	}
	return l.RefreshCertificateWithoutKeys(ctx, known, *inState)
}

// Delete writes nothing, because it cannot tell a replacement from a destroy.
func (*certificateResource) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {
}

// ImportState puts no key in the state. It cannot see the configuration, which
// may have keep_keys_in_state = false.
func (r *certificateResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	const title = "Cannot import the certificate"
	cluster, name, _ := strings.Cut(req.ID, "/")
	if err := errors.Join(identity.ValidateName("cluster", cluster), identity.ValidateName("certificate", name)); err != nil {
		resp.Diagnostics.AddError(title, `The id is the cluster's name, a slash and the certificate's name, such as "prod/apiserver".`)
		return
	}
	issued, err := r.find(ctx, cluster, name)
	if reportError(&resp.Diagnostics, title, err) {
		return
	}
	state := certificateModel{Cluster: types.StringValue(cluster), Name: types.StringValue(name)}
	state.KeepKeys = types.BoolValue(false)
	state.setArguments(issued.Record.Request())
	state.setResults(issued, noSettings())
	resp.Diagnostics.Append(resp.State.Set(ctx, &state)...)
}

// find returns a stored certificate that has no state yet.
func (r *certificateResource) find(ctx context.Context, cluster, name string) (*ledger.Issued, error) {
	l, err := r.backend.ledger(cluster)
	if err != nil {
		return nil, err
	}
	status, err := l.RefreshCertificate(ctx, name, nil)
	if err != nil {
		return nil, err
	}
	if status.Issued == nil {
		return nil, fmt.Errorf("%w; check the id, the store and the region", status.Drift)
	}
	return status.Issued, nil
}
