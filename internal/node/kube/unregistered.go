package kube

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

// These are the ways to learn of servers that have no Node.
const (
	endpointsPath  = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes"
	nodeLeasesPath = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
)

// pingSupervisor says why a server with neither a Node nor an API server is unhealthy, or returns "".
func (c Client) pingSupervisor(ctx context.Context, url string) string {
	if url == "" {
		return "it has no Node, and has published no address; set its node-ip"
	}
	if c.At(url).call(ctx, http.MethodGet, "/ping", nil, nil, nil) != nil {
		return url + " does not answer"
	}
	return ""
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
			if !slices.ContainsFunc(known, func(url string) bool { return strings.HasPrefix(url, prefix) }) {
				unmatched = append(unmatched, address)
			}
		}
	}
	unknown := rollout.Peer{Name: strings.Join(unmatched, " or ")}
	count := max(0, len(slice.Endpoints)-len(known))
	return slices.Repeat([]rollout.Peer{unknown}, count), nil
}

// readPresence reads the Leases that the distribution's own servers hold. It
// returns the servers whose Lease has expired, and counts the others.
func (c Client) readPresence(ctx context.Context, prefix string, now time.Time) (expired []rollout.Peer, present int, err error) {
	if prefix == "" {
		return nil, 0, nil
	}
	err = list(ctx, c, nodeLeasesPath, "", func(l lease) bool {
		name, ofServer := strings.CutPrefix(l.Metadata.Name, prefix)
		if !ofServer {
			return true
		}
		held := l.Spec.Holder != "" && !now.After(l.expires())
		switch {
		case held:
			present++
		case now.Sub(l.Spec.Renewed.Time) < forgetAfter:
			expired = append(expired, rollout.Peer{Name: name, UnhealthyReason: "its Lease kube-node-lease/" + l.Metadata.Name + " has lapsed"})
		}
		return true
	})
	return expired, present, err
}
