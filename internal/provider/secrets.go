package provider

import (
	"context"
	"errors"

	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"golang.org/x/sync/errgroup"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/specs"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// secretsEphemeral reads a cluster's keys and tokens from the store.
type secretsEphemeral struct{ backend *backend }

type secretsModel struct {
	Cluster            types.String    `tfsdk:"cluster"`
	WaitFor            types.List      `tfsdk:"wait_for"`
	Files              types.Map       `tfsdk:"files"`
	ServerToken        types.String    `tfsdk:"server_token"`
	SecureServerToken  types.String    `tfsdk:"secure_server_token"`
	ServerTokenHistory []passwordModel `tfsdk:"server_token_history"`
	AgentToken         types.String    `tfsdk:"agent_token"`
	SecureAgentToken   types.String    `tfsdk:"secure_agent_token"`
	AgentTokenHistory  []passwordModel `tfsdk:"agent_token_history"`
}

type passwordModel struct {
	Generation types.Int64  `tfsdk:"generation"`
	Token      types.String `tfsdk:"token"`
	Since      types.String `tfsdk:"since"`
}

func (*secretsEphemeral) Metadata(_ context.Context, req ephemeral.MetadataRequest, resp *ephemeral.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_secrets"
}

// waitForArgument lets an ephemeral resource be used in the apply that makes what it reads.
func waitForArgument(description string) schema.ListAttribute {
	return schema.ListAttribute{Optional: true, ElementType: types.StringType, MarkdownDescription: description}
}

func (*secretsEphemeral) Schema(_ context.Context, _ ephemeral.SchemaRequest, resp *ephemeral.SchemaResponse) {
	secret := func(description string) schema.StringAttribute {
		return schema.StringAttribute{Computed: true, Sensitive: true, MarkdownDescription: description}
	}
	history := func(description string) schema.ListNestedAttribute {
		return schema.ListNestedAttribute{Computed: true, MarkdownDescription: description, NestedObject: schema.NestedAttributeObject{
			Attributes: map[string]schema.Attribute{
				"generation": schema.Int64Attribute{Computed: true, MarkdownDescription: "The password's generation."},
				"token":      secret("The password."),
				"since":      schema.StringAttribute{Computed: true, MarkdownDescription: "When it was stored (RFC 3339). The cluster started to use it some time later."},
			},
		}}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Reads a cluster's keys and tokens from the store without putting them in a plan or in state. " +
			"It never reads the root keys. An attribute is null if the cluster has no secret for it.",
		Attributes: map[string]schema.Attribute{
			"cluster": schema.StringAttribute{
				Required:            true,
				Validators:          []validator.String{validName("cluster")},
				MarkdownDescription: aboutCluster,
			},
			"wait_for": waitForArgument("Values to wait for, usually the `stored.checksum` of resources in the same configuration. " +
				"While one is unknown, the store is read only during the apply, after that resource has written."),
			"files": schema.MapAttribute{
				Computed:            true,
				Sensitive:           true,
				ElementType:         types.StringType,
				MarkdownDescription: "The CA bundles, signing keys and service keys, by their paths under the distribution's tls directory.",
			},
			"server_token":         secret("The servers' password."),
			"secure_server_token":  secret("The servers' password in K10 form. It is null on k0s; see the function `k0s_join_token`."),
			"server_token_history": history("Every server password, oldest first. An etcd snapshot can be restored only with the password that was in use when it was taken."),
			"agent_token":          secret("The agents' password."),
			"secure_agent_token":   secret("The agents' password in K10 form. It is null on k0s."),
			"agent_token_history":  history("Every agent password, oldest first."),
		},
	}
}

func (e *secretsEphemeral) Open(ctx context.Context, req ephemeral.OpenRequest, resp *ephemeral.OpenResponse) {
	var m secretsModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &m)...)
	if resp.Diagnostics.HasError() {
		return
	}
	err := e.read(ctx, &m)
	if reportError(&resp.Diagnostics, "Cannot read the cluster's secrets", err) {
		return
	}
	resp.Diagnostics.Append(resp.Result.Set(ctx, &m)...)
}

