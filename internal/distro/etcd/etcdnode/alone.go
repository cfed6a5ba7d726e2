package etcdnode

import (
	"cmp"
	"path"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// leafPaths returns the node's own pairs or, on a host that was never
// installed, all that its directory holds.
func (n Node) leafPaths() []etcd.Paths {
	var all []etcd.Paths
	if len(n.Profile.Seen) > 0 {
		for _, name := range n.Pairs() {
			all = append(all, n.Layout().Paths(name))
		}
		return all
	}
	names, _ := n.Host.Files(n.Layout().Dir)
	for _, name := range names {
		if base, ok := strings.CutSuffix(path.Base(name), "-key.pem"); ok && base != "ca" && !n.Host.IsLink(name) {
			all = append(all, etcd.NewLayout(n.Layout().Dir, "").Paths(etcd.Pair(base)))
		}
	}
	return all
}

// renewAlone renews with the CA on disk, so that no certificate runs out while
// the store is away. Each keeps its key and its names.
func (n Node) renewAlone() (Plan, error) {
	plan := Plan{Bundle: n.diskBundle()}
	bundlePath, keyPath := n.Layout().CA()
	bundle, _ := n.Host.Read(bundlePath)
	key, _ := n.Host.Read(keyPath)
	if key == "" {
		return plan, nil
	}
	ca := &identity.CA{Keys: map[identity.Purpose]pki.Secret{identity.PurposeEtcd: pki.NewSecret(key)}}
	ca.Distribution, ca.Bundles = identity.Etcd, map[identity.Purpose]string{identity.PurposeEtcd: bundle}
	access := access{host: n.Host}
	for _, paths := range n.leafPaths() {
		held := n.load(paths)
		if held.chain == nil || len(plan.Bundle) == 0 || !pki.Issued(plan.Bundle[0], held.chain[0]) || !n.due(held.chain[0], &ca.Trust) {
			continue
		}
		was := held.chain[0]
		leaf := identity.LeafOf(was)
		leaf.Validity = cmp.Or(n.Profile.Etcd.Validity, identity.DefaultLeafValidity)
		ca.Retired = map[identity.Purpose]string{identity.PurposeEtcd: pki.EncodeCertificates(held.chain[1:]...)}
		next, err := held.reissue(ca, leaf, n.Now)
		if err != nil {
			return Plan{}, err
		}
		plan.Files = append(plan.Files, access.public(paths.Certificate, next.text))
		for _, dir := range n.pluginDirs() {
			if name := etcd.PluginPaths(dir).Certificate; pki.Contains(n.certificates(name), was) {
				plan.Files = append(plan.Files, access.public(name, next.text))
			}
		}
	}
	return plan, nil
}
