package provider

import (
	"cmp"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

type certificateModel struct {
	recordModel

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

func windowValue(w pki.RenewalWindow) types.List {
	return types.ListValueMust(types.Int64Type, []attr.Value{intValue(w.From), intValue(w.To)})
}

// request returns what the arguments ask for. Each has passed its validator, so
// only an unknown one fails to parse, and that counts as unset.
func (m *certificateModel) request() identity.CertificateRequest {
	request := identity.CertificateRequest{
		Cluster:      m.Cluster.ValueString(),
		Name:         m.Name.ValueString(),
		Generation:   intOf(m.Generation),
		CA:           identity.Purpose(m.CA.ValueString()),
		CAGeneration: intOf(m.CAGeneration),
		Algorithm:    pki.Algorithm(m.Algorithm.ValueString()),
		Leaf: identity.Leaf{
			CommonName:    cmp.Or(m.CommonName.ValueString(), m.Name.ValueString()),
			Organizations: stringsOf[string](m.Organizations.Elements()),
			DNSNames:      stringsOf[string](m.DNSNames.Elements()),
			Usages:        stringsOf[identity.Usage](m.Usages.Elements()),
		},
	}
	request.Validity = durationOf(m.Validity)
	for _, text := range stringsOf[string](m.IPAddresses.Elements()) {
		address, _ := identity.ParseAddress(text)
		request.IPAddresses = append(request.IPAddresses, address)
	}
	if bounds := m.RenewBetween.Elements(); len(bounds) == 2 {
		request.Window = pki.RenewalWindow{From: intOf(bounds[0]), To: intOf(bounds[1])}
	}
	return request
}

// setArguments sets the arguments to those that a stored certificate was issued
// for. If they already describe that certificate, they keep the user's spelling.
func (m *certificateModel) setArguments(stored identity.CertificateRequest) {
	m.RenewBetween = windowValue(stored.Window)
	if stored.SameCertificate(m.request()) {
		return
	}
	addresses := stored.AltNames()[len(stored.DNSNames):] // AltNames has the DNS names first.
	m.Generation = intValue(stored.Generation)
	m.CA = types.StringValue(string(stored.CA))
	m.Algorithm = types.StringValue(string(stored.Algorithm))
	m.Validity = types.StringValue(pki.FormatDuration(stored.Validity))
	m.Organizations = setValue(stored.Organizations)
	m.Usages = setValue(stored.Usages)
	m.DNSNames = setValue(stored.DNSNames)
	m.IPAddresses = setValue(addresses)
	m.CommonName = types.StringNull()
	if stored.CommonName != stored.Name {
		m.CommonName = types.StringValue(stored.CommonName)
	}
}

// setResults sets all results, on the assumption that the store has the
// certificate and that it is not due.
func (m *certificateModel) setResults(issued *ledger.Issued, settings types.Object) {
	record := issued.Record
	m.setRecord(issued.Copy, cmp.Or(issued.ARN, m.SecretARN.ValueString()), settings)
	m.Certificate = types.StringValue(record.PEM())
	m.Key = m.secret(types.StringValue(record.Key.Reveal()))
	m.RenewAt = timeValue(record.RenewAt())
	m.ExpiresAt = timeValue(record.ExpiresAt())
	m.IssuerGeneration = intValue(record.CAGeneration)
	m.Due = types.StringNull()
}

// markResultsUnknown leaves all results to the apply.
func (m *certificateModel) markResultsUnknown() {
	m.markRecordUnknown()
	m.Certificate = types.StringUnknown()
	m.Key = m.secret(types.StringUnknown())
	m.RenewAt = types.StringUnknown()
	m.ExpiresAt = types.StringUnknown()
	m.IssuerGeneration = types.Int64Unknown()
	m.Due = types.StringNull()
}