func (e *secretsEphemeral) read(ctx context.Context, m *secretsModel) error {
	l, err := e.backend.ledger(m.Cluster.ValueString())
	if err != nil {
		return err
	}
	records, err := readClusterRecords(ctx, l)
	if err != nil {
		return err
	}
	if records == (clusterRecords{}) {
		return identity.Refuse("cluster", "No such cluster",
			"The store has no secrets for cluster %q. Check the name, the store and the region. "+
				"If this apply creates the cluster, put its resources' stored.checksum in wait_for.",
			l.Cluster)
	}
	files, err := records.files()
	if err != nil {
		return err
	}
	if files != nil {
		m.Files = filesValue(files)
	}
	m.ServerToken, m.SecureServerToken, m.ServerTokenHistory = tokenValues(records.serverToken, records.ca)
	m.AgentToken, m.SecureAgentToken, m.AgentTokenHistory = tokenValues(records.agentToken, records.ca)
	return nil
}

// clusterRecords is what a server reads. A field is nil if its secret is absent.
type clusterRecords struct {
	ca          *identity.CA
	serviceKeys *identity.ServiceKeys
	serverToken *identity.Token
	agentToken  *identity.Token
}

// readClusterRecords reads the four secrets at once.
func readClusterRecords(ctx context.Context, l *ledger.Ledger) (clusterRecords, error) {
	var records clusterRecords
	var group errgroup.Group
	group.Go(func() error { return readIfStored(ctx, l, identity.KindCA, &records.ca) })
	group.Go(func() error { return readIfStored(ctx, l, identity.KindServiceKeys, &records.serviceKeys) })
	group.Go(func() error { return readIfStored(ctx, l, identity.KindServerToken, &records.serverToken) })
	group.Go(func() error { return readIfStored(ctx, l, identity.KindAgentToken, &records.agentToken) })
	err := group.Wait()
	return records, err
}

// readIfStored leaves into unchanged if the secret is absent.
func readIfStored[R identity.Record](ctx context.Context, l *ledger.Ledger, kind identity.Kind, into *R) error {
	record, err := ledger.Read[R](ctx, l, kind)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	*into = record
	return nil
}

func (r clusterRecords) files() ([]distro.File, error) {
	var files []distro.File
	distribution := identity.DefaultDistribution
	if r.ca != nil {
		distribution = r.ca.Distribution
		files = specs.CAFiles(r.ca)
	}
	if r.serviceKeys == nil {
		return files, nil
	}
	keyFiles, err := specs.ServiceKeyFiles(distribution, r.serviceKeys)
	if err != nil {
		return nil, err
	}
	return append(files, keyFiles...), nil
}

// tokenValues returns nulls for a token that is nil.
func tokenValues(token *identity.Token, ca *identity.CA) (current, secure types.String, history []passwordModel) {
	if token == nil {
		return types.StringNull(), types.StringNull(), nil
	}
	current = types.StringValue(token.Current().Reveal())
	secure = types.StringNull()
	if ca != nil && !hasOwnTokenFormat(ca.Distribution) {
		secure = types.StringValue(token.Secure(ca.CAHash).Reveal())
	}
	for i, password := range token.Passwords {
		history = append(history, passwordModel{
			Generation: intValue(token.Oldest() + i),
			Token:      types.StringValue(password.Text.Reveal()),
			Since:      timeValue(password.Since),
		})
	}
	return current, secure, history
}

// hasOwnTokenFormat reports whether nodes join with a token that is not in K10 form.
func hasOwnTokenFormat(distribution identity.Distribution) bool {
	shape := distribution.Shape()
	return shape.Kubernetes && !shape.Tokens
}
