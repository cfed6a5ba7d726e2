package provider

import (
	"cmp"
	"encoding/base64"

	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/specs"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

func newClusterCA(b *backend) resource.Resource {
	return &identityResource{backend: b, kind: identity.KindRoots, schema: clusterCASchema, newModel: func() model { return &clusterCAModel{} }}
}

func clusterCASchema() schema.Schema {
	return identitySchema("A cluster's certificate authorities, each under a root of its own.", map[string]schema.Attribute{
		"distribution": schema.StringAttribute{
			Optional: true, Computed: true, Validators: []validator.String{oneOf(identity.Distributions())},
			MarkdownDescription: "`k3s`, `rke2`, `k3os`, `k0s`, or `etcd` for a standalone etcd cluster. It cannot change. Defaults to that of the stored cluster, and to `k3s` for a new one.",
		},
		"root_generation": generationArgument("The generation in which the roots were made. For new roots, set it to the new `generation` in the apply that raises that."),
		"retire_before":   generationArgument("Drops the trust of generations below this one, in place. It only rises, as far as `root_generation`, and in a later apply than the root rotation."),
		"algorithm":       algorithmArgument(pki.ECDSAP256),
		"validity":        stringArgument("10y", "The lifetime of the next signing CAs, in `y`, `d`, `h`, `m` or `s`. It is capped at that of the root or issuer.", validDuration()),
		"root_validity":   stringArgument("20y", "The lifetime of the next roots.", validDuration()),
		"allow_outage":    boolArgument(false, "Permits new roots that the old ones cannot vouch for: always so on k0s, and elsewhere once a root has expired. Defaults to `false`."),
		"issuer": schema.SingleNestedAttribute{
			Optional:            true,
			MarkdownDescription: "A company CA to sign some of the cluster's CAs, in place of their own roots. Adding, changing or removing it takes new roots.",
			Attributes: map[string]schema.Attribute{
				"certificate_pem": schema.StringAttribute{
					Required: true, MarkdownDescription: "The issuing certificate and every certificate above it up to the root, in any order.",
				},
				"private_key_pem_wo": schema.StringAttribute{
					Optional: true, Sensitive: true, WriteOnly: true,
					MarkdownDescription: "The issuing certificate's key, unencrypted. It is never stored, and is needed only in a run that makes a generation.",
				},
				"purposes": schema.SetAttribute{
					Optional: true, ElementType: types.StringType,
					Validators: []validator.Set{
						setvalidator.SizeAtLeast(1), setvalidator.NoNullValues(), setvalidator.ValueStringsAre(oneOf(identity.Purposes())),
					},
					MarkdownDescription: "The CAs that it signs, of `server`, `client`, `request-header`, `etcd-server`, `etcd-peer` and `etcd`. Defaults to `server` alone. Any other lets the company's root vouch for cluster administrators.",
				},
			},
		},
		"ca_hash":                    result(aboutCAHash),
		"certificate_authority_data": result(aboutCAData),
		"fingerprints":               mapResult(aboutFingerprints),
		"expires_at":                 result(aboutExpiry),
		"files":                      filesResult("Each CA's bundle and signing key, by its path under the distribution's tls directory."),
	})
}

type clusterCAModel struct {
	common
	trustModel

	Algorithm    types.String `tfsdk:"algorithm"`
	Validity     types.String `tfsdk:"validity"`
	RootValidity types.String `tfsdk:"root_validity"`
	AllowOutage  types.Bool   `tfsdk:"allow_outage"`
	Issuer       types.Object `tfsdk:"issuer"`
	Files        types.Map    `tfsdk:"files"`
}

// trustModel is the public facts that the resource and the data source both give.
type trustModel struct {
	Distribution   types.String `tfsdk:"distribution"`
	RootGeneration types.Int64  `tfsdk:"root_generation"`
	RetireBefore   types.Int64  `tfsdk:"retire_before"`
	CAHash         types.String `tfsdk:"ca_hash"`
	CAData         types.String `tfsdk:"certificate_authority_data"`
	Fingerprints   types.Map    `tfsdk:"fingerprints"`
	ExpiresAt      types.String `tfsdk:"expires_at"`
}

func trustValues(trust *identity.Trust) trustModel {
	_, end := trust.Window()
	return trustModel{
		Distribution:   types.StringValue(string(trust.Distribution)),
		RootGeneration: intValue(trust.RootGeneration),
		RetireBefore:   intValue(trust.RetireBefore),
		CAHash:         types.StringValue(trust.CAHash),
		CAData:         types.StringValue(base64.StdEncoding.EncodeToString([]byte(trust.Bundle()))),
		Fingerprints:   mapValue(trust.Fingerprints()),
		ExpiresAt:      timeValue(end),
	}
}

func (m *clusterCAModel) request(t identity.Target, config map[string]tftypes.Value) (identity.Request, error) {
	q := identity.NewCARequest(t.Cluster, identity.Distribution(m.Distribution.ValueString()))
	q.Owner, q.Generation = t.Owner, t.Generation
	q.RootGeneration, q.RetireBefore, q.AllowOutage = intOf(m.RootGeneration), intOf(m.RetireBefore), m.AllowOutage.ValueBool()
	q.Algorithm = cmp.Or(pki.Algorithm(m.Algorithm.ValueString()), q.Algorithm)
	validity, _ := pki.ParseDuration(m.Validity.ValueString()) // validated, and 0 if unknown
	rootValidity, _ := pki.ParseDuration(m.RootValidity.ValueString())
	q.Validity, q.RootValidity = cmp.Or(validity, q.Validity), cmp.Or(rootValidity, q.RootValidity)
	if m.Issuer.IsNull() || !config["issuer"].IsFullyKnown() {
		return q, nil
	}
	issuer := m.Issuer.Attributes()
	purposes, _ := issuer["purposes"].(types.Set)
	var err error
	q.Issuer, err = identity.ParseIssuer(stringOf(issuer["certificate_pem"]),
		writeOnly(attributesOf(config["issuer"])["private_key_pem_wo"]), stringsOf[identity.Purpose](purposes.Elements()))
	return q, err
}

func (m *clusterCAModel) show(record identity.Primary) error {
	roots, err := identity.As[*identity.Roots](record)
	if err != nil {
		return err
	}
	ca := roots.CA()
	m.trustModel, m.Files = trustValues(&ca.Trust), m.files(specs.CAFiles(ca))
	return nil
}

func (m *clusterCAModel) blur(next identity.Primary) {
	m.CAData, m.ExpiresAt = types.StringUnknown(), types.StringUnknown()
	m.Fingerprints, m.Files = types.MapUnknown(types.StringType), m.unknownFiles()
	if next == nil || next.Head().Generation == 1 || next.Head().Change.NewHash {
		m.CAHash = types.StringUnknown()
	}
}
