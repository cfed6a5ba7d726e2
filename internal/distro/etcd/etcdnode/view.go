package etcdnode

import (
	"bytes"
	"crypto/x509"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

// View is all that a decision depends on.
type View struct {
	rollout.Policy
	Cluster

	Now    time.Time
	Memory Memory
	// Store is the store's bundle, and Change what led to it at ChangedAt. They are
	// zero while the store is away.
	Store     []*x509.Certificate
	Change    identity.Change
	ChangedAt time.Time
	// Disk is the bundle on disk, and Retiring is set if it trusts more than Store.
	Disk     []*x509.Certificate
	Retiring bool
	// Chain is the certificate with which this node calls etcd.
	Chain []*x509.Certificate
	// RestartBlocker says why etcd cannot be restarted, or is nil.
	RestartBlocker error

	Siblings []Sibling
	// SiblingBlocker says why only the host's own member can be restarted, or is nil.
	SiblingBlocker error
	// UsesOtherFiles is set if a member is configured with certificates or keys that may not be ours.
	UsesOtherFiles bool
}

// Cluster is what a node can see of its etcd. The zero Cluster is that of a
// client which was told no endpoint.
type Cluster struct {
	// Own is this host's member, or nil if it has none.
	Own *Member
	// Others has the remaining members, unless there is a ReadError.
	Others []Member
	Lock   etcd.Lock
	// ReadError says why the members and the lock could not be read.
	ReadError error

	// endpoint is where the lock was read.
	endpoint string
}

func (c Cluster) members() []Member {
	if c.Own == nil {
		return c.Others
	}
	return append([]Member{*c.Own}, c.Others...)
}

// hasNoEndpoint reports whether there was no member to ask.
func (c Cluster) hasNoEndpoint() bool {
	return c.Own == nil && c.Others == nil && c.ReadError == nil
}

// Member is a running member as this node sees it.
type Member struct {
	etcd.Handshake

	Name string
	// UnhealthyReason is nil if the member is healthy.
	UnhealthyReason error

	peerURLs []string
}

func (m Member) usesPeerTLS() bool { return strings.HasPrefix(m.peerURLs[0], "https:") }

// up reports whether the member has answered a handshake.
func (m Member) up() bool { return m.Chain != nil }

func (m Member) healthy() bool { return m.UnhealthyReason == nil }

// checksClients reports whether the member asks for a client certificate.
func (m Member) checksClients() bool { return len(m.Trusts) > 0 }

// accepts reports whether the member has loaded a CA above chain. Subjects are
// enough, as no two CAs of a cluster share one unless they share the key too.
func (m Member) accepts(chain []*x509.Certificate) bool {
	if !m.up() {
		return false
	}
	if !m.checksClients() {
		return true
	}
	return slices.ContainsFunc(chain, func(cert *x509.Certificate) bool { return m.hasLoaded(cert.RawIssuer) })
}

func (m Member) hasLoaded(subject []byte) bool {
	return slices.ContainsFunc(m.Trusts, func(other []byte) bool { return bytes.Equal(subject, other) })
}

// runs reports whether the member trusts exactly bundle, or asks nobody for a certificate.
func (m Member) runs(bundle []*x509.Certificate) bool {
	if !m.checksClients() {
		return true
	}
	wanted := map[string]bool{}
	for _, cert := range bundle {
		wanted[string(cert.RawSubject)] = true
	}
	loaded := map[string]bool{}
	for _, subject := range m.Trusts {
		loaded[string(subject)] = true
	}
	return maps.Equal(wanted, loaded)
}
