package provider

import (
	"context"
	"encoding/json"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// NewServer returns the provider, speaking protocol 6.
func NewServer(version string) tfprotov6.ProviderServer {
	b := &backend{}
	newFrameworkServer := providerserver.NewProtocol6(&k3spkiProvider{version: version, backend: b})
	return server{ProviderServer: newFrameworkServer(), backend: b}
}

// server wraps the framework's server, to learn which identities the state holds.
//
// A tainted object is planned like a first create. Without a refresh, the only
// call that shows the old object is UpgradeResourceState, and the framework
// answers that itself while the schema's version is unchanged. See
// hashicorp/terraform-plugin-framework, internal/fwserver/server_upgraderesourcestate.go.
type server struct {
	tfprotov6.ProviderServer

	backend *backend
}

// resourceKinds maps each identity resource to the record that it owns.
var resourceKinds = map[string]identity.Kind{
	"k3spki_cluster_ca":   identity.KindRoots,
	"k3spki_service_keys": identity.KindServiceKeys,
	"k3spki_server_token": identity.KindServerToken,
	"k3spki_agent_token":  identity.KindAgentToken,
}

func (s server) UpgradeResourceState(ctx context.Context, req *tfprotov6.UpgradeResourceStateRequest) (*tfprotov6.UpgradeResourceStateResponse, error) {
	s.noteState(req.TypeName, req.RawState)
	resp, err := s.ProviderServer.UpgradeResourceState(ctx, req)
	if err == nil && resp.UpgradedState != nil && s.backend.withoutKeys() {
		s.holdObject(ctx, req.TypeName, resp.UpgradedState)
	}
	return resp, err
}

// ApplyResourceChange ends the sharing of reads, which is for plans.
func (s server) ApplyResourceChange(ctx context.Context, req *tfprotov6.ApplyResourceChangeRequest) (*tfprotov6.ApplyResourceChangeResponse, error) {
	s.backend.shared.Stop()
	return s.ProviderServer.ApplyResourceChange(ctx, req)
}

// holdObject remembers the whole state of an identity resource.
func (s server) holdObject(ctx context.Context, typeName string, value *tfprotov6.DynamicValue) {
	kind, ok := resourceKinds[typeName]
	if !ok {
		return
	}
	r := newIdentityResource(s.backend, kind)
	schema := r.schema()
	raw, err := value.Unmarshal(schema.Type().TerraformType(ctx))
	if err != nil {
		return // The call that gets this state reports it.
	}
	var diags diag.Diagnostics
	state := r.decode(ctx, tfsdk.State{Schema: schema, Raw: raw}, &diags)
	if !diags.HasError() {
		r.hold(state)
	}
}

func newIdentityResource(b *backend, kind identity.Kind) *identityResource {
	if kind == identity.KindRoots {
		return newClusterCA(b)
	}
	if kind == identity.KindServiceKeys {
		return newServiceKeys(b)
	}
	return newToken(b, kind)
}

// noteState remembers the record that an identity resource's state stands for.
func (s server) noteState(typeName string, raw *tfprotov6.RawState) {
	kind, ok := resourceKinds[typeName]
	if !ok || raw == nil {
		return
	}
	var state struct {
		Cluster string `json:"cluster"`
		Stored  struct {
			Lineage string `json:"lineage"`
			Serial  int    `json:"serial"`
		} `json:"stored"`
	}
	if err := json.Unmarshal(raw.JSON, &state); err != nil {
		return // The framework reports a state that cannot be read.
	}
	key := recordKey{kind: kind, cluster: state.Cluster}
	s.backend.memory.noteState(key, identity.Mark{Lineage: state.Stored.Lineage, Serial: state.Stored.Serial})
}
