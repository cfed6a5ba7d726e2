package provider

import (
	"context"
	"encoding/json"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// NewServer returns the provider, speaking protocol 6.
func NewServer(version string) tfprotov6.ProviderServer {
	b := &backend{}
	return server{providerserver.NewProtocol6(&k3spkiProvider{version: version, backend: b})(), &b.memory}
}

// server notes which identities the state holds. The plan for a tainted object
// is that of a first create, and without a refresh UpgradeResourceState is the
// only call that shows the old object. The framework answers that call itself.
type server struct {
	tfprotov6.ProviderServer

	memory *memory
}

// resourceKinds has the record that each identity resource owns.
var resourceKinds = map[string]identity.Kind{
	"k3spki_cluster_ca":   identity.KindRoots,
	"k3spki_service_keys": identity.KindServiceKeys,
	"k3spki_server_token": identity.KindServerToken,
	"k3spki_agent_token":  identity.KindAgentToken,
}

func (s server) UpgradeResourceState(ctx context.Context, req *tfprotov6.UpgradeResourceStateRequest) (*tfprotov6.UpgradeResourceStateResponse, error) {
	var state struct {
		Cluster string `json:"cluster"`
		Stored  struct {
			Lineage string `json:"lineage"`
			Serial  int    `json:"serial"`
		} `json:"stored"`
	}
	if kind, ok := resourceKinds[req.TypeName]; ok && req.RawState != nil && json.Unmarshal(req.RawState.JSON, &state) == nil {
		s.memory.noteState(recordKey{kind, state.Cluster}, identity.Mark(state.Stored))
	}
	return s.ProviderServer.UpgradeResourceState(ctx, req)
}
