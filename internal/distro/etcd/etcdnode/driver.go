// Package etcdnode is the node program's Driver for standalone etcd. It knows
// which files etcd's hosts and clients should hold, and how a rotation gets into
// running members.
package etcdnode

import (
	"cmp"
	"regexp"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/image"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
)

// Driver implements node.Driver.
type Driver struct{}

var _ node.Retrier = Driver{}

// DataDirs implements node.Driver.
func (Driver) DataDirs(_ host.Host, _ *service.Finder, given string) ([]string, error) {
	return []string{cmp.Or(given, etcd.Spec.DataDir)}, nil
}

// Identify implements node.Driver.
func (Driver) Identify(h host.Host, dir string) (identity.Distribution, bool) {
	bundle, key := etcd.NewLayout(dir, "").CA()
	return identity.Etcd, h.Exists(bundle) || h.Exists(key)
}

// Import reads the CA, which is all that the members share.
func (Driver) Import(in node.Import) ([]identity.Primary, error) {
	cas, err := in.CAs()
	if err != nil {
		return nil, err
	}
	return []identity.Primary{cas}, nil
}

// Open implements node.Driver.
func (Driver) Open(sync node.Sync) (loop.Node, error) {
	profile := sync.Profile
	if profile.Role == "" && profile.Cluster != "" {
		return nil, node.Usagef("this host has no role in cluster %q; run `k3spki install` first, or name no cluster", profile.Cluster)
	}
	source, err := sync.Poller(profile.Role)
	if err != nil {
		return nil, err
	}
	// --service names the host's own member, and there may be others.
	finder := sync.Finder.Unnamed().EachObservation()
	return Syncer{
		Settings: sync.Settings,
		Host:     sync.Host,
		Profile:  profile,
		Source:   source,
		Reporter: sync.Reporter(source),
		Services: func() distro.Services { return finder().Find(etcd.Spec) },
	}, nil
}

// Leftovers implements node.Driver.
func (Driver) Leftovers(distro.Disk, *service.Finder) image.Signs {
	return image.Signs{
		DataDirs: []string{etcd.Spec.DataDir},
		Places:   []*regexp.Regexp{regexp.MustCompile(`^/etc/(etcd|ssl/etcd|calico|cilium)/`)},
	}
}
