package etcdnode

import (
	"cmp"
	"crypto/x509"
	"path"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// renewOffline renews with the CA on disk, so that no certificate runs out while
// the store is away. Each keeps its key and its names.
func (n Node) renewOffline() (Plan, error) {
	plan := Plan{Bundle: n.diskBundle()}
	ca := n.diskCA()
	if ca == nil || len(plan.Bundle) == 0 {
		return plan, nil
	}
	for _, paths := range n.leafPaths() {
		held := n.load(paths)
		if !held.exists() {
			continue
		}
		fromThisCA := pki.Issued(plan.Bundle[0], held.leaf())
		if !fromThisCA || !n.due(held.leaf(), &ca.Trust) {
			continue
		}
		leaf := identity.LeafOf(held.leaf())
		leaf.Validity = cmp.Or(n.Profile.Etcd.Validity, identity.DefaultLeafValidity)
		// The new chain keeps any cross-certificates that the old one had.
		ca.Retired = map[identity.Purpose]string{identity.PurposeEtcd: pki.EncodeCertificates(held.chain[1:]...)}
		next, err := held.reissue(ca, leaf, n.Now)
		if err != nil {
			return Plan{}, err
		}
		plan.Files = append(plan.Files, n.replaceEverywhere(paths.Certificate, held.leaf(), next.text)...)
	}
	return plan, nil
}

// diskCA returns the CA in the host's files, or nil if it lacks the key.
func (n Node) diskCA() *identity.CA {
	bundlePath, keyPath := n.Layout().CA()
	bundle, _ := n.Host.Read(bundlePath)
	key, _ := n.Host.Read(keyPath)
	if key == "" {
		return nil
	}
	ca := &identity.CA{Keys: map[identity.Purpose]pki.Secret{identity.PurposeEtcd: pki.NewSecret(key)}}
	ca.Distribution = identity.Etcd
	ca.Bundles = map[identity.Purpose]string{identity.PurposeEtcd: bundle}
	return ca
}

// replaceEverywhere puts text in a certificate's file, and in network plug-ins' copies of it.
func (n Node) replaceEverywhere(name string, old *x509.Certificate, text string) []host.File {
	access := access{host: n.Host}
	files := []host.File{access.public(name, text)}
	for _, dir := range n.pluginDirs() {
		copyName := etcd.PluginPaths(dir).Certificate
		if pki.Contains(n.certificates(copyName), old) {
			files = append(files, access.public(copyName, text))
		}
	}
	return files
}

// leafPaths returns the node's own pairs or, on a host that was never
// installed, all that its directory holds.
func (n Node) leafPaths() []etcd.Paths {
	var all []etcd.Paths
	if n.Profile.Installed() {
		for _, name := range n.Pairs() {
			all = append(all, n.Layout().Paths(name))
		}
		return all
	}
	layout := etcd.NewLayout(n.Layout().Dir, "")
	names, _ := n.Host.Files(layout.Dir)
	for _, name := range names {
		base, isKey := strings.CutSuffix(path.Base(name), "-key.pem")
		isLeafKey := isKey && base != "ca"
		if isLeafKey && !n.Host.IsLink(name) {
			all = append(all, layout.Paths(etcd.Pair(base)))
		}
	}
	return all
}
