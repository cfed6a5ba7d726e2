package provider

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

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

type nodeDataSource struct{ backend *backend }

type nodeModel struct {
	Cluster      types.String `tfsdk:"cluster"`
	Role         types.String `tfsdk:"role"`
	Distribution types.String `tfsdk:"distribution"`
	Format       types.String `tfsdk:"format"`
	JoinURL      types.String `tfsdk:"join_url"`
	ElectFounder types.Bool   `tfsdk:"elect_founder"`
	Certificates types.List   `tfsdk:"certificates"`
	Config       types.String `tfsdk:"config"`
	Service      types.String `tfsdk:"service"`
	InstallArgs  types.List   `tfsdk:"install_args"`
	Region       types.String `tfsdk:"region"`
	AccountID    types.String `tfsdk:"account_id"`
	KMSKeyID     types.String `tfsdk:"kms_key_id"`

	UserData  types.String `tfsdk:"user_data"`
	IAMPolicy types.String `tfsdk:"iam_policy"`
}

func (*nodeDataSource) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_node"
}

func (*nodeDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	text := func(description string, validators ...validator.String) schema.StringAttribute {
		return schema.StringAttribute{Optional: true, MarkdownDescription: description, Validators: validators}
	}
	list := func(description string) schema.ListAttribute {
		return schema.ListAttribute{Optional: true, ElementType: types.StringType, MarkdownDescription: description, Validators: []validator.List{listvalidator.NoNullValues()}}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "The user data and the IAM policy for a group of nodes. It reads no store and calls no AWS API, so neither holds a secret or changes with a rotation. " +
			"Give `cluster` a plain name: a reference to a resource that is being rotated puts the read off until apply, and the launch template then shows a change.",
		Attributes: map[string]schema.Attribute{
			"cluster": schema.StringAttribute{Required: true, Validators: []validator.String{validName("cluster")}, MarkdownDescription: aboutCluster},
			"role": schema.StringAttribute{
				Required: true, Validators: []validator.String{oneOf(identity.Roles())},
				MarkdownDescription: "`server` or `agent`; for standalone etcd, `etcd` or `etcd-client`.",
			},
			"distribution": text("`k3s`, `rke2`, `k3os`, `k0s` or `etcd`. Defaults to `k3s`, or to `etcd` for its two roles.", oneOf(identity.Distributions())),
			"format": text("`cloud-init` (the default), `shell`, or `k3os` (the default there, and the only one). "+
				"A shell script runs too late to hold back a service that the image has enabled, so use it only with images that have not.", oneOf(launch.Formats())),
			"join_url": text("The servers' address, such as `https://lb.example.com:6443`. RKE2's port is 9345. " +
				"Without it, founding and joining are left to your own configuration, but a k0s agent must have it."),
			"elect_founder": schema.BoolAttribute{
				Optional: true,
				MarkdownDescription: "Have the servers elect the one that creates the embedded etcd, while the others wait and join. It needs `join_url`, " +
					"and adds the `founder` secret to the policy. Leave it off with an external datastore.",
			},
			"certificates": list("For an `etcd-client`, the `name` of the `k3spki_certificate` that becomes its `node` pair, and optionally of a second for a `member` pair."),
			"config":       text("Settings of k3s or RKE2 in YAML, written to `config.yaml.d/50-user-data.yaml`. Tokens and passwords are refused, and so is `server` beside `join_url`."),
			"service":      text("The service that must wait for `install`. Defaults to the distribution's own for the role, and to none for an `etcd-client`."),
			"install_args": list("Further arguments of `k3spki install`, such as `[\"--data-dir\", \"/data/k3s\"]`. Each stays one word. A flag that this release of `install` lacks gives a warning."),
			"region":       text("The region that nodes read the secrets in. Defaults to the provider's `region`. With neither, a node uses its own and the policy has a wildcard."),
			"account_id":   text("The account that holds the secrets. Defaults to that of the provider's `assume_role`, then to a wildcard."),
			"kms_key_id":   text("The id, ARN or alias of the key that nodes may decrypt their secrets with. Defaults to the provider's."),
			"user_data": schema.StringAttribute{
				Computed:            true,
				MarkdownDescription: "Makes `k3spki install` a condition of every start of the service, starts it, and enables `k3spki sync --watch`. The image must have `k3spki` and the service.",
			},
			"iam_policy": schema.StringAttribute{Computed: true, MarkdownDescription: "A policy in JSON that allows this role's calls on this role's secrets, and no others."},
		},
	}
}

