package etcdnode

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// client calls etcd with the node pair, and trusts every CA that the node has heard of.
func (n Node) client() etcd.Client {
	held := n.load(n.Layout().Paths(etcd.Node))
	certificate := tls.Certificate{PrivateKey: held.signer}
	for _, cert := range held.chain {
		certificate.Certificate = append(certificate.Certificate, cert.Raw)
	}
	return etcd.Client{Roots: pki.Pool(n.knownCAs()...), Certificate: certificate}
}

// runsMember is false on a host that was never installed, whose member is not looked after.
func (n Node) runsMember() bool {
	return n.Profile.Installed() && slices.Contains(n.Pairs(), etcd.Member)
}

// observeCluster asks the members what they serve and which CAs they have loaded,
// so nothing that they would have to publish can be out of date. ownEndpoint is
// that of the host's member, if it runs one.
func (n Node) observeCluster(ctx context.Context, client etcd.Client, ownEndpoint string) Cluster {
	if n.runsMember() {
		return observeFromMember(ctx, client, n.Name, ownEndpoint)
	}
	if !n.Profile.Installed() {
		return Cluster{}
	}
	settings := n.Profile.Etcd
	if settings.Endpoint != "" {
		return observeFromClient(ctx, client, []string{settings.Endpoint})
	}
	return observeFromClient(ctx, client, settings.Datastore)
}

// observeFromMember reads the cluster through this host's member, which goes by
// name until it has told its own.
func observeFromMember(ctx context.Context, client etcd.Client, name, endpoint string) Cluster {
	own := probeMember(ctx, client, etcd.ListedMember{Name: name, ClientURLs: []string{endpoint}})
	cluster := Cluster{Own: &own, endpoint: endpoint}
	if !own.up() {
		cluster.ReadError = own.UnhealthyReason
		return cluster
	}
	cluster.ReadError = cluster.read(ctx, client)
	return cluster
}

// observeFromClient reads the cluster at the first endpoint that answers.
func observeFromClient(ctx context.Context, client etcd.Client, endpoints []string) Cluster {
	var cluster Cluster
	for _, endpoint := range endpoints {
		cluster.endpoint = endpoint
		cluster.ReadError = cluster.read(ctx, client)
		if cluster.ReadError == nil {
			break
		}
	}
	return cluster
}

// read gets the lock before anyone's health. If the lock can then still be
// taken, no other member has been stopped since it was seen healthy.
func (c *Cluster) read(ctx context.Context, client etcd.Client) error {
	var err error
	c.Lock, err = client.Lock(ctx, c.endpoint)
	if err != nil {
		return err
	}
	listed, self, err := client.Members(ctx, c.endpoint)
	if err != nil {
		return err
	}
	var others []etcd.ListedMember
	for _, entry := range listed {
		if c.Own != nil && entry.ID == self {
			c.Own.complete(ctx, client, entry)
		} else {
			others = append(others, entry)
		}
	}
	c.Others = make([]Member, len(others))
	var probes sync.WaitGroup
	for i, entry := range others {
		probes.Go(func() { c.Others[i] = probeMember(ctx, client, entry) })
	}
	probes.Wait()
	return nil
}

// complete adds what the list of members tells of this host's own.
func (m *Member) complete(ctx context.Context, client etcd.Client, entry etcd.ListedMember) {
	m.Name = entry.Name
	if m.checksClients() || len(entry.PeerURLs) == 0 {
		return
	}
	// The client port asks for no certificate, but the peer port may.
	peer, _ := client.Handshake(ctx, entry.PeerURLs[0])
	m.Trusts = peer.Trusts
}

// probeMember uses the first of a member's client URLs that answers.
func probeMember(ctx context.Context, client etcd.Client, entry etcd.ListedMember) Member {
	member := Member{
		Name:            cmp.Or(entry.Name, fmt.Sprint(entry.PeerURLs)),
		UnhealthyReason: errors.New("it was added, but has never started"),
		peerURLs:        entry.PeerURLs,
	}
	for _, endpoint := range entry.ClientURLs {
		member.Handshake, member.UnhealthyReason = client.Handshake(ctx, endpoint)
		if !member.healthy() {
			continue
		}
		// A learner has no vote, so a restart need not wait for its health.
		if !entry.IsLearner {
			member.UnhealthyReason = client.Health(ctx, endpoint)
		}
		break
	}
	return member
}
