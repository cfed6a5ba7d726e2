package provider

import (
	"cmp"
	"encoding/base64"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/specs"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

func newClusterCA(b *backend) *identityResource {
	return &identityResource{
		backend:  b,
		kind:     identity.KindRoots,
		schema:   clusterCASchema,
		newModel: func() identityModel { return &clusterCAModel{} },
	}
}

func clusterCASchema() schema.Schema {
	return identitySchema("A cluster's certificate authorities, each under a root of its own.", map[string]schema.Attribute{
		"distribution": schema.StringAttribute{
			Optional:   true,
			Computed:   true,
			Validators: []validator.String{oneOf(identity.Distributions())},
			MarkdownDescription: alternatives(identity.Distributions()) + ", where `etcd` is a standalone etcd cluster. It cannot change. " +
				"Defaults to the stored cluster's distribution, and to `k3s` for a new cluster.",
		},
		"root_generation": counterArgument("The generation in which the roots were made. "+
			"For new roots, raise `generation` and set this to the same number in one apply.", followsRecord),
		"retire_before": counterArgument("Stops trusting the generations below this one, without replacing the resource. "+
			"It can only rise, and reaches `root_generation` only in a later apply than the root rotation.", followsRecord),
		"rotate_roots_every": periodArgument("Plans new roots once the stored ones are this old, such as `2y`. "+
			"It takes the place of `generation` and `root_generation`, which are then results.", "generation", "root_generation"),
		"retire_after": retireAfterArgument("the new roots"),
		"algorithm":    algorithmArgument(pki.ECDSAP256),
		"validity": stringArgument("10y",
			"The lifetime of the next signing CAs, in `y`, `d`, `h`, `m` or `s`. They never outlive their root or issuer.", validDuration()),
		"root_validity": stringArgument("20y", "The lifetime of the next roots.", validDuration()),
		"allow_outage": boolArgument(false, "Permits new roots that the old ones cannot cross-sign. "+
			"That is always the case on k0s, and elsewhere once a root has expired. Defaults to `false`."),
		"issuer": issuerArgument(),

		"ca_hash":                    result(aboutCAHash),
		"certificate_authority_data": result(aboutCAData),
		"fingerprints":               mapResult(aboutFingerprints),
		"expires_at":                 result(aboutExpiry),
		"files":                      filesResult("Each CA's bundle and signing key, by its path under the distribution's tls directory."),
	})
}

type clusterCAModel struct {
	commonModel
	trustModel

	Algorithm    types.String `tfsdk:"algorithm"`
	Validity     types.String `tfsdk:"validity"`
	RootValidity types.String `tfsdk:"root_validity"`
	AllowOutage  types.Bool   `tfsdk:"allow_outage"`
	Issuer       types.Object `tfsdk:"issuer"`
	Files        types.Map    `tfsdk:"files"`

	RotateRootsEvery types.String `tfsdk:"rotate_roots_every"`
	RetireAfter      types.String `tfsdk:"retire_after"`
}

// trustModel is the public attributes that the resource and the data source both have.
type trustModel struct {
	Distribution   types.String `tfsdk:"distribution"`
	RootGeneration types.Int64  `tfsdk:"root_generation"`
	RetireBefore   types.Int64  `tfsdk:"retire_before"`
	CAHash         types.String `tfsdk:"ca_hash"`
	CAData         types.String `tfsdk:"certificate_authority_data"`
	Fingerprints   types.Map    `tfsdk:"fingerprints"`
	ExpiresAt      types.String `tfsdk:"expires_at"`
}

func newTrustModel(trust *identity.Trust) trustModel {
	_, expiry := trust.Window()
	return trustModel{
		Distribution:   types.StringValue(string(trust.Distribution)),
		RootGeneration: intValue(trust.RootGeneration),
		RetireBefore:   intValue(trust.RetireBefore),
		CAHash:         types.StringValue(trust.CAHash),
		CAData:         types.StringValue(base64.StdEncoding.EncodeToString([]byte(trust.Bundle()))),
		Fingerprints:   mapValue(trust.Fingerprints()),
		ExpiresAt:      timeValue(expiry),
	}
}

func (m *clusterCAModel) request(target identity.Target, _ map[string]tftypes.Value) (identity.Request, error) {
	request := identity.NewCARequest(target.Cluster, identity.Distribution(m.Distribution.ValueString()))
	request.Policy = target.Policy
	request.Owner = target.Owner
	request.Generation = target.Generation
	request.Incident = target.Incident
	request.RootGeneration = intOf(m.RootGeneration)
	request.RetireBefore = intOf(m.RetireBefore)
	request.AllowOutage = m.AllowOutage.ValueBool()
	request.Algorithm = cmp.Or(pki.Algorithm(m.Algorithm.ValueString()), request.Algorithm)
	request.Validity = cmp.Or(durationOf(m.Validity), request.Validity)
	request.RootValidity = cmp.Or(durationOf(m.RootValidity), request.RootValidity)
	return request, nil
}

func (m *clusterCAModel) setResults(record identity.Primary) error {
	roots, err := identity.As[*identity.Roots](record)
	if err != nil {
		return err
	}
	ca := roots.CA()
	m.trustModel = newTrustModel(&ca.Trust)
	m.Files = m.unknownSecretFiles()
	if !identity.IsOutline(roots) {
		m.Files = m.secretFiles(specs.CAFiles(ca))
	}
	return nil
}

func (m *clusterCAModel) markKeysUnknown(planned identity.Primary) {
	m.CAData = types.StringUnknown()
	m.ExpiresAt = types.StringUnknown()
	m.Fingerprints = types.MapUnknown(types.StringType)
	m.Files = m.unknownSecretFiles()
	// A hash that stays known spares everything that uses it a change.
	isRotation := planned != nil && planned.Head().Generation > 1
	if !isRotation || planned.Head().Change.NewHash {
		m.CAHash = types.StringUnknown()
	}
}
