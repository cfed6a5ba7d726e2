// Package provider is the Terraform face of k3spki: schemas, plans and
// diagnostics. The rules are in packages identity and ledger.
package provider

import (
	"cmp"
	"context"
	"log/slog"
	"os"

	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/function"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-framework/types/basetypes"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/open"
)

type k3spkiProvider struct {
	version string
	backend *backend
}

var (
	_ provider.ProviderWithEphemeralResources = (*k3spkiProvider)(nil)
	_ provider.ProviderWithFunctions          = (*k3spkiProvider)(nil)
)

func (p *k3spkiProvider) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		func() resource.Resource { return newClusterCA(p.backend) },
		func() resource.Resource { return newServiceKeys(p.backend) },
		func() resource.Resource { return newToken(p.backend, identity.KindServerToken) },
		func() resource.Resource { return newToken(p.backend, identity.KindAgentToken) },
		func() resource.Resource { return &certificateResource{p.backend} },
	}
}

func (p *k3spkiProvider) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{
		func() datasource.DataSource { return &clusterDataSource{p.backend} },
		func() datasource.DataSource { return &nodeDataSource{p.backend} },
	}
}

func (p *k3spkiProvider) EphemeralResources(context.Context) []func() ephemeral.EphemeralResource {
	return []func() ephemeral.EphemeralResource{
		func() ephemeral.EphemeralResource { return &secretsEphemeral{p.backend} },
		func() ephemeral.EphemeralResource { return &kubeconfigEphemeral{p.backend} },
	}
}

func (*k3spkiProvider) Functions(context.Context) []func() function.Function {
	return []func() function.Function{
		func() function.Function { return caHashFunction{} },
		func() function.Function { return k0sJoinTokenFunction{} },
		func() function.Function { return k0sTokenManifestFunction{} },
	}
}

func (p *k3spkiProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName, resp.Version = "k3spki", p.version
}

func (*k3spkiProvider) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	text := func(description string, validators ...validator.String) schema.StringAttribute {
		return schema.StringAttribute{Optional: true, MarkdownDescription: description, Validators: validators}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Keeps a cluster's CAs, service keys and tokens in state and in a store that its nodes read.",
		Attributes: map[string]schema.Attribute{
			"store": text("`secretsmanager` for AWS Secrets Manager, or `file:PATH` for a directory. Defaults to `K3SPKI_STORE`, then to `secretsmanager`.",
				parses("store", open.Directory)),
			"name_prefix": text("What comes before `/<cluster>/` in every secret's name. Defaults to `K3SPKI_NAME_PREFIX`, then to `k3spki`.",
				checks("name prefix", store.CheckName)),
			"region":     text("The AWS region. Defaults to that of AWS's usual environment variables and files."),
			"profile":    text("The profile in AWS's shared configuration and credentials files."),
			"kms_key_id": text("The id, ARN or alias of the KMS key that encrypts the secrets. Defaults to the account's `aws/secretsmanager` key."),
			"move_from": text("The location that identities are to be copied from, as in a resource's `stored.location`. " +
				"Without it, a store other than the one in state is an error. The copy is made from state, and the old secrets stay. Remove it after the move."),
			"tags": schema.MapAttribute{
				Optional: true, ElementType: types.StringType, Validators: []validator.Map{mapvalidator.NoNullValues()},
				MarkdownDescription: "Tags for every secret. Tags that were set by other means stay.",
			},
			"replica_regions": schema.SetAttribute{
				Optional: true, ElementType: types.StringType, Validators: []validator.Set{setvalidator.NoNullValues()},
				MarkdownDescription: "Regions to replicate every secret to, each under its own default key.",
			},
		},
		Blocks: map[string]schema.Block{
			"assume_role": schema.SingleNestedBlock{
				MarkdownDescription: "An IAM role to take on with the credentials that were found.",
				Attributes: map[string]schema.Attribute{
					"role_arn":     text("The role's ARN. The block needs it."),
					"session_name": text("The session's name. Defaults to `k3spki`."),
					"external_id":  text("The external id that the role's trust policy asks for."),
					"duration":     text("The session's length, from `15m` (the default) to `12h`.", validDuration()),
				},
			},
		},
	}
}

type providerModel struct {
	Store          types.String `tfsdk:"store"`
	NamePrefix     types.String `tfsdk:"name_prefix"`
	Region         types.String `tfsdk:"region"`
	Profile        types.String `tfsdk:"profile"`
	AssumeRole     types.Object `tfsdk:"assume_role"`
	MoveFrom       types.String `tfsdk:"move_from"`
	KMSKeyID       types.String `tfsdk:"kms_key_id"`
	Tags           types.Map    `tfsdk:"tags"`
	ReplicaRegions types.Set    `tfsdk:"replica_regions"`
}

type assumeRoleModel struct {
	RoleARN     types.String `tfsdk:"role_arn"`
	SessionName types.String `tfsdk:"session_name"`
	ExternalID  types.String `tfsdk:"external_id"`
	Duration    types.String `tfsdk:"duration"`
}

func (p *k3spkiProvider) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	var m providerModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	b := p.backend
	b.arguments, b.absences = m, &ledger.Absences{}
	b.store, b.settings, b.moveFrom = nil, nil, m.MoveFrom.ValueString()

	// A KMS key or a tag made in the same apply does not keep a plan from reading the store.
	unknown := unknownArguments(req.Config.Raw)
	if b.unknown = without(unknown, "kms_key_id", "tags", "replica_regions"); len(b.unknown) > 0 {
		if req.ClientCapabilities.DeferralAllowed {
			resp.Deferred = &provider.Deferred{Reason: provider.DeferredReasonProviderConfigUnknown}
		}
		return
	}
	config := open.Config{
		Spec:    cmp.Or(m.Store.ValueString(), os.Getenv("K3SPKI_STORE")),
		Prefix:  cmp.Or(m.NamePrefix.ValueString(), os.Getenv("K3SPKI_NAME_PREFIX")),
		Region:  m.Region.ValueString(),
		Profile: m.Profile.ValueString(),
		Logger:  slog.New(slog.NewTextHandler(logWriter{ctx}, nil)),
	}
	if len(unknown) == 0 {
		config.Settings = settingsOf(m.KMSKeyID, m.Tags, m.ReplicaRegions)
		b.settings = &config.Settings
	}
	if !m.AssumeRole.IsNull() {
		var role assumeRoleModel
		resp.Diagnostics.Append(m.AssumeRole.As(ctx, &role, basetypes.ObjectAsOptions{})...)
		duration, _ := pki.ParseDuration(role.Duration.ValueString()) // validated, and 0 if unset
		config.AssumeRole = &open.AssumeRole{
			RoleARN: role.RoleARN.ValueString(), SessionName: role.SessionName.ValueString(),
			ExternalID: role.ExternalID.ValueString(), Duration: duration,
		}
	}
	var err error
	b.store, err = open.Store(ctx, config)
	failed(&resp.Diagnostics, "Cannot open the store", err)
}
