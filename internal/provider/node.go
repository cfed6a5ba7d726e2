package provider

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/launch"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/open"
)

// nodeDataSource renders user data and a policy. It never opens the store.
type nodeDataSource struct{ backend *backend }

type nodeModel struct {
	Cluster      types.String `tfsdk:"cluster"`
	Role         types.String `tfsdk:"role"`
	Distribution types.String `tfsdk:"distribution"`
	Format       types.String `tfsdk:"format"`
	JoinURL      types.String `tfsdk:"join_url"`
	ElectFounder types.Bool   `tfsdk:"elect_founder"`
	Report       types.Bool   `tfsdk:"report"`
	HealthPort   types.Int64  `tfsdk:"health_port"`
	Autoscaling  types.Bool   `tfsdk:"autoscaling"`
	Certificates types.List   `tfsdk:"certificates"`
	Config       types.String `tfsdk:"config"`
	Service      types.String `tfsdk:"service"`
	InstallArgs  types.List   `tfsdk:"install_args"`
	Region       types.String `tfsdk:"region"`
	AccountID    types.String `tfsdk:"account_id"`
	KMSKeyID     types.String `tfsdk:"kms_key_id"`

	OtherKMSKeyIDs types.List `tfsdk:"other_kms_key_ids"`
	ReadReplicas   types.Bool `tfsdk:"read_replicas"`

	UserDataVersion types.Int64  `tfsdk:"user_data_version"`
	Vault           types.Object `tfsdk:"vault"`

	UserData    types.String `tfsdk:"user_data"`
	IAMPolicy   types.String `tfsdk:"iam_policy"`
	VaultPolicy types.String `tfsdk:"vault_policy"`
}

func (*nodeDataSource) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_node"
}

