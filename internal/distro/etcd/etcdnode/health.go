package etcdnode

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/health"
)

// HealthCheck implements health.Node.
func (s Syncer) HealthCheck() (health.Check, error) {
	n, err := s.readNode()
	return n.checkHealth, err
}

func (n Node) checkHealth(ctx context.Context) error {
	if !n.Profile.Installed() {
		return health.UnfitError{Reason: "k3spki install has not run on this host"}
	}
	if !slices.Contains(n.Pairs(), etcd.Member) {
		return nil // a client serves nothing
	}
	endpoint := cmp.Or(n.Profile.Etcd.Endpoint, etcd.DefaultEndpoint)
	client := n.client()
	return health.EtcdVoter(ctx, strings.TrimPrefix(endpoint, "https://"), client.Roots, client.Certificate)
}
