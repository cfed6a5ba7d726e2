package etcdnode

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// issue returns the pair that an etcd host should move to, which is held itself
// while that is current.
//
// etcd reads both files at every handshake (see [etcd.Handshake]), and fails one
// that comes between two renames. So the key stays, unless the roots are new or
// the certificate was another host's.
func (n Node) issue(name etcd.Pair, held pair, force bool) (pair, error) {
	wanted, err := n.wantedLeaf(name)
	if err != nil {
		return pair{}, err
	}
	if held.exists() {
		if !force && n.isCurrent(held, wanted) {
			return held, nil
		}
		sameHost := held.leaf().Subject.CommonName == wanted.CommonName
		sameRoot := n.rootOf(held.chain).Equal(n.rootOf(n.storedBundle()[:1]))
		if sameHost && sameRoot {
			return held.reissue(n.Stored.CA, wanted, n.Now)
		}
	}
	signer, key, err := pki.NewKey(pki.ECDSAP256)
	if err != nil {
		return pair{}, err
	}
	fresh := pair{key: key, signer: signer}
	return fresh.reissue(n.Stored.CA, wanted, n.Now)
}

func (n Node) isCurrent(held pair, wanted identity.Leaf) bool {
	trusted := n.storedBundle()
	hasNames := identity.LeafOf(held.leaf()).Covers(wanted)
	fromCurrentCA := pki.Issued(trusted[0], held.leaf()) && held.validUnder(trusted, n.Now)
	return hasNames && fromCurrentCA && !n.due(held.leaf(), n.Stored.Trust)
}

// wantedLeaf is what one of an etcd host's own certificates should say. The common
// names are Kubespray's. See kubernetes-sigs/kubespray, roles/etcd/templates/make-ssl-etcd.sh.j2.
func (n Node) wantedLeaf(name etcd.Pair) (identity.Leaf, error) {
	settings := n.Profile.Etcd
	inherited := settings.Inherited[string(name)]
	shortName, _, _ := strings.Cut(n.Name, ".")
	names := slices.Concat([]string{n.Name, "localhost", "127.0.0.1", "::1"}, settings.SANs, inherited.SANs)
	if identity.ValidateDNSName(shortName) == nil {
		names = append(names, shortName)
	}
	// A host that runs containers can have more addresses than a certificate takes.
	room := max(0, identity.MaxAltNames-len(names))
	names = append(names, n.Addresses[:min(room, len(n.Addresses))]...)
	leaf := identity.Leaf{
		CommonName: cmp.Or(inherited.CommonName, fmt.Sprintf("etcd-%s-%s", name, shortName)),
		Usages:     identity.Usages(),
		Validity:   cmp.Or(settings.Validity, identity.DefaultLeafValidity),
	}
	return leaf.WithAltNames(names...)
}

// Inherit returns the names in the pairs that an etcd host holds before its
// first install. Clients may reach it by them, and etcd may know it by them.
func (n Node) Inherit() map[string]state.Names {
	inherited := map[string]state.Names{}
	for _, name := range n.Pairs() {
		held := n.load(n.Layout().Paths(name))
		if !held.exists() {
			continue
		}
		if issuerUnknown := n.rootOf(held.chain) == held.leaf(); issuerUnknown {
			continue
		}
		leaf := identity.LeafOf(held.leaf())
		usable := slices.DeleteFunc(leaf.AltNames(), func(san string) bool { return validateAltNames(san) != nil })
		inherited[string(name)] = state.Names{CommonName: leaf.CommonName, SANs: usable}
	}
	return inherited
}

// storedPair returns the stored certificate that a client is to hold as a pair.
func (n Node) storedPair(name etcd.Pair) (pair, error) {
	certificateName := n.Profile.Etcd.Certificates[slices.Index(n.Pairs(), name)]
	stored := n.Stored.Certificates[certificateName]
	if stored == nil {
		return pair{}, fmt.Errorf("certificate %q has yet to be read from the store", certificateName)
	}
	found := newPair(stored.PEM(), stored.Key)
	leaf := stored.Chain[0]
	usages := identity.LeafOf(leaf).Usages
	cannotCall := !slices.Contains(usages, identity.UsageClient)
	cannotServe := name == etcd.Member && !slices.Contains(usages, identity.UsageServer)
	var problem string
	switch {
	case cannotCall || cannotServe:
		problem = fmt.Sprintf("has the usages %v, too few for a %s pair; add to its usages", usages, name)
	case n.Now.Before(leaf.NotBefore):
		problem = fmt.Sprintf("is valid only from %s; set this machine's clock", leaf.NotBefore.Format(time.RFC3339))
	case n.Now.After(stored.ExpiresAt()):
		problem = fmt.Sprintf("expired at %s; `terraform apply` renews it", stored.ExpiresAt().Format(time.RFC3339))
	case !found.validUnder(n.storedBundle(), n.Now):
		problem = "is from a CA that the cluster no longer trusts; `terraform apply` issues it again"
	default:
		return found, nil
	}
	return pair{}, fmt.Errorf("certificate %q of cluster %q %s", certificateName, stored.Cluster, problem)
}
