package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// staysKey is a key of private state. It tells the second call of a
// replacement's plan that the first found no reason for one.
const staysKey = "stays"

func (r *certificateResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	const title = "Cannot plan the certificate"
	diags := &resp.Diagnostics
	if req.Plan.Raw.IsNull() {
		return
	}
	var m, prior certificateModel
	if diags.Append(req.Plan.Get(ctx, &m)...); diags.HasError() {
		return
	}
	unknown := unknownArguments(req.Config.Raw)
	if len(without(unknown, "ca_generation", "keep_keys_in_state")) == 0 && failed(diags, title, m.request().Validate()) {
		return
	}
	if req.State.Raw.IsNull() {
		stays, readDiags := req.Private.GetKey(ctx, staysKey)
		diags.Append(readDiags...)
		failed(diags, title, r.planCreate(ctx, &m, string(stays) == "true", diags))
		diags.Append(resp.Plan.Set(ctx, &m)...)
		return
	}
	if diags.Append(req.State.Get(ctx, &prior)...); diags.HasError() {
		return
	}
	causes := m.replaces(&prior, unknown)
	diags.Append(resp.Private.SetKey(ctx, staysKey, fmt.Append(nil, len(causes) == 0))...)
	applied := storedOf(prior.Stored).Settings
	switch {
	case len(causes) > 0:
		// Terraform heeds only those whose values change.
		for _, name := range causes {
			resp.RequiresReplace.Append(path.Root(name))
		}
		if next := r.backend.settings; next != nil && dropsSettings(recordedSettings(applied), *next) {
			diags.AddWarning("The secret keeps what the provider has lost",
				"The provider has lost a tag, a replica or its KMS key. A replacement cannot see what the secret had before, so take that off by other means.")
		}
		m.blur()
	case req.Plan.Raw.Equal(req.State.Raw) && prior.InSync.ValueBool() && (!r.backend.ready() || settingsValue(r.backend.settings).Equal(applied)):
		return
	default:
		m.keep(&prior)
	}
	diags.Append(resp.Plan.Set(ctx, &m)...)
}

// planCreate foresees only the secret's address: whether the stored certificate
// is kept depends on the time of the apply.
func (r *certificateResource) planCreate(ctx context.Context, m *certificateModel, stays bool, diags *diag.Diagnostics) error {
	m.blur()
	if stays {
		return identity.Refuse("generation", "Replacing does not reissue",
			"This certificate is to be replaced, by -replace or replace_triggered_by, but is not due and would stay the same. For a new certificate and key, set generation = %d. To follow the CA, set ca_generation. Then drop the request to replace.",
			intOf(m.Generation)+1)
	}
	if !r.backend.ready() || m.Cluster.IsUnknown() || m.Name.IsUnknown() || m.CA.IsUnknown() {
		return nil
	}
	l, err := r.backend.ledger(m.Cluster.ValueString())
	if err != nil {
		return err
	}
	request := m.request()
	stored, err := l.PlanCertificate(ctx, request)
	if stored.ARN != "" {
		m.SecretARN = types.StringValue(stored.ARN)
	}
	if stored.Record != nil && !m.CommonName.IsUnknown() {
		warn(diags, request.AdviseOverwriting(stored.Record)...)
	}
	return err
}

// replaces returns the attributes that call for another certificate than prior's.
func (m *certificateModel) replaces(prior *certificateModel, unknown []string) []string {
	var causes []string
	if !prior.Due.IsNull() {
		causes = append(causes, "due")
	}
	if m.CAGeneration.IsUnknown() || !m.CAGeneration.Equal(prior.CAGeneration) && intOf(m.CAGeneration) > intOf(prior.IssuerGeneration) {
		causes = append(causes, "ca_generation")
	}
	if len(without(unknown, certifiedArguments...)) < len(unknown) || !m.request().SameCertificate(prior.request()) {
		causes = append(causes, certifiedArguments...)
	}
	return causes
}

// keep plans an update in place, which never changes the certificate.
func (m *certificateModel) keep(prior *certificateModel) {
	m.blur()
	m.Certificate, m.ExpiresAt, m.IssuerGeneration = prior.Certificate, prior.ExpiresAt, prior.IssuerGeneration
	if m.RenewBetween.Equal(prior.RenewBetween) {
		m.RenewAt = prior.RenewAt
	}
	if prior.InSync.ValueBool() {
		m.SecretARN = prior.SecretARN
	}
	if m.KeepKeys.ValueBool() && !prior.Key.IsNull() {
		m.Key = prior.Key
	}
}
