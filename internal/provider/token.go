package provider

import (
	"regexp"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

func newToken(b *backend, kind identity.Kind) *identityResource {
	return &identityResource{
		backend:  b,
		kind:     kind,
		schema:   func() schema.Schema { return tokenSchema(kind) },
		newModel: func() identityModel { return &tokenModel{} },
	}
}

var caHashPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

func tokenSchema(kind identity.Kind) schema.Schema {
	description := "The password with which servers join, and which encrypts the cluster's keys in its datastore. " +
		"Earlier passwords are kept, because old snapshots need them."
	if kind == identity.KindAgentToken {
		description = "The password with which agents join. Unlike the server's, it gives no access to the cluster's keys."
	}
	return identitySchema(description, map[string]schema.Attribute{
		"ca_hash": schema.StringAttribute{
			Optional: true,
			Validators: []validator.String{
				stringvalidator.RegexMatches(caHashPattern, "must be the ca_hash of a k3spki_cluster_ca: 64 lower-case hex digits"),
			},
			MarkdownDescription: "The `ca_hash` of the cluster's CA, for `secure_token`. Changing it keeps the password. Leave it out on k0s.",
		},
		"keep_passwords": keepPasswordsArgument(),
		"token_wo": schema.StringAttribute{
			Optional:  true,
			Sensitive: true,
			WriteOnly: true,
			Validators: []validator.String{
				checks("token_wo", func(text string) error { return identity.ValidatePassword(pki.NewSecret(text)) }),
			},
			MarkdownDescription: "Your own password for the next generation, in place of a random one. It is stored, and comes back as `token`. " +
				"Changing it rotates nothing until `generation` rises.",
		},
		// A schedule would come to store the same token_wo twice.
		"rotate_every": rotateEveryArgument("token_wo"),
		"token":        secretResult("The password."),
		"secure_token": secretResult("The password in K10 form, which also pins the cluster's CA. It needs `ca_hash`. " +
			"k0s has no such form: pass `token` to the function `k0s_join_token`."),
	})
}

type tokenModel struct {
	commonModel

	CAHash      types.String `tfsdk:"ca_hash"`
	TokenWO     types.String `tfsdk:"token_wo"`
	Token       types.String `tfsdk:"token"`
	SecureToken types.String `tfsdk:"secure_token"`

	KeepPasswords types.Int64 `tfsdk:"keep_passwords"`
}

func (m *tokenModel) request(target identity.Target, config map[string]tftypes.Value) (identity.Request, error) {
	return identity.TokenRequest{
		Policy:     target.Policy,
		Kind:       target.Kind,
		Cluster:    target.Cluster,
		Owner:      target.Owner,
		Generation: target.Generation,
		Incident:   target.Incident,
		Password:   secretOf(config["token_wo"]),
		Keep:       intOf(m.KeepPasswords),
	}, nil
}

func (m *tokenModel) setResults(record identity.Primary) error {
	token, err := identity.As[*identity.Token](record)
	if err != nil {
		return err
	}
	if identity.IsOutline(token) {
		m.markKeysUnknown(token)
		return nil
	}
	m.Token = m.secret(types.StringValue(token.Current().Reveal()))
	m.SecureToken = m.unknownSecureToken()
	if hash := m.CAHash.ValueString(); hash != "" {
		m.SecureToken = m.secret(types.StringValue(token.Secure(hash).Reveal()))
	}
	return nil
}

// markKeysUnknown hides a password from token_wo too. It must stay out of the
// plan, and an ephemeral one has another value during the apply.
func (m *tokenModel) markKeysUnknown(identity.Primary) {
	m.Token = m.secret(types.StringUnknown())
	m.SecureToken = m.unknownSecureToken()
}

// unknownSecureToken is null without a ca_hash, since there will be no secure token.
func (m *tokenModel) unknownSecureToken() types.String {
	if m.CAHash.IsNull() {
		return types.StringNull()
	}
	return m.secret(types.StringUnknown())
}
