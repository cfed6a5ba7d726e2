// Package k0s knows the files and the join tokens of a k0s node.
package k0s

import (
	"path"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// Backdate is how long before its issue a leaf's life is said to start.
const Backdate = 5 * time.Minute

// ControllerLeases starts the name of the Lease that each running controller holds.
const ControllerLeases = "k0s-ctrl-"

// Layout is where one node keeps things. All paths are absolute on that node.
type Layout struct{ DataDir string }

// PKI returns a path below a controller's pki directory.
func (l Layout) PKI(name string) string { return Spec.TLSPath(l.DataDir, name) }

// IsController reports whether the node has a controller's keys.
func (l Layout) IsController(disk distro.Disk) bool {
	return disk.Exists(l.PKI("ca.key")) || disk.Exists(l.PKI("server.crt"))
}

// AdminConfig is the administrator's kubeconfig, which every start rewrites.
func (l Layout) AdminConfig() string { return l.PKI("admin.conf") }

// KubeletConfig is a joined kubelet's kubeconfig, which embeds the CA.
func (l Layout) KubeletConfig() string { return path.Join(l.DataDir, "kubelet.conf") }

// BootstrapConfig is a kubeconfig that a worker joins with, without any flag. It
// beats a token.
func (l Layout) BootstrapConfig() string { return path.Join(l.DataDir, "kubelet-bootstrap.conf") }

// Manifest is the file that makes the cluster accept a role's token. Its name
// never changes, so k0s deletes the earlier token's Secret.
func (l Layout) Manifest(role identity.Role) string {
	name := "worker-token.yaml"
	if role == identity.RoleServer {
		name = "controller-token.yaml"
	}
	return path.Join(l.DataDir, "manifests/k3spki", name)
}

// KubeletMark is a file that every start of a kubelet rewrites.
const KubeletMark = "/run/k0s/kubelet.pid"

// Leaves lists a node's certificates. It is a fixed list: `k0s kubeconfig create`
// leaves others in the same directory, and no restart renews those. api is where
// the controller's API server listens.
//
// k0s issues a leaf again only if it knows the name of its CA, or if it is
// missing. Removing them makes that hold for any name and release.
func (l Layout) Leaves(controller bool, api string) []distro.Leaf {
	var all []distro.Leaf
	for _, group := range []struct {
		ca    string
		names []string
	}{
		{"ca", []string{"server", "k0s-api", "admin", "ccm", "scheduler", "konnectivity", "apiserver-kubelet-client"}},
		{"front-proxy-ca", []string{"front-proxy-client"}},
		{"etcd/ca", []string{"apiserver-etcd-client", "etcd/server", "etcd/peer"}},
	} {
		for _, name := range group.names {
			leaf := distro.Leaf{
				Path: l.PKI(name + ".crt"), CA: l.PKI(group.ca + ".crt"), Remove: []string{l.PKI(name + ".crt"), l.PKI(name + ".key")},
				Optional: name == "konnectivity", MayBeOwn: true,
			}
			if name == "server" {
				leaf.Address, leaf.Cached = api, true
			}
			if controller {
				all = append(all, leaf)
			}
		}
	}
	for _, name := range []string{"kubelet-client-current.pem", "kubelet-server-current.pem"} {
		all = append(all, distro.Leaf{Path: path.Join(l.DataDir, "kubelet/pki", name), Watched: true})
	}
	return all
}
