// Package k0snode is the node program's Driver for k0s.
package k0snode

import (
	"cmp"
	"path"
	"regexp"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/image"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
)

// Driver implements node.Driver.
type Driver struct{}

// DataDirs also takes the pki directory for the data directory.
func (Driver) DataDirs(h host.Host, finder *service.Finder, given string) ([]string, error) {
	switch {
	case path.Base(given) == k0s.Spec.TLSDir:
		return []string{given, path.Dir(given)}, nil
	case given != "":
		return []string{given}, nil
	}
	return node.ConfiguredDirs(finder.Find(k0s.Spec), func(command distro.Command) (string, error) {
		setup, err := k0s.ReadSetup(h.Disk, command, "")
		return setup.DataDir, err
	})
}

// Identify implements node.Driver.
func (Driver) Identify(h host.Host, dir string) (identity.Distribution, bool) {
	layout := k0s.Layout{DataDir: dir}
	return identity.K0s, h.Exists(layout.PKI("")) || h.Exists(layout.KubeletConfig())
}

// Open takes the node's role from its service if install has recorded none, or else from its files.
func (Driver) Open(sync node.Sync) (loop.Node, error) {
	ofService, err := sync.Finder.Find(k0s.Spec).Role()
	if err != nil && sync.Profile.Role == "" {
		return nil, err
	}
	role := cmp.Or(sync.Profile.Role, ofService, roleOnDisk(sync.Host, k0s.Layout{DataDir: sync.DataDir}))
	if _, err := readSetup(sync.Host.Disk, sync.Finder, role, sync.DataDir); err != nil {
		return nil, err
	}
	finder := sync.Finder.EachObservation()
	open := func() (syncer.Machine, error) {
		setup, err := readSetup(sync.Host.Disk, finder(), role, sync.DataDir)
		if err != nil {
			return nil, err
		}
		return Open(sync.Host, setup, sync.Hostname)
	}
	source, err := sync.Poller(role)
	if err != nil {
		return nil, err
	}
	return &syncer.Syncer{
		Settings: sync.Settings,
		Host:     sync.Host,
		Source:   source,
		Reporter: sync.Reporter(source),
		Open:     open,
	}, nil
}

func roleOnDisk(h host.Host, layout k0s.Layout) identity.Role {
	if layout.IsController(h.Disk) {
		return identity.RoleServer
	}
	return identity.RoleAgent
}

// Leftovers implements node.Driver.
func (Driver) Leftovers(disk distro.Disk, finder *service.Finder) image.Signs {
	signs := image.Signs{
		DataDirs:       []string{k0s.Spec.DataDir},
		DataDirMarkers: []string{"pki/sa.key", "kubelet/pki"},
		Programs:       []*regexp.Regexp{regexp.MustCompile(`^(bin|images|containerd)/`)},
		DataPaths:      []image.Sign{image.Pattern("datastore", `^db/state\.db`)},
		// An empty file stands in for the token when the service is installed.
		Placeholders: []string{k0s.DefaultTokenFile},
		Places:       []*regexp.Regexp{regexp.MustCompile(`^/etc/k0s/`)},
		Content: []image.Sign{
			// A join token is gzip in base64.
			image.Pattern("token", `^\s*H4sI[A-Za-z0-9+/=\s]{200,}$`),
			image.PasswordIn(`(?m)^[^#\n]*\bdataSource:.*`),
		},
	}
	return addServices(signs, disk, finder)
}
