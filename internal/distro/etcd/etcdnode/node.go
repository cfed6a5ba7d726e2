package etcdnode

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Node is one host at one moment.
type Node struct {
	Host    host.Host
	Profile state.Profile
	// Stored is zero on a node that has no store, or cannot read it.
	Stored records.Records
	Now    time.Time
	Window pki.RenewalWindow
	// Name and Addresses are those of the machine.
	Name      string
	Addresses []string
}

// NewNode returns the machine that this program runs on, with its files on h.
func NewNode(h host.Host, profile state.Profile, stored records.Records, now time.Time) (Node, error) {
	hostname, nameErr := os.Hostname()
	addresses, addressErr := ownAddresses()
	if err := errors.Join(nameErr, addressErr); err != nil {
		return Node{}, fmt.Errorf("finding this host's name and addresses: %w", err)
	}
	name := cmp.Or(profile.Etcd.NodeName, hostname)
	usesName := profile.Role == identity.RoleEtcd || profile.Etcd.PerHostNames
	if usesName {
		if err := validateNodeName(name); err != nil {
			return Node{}, err
		}
	}
	return Node{
		Host:      h,
		Profile:   profile,
		Stored:    stored,
		Now:       now,
		Window:    pki.DefaultRenewalWindow(),
		Name:      name,
		Addresses: addresses,
	}, nil
}

// ownAddresses returns those at which other hosts may reach this one.
func ownAddresses() ([]string, error) {
	all, err := net.InterfaceAddrs()
	var reachable []string
	for _, address := range all {
		network, ok := address.(*net.IPNet)
		if ok && network.IP.IsGlobalUnicast() {
			reachable = append(reachable, network.IP.String())
		}
	}
	return reachable, err
}

// Layout is where the node's files are.
func (n Node) Layout() etcd.Layout {
	if n.Profile.Etcd.PerHostNames {
		return etcd.NewLayout(n.Profile.DataDir, n.Name)
	}
	return etcd.NewLayout(n.Profile.DataDir, "")
}

// Pairs lists the pairs that the node holds. A client has one for each stored
// certificate that it was given.
func (n Node) Pairs() []etcd.Pair {
	if n.Profile.Role == identity.RoleEtcd {
		return []etcd.Pair{etcd.Node, etcd.Member, etcd.Admin}
	}
	pairs := []etcd.Pair{etcd.Node, etcd.Member}
	return pairs[:min(len(pairs), len(n.Profile.Etcd.Certificates))]
}

// Established reports whether the node has all that its service needs to start.
func (n Node) Established() bool {
	bundle := n.diskBundle()
	needed := n.Pairs()
	if n.Profile.Role == identity.RoleEtcd {
		needed = []etcd.Pair{etcd.Member} // etcd itself reads no other
	}
	for _, name := range needed {
		held := n.load(n.Layout().Paths(name))
		if !held.validUnder(bundle, n.Now) {
			return false
		}
	}
	return true
}

// certificates is empty for a file that is missing or unreadable.
func (n Node) certificates(name string) []*x509.Certificate {
	text, _ := n.Host.Read(name)
	certs, _ := pki.ParseCertificates(text)
	return certs
}

func (n Node) diskBundle() []*x509.Certificate {
	name, _ := n.Layout().CA()
	return n.certificates(name)
}

// storedBundle is empty without the store.
func (n Node) storedBundle() []*x509.Certificate {
	if n.Stored.Trust == nil {
		return nil
	}
	trusted, _ := n.Stored.Trust.Certificates(identity.PurposeEtcd)
	return trusted
}

// knownCAs returns every CA certificate that the node has heard of, retired ones too.
func (n Node) knownCAs() []*x509.Certificate {
	if n.Stored.Trust == nil {
		return n.diskBundle()
	}
	trusted, retired := n.Stored.Trust.Certificates(identity.PurposeEtcd)
	return slices.Concat(n.diskBundle(), trusted, retired)
}
