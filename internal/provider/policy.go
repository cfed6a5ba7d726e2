package provider

import (
	"cmp"
	"context"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/launch"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/open"
)

// policyDataSource renders the policy of a role that runs Terraform. It never opens the store.
type policyDataSource struct{ backend *backend }

type policyModel struct {
	Cluster        types.String `tfsdk:"cluster"`
	Access         types.String `tfsdk:"access"`
	PlanReadsKeys  types.Bool   `tfsdk:"plan_reads_keys"`
	Purge          types.Bool   `tfsdk:"purge"`
	Region         types.String `tfsdk:"region"`
	AccountID      types.String `tfsdk:"account_id"`
	KMSKeyID       types.String `tfsdk:"kms_key_id"`
	OtherKMSKeyIDs types.List   `tfsdk:"other_kms_key_ids"`
	IssuerKMSKeyID types.String `tfsdk:"issuer_kms_key_id"`

	IAMPolicy   types.String `tfsdk:"iam_policy"`
	VaultPolicy types.String `tfsdk:"vault_policy"`
}

func (*policyDataSource) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_policy"
}

func (*policyDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	text := func(description string) schema.StringAttribute {
		return schema.StringAttribute{Optional: true, MarkdownDescription: description}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "The policy for a role that plans or applies one cluster's identity. It reads no store and calls no API. " +
			"It does not cover an `issuer` in Vault, the state's backend or a role to assume.",
		Attributes: map[string]schema.Attribute{
			"cluster": schema.StringAttribute{
				Required:            true,
				Validators:          []validator.String{validName("cluster")},
				MarkdownDescription: aboutCluster,
			},
			"access": schema.StringAttribute{
				Required:   true,
				Validators: []validator.String{oneOf(launch.Accesses())},
				MarkdownDescription: "`plan` sees versions and settings and reads only `trust` and `status`, which suits a provider with `plan_reads_keys = false`. " +
					"`apply` reads and writes everything, and deletes nothing.",
			},
			"plan_reads_keys": schema.BoolAttribute{
				Optional:            true,
				MarkdownDescription: "Lets a `plan` role read the keys too. Defaults to `false`, whatever the provider's setting is.",
			},
			"purge":             schema.BoolAttribute{Optional: true, MarkdownDescription: "Lets an `apply` role run `k3spki purge`, and undo it."},
			"region":            text("The region of the secrets. Defaults to the provider's `region`, then to a wildcard."),
			"account_id":        text(aboutAccountID),
			"kms_key_id":        text("The id, ARN or alias of the secrets' key. Defaults to the provider's."),
			"other_kms_key_ids": otherKeysArgument(),
			"issuer_kms_key_id": text("The `kms_key_id` of the CAs' `issuer`. A `plan` role may get its public key, and an `apply` role may sign with it too."),
			"iam_policy":        schema.StringAttribute{Computed: true, MarkdownDescription: "The IAM policy in JSON. On a Vault store it covers only `issuer_kms_key_id`, and is null without that."},
			"vault_policy":      schema.StringAttribute{Computed: true, MarkdownDescription: "The Vault policy in HCL. Null on any other store."},
		},
	}
}

const aboutAccountID = "The account that holds the secrets. Defaults to that of the provider's `assume_role`, then to a wildcard."

func otherKeysArgument() schema.ListAttribute {
	return schema.ListAttribute{
		Optional:            true,
		ElementType:         types.StringType,
		Validators:          []validator.List{listvalidator.NoNullValues()},
		MarkdownDescription: "Further KMS keys to allow. While `kms_key_id` changes, the policy needs both the old key and the new.",
	}
}

func (d *policyDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	const title = "Cannot render the policy"
	var m policyModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &m)...)
	if resp.Diagnostics.HasError() {
		return
	}
	err := m.render(d.backend.arguments, &resp.Diagnostics)
	if reportError(&resp.Diagnostics, title, refuseField(err, req.Config)) {
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, &m)...)
}

func (m *policyModel) render(from providerModel, diags *diag.Diagnostics) error {
	operator, err := m.operator(from, diags)
	if err != nil {
		return err
	}
	if _, isVault := open.Vault(from.storeAddress()); isVault {
		return m.renderOnVault(operator, from.storeAddress())
	}
	policy, err := operator.Policy()
	m.IAMPolicy = types.StringValue(policy)
	return err
}

func (m *policyModel) renderOnVault(operator launch.Operator, store string) error {
	policy, err := operator.VaultPolicy(store)
	if err != nil {
		return err
	}
	m.VaultPolicy = types.StringValue(policy)
	if operator.IssuerKeyID == "" {
		return nil
	}
	policy, err = operator.IssuerPolicy()
	m.IAMPolicy = types.StringValue(policy)
	return err
}

// operator takes what the data source leaves out from the provider.
func (m *policyModel) operator(from providerModel, diags *diag.Diagnostics) (launch.Operator, error) {
	replicas, replicasKnown := from.replicaRegions()
	regionKnown := !from.Region.IsUnknown() || !m.Region.IsNull()
	if from.Store.IsUnknown() || from.NamePrefix.IsUnknown() || !regionKnown || !replicasKnown {
		return launch.Operator{}, identity.Refuse("", "The store is not known yet",
			"The policy names the provider's store, name_prefix and regions, and one of them will be known only after apply. "+
				"Use a value that is known, or add what it depends on to this data source's depends_on.")
	}
	operator := launch.Operator{
		Cluster:        m.Cluster.ValueString(),
		Access:         launch.Access(m.Access.ValueString()),
		PlanReadsKeys:  m.PlanReadsKeys.ValueBool(),
		Purge:          m.Purge.ValueBool(),
		NamePrefix:     from.namePrefix(),
		Region:         cmp.Or(m.Region.ValueString(), from.Region.ValueString()),
		AccountID:      m.AccountID.ValueString(),
		ReplicaRegions: replicas,
		IssuerKeyID:    m.IssuerKMSKeyID.ValueString(),
	}
	if role := from.assumeRole(); role != nil {
		operator.AccountID = cmp.Or(operator.AccountID, accountOf(role.RoleARN))
	}
	key := cmp.Or(m.KMSKeyID.ValueString(), from.KMSKeyID.ValueString())
	if key == "" && from.KMSKeyID.IsUnknown() {
		key = launch.AnyKey
		diags.AddWarning("The KMS key is not known yet",
			"The policy allows any key for the cluster's secrets, and the next apply narrows that to the provider's. To narrow it at once, set kms_key_id here too.")
	}
	if key != "" {
		operator.KMSKeyIDs = []string{key}
	}
	operator.KMSKeyIDs = append(operator.KMSKeyIDs, stringsOf[string](m.OtherKMSKeyIDs.Elements())...)
	return operator, nil
}

// replicaRegions reports false if any of them is not known yet.
func (m providerModel) replicaRegions() (regions []string, known bool) {
	for _, region := range m.ReplicaRegions.Elements() {
		if region.IsUnknown() {
			return nil, false
		}
	}
	return stringsOf[string](m.ReplicaRegions.Elements()), !m.ReplicaRegions.IsUnknown()
}

// allowReplicas lets node read in the regions of the provider's replicas.
func allowReplicas(node *launch.Node, from providerModel) error {
	replicas, known := from.replicaRegions()
	if !known || len(replicas) == 0 {
		return identity.Refuse("read_replicas", "There are no replicas to read",
			"The provider's replica_regions is empty, or will be known only after apply. Give it known regions, or leave out read_replicas.")
	}
	node.ReplicaRegions = replicas
	return nil
}
