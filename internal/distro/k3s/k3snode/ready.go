package k3snode

import (
	"context"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
)

// Ready implements syncer.Machine. An agent is ready once its kubelet listens.
func (m *Machine) Ready(ctx context.Context, api kube.Client) error {
	if !m.isServer() {
		return nil
	}
	client := m.localClient()
	defer client.Close()
	if err := client.Ping(ctx); err != nil {
		return err
	}
	if m.config.Is("disable-apiserver") {
		return nil
	}
	return api.Ready(ctx)
}