func (*nodeDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	text := func(description string, validators ...validator.String) schema.StringAttribute {
		return schema.StringAttribute{Optional: true, MarkdownDescription: description, Validators: validators}
	}
	list := func(description string) schema.ListAttribute {
		return schema.ListAttribute{
			Optional:            true,
			ElementType:         types.StringType,
			Validators:          []validator.List{listvalidator.NoNullValues()},
			MarkdownDescription: description,
		}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "The user data and the IAM or Vault policy for a group of nodes. " +
			"It reads no store and calls no API, so neither result holds a secret or changes with a rotation. " +
			"Give `cluster` a plain name. A reference to a resource that is being rotated delays the read until apply, " +
			"and the launch template then shows a change.",
		Attributes: map[string]schema.Attribute{
			"cluster": schema.StringAttribute{
				Required:            true,
				Validators:          []validator.String{validName("cluster")},
				MarkdownDescription: aboutCluster,
			},
			"role": schema.StringAttribute{
				Required:            true,
				Validators:          []validator.String{oneOf(identity.Roles())},
				MarkdownDescription: "`server` or `agent`; for standalone etcd, `etcd` or `etcd-client`.",
			},
			"distribution": text(alternatives(identity.Distributions())+". Defaults to `k3s`, or to `etcd` for its two roles.",
				oneOf(identity.Distributions())),
			"format": text("`cloud-init` (the default), `shell` or `k3os`. On k3os, `k3os` is the default and the only choice. "+
				"A shell script runs too late to hold back a service that the image has enabled, so use it only with images that have not.",
				oneOf(launch.Formats())),
			"join_url": text("The servers' address, such as `https://lb.example.com:6443`. RKE2's port is 9345. " +
				"Without it, founding and joining are left to your own configuration, but a k0s agent must have it."),
			"elect_founder": schema.BoolAttribute{
				Optional: true,
				MarkdownDescription: "Makes the servers elect the one that creates the embedded etcd, while the others wait and join. It needs `join_url`, " +
					"and adds the `founder` secret to the policy. Leave it off with an external datastore.",
			},
			"report": schema.BoolAttribute{
				Optional: true,
				MarkdownDescription: "Has servers or etcd hosts write the [cluster's report](../guides/rotation.md#reports), which `k3spki_status` and `k3spki_rollout` read. " +
					"It changes their user data, and adds the `status` secret to their policy. An image whose `k3spki` is too old for it starts as before, and writes none.",
			},
			"health_port": schema.Int64Attribute{
				Optional:   true,
				Validators: []validator.Int64{int64validator.Between(1, math.MaxUint16)},
				MarkdownDescription: "The port on which a server answers a load balancer's `GET /healthz`. The answer is 200 only while its own API server is ready, " +
					"its etcd member is a voter with a quorum, and it is not leaving. `K3SPKI_HEALTH_ADDRESS` in the image's `/etc/default/k3spki` overrides it, " +
					"and the first release of `k3spki` does not answer. It needs `user_data_version = 2`.",
			},
			"autoscaling": schema.BoolAttribute{
				Optional: true,
				MarkdownDescription: "Says that these nodes of k3s or RKE2 are in an EC2 autoscaling group. Each is then named after its instance, " +
					"and leaves the cluster when its group starts to end it. Servers delete the Nodes of terminated instances. " +
					"The groups must be in `region`, be named `CLUSTER-server`, `CLUSTER-agent` or `CLUSTER-agent-NAME`, " +
					"and have a termination lifecycle hook named `leave-cluster`, of 300 seconds or more, which a node extends while it is leaving. " +
					"They must have no warm pool. `iam_policy` gains the calls for this. " +
					"An image whose `k3spki` is too old for it starts as before. It needs `user_data_version = 2`.",
			},
			"certificates": list("For an `etcd-client`, the `name` of the `k3spki_certificate` that becomes its `node` key pair. " +
				"A second name is optional, and becomes a `member` key pair."),
			"config": text("Settings of k3s or RKE2 in YAML, written to `config.yaml.d/50-user-data.yaml`. " +
				"Tokens and passwords are refused, and so is `server` if `join_url` is set."),
			"service": text("The service that must wait for `install`. Defaults to the distribution's own for the role, and to none for an `etcd-client`."),
			"install_args": list("Further arguments of `k3spki install`, such as `[\"--data-dir\", \"/data/k3s\"]`. Each is passed as one argument. " +
				"A flag that this release of `install` lacks gives a warning."),
			"region": text("The region that nodes read the secrets in. Defaults to the provider's `region`. " +
				"With neither, a node uses its own region and the policy has a wildcard."),
			"account_id":        text(aboutAccountID),
			"kms_key_id":        text("The id, ARN or alias of the key that nodes may decrypt their secrets with. Defaults to the provider's."),
			"other_kms_key_ids": otherKeysArgument(),
			"read_replicas": schema.BoolAttribute{
				Optional:            true,
				MarkdownDescription: "Lets the policy read in each of the provider's `replica_regions` too, so that nodes can fail over to one.",
			},
			"user_data_version": schema.Int64Attribute{
				Optional:   true,
				Validators: []validator.Int64{int64validator.Between(1, launch.LatestVersion)},
				MarkdownDescription: "Set this to `2`. The default, `1`, is the user data of the first release, " +
					"which has [known faults](../guides/installing.md#versions-of-the-user-data) and gives a warning. " +
					"A change gives the launch template new user data, which may replace the machines.",
			},
			"user_data": schema.StringAttribute{
				Computed: true,
				MarkdownDescription: "User data that makes `k3spki install` a condition of every start of the service, starts the service, " +
					"and enables `k3spki sync --watch`. The image must have `k3spki`. With `user_data_version = 2`, a later script may install the service.",
			},
			"iam_policy":   schema.StringAttribute{Computed: true, MarkdownDescription: "A policy in JSON that allows this role's calls on this role's secrets, and no others. On a Vault store it has only the calls of `autoscaling`, and is null without that."},
			"vault_policy": schema.StringAttribute{Computed: true, MarkdownDescription: "The same as a Vault policy in HCL. Null on any other store."},
		},
		Blocks: map[string]schema.Block{"vault": nodeVaultBlock()},
	}
}

func (d *nodeDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var m nodeModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &m)...)
	if resp.Diagnostics.HasError() {
		return
	}
	err := d.render(&m, req.Config, &resp.Diagnostics)
	if reportError(&resp.Diagnostics, "Cannot describe the node", err) {
		return
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, &m)...)
}

func (d *nodeDataSource) render(m *nodeModel, config tfsdk.Config, diags *diag.Diagnostics) error {
	node := m.node()
	if err := inheritFromProvider(&node, d.backend.arguments, diags); err != nil {
		return err
	}
	if m.ReadReplicas.ValueBool() {
		if err := allowReplicas(&node, d.backend.arguments); err != nil {
			return err
		}
	}
	userData, err := node.UserData()
	if err != nil {
		return refuseField(err, config)
	}
	if err := m.setPolicy(node); err != nil {
		return refuseField(err, config)
	}
	warn(diags, node.Warnings()...)
	warn(diags, node.VersionWarnings()...)
	m.UserData = types.StringValue(userData)
	return nil
}

// setPolicy sets the policies that the node needs, and leaves any other null.
func (m *nodeModel) setPolicy(node launch.Node) error {
	if node.OnVault() {
		policy, err := node.VaultPolicy()
		m.VaultPolicy = types.StringValue(policy)
		if err != nil || !node.Autoscaling {
			return err
		}
	}
	policy, err := node.Policy()
	m.IAMPolicy = types.StringValue(policy)
	return err
}

