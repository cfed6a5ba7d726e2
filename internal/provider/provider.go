// Package provider is k3spki's Terraform provider: schemas, plans and
// diagnostics. The rules are in packages identity and ledger.
//
// Four resources each own one record of a cluster's identity: the CAs, the
// service keys and the two tokens. They share lifecycle.go and plan.go, and each
// supplies a schema and a model. A certificate has a lifecycle of its own.
//
// Much here depends on which calls Terraform and OpenTofu make, and in what
// order. That was observed and is not promised, so test/acceptance checks it.
package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/function"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

type k3spkiProvider struct {
	version string
	backend *backend
}

var (
	_ provider.ProviderWithEphemeralResources = (*k3spkiProvider)(nil)
	_ provider.ProviderWithFunctions          = (*k3spkiProvider)(nil)
)

func (p *k3spkiProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = "k3spki"
	resp.Version = p.version
}

func (p *k3spkiProvider) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		func() resource.Resource { return newClusterCA(p.backend) },
		func() resource.Resource { return newServiceKeys(p.backend) },
		func() resource.Resource { return newToken(p.backend, identity.KindServerToken) },
		func() resource.Resource { return newToken(p.backend, identity.KindAgentToken) },
		func() resource.Resource { return &certificateResource{backend: p.backend} },
		func() resource.Resource { return &rolloutResource{backend: p.backend} },
	}
}

func (p *k3spkiProvider) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{
		func() datasource.DataSource { return &clusterDataSource{backend: p.backend} },
		func() datasource.DataSource { return &nodeDataSource{backend: p.backend} },
		func() datasource.DataSource { return &statusDataSource{backend: p.backend} },
		func() datasource.DataSource { return &policyDataSource{backend: p.backend} },
	}
}

func (p *k3spkiProvider) EphemeralResources(context.Context) []func() ephemeral.EphemeralResource {
	return []func() ephemeral.EphemeralResource{
		func() ephemeral.EphemeralResource { return &secretsEphemeral{backend: p.backend} },
		func() ephemeral.EphemeralResource { return &kubeconfigEphemeral{backend: p.backend} },
	}
}

func (*k3spkiProvider) Functions(context.Context) []func() function.Function {
	return []func() function.Function{
		func() function.Function { return caHashFunction{} },
		func() function.Function { return k0sJoinTokenFunction{} },
		func() function.Function { return k0sTokenManifestFunction{} },
	}
}
