package etcdnode

import (
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Plan is a node's files as they should be.
type Plan struct {
	Files []host.File
	// Bundle is the content of ca.pem.
	Bundle []*x509.Certificate
	// Withheld is set if a new leaf waits for the cluster to trust its CA.
	Withheld bool
	// RenewalError says why a pair that still works has no usable successor.
	RenewalError error
}

// Plan returns the node's files. Without Stored, it only renews what is due.
func (n Node) Plan(permission Permission) (Plan, error) {
	if n.Stored.Trust == nil {
		return n.renewOffline()
	}
	if err := n.checkSameCluster(); err != nil {
		return Plan{}, err
	}
	access, err := n.access()
	if err != nil {
		return Plan{}, err
	}
	bundlePath, keyPath := n.Layout().CA()
	bundle := n.nextBundle(permission.DropTrust)
	plan := Plan{Files: []host.File{access.public(bundlePath, bundle)}}
	plan.Bundle, _ = pki.ParseCertificates(bundle)
	if n.Profile.Role == identity.RoleEtcd {
		key := access.private(keyPath, n.Stored.CA.Keys[identity.PurposeEtcd])
		key.Mode = 0o600 // no service reads it
		plan.Files = append(plan.Files, key)
	}
	for _, name := range n.Pairs() {
		chosen, err := n.choosePair(name, permission)
		if err != nil {
			return Plan{}, err
		}
		if chosen.withheld {
			plan.Withheld = true
		}
		if chosen.renewalError != nil {
			plan.RenewalError = chosen.renewalError
		}
		plan.Files = append(plan.Files, access.pair(n.Layout().Paths(name), chosen.pair)...)
		if name == etcd.Node {
			plan.Files = append(plan.Files, n.pluginFiles(bundle, chosen.pair)...)
		}
	}
	return plan, nil
}

// nextBundle returns the store's bundle and, unless dropTrust is set, whatever
// else the node trusts now and has not expired.
func (n Node) nextBundle(dropTrust bool) string {
	retiring := n.Retiring()
	if dropTrust || len(retiring) == 0 {
		return n.Stored.Trust.Bundle()
	}
	wanted := append(n.storedBundle(), retiring...)
	held := n.diskBundle()
	// A file that has them all keeps its order, so that it is not written again.
	sameSigner := held[0].Equal(wanted[0])
	if sameSigner && len(held) == len(wanted) {
		return pki.EncodeCertificates(held...)
	}
	return pki.EncodeCertificates(wanted...)
}

// Retiring returns the unexpired CAs that the node trusts and the store does not.
func (n Node) Retiring() []*x509.Certificate {
	trusted := n.storedBundle()
	if trusted == nil {
		return nil
	}
	return slices.DeleteFunc(n.diskBundle(), func(cert *x509.Certificate) bool {
		return pki.Contains(trusted, cert) || n.Now.After(cert.NotAfter)
	})
}

// choice is the pair that a node is to hold. If that is its present one although
// it should move on, the other fields say why, as in Plan.
type choice struct {
	pair         pair
	withheld     bool
	renewalError error
}

// choosePair returns a pair's successor if the cluster will take it, and otherwise
// the one that the node holds.
func (n Node) choosePair(name etcd.Pair, permission Permission) (choice, error) {
	held := n.load(n.Layout().Paths(name))
	next, err := n.successor(name, held, permission.Reissue)
	if !held.validUnder(n.knownCAs(), n.Now) {
		return choice{pair: next}, err // there is nothing to lose
	}
	if err != nil {
		return choice{pair: held, renewalError: err}, nil
	}
	presentRoot := []*x509.Certificate{n.rootOf(held.chain)}
	if next.validUnder(presentRoot, n.Now) || permission.accepts(next.chain) {
		return choice{pair: next}, nil
	}
	return choice{pair: held, withheld: true}, nil
}

// successor is issued here on an etcd host, and comes from the store on a client.
func (n Node) successor(name etcd.Pair, held pair, force bool) (pair, error) {
	if n.Profile.Role == identity.RoleEtcd {
		return n.issue(name, held, force)
	}
	return n.storedPair(name)
}

// checkSameCluster fails if the host holds a CA that was never the store's.
func (n Node) checkSameCluster() error {
	file := n.fileOfOtherCluster()
	if file == "" {
		return nil
	}
	err := fmt.Errorf("%s is of a CA that cluster %q never had, so nothing was changed: replacing a live CA cuts a host off from its etcd. "+
		"To keep that CA, store it with `k3spki import` on an etcd host, then rotate with Terraform and `k3spki sync`. If nothing uses it, move the directory away",
		n.Host.Path(file), n.Profile.Cluster)
	return node.OtherClusterError{CAs: n.diskBundle(), Err: err}
}

// fileOfOtherCluster goes by the bundle or, before the first install, by a key
// that lies there without one. It returns "" if neither is another cluster's.
func (n Node) fileOfOtherCluster() string {
	bundlePath, keyPath := n.Layout().CA()
	if bundle := n.diskBundle(); len(bundle) > 0 {
		if n.Stored.Trust.GenerationOf(bundle[0]) == 0 {
			return bundlePath
		}
		return ""
	}
	if n.Profile.Installed() || n.Stored.CA == nil {
		return ""
	}
	key, _ := n.Host.Read(keyPath)
	if key != "" && key != n.Stored.CA.Keys[identity.PurposeEtcd].Reveal() {
		return keyPath
	}
	return ""
}
