package kube

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

// forgetAfter is how long a server may be silent before it is forgotten, if it has no Node to delete.
const forgetAfter = 24 * time.Hour

// Self is how a server appears in its cluster.
type Self struct {
	Name string
	// API is the URL at which the others can check its health. It may be empty for
	// a server that has a Node, whose address is then used, with Port.
	API, Port string
	// Supervisor takes the place of API for a server with neither that nor a Node.
	Supervisor string
	// CheckMember, if set, fails unless the etcd member on a host is healthy. It is
	// called for each peer that has no API server.
	CheckMember func(ctx context.Context, host string) error
	// Nodes is set if the distribution's servers are known by their Nodes.
	Nodes bool
	// PresencePrefix starts the names of Leases that the distribution's servers
	// hold in kube-node-lease while they run. It is empty if they hold none.
	PresencePrefix string
	// Hostname follows that prefix in this server's own Lease, unless k0s was told otherwise.
	Hostname string
	// Members is the servers as the datastore lists them, or nil if that is not
	// known. It takes the place of those Leases.
	Members []Member
}

// Servers is a cluster's servers, as one of them sees them.
type Servers struct {
	Peers []rollout.Peer
	// URLs has the peers' API servers.
	URLs []string
	// Registered is set if this server has a Node, and Version is its kubelet's.
	Registered bool
	Version    string
	// NodeAnnotations has those of each server's Node by its name, this server's included.
	NodeAnnotations map[string]map[string]string
	// Present is the number of servers that hold a Lease with the PresencePrefix, if those were read.
	Present int
	// Newer is set if a peer has reported in a format that this release does not read.
	Newer error

	self     Self
	ownUID   types.UID
	ownLease lease
}

// ReadServers finds the servers, whether or not they run k3spki, and asks each
// whether it is ready: a Node's condition lags by most of a minute.
func (c Client) ReadServers(ctx context.Context, self Self, nodes Nodes, now time.Time) (Servers, error) {
	known, err := c.knownServers(ctx, self, nodes)
	if err != nil {
		return Servers{}, err
	}
	own := known[self.Name]
	servers := Servers{
		Registered: own.node.exists(),
		Version:    own.node.Status.NodeInfo.KubeletVersion,
		self:       self,
		ownUID:     own.node.Metadata.UID,
		ownLease:   own.lease,
	}
	servers.NodeAnnotations = map[string]map[string]string{}
	var others []server
	for _, name := range slices.Sorted(maps.Keys(known)) {
		servers.NodeAnnotations[name] = known[name].node.Metadata.Annotations
		if name != self.Name && known[name].inCluster(now) {
			others = append(others, known[name])
		}
	}
	if self.isMember() {
		others = otherMembers(self, others)
	}
	servers.Peers = make([]rollout.Peer, len(others))
	var probes sync.WaitGroup
	for i, other := range others {
		report, newer := decodeReport(other.published())
		if newer != nil {
			servers.Newer = fmt.Errorf("the Lease kube-system/%s %w", other.lease.Metadata.Name, newer)
		}
		if url := other.api(self.Port); url != "" {
			servers.URLs = append(servers.URLs, url)
		}
		probes.Go(func() {
			servers.Peers[i] = c.checkPeer(ctx, self, other)
			servers.Peers[i].Report = report
		})
	}
	probes.Wait()

	if self.Nodes {
		urls := slices.Clone(servers.URLs)
		if own.node.runsAPIServer() || self.API != "" {
			urls = append(urls, cmp.Or(self.API, own.node.api(self.Port)))
		}
		unknown, err := c.unknownServers(ctx, urls)
		if err != nil {
			return Servers{}, err
		}
		servers.Peers = append(servers.Peers, unknown...)
	}
	if self.PresencePrefix == "" || self.isMember() {
		return servers, nil
	}
	presences, held, err := c.readPresences(ctx, self.PresencePrefix, now)
	if err != nil {
		return Servers{}, err
	}
	servers.Peers = mergePresences(self, others, servers.Peers, presences)
	servers.Present = held
	return servers, nil
}

// OtherServers returns the names of the other servers and the URLs of their API servers. It asks none of them.
func (c Client) OtherServers(ctx context.Context, self Self, nodes Nodes, now time.Time) (names, urls []string, err error) {
	known, err := c.knownServers(ctx, self, nodes)
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if name == self.Name || !known[name].inCluster(now) {
			continue
		}
		names = append(names, name)
		if url := known[name].api(self.Port); url != "" {
			urls = append(urls, url)
		}
	}
	return names, urls, err
}

// server is a server's Node, the Lease in which it reports, and its entry in the
// datastore's list. Any may be zero.
type server struct {
	name   string
	node   node
	lease  lease
	member Member
}

// knownServers returns, by name, every server that has a Node or has reported.
func (c Client) knownServers(ctx context.Context, self Self, all Nodes) (map[string]server, error) {
	var nodes map[string]node
	if self.Nodes {
		nodes = all.servers
	}
	leases, err := listByName(ctx, c, leasesPath, serverLabel, func(l lease) string { return l.Spec.Holder })
	if err != nil {
		return nil, err
	}
	known := map[string]server{}
	for name := range nodes {
		known[name] = server{name: name, node: nodes[name], lease: leases[name]}
	}
	for name := range leases {
		known[name] = server{name: name, node: nodes[name], lease: leases[name]}
	}
	return known, nil
}

// leaseOwner returns the Node that the Lease was written for, or "" if the server had none.
func (s server) leaseOwner() types.UID {
	if owners := s.lease.Metadata.OwnerReferences; len(owners) > 0 {
		return owners[0].UID
	}
	return ""
}

// inCluster is false once a server's Node is deleted or, if it never had one, after a long silence.
func (s server) inCluster(now time.Time) bool {
	recent := now.Sub(s.lease.Spec.Renewed.Time) < forgetAfter
	return s.node.exists() || s.leaseOwner() == "" && recent
}

// published returns the Lease's annotations, unless they are from an earlier machine of this name.
func (s server) published() map[string]string {
	if s.leaseOwner() != s.node.Metadata.UID {
		return nil
	}
	return s.lease.Metadata.Annotations
}

// api returns the URL of the server's API server, or "" if none is known.
func (s server) api(port string) string {
	url := s.published()[apiAnnotation]
	if url == "" && s.node.runsAPIServer() {
		return s.node.api(port)
	}
	return cmp.Or(url, s.member.API)
}

// checkPeer finds out whether another server is healthy.
func (c Client) checkPeer(ctx context.Context, self Self, other server) rollout.Peer {
	peer := rollout.Peer{Name: other.name, Removal: other.member.Removal}
	url := other.api(self.Port)
	if url != "" {
		if err := c.At(url).Ready(ctx); err != nil {
			peer.UnhealthyReason = url + " is not ready"
			_, peer.Unverified = errors.AsType[x509.UnknownAuthorityError](err)
			return peer
		}
	}
	switch {
	case other.node.exists() && !other.node.ready():
		peer.UnhealthyReason = "its Node is not Ready"
	case url != "":
		// The API server's readiness includes its datastore.
	case other.node.exists():
		peer.UnhealthyReason = self.memberProblem(ctx, other.node.etcdHost())
	case self.Nodes:
		peer.UnhealthyReason = c.checkSupervisor(ctx, self, other.published()[supervisorAnnotation])
	}
	return peer
}

// memberProblem says why the etcd member on host is unhealthy, or returns "".
func (s Self) memberProblem(ctx context.Context, host string) string {
	if s.CheckMember == nil {
		return ""
	}
	if err := s.CheckMember(ctx, host); err != nil {
		return err.Error()
	}
	return ""
}
