package etcdnode

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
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
func NewNode(h host.Host, p state.Profile, stored records.Records, now time.Time) (Node, error) {
	name, nameErr := os.Hostname()
	addresses, err := net.InterfaceAddrs()
	n := Node{Host: h, Profile: p, Stored: stored, Now: now, Window: pki.DefaultRenewalWindow(), Name: cmp.Or(p.Etcd.NodeName, name)}
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			n.Addresses = append(n.Addresses, network.IP.String())
		}
	}
	if err := errors.Join(nameErr, err); err != nil {
		return Node{}, fmt.Errorf("finding this host's name and addresses: %w", err)
	}
	if n.Profile.Role == identity.RoleEtcd || p.Etcd.PerHostNames {
		if err := validateNodeName(n.Name); err != nil {
			return Node{}, err
		}
	}
	return n, nil
}

func validateNodeName(name string) error {
	if identity.ValidateDNSName(name) != nil || strings.Contains(name, "*") || len(name) > 200 {
		return fmt.Errorf("the host's name %.80q cannot be part of a certificate or a file's name; give a DNS name with --node-name", name)
	}
	return nil
}

// Check refuses settings that no store could make work.
func Check(role identity.Role, settings state.Etcd) error {
	var faults []error
	for _, name := range settings.Certificates {
		faults = append(faults, identity.ValidateName("certificate", name))
	}
	for _, endpoint := range append([]string{cmp.Or(settings.Endpoint, etcd.DefaultEndpoint)}, settings.Datastore...) {
		faults = append(faults, etcd.ValidateEndpoint(endpoint))
	}
	if settings.NodeName != "" {
		faults = append(faults, validateNodeName(settings.NodeName))
	}
	if _, err := (identity.Leaf{}).WithAltNames(settings.SANs...); err != nil {
		faults = append(faults, fmt.Errorf("--san: %w", err))
	}
	if settings.Validity != 0 && settings.Validity < identity.MinLeafValidity {
		faults = append(faults, fmt.Errorf("--validity is at least %s", identity.MinLeafValidity))
	}
	if role == identity.RoleEtcdClient && (len(settings.SANs) > 0 || settings.Validity != 0) {
		faults = append(faults, errors.New("an etcd-client issues nothing; set the names and the validity on its k3spki_certificate"))
	}
	return cmp.Or(role.CheckCertificates(settings.Certificates), cmp.Or(faults...))
}

// Layout is where the node's files are.
func (n Node) Layout() etcd.Layout {
	if n.Profile.Etcd.PerHostNames {
		return etcd.NewLayout(n.Profile.DataDir, n.Name)
	}
	return etcd.NewLayout(n.Profile.DataDir, "")
}

// Pairs lists the pairs that the node holds.
func (n Node) Pairs() []etcd.Pair {
	if n.Profile.Role == identity.RoleEtcd {
		return []etcd.Pair{etcd.Node, etcd.Member, etcd.Admin}
	}
	return []etcd.Pair{etcd.Node, etcd.Member}[:min(2, len(n.Profile.Etcd.Certificates))]
}

// Established reports whether the node has all that its service needs to start.
func (n Node) Established() bool {
	bundle := n.diskBundle()
	return !slices.ContainsFunc(n.Pairs(), func(name etcd.Pair) bool { return !n.load(n.Layout().Paths(name)).validUnder(bundle, n.Now) })
}

// diskBundle is empty for a file that is missing or unreadable.
func (n Node) diskBundle() []*x509.Certificate {
	name, _ := n.Layout().CA()
	return n.certificates(name)
}

func (n Node) certificates(name string) []*x509.Certificate {
	text, _ := n.Host.Read(name)
	certs, _ := pki.ParseCertificates(text)
	return certs
}

// stored returns the store's bundle, and what has been retired from it.
func (n Node) stored() (trusted, retired []*x509.Certificate) {
	if n.Stored.Trust == nil {
		return nil, nil
	}
	return n.Stored.Trust.Certificates(identity.PurposeEtcd)
}

// known returns every CA certificate that the node has heard of.
func (n Node) known() []*x509.Certificate {
	trusted, retired := n.stored()
	return slices.Concat(n.diskBundle(), trusted, retired)
}

// checkSameCluster fails if the host holds a CA that was never the store's.
func (n Node) checkSameCluster() error {
	bundlePath, keyPath := n.Layout().CA()
	foreign := ""
	if bundle := n.diskBundle(); len(bundle) > 0 {
		if n.Stored.Trust.GenerationOf(bundle[0]) == 0 {
			foreign = bundlePath
		}
	} else if key, _ := n.Host.Read(keyPath); key != "" && n.Stored.CA != nil && len(n.Profile.Seen) == 0 && key != n.Stored.CA.Keys[identity.PurposeEtcd].Reveal() {
		foreign = keyPath
	}
	if foreign == "" {
		return nil
	}
	return fmt.Errorf("%s is of a CA that cluster %q never had, so nothing was changed: replacing a live CA cuts a host off from its etcd. "+
		"To keep that CA, store it with `k3spki import` on an etcd host, then rotate with Terraform and `k3spki sync`. If nothing uses it, move the directory away",
		n.Host.Path(foreign), n.Profile.Cluster)
}
