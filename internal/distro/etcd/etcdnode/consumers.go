package etcdnode

import (
	"crypto/x509"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd/etcdnode/ostrust"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// pluginDirs returns the directories that hold, or are to hold, a network plug-in's
// copy of the node pair. One that trusts another CA belongs to another etcd.
func (n Node) pluginDirs() []string {
	known := n.knownCAs()
	isKnown := func(cert *x509.Certificate) bool { return pki.Contains(known, cert) }
	var dirs []string
	for _, dir := range []string{etcd.CalicoDir, etcd.CiliumDir} {
		hasOurCA := slices.ContainsFunc(n.certificates(etcd.PluginPaths(dir).CA), isKnown)
		askedFor := dir == etcd.CalicoDir && n.Profile.Etcd.Calico
		if hasOurCA || askedFor {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// pluginFiles returns network plug-ins' copies. Kubespray makes them hard links,
// which would stay on the old content when the original is replaced.
// See kubernetes-sigs/kubespray, roles/network_plugin/calico/tasks/install.yml.
func (n Node) pluginFiles(bundle string, nodePair pair) []host.File {
	var files []host.File
	access := access{host: n.Host}
	for _, dir := range n.pluginDirs() {
		paths := etcd.PluginPaths(dir)
		files = append(files, access.public(paths.CA, bundle))
		files = append(files, access.pair(paths, nodePair)...)
	}
	return files
}

// DatastoreFiles returns the drop-in that points k3s or RKE2 at the cluster, if
// the node was told to.
func (n Node) DatastoreFiles() ([]host.File, error) {
	if len(n.Profile.Etcd.Datastore) == 0 {
		return nil, nil
	}
	paths := n.Layout().Paths(etcd.Node)
	name, text, err := k3s.DatastoreDropIn(n.Host.Disk, service.NewFinder(n.Host, "", "").Find, k3s.DropInSettings{
		"datastore-endpoint": strings.Join(n.Profile.Etcd.Datastore, ","),
		"datastore-cafile":   paths.CA,
		"datastore-certfile": paths.Certificate,
		"datastore-keyfile":  paths.Key,
	})
	return []host.File{{Path: name, Content: pki.NewSecret(text), Mode: 0o600, DirMode: 0o755}}, err
}

// SystemTrust returns what plan means for the operating system's trust store.
func (n Node) SystemTrust(plan Plan) (ostrust.Change, error) {
	if !n.Profile.Etcd.TrustOS {
		return ostrust.Plan(n.Host, nil)
	}
	return ostrust.Plan(n.Host, plan.Bundle)
}
