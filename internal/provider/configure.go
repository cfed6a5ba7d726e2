package provider

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"regexp"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/open"
)

var accountPattern = regexp.MustCompile(`^[0-9]{12}$`)

func (*k3spkiProvider) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	text := func(description string, validators ...validator.String) schema.StringAttribute {
		return schema.StringAttribute{Optional: true, MarkdownDescription: description, Validators: validators}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Keeps a cluster's CAs, service keys and tokens in state and in a store that its nodes read.",
		Attributes: map[string]schema.Attribute{
			"store": text("`secretsmanager` for AWS Secrets Manager, [`vault:MOUNT`](guides/vault.md) for Vault, or `file:PATH` for a directory. "+
				"Defaults to `K3SPKI_STORE`, then to `secretsmanager`.",
				parses("store", open.Absolute)),
			"name_prefix": text("What comes before `/<cluster>/` in every secret's name. "+
				"Defaults to `K3SPKI_NAME_PREFIX`, then to `k3spki`.",
				checks("name prefix", store.CheckName)),
			"region":     text("The AWS region. Defaults to the one in AWS's usual environment variables and files."),
			"profile":    text("The profile in AWS's shared configuration and credentials files."),
			"kms_key_id": text("The id, ARN or alias of the KMS key that encrypts the secrets. Defaults to the account's `aws/secretsmanager` key."),
			"move_from": text("The location to copy identities from, as shown in a resource's `stored.location`. " +
				"Without it, a store other than the one in state is an error. " +
				"The copy is made from state, the founder secret comes along, and the old secrets stay. Remove this argument after the move."),
			"allowed_account_ids": schema.SetAttribute{
				Optional:    true,
				ElementType: types.StringType,
				Validators: []validator.Set{
					setvalidator.SizeAtLeast(1),
					setvalidator.NoNullValues(),
					setvalidator.ValueStringsAre(stringvalidator.RegexMatches(accountPattern, "must be an account's twelve digits")),
				},
				MarkdownDescription: "The AWS accounts whose Secrets Manager may be used. With other credentials, every plan and apply fails. " +
					"Without it, a run that has lost its state and has the wrong credentials makes a new identity. Other stores ignore it.",
			},
			"plan_reads_keys": schema.BoolAttribute{
				Optional: true,
				MarkdownDescription: "With `false`, a plan reads no secret that holds a key or a token, so its role can be denied them. " +
					"An adoption still needs them, and import and the ephemeral resources are refused. " +
					"See [plans that read no key](guides/security-model.md#plans-that-read-no-key). Defaults to `true`.",
			},
			"assume_nodes_upgraded": schema.BoolAttribute{
				Optional: true,
				MarkdownDescription: "Allows an `incident` although no report shows that every server supports it. " +
					"A server with the first release of `k3spki` does not, and could hand the new keys to a leaked token. Defaults to `false`.",
			},
			"tags": schema.MapAttribute{
				Optional:            true,
				ElementType:         types.StringType,
				Validators:          []validator.Map{mapvalidator.NoNullValues()},
				MarkdownDescription: "Tags for every secret. Tags that were set by other means stay.",
			},
			"replica_regions": schema.SetAttribute{
				Optional:            true,
				ElementType:         types.StringType,
				Validators:          []validator.Set{setvalidator.NoNullValues()},
				MarkdownDescription: "Regions to replicate every secret to. Each replica is encrypted with its region's default key.",
			},
		},
		Blocks: map[string]schema.Block{
			"assume_role": schema.SingleNestedBlock{
				MarkdownDescription: "An IAM role to assume with the credentials that were found.",
				Attributes: map[string]schema.Attribute{
					"role_arn":     text("The role's ARN. It is required if the block is present."),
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
	PlanReadsKeys  types.Bool   `tfsdk:"plan_reads_keys"`
	KMSKeyID       types.String `tfsdk:"kms_key_id"`
	Tags           types.Map    `tfsdk:"tags"`
	ReplicaRegions types.Set    `tfsdk:"replica_regions"`

	AssumeNodesUpgraded types.Bool `tfsdk:"assume_nodes_upgraded"`
	AllowedAccountIDs   types.Set  `tfsdk:"allowed_account_ids"`
}

// storeAddress is empty for the default store.
func (m providerModel) storeAddress() string {
	return cmp.Or(m.Store.ValueString(), os.Getenv("K3SPKI_STORE"))
}

// namePrefix is empty for the default prefix.
func (m providerModel) namePrefix() string {
	return cmp.Or(m.NamePrefix.ValueString(), os.Getenv("K3SPKI_NAME_PREFIX"))
}

// assumeRole is nil if there is no such block.
func (m providerModel) assumeRole() *open.AssumeRole {
	if m.AssumeRole.IsNull() {
		return nil
	}
	block := m.AssumeRole.Attributes()
	return &open.AssumeRole{
		RoleARN:     stringOf(block["role_arn"]),
		SessionName: stringOf(block["session_name"]),
		ExternalID:  stringOf(block["external_id"]),
		Duration:    durationOf(block["duration"]),
	}
}

func (p *k3spkiProvider) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	var m providerModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &m)...)
	if resp.Diagnostics.HasError() {
		return
	}
	unknown := unknownArguments(req.Config.Raw)
	b := p.backend
	b.arguments = m
	b.absences = &ledger.Absences{}
	b.shared = &ledger.SharedReads{}
	b.store = nil
	b.settings = nil
	// Reading the store needs none of the secrets' settings, so a plan can go on
	// while a KMS key or a tag is still to be created.
	b.waitingFor = without(unknown, settingNames()...)
	if len(b.waitingFor) > 0 {
		if req.ClientCapabilities.DeferralAllowed {
			resp.Deferred = &provider.Deferred{Reason: provider.DeferredReasonProviderConfigUnknown}
		}
		return
	}

	config := open.Config{
		Spec:            m.storeAddress(),
		Prefix:          m.namePrefix(),
		Region:          m.Region.ValueString(),
		Profile:         m.Profile.ValueString(),
		AssumeRole:      m.assumeRole(),
		AllowedAccounts: stringsOf[string](m.AllowedAccountIDs.Elements()),
		Logger:          slog.New(slog.NewTextHandler(logWriter{ctx: ctx}, nil)),
	}
	b.move = newMove(config, m.MoveFrom.ValueString())
	if len(unknown) == 0 {
		config.Settings = settingsOf(m.KMSKeyID, m.Tags, m.ReplicaRegions)
		b.settings = &config.Settings
	}
	opened, err := open.Store(ctx, config)
	if reportError(&resp.Diagnostics, "Cannot open the store", err) {
		return
	}
	b.store = opened
}

// newMove takes the store's configuration without its settings. It is nil for no location.
func newMove(config open.Config, from string) *ledger.Move {
	if from == "" {
		return nil
	}
	return &ledger.Move{
		From: func(ctx context.Context) (store.Store, error) { return open.Location(ctx, from, config) },
		To:   func(ctx context.Context) (store.Store, error) { return open.Store(ctx, config) },
	}
}

// logWriter passes the store's messages about retries to the CLI's log.
type logWriter struct{ ctx context.Context }

func (w logWriter) Write(line []byte) (int, error) {
	tflog.Info(w.ctx, strings.TrimSpace(string(line)))
	return len(line), nil
}
