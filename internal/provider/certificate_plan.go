package provider

import (
	"context"
	"slices"
	"strconv"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// staysKey is a key of private state. It tells the second call of a replacement's
// plan that the first call found no reason to replace the certificate.
const staysKey = "stays"

// certifiedArguments are the arguments that go into a certificate or choose its secret.
var certifiedArguments = []string{
	"cluster", "name", "generation", "ca", "common_name", "organizations", "dns_names", "ip_addresses", "usages", "algorithm", "validity",
}

const certificatePlanErrorTitle = "Cannot plan the certificate"

func (r *certificateResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	diags := &resp.Diagnostics
	if req.Plan.Raw.IsNull() {
		return
	}
	var plan certificateModel
	diags.Append(req.Plan.Get(ctx, &plan)...)
	if diags.HasError() {
		return
	}
	unknown := unknownArguments(req.Config.Raw)
	canValidate := len(without(unknown, "ca_generation", "keep_keys_in_state")) == 0
	if canValidate {
		err := plan.request().Validate()
		if reportError(diags, certificatePlanErrorTitle, err) {
			return
		}
	}
	if req.State.Raw.IsNull() {
		r.planWithoutState(ctx, &plan, req, resp)
	} else {
		r.planWithState(ctx, &plan, unknown, req, resp)
	}
}

// planWithoutState handles a first create, and the second call of a replacement.
func (r *certificateResource) planWithoutState(ctx context.Context, plan *certificateModel, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	stays, diags := req.Private.GetKey(ctx, staysKey)
	resp.Diagnostics.Append(diags...)
	err := r.planCreate(ctx, plan, string(stays) == "true", &resp.Diagnostics)
	reportError(&resp.Diagnostics, certificatePlanErrorTitle, err)
	resp.Diagnostics.Append(resp.Plan.Set(ctx, plan)...)
}

// planWithState chooses between a replacement, an update and no change.
func (r *certificateResource) planWithState(ctx context.Context, plan *certificateModel, unknown []string, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	diags := &resp.Diagnostics
	var prior certificateModel
	diags.Append(req.State.Get(ctx, &prior)...)
	if diags.HasError() {
		return
	}
	causes := plan.replacementCauses(&prior, unknown)
	stays := len(causes) == 0
	diags.Append(resp.Private.SetKey(ctx, staysKey, []byte(strconv.FormatBool(stays)))...)
	applied := prior.appliedSettings()

	if stays {
		nothingToDo := req.Plan.Raw.Equal(req.State.Raw) && prior.InSync.ValueBool() && !r.backend.settingsChanged(applied)
		if nothingToDo {
			return
		}
		plan.keepCertificate(&prior)
		diags.Append(resp.Plan.Set(ctx, plan)...)
		return
	}

	// Terraform ignores each of these paths whose value does not change.
	for _, name := range causes {
		resp.RequiresReplace.Append(path.Root(name))
	}
	if r.backend.settingsRemoved(applied) {
		diags.AddWarning("The secret keeps what the provider has lost",
			"A tag, a replica or the KMS key was removed from the provider. "+
				"A replacement cannot see what the secret had before, so remove it from the secret by other means.")
	}
	plan.markResultsUnknown()
	diags.Append(resp.Plan.Set(ctx, plan)...)
}

// planCreate can know only the secret's address. Whether the stored certificate
// is kept depends on the time of the apply.
func (r *certificateResource) planCreate(ctx context.Context, plan *certificateModel, stays bool, diags *diag.Diagnostics) error {
	plan.markResultsUnknown()
	if stays {
		return identity.Refuse("generation", "Replacing does not reissue",
			"This certificate is to be replaced, by -replace or replace_triggered_by, but is not due and would stay the same. "+
				"For a new certificate and key, set generation = %d. To follow the CA, set ca_generation. Then drop the request to replace.",
			intOf(plan.Generation)+1)
	}
	secretIsKnown := r.backend.ready() && !plan.Cluster.IsUnknown() && !plan.Name.IsUnknown()
	if !secretIsKnown || plan.CA.IsUnknown() {
		return nil
	}
	l, err := r.backend.ledger(plan.Cluster.ValueString())
	if err != nil {
		return err
	}
	request := plan.request()
	stored, err := l.PlanCertificate(ctx, request)
	if err != nil {
		return err
	}
	if stored.ARN != "" {
		plan.SecretARN = types.StringValue(stored.ARN)
	}
	if stored.Record != nil && !plan.CommonName.IsUnknown() {
		warn(diags, request.AdviseOverwriting(stored.Record)...)
	}
	return nil
}

// replacementCauses names the attributes that call for another certificate than prior's.
func (m *certificateModel) replacementCauses(prior *certificateModel, unknown []string) []string {
	var causes []string
	if !prior.Due.IsNull() {
		causes = append(causes, "due")
	}
	caGenerationChanged := !m.CAGeneration.Equal(prior.CAGeneration)
	caIsNewer := intOf(m.CAGeneration) > intOf(prior.IssuerGeneration)
	if m.CAGeneration.IsUnknown() || (caGenerationChanged && caIsNewer) {
		causes = append(causes, "ca_generation")
	}
	contentUnknown := slices.ContainsFunc(unknown, func(name string) bool { return slices.Contains(certifiedArguments, name) })
	if contentUnknown || !m.request().SameCertificate(prior.request()) {
		causes = append(causes, certifiedArguments...)
	}
	return causes
}

// keepCertificate plans an update in place, which never changes the certificate.
func (m *certificateModel) keepCertificate(prior *certificateModel) {
	m.markResultsUnknown()
	m.Certificate = prior.Certificate
	m.ExpiresAt = prior.ExpiresAt
	m.IssuerGeneration = prior.IssuerGeneration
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
