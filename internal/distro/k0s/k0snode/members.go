package k0snode

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
)

// etcdPeerPort is where k0s's etcd members talk to each other.
// See GetPeerURL in k0sproject/k0s, pkg/apis/k0s/v1beta1/storage.go.
const etcdPeerPort = "2380"

// listMembers returns the controllers that are members of etcd, or nil if that
// cannot be known. It asks the controller whose API server is at api.
//
// It asks at the peer port, because the client port listens on loopback alone.
// See Start in k0sproject/k0s, pkg/component/controller/etcd.go, and
// peerMembersHandler in etcd-io/etcd, server/etcdserver/api/etcdhttp/peer.go.
func (m Machine) listMembers(ctx context.Context, api string) []kube.Member {
	if slices.Contains(m.facts.APIs, api) {
		api = m.facts.API // which has this controller's peer address
	}
	server, err := url.Parse(api)
	if err != nil {
		return nil
	}
	peerPort := "https://" + net.JoinHostPort(server.Hostname(), etcdPeerPort)
	client, err := kube.New(m.host, peerPort, kube.Access{
		CA:          m.layout.PKI("etcd/ca.crt"),
		Certificate: m.layout.PKI("etcd/peer.crt"),
		Key:         m.layout.PKI("etcd/peer.key"),
	})
	if err != nil {
		return nil
	}
	var answer json.RawMessage
	if err := client.Get(ctx, "/members", &answer); err != nil {
		return nil
	}
	members, _ := parseMembers(answer, server.Port()) // without them, the Leases decide
	return members
}

// parseMembers names each member as [Open] names a controller, by its peer
// address. It takes all API servers to listen on apiPort.
func parseMembers(answer []byte, apiPort string) ([]kube.Member, error) {
	var listed []struct{ PeerURLs []string }
	if err := json.Unmarshal(answer, &listed); err != nil {
		return nil, err
	}
	var members []kube.Member
	for _, entry := range listed {
		if len(entry.PeerURLs) == 0 {
			return nil, errors.New("a member has no peer URL")
		}
		peer, err := url.Parse(entry.PeerURLs[0])
		if err != nil || net.ParseIP(peer.Hostname()) == nil {
			return nil, errors.New("a member's peer URL has no IP address")
		}
		address := peer.Hostname()
		members = append(members, kube.Member{
			Name:    address,
			API:     "https://" + net.JoinHostPort(address, apiPort),
			Removal: "`k0s etcd leave --peer-address " + address + "`",
		})
	}
	slices.SortFunc(members, func(a, b kube.Member) int { return strings.Compare(a.Name, b.Name) })
	return members, nil
}
