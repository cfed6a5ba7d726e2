package kube

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

// endpointsPath lists the running API servers, with a Node or without.
const endpointsPath = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes"

// checkSupervisor says why a server with neither a Node nor an API server is
// unhealthy, or returns "". /ping shows only that its service runs, so its etcd
// member must answer too.
func (c Client) checkSupervisor(ctx context.Context, self Self, supervisor string) string {
	parsed, err := url.Parse(supervisor)
	if supervisor == "" || err != nil {
		return "it has no Node, and has published no address; set its node-ip"
	}
	if c.At(supervisor).call(ctx, http.MethodGet, "/ping", nil, nil, nil) != nil {
		return supervisor + " does not answer"
	}
	return self.memberProblem(ctx, parsed.Hostname())
}

// unknownServers returns a peer for each running API server beyond those at the
// known URLs. It goes by their number, as a server may advertise another address
// than the one that it is known by.
func (c Client) unknownServers(ctx context.Context, known []string) ([]rollout.Peer, error) {
	var slice struct {
		Endpoints []struct{ Addresses []string }
	}
	err := c.call(ctx, http.MethodGet, endpointsPath, nil, nil, &slice)
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading the EndpointSlice default/kubernetes: %w", err)
	}
	var unmatched []string
	for _, endpoint := range slice.Endpoints {
		for _, address := range endpoint.Addresses {
			prefix := "https://" + net.JoinHostPort(address, "")
			if !slices.ContainsFunc(known, func(api string) bool { return strings.HasPrefix(api, prefix) }) {
				unmatched = append(unmatched, address)
			}
		}
	}
	unknown := rollout.Peer{Name: strings.Join(unmatched, " or ")}
	count := max(0, len(slice.Endpoints)-len(known))
	return slices.Repeat([]rollout.Peer{unknown}, count), nil
}
