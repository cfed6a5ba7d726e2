package provider

import (
	"cmp"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/setvalidator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/int64default"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/listdefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/setdefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

type certificateModel struct {
	holding

	Cluster       types.String `tfsdk:"cluster"`
	Name          types.String `tfsdk:"name"`
	Generation    types.Int64  `tfsdk:"generation"`
	CA            types.String `tfsdk:"ca"`
	CAGeneration  types.Int64  `tfsdk:"ca_generation"`
	CommonName    types.String `tfsdk:"common_name"`
	Organizations types.Set    `tfsdk:"organizations"`
	DNSNames      types.Set    `tfsdk:"dns_names"`
	IPAddresses   types.Set    `tfsdk:"ip_addresses"`
	Usages        types.Set    `tfsdk:"usages"`
	Algorithm     types.String `tfsdk:"algorithm"`
	Validity      types.String `tfsdk:"validity"`
	RenewBetween  types.List   `tfsdk:"renew_between"`

	Certificate      types.String `tfsdk:"certificate_pem"`
	Key              types.String `tfsdk:"private_key_pem"`
	RenewAt          types.String `tfsdk:"renew_at"`
	ExpiresAt        types.String `tfsdk:"expires_at"`
	IssuerGeneration types.Int64  `tfsdk:"issuer_generation"`
	Due              types.String `tfsdk:"due"`
}

// certifiedArguments are the arguments that go into a certificate or choose its secret.
var certifiedArguments = []string{
	"cluster", "name", "generation", "ca", "common_name", "organizations", "dns_names", "ip_addresses", "usages", "algorithm", "validity",
}

func certificateSchema() schema.Schema {
	names := func(description string, valid validator.String) schema.SetAttribute {
		return schema.SetAttribute{
			Optional: true, ElementType: types.StringType, MarkdownDescription: description,
			Validators: []validator.Set{setvalidator.NoNullValues(), setvalidator.ValueStringsAre(valid)},
		}
	}
	usages := names("The sides of a TLS connection that it may take: `server`, `client` or both. Defaults to both.", oneOf(identity.Usages()))
	usages.Computed, usages.Default = true, setdefault.StaticValue(setValue(identity.Usages()))
	generation := []validator.Int64{int64validator.Between(1, 1<<31-1)}
	return schema.Schema{
		MarkdownDescription: "A leaf certificate from one of a cluster's CAs, published with its key to a secret of its own. " +
			"A plan replaces it once `renew_at` has passed or its CA has rotated, so apply on a schedule. " +
			"The secret is never absent during a replacement, and a destroy leaves it in the store.\n\n" +
			"A replacement keeps the key, so that a host swaps one file and no handshake fails. New roots, or another `generation`, subject, `ca` or `algorithm`, bring a new key.",
		Attributes: map[string]schema.Attribute{
			"cluster": schema.StringAttribute{Required: true, Validators: []validator.String{validName("cluster")}, MarkdownDescription: aboutCluster},
			"name": schema.StringAttribute{
				Required: true, Validators: []validator.String{validName("certificate")},
				MarkdownDescription: "The certificate's name, which no other of the cluster may have. Its secret is `certificates/<name>`.",
			},
			"generation": schema.Int64Attribute{
				Optional: true, Computed: true, Default: int64default.StaticInt64(1), Validators: generation,
				MarkdownDescription: "Raise it for a new key now. The old certificate stays valid until it ends or its root is retired. Defaults to `1`.",
			},
			"ca": schema.StringAttribute{
				Required: true, Validators: []validator.String{oneOf(identity.Purposes())},
				MarkdownDescription: "The CA that signs: `server`, `client`, `request-header`, `etcd-server` or `etcd-peer`, or `etcd` for k0s and a standalone etcd.",
			},
			"ca_generation": schema.Int64Attribute{
				Optional: true, Validators: generation,
				MarkdownDescription: "The `generation` of the `k3spki_cluster_ca`. With it, the certificate is replaced in the apply that rotates the CA; without it, in the next one.",
			},
			"common_name": schema.StringAttribute{
				Optional: true, Validators: []validator.String{validSubjectPart()},
				MarkdownDescription: "The subject's common name, which Kubernetes and etcd take for the user. Defaults to `name`.",
			},
			"organizations": names("The subject's organizations, which Kubernetes takes for groups.", validSubjectPart()),
			"dns_names":     names("The DNS names that it is valid for. The first label may be `*`.", checks("DNS name", identity.ValidateDNSName)),
			"ip_addresses":  names("The IP addresses that it is valid for.", parses("IP address", identity.ParseAddress)),
			"usages":        usages,
			"algorithm": stringArgument(string(pki.ECDSAP256),
				"The kind of key: `ecdsa-p256`, `ecdsa-p384`, `rsa-2048`, `rsa-3072` or `rsa-4096`.", oneOf(pki.Algorithms())),
			"validity": stringArgument(pki.FormatDuration(identity.DefaultLeafValidity),
				"How long it lasts, such as `90d`. One that is cut short by its CA's end is not renewed until the CA rotates.", validDuration()),
			"renew_between": schema.ListAttribute{
				Optional: true, Computed: true, ElementType: types.Int64Type, Default: listdefault.StaticValue(windowValue(pki.DefaultRenewalWindow())),
				Validators:          []validator.List{listvalidator.SizeBetween(2, 2), listvalidator.NoNullValues(), listvalidator.ValueInt64sAre(int64validator.Between(1, 99))},
				MarkdownDescription: "The part of its life, in per cent, in which `renew_at` lies. Changing it moves `renew_at` and replaces nothing. Defaults to `[50, 80]`.",
			},
			"keep_keys_in_state": boolArgument(true,
				"Whether the state holds the key, from which an apply repairs a lost or damaged secret. With `false` it holds nothing secret, and such a certificate is issued again. Defaults to `true`."),

			"certificate_pem":   result("The certificate, followed by the intermediates to send with it. With them, a peer that holds the bundle of an earlier generation accepts it."),
			"private_key_pem":   secretResult("The private key."),
			"renew_at":          result("From when a plan replaces it (RFC 3339). The point within `renew_between` follows from the certificate itself."),
			"expires_at":        result("When it ends (RFC 3339)."),
			"issuer_generation": schema.Int64Attribute{Computed: true, MarkdownDescription: "The generation of the CA that signed it."},
			"due":               result("Why the latest refresh found that it must be replaced, or null."),
			"secret_arn":        result("The ARN of its secret, or the path in a directory store."),
			"in_sync":           inSyncAttribute(),
			"stored":            storedAttribute(),
			"record":            recordAttribute(),
		},
	}
}

func validSubjectPart() validator.String { return checks("name", identity.ValidateSubjectPart) }

// setValue is null for no items.
func setValue[T ~string](items []T) types.Set {
	if len(items) == 0 {
		return types.SetNull(types.StringType)
	}
	elements := make([]attr.Value, len(items))
	for i, item := range items {
		elements[i] = types.StringValue(string(item))
	}
	return types.SetValueMust(types.StringType, elements)
}

func windowValue(w pki.RenewalWindow) types.List {
	return types.ListValueMust(types.Int64Type, []attr.Value{intValue(w.From), intValue(w.To)})
}

// request returns what the arguments ask for. Each has passed its validator, so
// only an unknown one fails to parse, and is taken as unset.
func (m *certificateModel) request() identity.CertificateRequest {
	request := identity.CertificateRequest{
		Cluster: m.Cluster.ValueString(), Name: m.Name.ValueString(), Generation: intOf(m.Generation),
		CA: identity.Purpose(m.CA.ValueString()), CAGeneration: intOf(m.CAGeneration), Algorithm: pki.Algorithm(m.Algorithm.ValueString()),
		Leaf: identity.Leaf{
			CommonName:    cmp.Or(m.CommonName.ValueString(), m.Name.ValueString()),
			Organizations: stringsOf[string](m.Organizations.Elements()),
			DNSNames:      stringsOf[string](m.DNSNames.Elements()),
			Usages:        stringsOf[identity.Usage](m.Usages.Elements()),
		},
	}
	request.Validity, _ = pki.ParseDuration(m.Validity.ValueString())
	for _, text := range stringsOf[string](m.IPAddresses.Elements()) {
		address, _ := identity.ParseAddress(text)
		request.IPAddresses = append(request.IPAddresses, address)
	}
	if ends := m.RenewBetween.Elements(); len(ends) == 2 {
		from, _ := ends[0].(types.Int64)
		to, _ := ends[1].(types.Int64)
		request.Window = pki.RenewalWindow{From: intOf(from), To: intOf(to)}
	}
	return request
}

// follow sets the arguments to those that a stored certificate was issued for.
// Their spelling stays where it means the same.
func (m *certificateModel) follow(stored identity.CertificateRequest) {
	m.RenewBetween = windowValue(stored.Window)
	if stored.SameCertificate(m.request()) {
		return
	}
	m.Generation, m.CA = intValue(stored.Generation), types.StringValue(string(stored.CA))
	m.Algorithm, m.Validity = types.StringValue(string(stored.Algorithm)), types.StringValue(pki.FormatDuration(stored.Validity))
	m.Organizations, m.Usages = setValue(stored.Organizations), setValue(stored.Usages)
	m.DNSNames, m.IPAddresses = setValue(stored.DNSNames), setValue(stored.AltNames()[len(stored.DNSNames):])
	if m.CommonName = types.StringValue(stored.CommonName); stored.CommonName == stored.Name {
		m.CommonName = types.StringNull()
	}
}

// show sets all results, as if the store had the certificate and it were not due.
func (m *certificateModel) show(issued *ledger.Issued, settings types.Object) {
	c := issued.Record
	m.hold(issued.Copy, cmp.Or(issued.ARN, m.SecretARN.ValueString()), settings)
	m.Certificate, m.Key = types.StringValue(c.PEM()), m.secret(types.StringValue(c.Key.Reveal()))
	m.RenewAt, m.ExpiresAt = timeValue(c.RenewAt()), timeValue(c.ExpiresAt())
	m.IssuerGeneration, m.Due = intValue(c.CAGeneration), types.StringNull()
}

// blur leaves all results to the apply.
func (m *certificateModel) blur() {
	unknown := types.StringUnknown()
	m.Certificate, m.RenewAt, m.ExpiresAt, m.SecretARN = unknown, unknown, unknown, unknown
	m.Key, m.Record = m.secret(unknown), m.secret(unknown)
	m.IssuerGeneration, m.Stored = types.Int64Unknown(), types.ObjectUnknown(storedTypes)
	m.InSync, m.Due = types.BoolValue(true), types.StringNull()
}
