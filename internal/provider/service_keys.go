package provider

import (
	"cmp"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/specs"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

func newServiceKeys(b *backend) *identityResource {
	return &identityResource{
		backend:  b,
		kind:     identity.KindServiceKeys,
		schema:   serviceKeysSchema,
		newModel: func() identityModel { return &serviceKeysModel{} },
	}
}

func serviceKeysSchema() schema.Schema {
	const description = "The key that signs a cluster's service-account tokens, with its successor already trusted, " +
		"and the two kubelet keys that servers share."
	return identitySchema(description, map[string]schema.Attribute{
		"retire_before": counterArgument("Drops the keys of the generations below this one, without replacing the resource. "+
			"Tokens that they signed are then refused. It can only rise, and only in a later apply than the rotation.", followsRecord),
		"retire_after": retireAfterArgument("the new key"),
		"algorithm":    algorithmArgument(pki.RSA2048),
		"distribution": schema.StringAttribute{
			Optional:   true,
			Validators: []validator.String{oneOf(identity.Distributions())},
			MarkdownDescription: "The distribution whose file names and formats `files` uses. Only `k0s` differs from the default. " +
				"Changing it keeps the keys, and nodes do not need it.",
		},
		"include_retired": schema.BoolAttribute{
			Optional: true,
			MarkdownDescription: "Keeps the last eight retired keys in `jwks`, for servers that still sign with one. " +
				"It changes nothing in the cluster. " + aboutIncludeRetired,
		},
		publishedArgumentName: publishedArgument(),

		"key_id": result("The `kid` of the key that signs. The plan of a rotation already shows the new one."),
		"trusted_key_ids": schema.ListAttribute{
			Computed:            true,
			ElementType:         types.StringType,
			MarkdownDescription: "The `kid` of every key that verifies: the signing key, the next generation's, then earlier ones.",
		},
		"jwks":  result("The trusted keys as a JSON Web Key Set, for an OIDC discovery endpoint."),
		"files": filesResult("`service.key`, `serving-kubelet.key` and `client-kubelet.key`, or `sa.key` and `sa.pub` with `distribution = \"k0s\"`."),
	})
}

type serviceKeysModel struct {
	commonModel

	Distribution  types.String `tfsdk:"distribution"`
	RetireBefore  types.Int64  `tfsdk:"retire_before"`
	Algorithm     types.String `tfsdk:"algorithm"`
	KeyID         types.String `tfsdk:"key_id"`
	TrustedKeyIDs types.List   `tfsdk:"trusted_key_ids"`
	JWKS          types.String `tfsdk:"jwks"`
	Files         types.Map    `tfsdk:"files"`

	IncludeRetired types.Bool   `tfsdk:"include_retired"`
	RetireAfter    types.String `tfsdk:"retire_after"`
	PublishedJWKS  types.String `tfsdk:"published_jwks_wo"`
}

func (m *serviceKeysModel) request(target identity.Target, config map[string]tftypes.Value) (identity.Request, error) {
	request := identity.NewServiceKeysRequest(target.Cluster)
	request.Policy = target.Policy
	request.Owner = target.Owner
	request.Generation = target.Generation
	request.Incident = target.Incident
	request.RetireBefore = intOf(m.RetireBefore)
	request.Algorithm = cmp.Or(pki.Algorithm(m.Algorithm.ValueString()), request.Algorithm)
	request.Published = publicationOf(config)
	return request, nil
}

func (m *serviceKeysModel) setResults(record identity.Primary) error {
	keys, err := identity.As[*identity.ServiceKeys](record)
	if err != nil {
		return err
	}
	if err := m.setSigningKey(keys); err != nil {
		return err
	}
	if err := m.setTrustedKeys(keys); err != nil {
		return err
	}
	m.RetireBefore = intValue(keys.RetireBefore)
	if identity.IsOutline(keys) {
		m.Files = m.unknownSecretFiles()
		return nil
	}
	distribution := cmp.Or(identity.Distribution(m.Distribution.ValueString()), identity.DefaultDistribution)
	files, err := specs.ServiceKeyFiles(distribution, keys)
	if err != nil {
		return err
	}
	m.Files = m.secretFiles(files)
	return nil
}

func (m *serviceKeysModel) setSigningKey(keys *identity.ServiceKeys) error {
	signer, err := keys.SigningKey()
	if err != nil {
		return err
	}
	id, err := pki.KeyID(signer)
	if err != nil {
		return err
	}
	m.KeyID = types.StringValue(id)
	return nil
}

func (m *serviceKeysModel) setTrustedKeys(keys *identity.ServiceKeys) error {
	trusted, err := keys.Trusted()
	if err != nil {
		return err
	}
	var ids []string
	for _, key := range trusted {
		id, err := pki.KeyID(key)
		if err != nil {
			return err
		}
		ids = append(ids, id)
	}
	published := trusted
	if m.IncludeRetired.ValueBool() {
		published = append(published, keys.Retired()...)
	}
	jwks, err := pki.JWKS(published)
	if err != nil {
		return err
	}
	m.TrustedKeyIDs = types.ListValueMust(types.StringType, stringValues(ids))
	m.JWKS = types.StringValue(jwks)
	return nil
}

func (m *serviceKeysModel) markKeysUnknown(planned identity.Primary) {
	m.JWKS = types.StringUnknown()
	m.Files = m.unknownSecretFiles()
	isRotation := planned != nil && planned.Head().Generation > 1
	if !isRotation || planned.Head().Change.TwoRounds {
		m.KeyID = types.StringUnknown()
		m.TrustedKeyIDs = types.ListUnknown(types.StringType)
		return
	}
	// A plain rotation promotes a key that exists. Only its successor is new.
	const successor = 1
	ids := m.TrustedKeyIDs.Elements()
	ids[successor] = types.StringUnknown()
	m.TrustedKeyIDs = types.ListValueMust(types.StringType, ids)
}