// refuseField turns a launch.FieldError into a refusal that points at its
// argument. It returns any other error unchanged.
func refuseField(err error, config tfsdk.Config) error {
	fieldErr, ok := errors.AsType[launch.FieldError](err)
	if !ok {
		return err
	}
	argument := fieldErr.Field
	_, isOwnArgument := attributesOf(config.Raw)[argument]
	// The CLI quotes the line that a diagnostic points at, and these arguments
	// may have been refused because they hold a secret.
	mayBeSecret := argument == "config" || argument == "join_url" || argument == "vault"
	if !isOwnArgument || mayBeSecret {
		argument = ""
	}
	return identity.Refuse(argument, "Unusable "+fieldErr.Field, "%s", sentence(fieldErr.Err))
}

func (m *nodeModel) node() launch.Node {
	role := identity.Role(m.Role.ValueString())
	return launch.Node{
		Cluster:      m.Cluster.ValueString(),
		Role:         role,
		Distribution: cmp.Or(identity.Distribution(m.Distribution.ValueString()), role.DefaultDistribution()),
		Format:       launch.Format(m.Format.ValueString()),
		JoinURL:      m.JoinURL.ValueString(),
		ElectFounder: m.ElectFounder.ValueBool(),
		Report:       m.Report.ValueBool(),
		HealthPort:   int(m.HealthPort.ValueInt64()),
		Autoscaling:  m.Autoscaling.ValueBool(),
		Certificates: stringsOf[string](m.Certificates.Elements()),
		InstallArgs:  stringsOf[string](m.InstallArgs.Elements()),
		Config:       m.Config.ValueString(),
		Service:      m.Service.ValueString(),
		Region:       m.Region.ValueString(),
		AccountID:    m.AccountID.ValueString(),
		KMSKeyID:     m.KMSKeyID.ValueString(),

		OtherKMSKeyIDs:  stringsOf[string](m.OtherKMSKeyIDs.Elements()),
		UserDataVersion: int(m.UserDataVersion.ValueInt64()),
		Vault:           nodeVaultOf(m.Vault),
	}
}

// inheritFromProvider gives node the provider's arguments that say where the
// secrets are. The profile and role are left out, because they are Terraform's
// own. So is a region from the environment, because the user data would then
// depend on who runs the plan.
func inheritFromProvider(node *launch.Node, from providerModel, diags *diag.Diagnostics) error {
	regionUnknown := from.Region.IsUnknown() && node.Region == ""
	if from.Store.IsUnknown() || from.NamePrefix.IsUnknown() || regionUnknown {
		return identity.Refuse("", "The store is not known yet",
			"The user data names the provider's store, name_prefix and region, and one of them will be known only after apply. "+
				"Use a value that is known, or add what it depends on to this data source's depends_on.")
	}

	primaryRegion := from.Region.ValueString()
	node.Region = cmp.Or(node.Region, primaryRegion)
	readsReplica := primaryRegion != "" && node.Region != primaryRegion
	if node.ElectFounder && readsReplica {
		return identity.Refuse("region", "A founder cannot be elected in a replica",
			"Servers that read %s would not see the founder secret in %s, and could found a second cluster. Leave out region or elect_founder.",
			node.Region, primaryRegion)
	}

	if node.Reports() && readsReplica {
		return identity.Refuse("region", "A report cannot be written to a replica",
			"Servers that read %s would write their report there, and Terraform looks for it in %s. Leave out region or report.",
			node.Region, primaryRegion)
	}

	if role := from.assumeRole(); role != nil {
		node.AccountID = cmp.Or(node.AccountID, accountOf(role.RoleARN))
	}

	node.KMSKeyID = cmp.Or(node.KMSKeyID, from.KMSKeyID.ValueString())
	if node.KMSKeyID == "" && from.KMSKeyID.IsUnknown() {
		node.KMSKeyID = launch.AnyKey
		diags.AddWarning("The KMS key is not known yet",
			"The policy lets the node decrypt its own secrets with any key, and the next apply narrows that to the provider's. "+
				"To narrow it at once, set kms_key_id here too.")
	}

	node.NamePrefix = from.namePrefix()
	var err error
	node.Store, err = open.Absolute(from.storeAddress())
	return err
}

// accountOf returns the account in arn:PARTITION:SERVICE:REGION:ACCOUNT:RESOURCE,
// or "" if arn has no such field.
func accountOf(arn string) string {
	const accountField = 4
	fields := strings.Split(arn, ":")
	if len(fields) <= accountField {
		return ""
	}
	return fields[accountField]
}
