package provider

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// kubeconfigEphemeral signs a client certificate with the stored client CA.
type kubeconfigEphemeral struct{ backend *backend }

type kubeconfigModel struct {
	Cluster  types.String `tfsdk:"cluster"`
	Server   types.String `tfsdk:"server"`
	User     types.String `tfsdk:"user"`
	Groups   types.List   `tfsdk:"groups"`
	Validity types.String `tfsdk:"validity"`
	WaitFor  types.List   `tfsdk:"wait_for"`

	IncludeRetired types.Bool `tfsdk:"include_retired"`

	Kubeconfig  types.String `tfsdk:"kubeconfig"`
	Host        types.String `tfsdk:"host"`
	ServerCA    types.String `tfsdk:"cluster_ca_certificate"`
	Certificate types.String `tfsdk:"client_certificate"`
	Key         types.String `tfsdk:"client_key"`
	ExpiresAt   types.String `tfsdk:"expires_at"`
}

func (*kubeconfigEphemeral) Metadata(_ context.Context, req ephemeral.MetadataRequest, resp *ephemeral.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_kubeconfig"
}

func (*kubeconfigEphemeral) Schema(_ context.Context, _ ephemeral.SchemaRequest, resp *ephemeral.SchemaResponse) {
	optional := func(description string, valid validator.String) schema.StringAttribute {
		return schema.StringAttribute{Optional: true, Validators: []validator.String{valid}, MarkdownDescription: description}
	}
	public := func(description string) schema.StringAttribute {
		return schema.StringAttribute{Computed: true, MarkdownDescription: description}
	}
	secret := func(description string) schema.StringAttribute {
		return schema.StringAttribute{Computed: true, Sensitive: true, MarkdownDescription: description}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Short-lived credentials for a cluster's API server, signed with the stored client CA and kept out of plan and state. " +
			"The cluster is not contacted, so they can be made before it first boots, and they work at every moment of a rotation. " +
			"The exceptions are roots that needed `allow_outage`, and a cluster that still runs a root that you have retired.",
		Attributes: map[string]schema.Attribute{
			"cluster": schema.StringAttribute{
				Required:            true,
				Validators:          []validator.String{validName("cluster")},
				MarkdownDescription: aboutCluster,
			},
			"server": optional("The API server's URL. Defaults to `"+identity.DefaultServer+"`.", checks("server URL", identity.ValidateServer)),
			"user":   optional("The user's name. Defaults to `"+identity.AdminUser+"`.", validSubjectPart()),
			"groups": schema.ListAttribute{
				Optional:            true,
				ElementType:         types.StringType,
				Validators:          []validator.List{listvalidator.NoNullValues(), listvalidator.ValueStringsAre(validSubjectPart())},
				MarkdownDescription: "The user's groups. Defaults to none, or to `" + identity.AdminGroup + "` if `user` is not set either.",
			},
			"validity": optional("How long the credentials last, from `1m` to `30d`. They must outlast the apply, and cannot be revoked. Defaults to `1h`.", validDuration()),
			"wait_for": waitForArgument("Values to wait for, usually a local value that holds the `stored.lineage` of a `k3spki_cluster_ca` in the same configuration. " +
				"That is unknown only before the first apply. `stored.checksum`, and on OpenTofu any direct reference to the CA, " +
				"would leave the kubernetes provider without credentials in the plan of a rotation."),
			"include_retired": schema.BoolAttribute{
				Optional:            true,
				MarkdownDescription: "Also trusts the retired roots, to reach a cluster that has not left them yet. " + aboutIncludeRetired,
			},

			"kubeconfig": secret("A whole kubeconfig."),
			"host": public("The API server's URL. " +
				"This, `cluster_ca_certificate`, `client_certificate` and `client_key` have the names of the kubernetes and helm providers' arguments."),
			"cluster_ca_certificate": public("The bundle to verify the server with, in PEM."),
			"client_certificate":     public("The user's certificate and its intermediates, in PEM."),
			"client_key":             secret("The user's private key, in PEM."),
			"expires_at":             public("When the certificate expires (RFC 3339)."),
		},
	}
}

func (e *kubeconfigEphemeral) Open(ctx context.Context, req ephemeral.OpenRequest, resp *ephemeral.OpenResponse) {
	var m kubeconfigModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &m)...)
	if resp.Diagnostics.HasError() {
		return
	}
	err := e.sign(ctx, &m)
	if reportError(&resp.Diagnostics, "Cannot make the kubeconfig", err) {
		return
	}
	resp.Diagnostics.Append(resp.Result.Set(ctx, &m)...)
}

func (e *kubeconfigEphemeral) sign(ctx context.Context, m *kubeconfigModel) error {
	l, err := e.backend.ledger(m.Cluster.ValueString())
	if err != nil {
		return err
	}
	var ca *identity.CA
	if err := readIfStored(ctx, l, identity.KindCA, &ca); err != nil {
		return err
	}
	if ca == nil {
		return identity.Refuse("cluster", "No such cluster",
			"The store has no CA for cluster %q. Check the name, the store and the region. "+
				"If this apply creates the CA, put its stored.lineage in a local value, and that in wait_for.",
			l.Cluster)
	}
	credential, err := ca.Credential(m.request(), time.Now())
	if err != nil {
		return err
	}
	kubeconfig, err := distro.Kubeconfig(credential)
	if err != nil {
		return err
	}
	m.Kubeconfig = types.StringValue(kubeconfig.Reveal())
	m.Host = types.StringValue(credential.Server)
	m.ServerCA = types.StringValue(credential.ServerCA)
	m.Certificate = types.StringValue(credential.Certificate)
	m.Key = types.StringValue(credential.Key.Reveal())
	m.ExpiresAt = timeValue(credential.ExpiresAt)
	return nil
}

func (m *kubeconfigModel) request() identity.CredentialRequest {
	request := identity.CredentialRequest{
		Server:   m.Server.ValueString(),
		User:     m.User.ValueString(),
		Validity: durationOf(m.Validity),

		IncludeRetired: m.IncludeRetired.ValueBool(),
	}
	if !m.Groups.IsNull() {
		// An empty list must not become nil, which asks for the default groups.
		request.Groups = append([]string{}, stringsOf[string](m.Groups.Elements())...)
	}
	return request.WithDefaults()
}
