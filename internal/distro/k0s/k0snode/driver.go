// Package k0snode is the node program's Driver for k0s.
package k0snode

import (
	"path"
	"regexp"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/image"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
)

// Driver implements node.Driver.
type Driver struct{}

// DataDirs also takes the pki directory for the data directory.
func (Driver) DataDirs(h host.Host, given string) ([]string, error) {
	switch {
	case path.Base(given) == k0s.Spec.TLSDir:
		return []string{given, path.Dir(given)}, nil
	case given != "":
		return []string{given}, nil
	}
	var dirs []string
	for _, role := range identity.K0s.Roles() {
		setup, err := k0s.ReadSetup(h.Disk, role, "")
		if err != nil {
			return nil, err
		}
		dirs = append(dirs, setup.DataDir)
	}
	return dirs, nil
}

// Identify implements node.Driver.
func (Driver) Identify(h host.Host, dir string) (identity.Distribution, bool) {
	layout := k0s.Layout{DataDir: dir}
	return identity.K0s, h.Exists(layout.PKI("")) || h.Exists(layout.KubeletConfig())
}

// Open finds the node's role on disk if install has recorded none.
func (Driver) Open(sync node.Sync) (loop.Node, error) {
	role := sync.Profile.Role
	if role == "" {
		role = roleOnDisk(sync.Host, k0s.Layout{DataDir: sync.DataDir})
	}
	setup, err := k0s.ReadSetup(sync.Host.Disk, role, sync.DataDir)
	if err != nil {
		return nil, err
	}
	source, err := sync.Poller(role)
	if err != nil {
		return nil, err
	}
	return &syncer.Syncer{
		Settings: sync.Settings,
		Host:     sync.Host,
		Source:   source,
		Open:     func() (syncer.Machine, error) { return Open(sync.Host, setup.DataDir, sync.Hostname) },
	}, nil
}

func roleOnDisk(h host.Host, layout k0s.Layout) identity.Role {
	if layout.IsController(h.Disk) {
		return identity.RoleServer
	}
	return identity.RoleAgent
}

// Leftovers implements node.Driver.
func (Driver) Leftovers(distro.Disk) image.Signs {
	return image.Signs{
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
}
