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
func waitForArgument() schema.ListAttribute {
	return schema.ListAttribute{
		Optional: true, ElementType: types.StringType,
		MarkdownDescription: "Values to wait for, usually the `stored.checksum` of resources in the same configuration. While one is unknown, the store is read only during the apply, after that resource has written.",
	}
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
				"since":      schema.StringAttribute{Computed: true, MarkdownDescription: "When it was stored (RFC 3339). The cluster took it some time later."},
			},
		}}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Reads a cluster's keys and tokens from the store without putting them in a plan or in state. It never reads the root keys. What the cluster has no secret for is null.",
		Attributes: map[string]schema.Attribute{
			"cluster":  schema.StringAttribute{Required: true, Validators: []validator.String{validName("cluster")}, MarkdownDescription: aboutCluster},
			"wait_for": waitForArgument(),
			"files": schema.MapAttribute{
				Computed: true, Sensitive: true, ElementType: types.StringType,
				MarkdownDescription: "The CA bundles, signing keys and service keys, by their paths under the distribution's tls directory.",
			},
			"server_token":         secret("The servers' password."),
			"secure_server_token":  secret("The servers' password in K10 form. It is null on k0s; see the function `k0s_join_token`."),
			"server_token_history": history("Every server password, oldest first. An etcd snapshot opens only with the password of its day."),
			"agent_token":          secret("The agents' password."),
			"secure_agent_token":   secret("The agents' password in K10 form. It is null on k0s."),
			"agent_token_history":  history("Every agent password, oldest first."),
		},
	}
}

func (e *secretsEphemeral) Open(ctx context.Context, req ephemeral.OpenRequest, resp *ephemeral.OpenResponse) {
	var m secretsModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	if !failed(&resp.Diagnostics, "Cannot read the cluster's secrets", e.read(ctx, &m)) {
		resp.Diagnostics.Append(resp.Result.Set(ctx, &m)...)
	}
}

func (e *secretsEphemeral) read(ctx context.Context, m *secretsModel) error {
	l, err := e.backend.ledger(m.Cluster.ValueString())
	if err != nil {
		return err
	}
	var (
		ca            *identity.CA
		keys          *identity.ServiceKeys
		server, agent *identity.Token
		group         errgroup.Group
	)
	group.Go(readIfStored(ctx, l, identity.KindCA, &ca))
	group.Go(readIfStored(ctx, l, identity.KindServiceKeys, &keys))
	group.Go(readIfStored(ctx, l, identity.KindServerToken, &server))
	group.Go(readIfStored(ctx, l, identity.KindAgentToken, &agent))
	if err := group.Wait(); err != nil {
		return err
	}
	if ca == nil && keys == nil && server == nil && agent == nil {
		return identity.Refuse("cluster", "No such cluster",
			"The store has no secrets for cluster %q. Check the name, the store and the region. If this apply creates the cluster, put its resources' stored.checksum in wait_for.", l.Cluster)
	}

	var files []distro.File
	distribution := identity.K3s
	if ca != nil {
		files, distribution = specs.CAFiles(ca), ca.Distribution
	}
	if keys != nil {
		more, err := specs.ServiceKeyFiles(distribution, keys)
		if err != nil {
			return err
		}
		files = append(files, more...)
	}
	if files != nil {
		m.Files = filesValue(files)
	}
	m.ServerToken, m.SecureServerToken, m.ServerTokenHistory = tokenValues(server, ca)
	m.AgentToken, m.SecureAgentToken, m.AgentTokenHistory = tokenValues(agent, ca)
	return nil
}

// readIfStored returns a task that leaves into alone if the secret is absent.
func readIfStored[R identity.Record](ctx context.Context, l *ledger.Ledger, kind identity.Kind, into *R) func() error {
	return func() (err error) {
		if *into, err = ledger.Read[R](ctx, l, kind); errors.Is(err, store.ErrNotFound) {
			return nil
		}
		return err
	}
}

func tokenValues(token *identity.Token, ca *identity.CA) (current, secure types.String, history []passwordModel) {
	if token == nil {
		return current, secure, nil
	}
	if ca != nil && ca.Distribution != identity.K0s {
		secure = types.StringValue(token.Secure(ca.CAHash).Reveal())
	}
	for i, password := range token.Passwords {
		history = append(history, passwordModel{intValue(i + 1), types.StringValue(password.Text.Reveal()), timeValue(password.Since)})
	}
	return types.StringValue(token.Current().Reveal()), secure, history
}
