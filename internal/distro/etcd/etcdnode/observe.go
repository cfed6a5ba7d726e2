package etcdnode

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Member is a running member as this node sees it.
type Member struct {
	etcd.Greeting

	Name string
	// Trouble says why the member is not healthy, or is nil.
	Trouble error
}

// up reports whether the member has answered a handshake.
func (m Member) up() bool { return m.Chain != nil }

// accepts reports whether the member has loaded a CA above chain. No two CAs of
// a cluster share a subject, unless they share the key too.
func (m Member) accepts(chain []*x509.Certificate) bool {
	return m.up() && (len(m.Trusts) == 0 || slices.ContainsFunc(chain, func(cert *x509.Certificate) bool { return m.loaded(cert.RawIssuer) }))
}

func (m Member) loaded(subject []byte) bool {
	return slices.ContainsFunc(m.Trusts, func(other []byte) bool { return bytes.Equal(subject, other) })
}

// runs reports whether the member trusts exactly bundle, or asks nobody for a certificate.
func (m Member) runs(bundle []*x509.Certificate) bool {
	wanted, loaded := map[string]bool{}, map[string]bool{}
	for _, cert := range bundle {
		wanted[string(cert.RawSubject)] = true
	}
	for _, subject := range m.Trusts {
		loaded[string(subject)] = true
	}
	return len(loaded) == 0 || maps.Equal(wanted, loaded)
}

// Cluster is what a node can see of its etcd. The zero Cluster is that of a
// client which was told no endpoint.
type Cluster struct {
	// Own is this host's member, or nil if it has none.
	Own *Member
	// Others has the remaining members, unless there is a Fault.
	Others []Member
	Lock   etcd.Lock
	// Fault says why the members and the lock could not be read.
	Fault error

	client   etcd.Client
	endpoint string
}

func (c Cluster) members() []Member {
	if c.Own == nil {
		return c.Others
	}
	return append([]Member{*c.Own}, c.Others...)
}

// unseen reports whether there is nowhere to look.
func (c Cluster) unseen() bool { return c.Own == nil && c.Others == nil && c.Fault == nil }

// observe asks the members what they serve and which CAs they have loaded, so
// nothing that they would have to publish can be out of date.
func (n Node) observe(ctx context.Context) Cluster {
	if len(n.Profile.Seen) == 0 {
		return Cluster{}
	}
	held := n.load(n.Layout().Paths(etcd.Node))
	c := Cluster{client: etcd.Client{Roots: pki.Pool(n.known()...), Certificate: tls.Certificate{PrivateKey: held.signer}}}
	for _, cert := range held.chain {
		c.client.Certificate.Certificate = append(c.client.Certificate.Certificate, cert.Raw)
	}
	endpoints := n.Profile.Etcd.Datastore
	if slices.Contains(n.Pairs(), etcd.Member) {
		endpoints = []string{cmp.Or(n.Profile.Etcd.Endpoint, etcd.DefaultEndpoint)}
		c.Own = new(c.examine(ctx, etcd.Listed{Name: n.Name, ClientURLs: endpoints}))
	} else if n.Profile.Etcd.Endpoint != "" {
		endpoints = []string{n.Profile.Etcd.Endpoint}
	}
	for _, c.endpoint = range endpoints {
		if c.Fault = c.survey(ctx); c.Fault == nil {
			break
		}
	}
	return c
}

// survey reads the lock before anyone's health. If the lock can then still be
// taken, no other member has been stopped since it was seen healthy.
func (c *Cluster) survey(ctx context.Context) error {
	if c.Own != nil && !c.Own.up() {
		return c.Own.Trouble
	}
	var err error
	if c.Lock, err = c.client.Lock(ctx, c.endpoint); err != nil {
		return err
	}
	listed, self, err := c.client.Members(ctx, c.endpoint)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(listed, func(m etcd.Listed) bool { return m.ID == self }); c.Own != nil && i >= 0 {
		c.Own.Name = listed[i].Name
		if len(c.Own.Trusts) == 0 && len(listed[i].PeerURLs) > 0 {
			// The client port asks for no certificate, but the peer port may.
			peer, _ := c.client.Greet(ctx, listed[i].PeerURLs[0])
			c.Own.Trusts = peer.Trusts
		}
		listed = slices.Delete(listed, i, i+1)
	}
	c.Others = make([]Member, len(listed))
	var group sync.WaitGroup
	for i, member := range listed {
		group.Go(func() { c.Others[i] = c.examine(ctx, member) })
	}
	group.Wait()
	return nil
}

func (c *Cluster) examine(ctx context.Context, listed etcd.Listed) Member {
	m := Member{Name: cmp.Or(listed.Name, fmt.Sprint(listed.PeerURLs)), Trouble: errors.New("it was added, but has never started")}
	for _, endpoint := range listed.ClientURLs {
		if m.Greeting, m.Trouble = c.client.Greet(ctx, endpoint); m.Trouble != nil {
			continue
		}
		if !listed.IsLearner { // which has no vote, and answers no health check
			m.Trouble = c.client.Health(ctx, endpoint)
		}
		break
	}
	return m
}
