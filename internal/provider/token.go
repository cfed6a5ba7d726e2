package provider

import (
	"regexp"

	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

func newToken(b *backend, kind identity.Kind) resource.Resource {
	return &identityResource{
		backend: b, kind: kind,
		schema:   func() schema.Schema { return tokenSchema(kind) },
		newModel: func() model { return &tokenModel{} },
	}
}

var caHashPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

func tokenSchema(kind identity.Kind) schema.Schema {
	description := "The password with which servers join, and which encrypts the cluster's keys in its datastore. Earlier passwords are kept, as old snapshots need them."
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
		"token_wo": schema.StringAttribute{
			Optional: true, Sensitive: true, WriteOnly: true,
			Validators: []validator.String{
				checks("token_wo", func(text string) error { return identity.ValidatePassword(pki.NewSecret(text)) }),
			},
			MarkdownDescription: "A password of your own for the next generation made, in place of a random one. It is stored, and comes back as `token`. Changing it rotates nothing until `generation` rises.",
		},
		"token":        secretResult("The password."),
		"secure_token": secretResult("The password in K10 form, which also pins the cluster's CA. It needs `ca_hash`. k0s has no such form: pass `token` to the function `k0s_join_token`."),
	})
}

type tokenModel struct {
	common

	CAHash      types.String `tfsdk:"ca_hash"`
	TokenWO     types.String `tfsdk:"token_wo"`
	Token       types.String `tfsdk:"token"`
	SecureToken types.String `tfsdk:"secure_token"`
}

func (m *tokenModel) request(t identity.Target, config map[string]tftypes.Value) (identity.Request, error) {
	return identity.TokenRequest{Kind: t.Kind, Cluster: t.Cluster, Owner: t.Owner, Generation: t.Generation, Password: writeOnly(config["token_wo"])}, nil
}

func (m *tokenModel) show(record identity.Primary) error {
	token, err := identity.As[*identity.Token](record)
	if err != nil {
		return err
	}
	m.blur(nil)
	m.Token = m.secret(types.StringValue(token.Current().Reveal()))
	if hash := m.CAHash.ValueString(); hash != "" {
		m.SecureToken = m.secret(types.StringValue(token.Secure(hash).Reveal()))
	}
	return nil
}

// blur hides a token_wo too: it must stay out of the plan, and an ephemeral one
// has another value during the apply.
func (m *tokenModel) blur(identity.Primary) {
	m.Token, m.SecureToken = m.secret(types.StringUnknown()), m.secret(types.StringUnknown())
	if m.CAHash.IsNull() {
		m.SecureToken = types.StringNull()
	}
}
