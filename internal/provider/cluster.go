package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// clusterDataSource reads a cluster's trust record.
type clusterDataSource struct{ backend *backend }

type clusterModel struct {
	trustModel

	Cluster    types.String `tfsdk:"cluster"`
	Generation types.Int64  `tfsdk:"generation"`
	Bundles    types.Map    `tfsdk:"bundles"`

	IncludeRetired types.Bool `tfsdk:"include_retired"`
}

func (*clusterDataSource) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_cluster"
}

func (*clusterDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "The public parts of a cluster's CAs, for use in other configurations. It reads only the `trust` secret, which holds no key.",
		Attributes: map[string]schema.Attribute{
			"cluster": schema.StringAttribute{
				Required:            true,
				Validators:          []validator.String{validName("cluster")},
				MarkdownDescription: aboutCluster,
			},
			"include_retired": schema.BoolAttribute{
				Optional:            true,
				MarkdownDescription: "Adds the retired roots to `certificate_authority_data` and `bundles`, for a cluster that has not left them yet. " + aboutIncludeRetired,
			},
			"distribution":               schema.StringAttribute{Computed: true, MarkdownDescription: "The distribution that the CAs are for."},
			"generation":                 schema.Int64Attribute{Computed: true, MarkdownDescription: "The CAs' generation."},
			"root_generation":            schema.Int64Attribute{Computed: true, MarkdownDescription: "The generation in which the roots were made."},
			"retire_before":              schema.Int64Attribute{Computed: true, MarkdownDescription: "The lowest generation that is still trusted."},
			"ca_hash":                    schema.StringAttribute{Computed: true, MarkdownDescription: aboutCAHash},
			"certificate_authority_data": schema.StringAttribute{Computed: true, MarkdownDescription: aboutCAData},
			"expires_at":                 schema.StringAttribute{Computed: true, MarkdownDescription: aboutExpiry},
			"fingerprints":               schema.MapAttribute{Computed: true, ElementType: types.StringType, MarkdownDescription: aboutFingerprints},
			"bundles":                    schema.MapAttribute{Computed: true, ElementType: types.StringType, MarkdownDescription: "Each CA's certificates in PEM, by the CA's name."},
		},
	}
}

func (d *clusterDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	const title = "Cannot read the cluster"
	var m clusterModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &m)...)
	if resp.Diagnostics.HasError() {
		return
	}
	l, err := d.backend.ledger(m.Cluster.ValueString())
	if reportError(&resp.Diagnostics, title, err) {
		return
	}
	trust, err := l.Trust(ctx)
	if reportError(&resp.Diagnostics, title, err) {
		return
	}
	if m.IncludeRetired.ValueBool() {
		trust = trust.WithRetired()
	}
	m.trustModel = newTrustModel(trust)
	m.Generation = intValue(trust.Generation)
	m.Bundles = mapValue(trust.Bundles)
	resp.Diagnostics.Append(resp.State.Set(ctx, &m)...)
}