func (d *nodeDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	const title = "Cannot describe the node"
	var m nodeModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	node := m.node()
	if failed(&resp.Diagnostics, title, inherit(&node, d.backend.arguments, &resp.Diagnostics)) {
		return
	}
	userData, dataErr := node.UserData()
	policy, policyErr := node.Policy()
	err := cmp.Or(dataErr, policyErr)
	if field, ok := errors.AsType[launch.FieldError](err); ok {
		// The CLI quotes the line that a diagnostic points at, and these two are refused for holding secrets.
		argument := field.Field
		if _, own := attributesOf(req.Config.Raw)[argument]; !own || slices.Contains([]string{"config", "join_url"}, argument) {
			argument = ""
		}
		err = identity.Refuse(argument, "Unusable "+field.Field, "%s", sentence(field.Err))
	}
	if failed(&resp.Diagnostics, title, err) {
		return
	}
	warn(&resp.Diagnostics, node.Warnings()...)
	m.UserData, m.IAMPolicy = types.StringValue(userData), types.StringValue(policy)
	resp.Diagnostics.Append(resp.State.Set(ctx, &m)...)
}

func (m nodeModel) node() launch.Node {
	role, distribution := identity.Role(m.Role.ValueString()), identity.K3s
	if slices.Contains(identity.Etcd.Roles(), role) {
		distribution = identity.Etcd
	}
	return launch.Node{
		Cluster: m.Cluster.ValueString(), Role: role,
		Distribution: cmp.Or(identity.Distribution(m.Distribution.ValueString()), distribution),
		Format:       launch.Format(m.Format.ValueString()),
		JoinURL:      m.JoinURL.ValueString(), ElectFounder: m.ElectFounder.ValueBool(),
		Certificates: stringsOf[string](m.Certificates.Elements()), InstallArgs: stringsOf[string](m.InstallArgs.Elements()),
		Config: m.Config.ValueString(), Service: m.Service.ValueString(),
		Region: m.Region.ValueString(), AccountID: m.AccountID.ValueString(), KMSKeyID: m.KMSKeyID.ValueString(),
	}
}

// inherit gives node the provider's settings that say where the secrets are.
// Its profile and role are Terraform's own, and a region from the environment
// would make the user data depend on who runs the plan.
func inherit(node *launch.Node, from providerModel, diags *diag.Diagnostics) error {
	if from.Store.IsUnknown() || from.NamePrefix.IsUnknown() || from.Region.IsUnknown() && node.Region == "" {
		return identity.Refuse("", "The store is not known yet",
			"The user data names the provider's store, name_prefix and region, and one of them will be known only after apply. Use a value that is known, or add what it depends on to this data source's depends_on.")
	}
	primary := from.Region.ValueString()
	if node.Region = cmp.Or(node.Region, primary); node.ElectFounder && primary != "" && node.Region != primary {
		return identity.Refuse("region", "A founder cannot be elected in a replica",
			"Servers that read %s would not see the founder secret in %s, and could found a second cluster. Leave region out, or elect_founder.", node.Region, primary)
	}
	if parts := strings.Split(stringOf(from.AssumeRole.Attributes()["role_arn"]), ":"); len(parts) > 4 {
		node.AccountID = cmp.Or(node.AccountID, parts[4])
	}
	if node.KMSKeyID = cmp.Or(node.KMSKeyID, from.KMSKeyID.ValueString()); node.KMSKeyID == "" && from.KMSKeyID.IsUnknown() {
		node.KMSKeyID = launch.AnyKey
		diags.AddWarning("The KMS key is not known yet",
			"The policy lets the node decrypt its own secrets with any key, and the next apply narrows that to the provider's. To have it narrow at once, set kms_key_id here too.")
	}
	node.NamePrefix = cmp.Or(from.NamePrefix.ValueString(), os.Getenv("K3SPKI_NAME_PREFIX"))
	dir, err := open.Directory(cmp.Or(from.Store.ValueString(), os.Getenv("K3SPKI_STORE")))
	if err != nil || dir == "" {
		return err
	}
	dir, err = filepath.Abs(dir)
	node.Store = "file:" + dir
	return err
}
