package kube

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

const endpointsPath = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes"

// ping returns the ailment of a server that has neither a Node nor an API server.
func (c Client) ping(ctx context.Context, supervisor string) string {
	switch {
	case supervisor == "":
		return "it has no Node, and has published no address; set its node-ip"
	case c.At(supervisor).call(ctx, http.MethodGet, "/ping", nil, nil, nil) != nil:
		return supervisor + " does not answer"
	}
	return ""
}

// strangers returns a peer for each running API server beyond those at the
// known URLs. It goes by their number, as a server may advertise another address
// than the one that it is known by.
func (c Client) strangers(ctx context.Context, known []string) ([]rollout.Peer, error) {
	var slice struct {
		Endpoints []struct{ Addresses []string }
	}
	switch err := c.call(ctx, http.MethodGet, endpointsPath, nil, nil, &slice); {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading the EndpointSlice default/kubernetes: %w", err)
	}
	var unmatched []string
	for _, endpoint := range slice.Endpoints {
		for _, address := range endpoint.Addresses {
			prefix := "https://" + net.JoinHostPort(address, "")
			if !slices.ContainsFunc(known, func(url string) bool { return strings.HasPrefix(url, prefix) }) {
				unmatched = append(unmatched, address)
			}
		}
	}
	stranger := rollout.Peer{Name: strings.Join(unmatched, " or ")}
	return slices.Repeat([]rollout.Peer{stranger}, max(0, len(slice.Endpoints)-len(known))), nil
}
