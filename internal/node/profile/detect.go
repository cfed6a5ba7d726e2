package profile

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
)

// ErrNothingFound means that the host has no files of any distribution.
var ErrNothingFound = errors.New("found no k3s, RKE2, k0s or etcd files")

// Found is a distribution's data on a host.
type Found struct {
	Distribution identity.Distribution
	DataDir      string
}

// Detect finds the distribution from its files alone. Either argument may be
// empty; what is given is taken as it is.
func Detect(h host.Host, d identity.Distribution, dataDir string) (Found, error) {
	candidates := []identity.Distribution{identity.K3s, identity.RKE2, identity.K0s, identity.Etcd}
	if d != "" {
		candidates = []identity.Distribution{d}
	}
	var tried []string
	for _, candidate := range candidates {
		dirs, err := dataDirs(h, candidate, dataDir)
		if err != nil {
			return Found{}, err
		}
		for _, dir := range dirs {
			if !holds(h, candidate, dir) {
				continue
			}
			if d == "" && candidate == identity.K3s {
				candidate = flavour(h, dir)
			}
			return Found{Distribution: candidate, DataDir: dir}, nil
		}
		if dataDir == "" || tried == nil {
			tried = append(tried, h.Path(dirs[0]))
		}
	}
	return Found{}, fmt.Errorf("%w in %s; give the data directory with --data-dir", ErrNothingFound, strings.Join(tried, ", "))
}

func dataDirs(h host.Host, d identity.Distribution, given string) ([]string, error) {
	switch {
	case given != "" && (path.Base(given) == "server" || path.Base(given) == "pki"):
		return []string{given, path.Dir(given)}, nil
	case strings.HasSuffix(given, "/server/tls"):
		return []string{path.Dir(path.Dir(given))}, nil
	case given != "":
		return []string{given}, nil
	case d == identity.Etcd:
		return []string{distro.DefaultDataDir(d)}, nil
	}
	var dirs []string
	if d == identity.K0s {
		for _, role := range d.Roles() {
			setup, err := k0s.ReadSetup(h.Disk, role, "")
			if err != nil {
				return nil, err
			}
			dirs = append(dirs, setup.DataDir)
		}
		return dirs, nil
	}
	for _, server := range []bool{true, false} {
		config, err := k3s.LoadConfig(h.Disk, d, server, "")
		if err != nil {
			return nil, err
		}
		dirs = append(dirs, config.DataDir)
	}
	return dirs, nil
}

func holds(h host.Host, d identity.Distribution, dir string) bool {
	var markers []string
	switch d {
	case identity.K0s:
		markers = []string{"pki", "kubelet.conf"}
	case identity.Etcd:
		markers = []string{"ca.pem", "ca-key.pem"}
	default:
		markers = []string{"server/tls", "agent/client-kubelet.crt"}
	}
	return h.Exists(path.Join(dir, markers[0])) || h.Exists(path.Join(dir, markers[1]))
}

// flavour tells apart the distributions that share k3s's layout.
func flavour(h host.Host, dir string) identity.Distribution {
	layout := k3s.NewLayout(identity.K3s, dir)
	passwd, _ := h.Read(layout.Server("cred/passwd")) // only a hint
	switch {
	case path.Base(dir) == "rke2", strings.Contains(passwd, ",rke2:"), h.Exists(layout.Agent("client-rke2-controller.crt")):
		return identity.RKE2
	case h.Exists("/k3os/system"):
		return identity.K3os
	}
	return identity.K3s
}
