package provider

import (
	"cmp"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/specs"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

func newServiceKeys(b *backend) resource.Resource {
	return &identityResource{backend: b, kind: identity.KindServiceKeys, schema: serviceKeysSchema, newModel: func() model { return &serviceKeysModel{} }}
}

func serviceKeysSchema() schema.Schema {
	return identitySchema("The key that signs a cluster's service-account tokens, with its successor already trusted, and the two kubelet keys that servers share.", map[string]schema.Attribute{
		"retire_before": generationArgument("Drops the keys of generations below this one, in place, so that tokens signed by them are refused. It only rises, and in a later apply than the rotation."),
		"algorithm":     algorithmArgument(pki.RSA2048),
		"distribution": schema.StringAttribute{
			Optional: true, Validators: []validator.String{oneOf(identity.Distributions())},
			MarkdownDescription: "Whose names and forms `files` takes. Only `k0s` differs from the default. Changing it keeps the keys, and nodes do not need it.",
		},
		"key_id": result("The `kid` of the key that signs. The plan of a rotation already shows the new one."),
		"trusted_key_ids": schema.ListAttribute{
			Computed: true, ElementType: types.StringType,
			MarkdownDescription: "The `kid` of every key that verifies: the signing key, the next generation's, then earlier ones.",
		},
		"jwks":  result("The trusted keys as a JSON Web Key Set, for an OIDC discovery endpoint."),
		"files": filesResult("`service.key`, `serving-kubelet.key` and `client-kubelet.key`, or `sa.key` and `sa.pub` with `distribution = \"k0s\"`."),
	})
}

type serviceKeysModel struct {
	common

	Distribution  types.String `tfsdk:"distribution"`
	RetireBefore  types.Int64  `tfsdk:"retire_before"`
	Algorithm     types.String `tfsdk:"algorithm"`
	KeyID         types.String `tfsdk:"key_id"`
	TrustedKeyIDs types.List   `tfsdk:"trusted_key_ids"`
	JWKS          types.String `tfsdk:"jwks"`
	Files         types.Map    `tfsdk:"files"`
}

func (m *serviceKeysModel) request(t identity.Target, _ map[string]tftypes.Value) (identity.Request, error) {
	q := identity.NewServiceKeysRequest(t.Cluster)
	q.Owner, q.Generation, q.RetireBefore = t.Owner, t.Generation, intOf(m.RetireBefore)
	q.Algorithm = cmp.Or(pki.Algorithm(m.Algorithm.ValueString()), q.Algorithm)
	return q, nil
}

func (m *serviceKeysModel) show(record identity.Primary) error {
	keys, err := identity.As[*identity.ServiceKeys](record)
	if err != nil {
		return err
	}
	signer, err := keys.Signer()
	if err != nil {
		return err
	}
	id, err := pki.KeyID(signer.Public())
	if err != nil {
		return err
	}
	trusted, err := keys.Trusted()
	if err != nil {
		return err
	}
	ids := make([]string, len(trusted))
	for i, key := range trusted {
		if ids[i], err = pki.KeyID(key); err != nil {
			return err
		}
	}
	jwks, err := pki.JWKS(trusted)
	if err != nil {
		return err
	}
	files, err := specs.ServiceKeyFiles(identity.Distribution(m.Distribution.ValueString()), keys)
	m.RetireBefore, m.KeyID, m.JWKS = intValue(keys.RetireBefore), types.StringValue(id), types.StringValue(jwks)
	m.TrustedKeyIDs, m.Files = types.ListValueMust(types.StringType, stringValues(ids)), m.files(files)
	return err
}

func (m *serviceKeysModel) blur(next identity.Primary) {
	m.JWKS, m.Files = types.StringUnknown(), m.unknownFiles()
	if next == nil || next.Head().Generation == 1 || next.Head().Change.TwoRounds {
		m.KeyID, m.TrustedKeyIDs = types.StringUnknown(), types.ListUnknown(types.StringType)
		return
	}
	// Of a promotion's keys, only the next generation's is new.
	ids := m.TrustedKeyIDs.Elements()
	ids[1] = types.StringUnknown()
	m.TrustedKeyIDs = types.ListValueMust(types.StringType, ids)
}
