// Package k0s knows the files and the join tokens of a k0s node.
package k0s

import (
	"path"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// ControllerLeases starts the name of the Lease that each running controller holds.
// See Start in k0sproject/k0s, pkg/component/controller/controllersleasecounter.go.
const ControllerLeases = "k0s-ctrl-"

// KubeletMark is a file that every start of a kubelet rewrites.
// See PidFile in k0sproject/k0s, pkg/supervisor/supervisor.go.
const KubeletMark = "/run/k0s/kubelet.pid"

// Layout is where one node keeps things. All paths are absolute on that node.
type Layout struct{ DataDir string }

// PKI returns a path below a controller's pki directory.
func (l Layout) PKI(name string) string { return Spec.TLSPath(l.DataDir, name) }

// IsController reports whether the node has a controller's keys.
func (l Layout) IsController(disk distro.Disk) bool {
	return disk.Exists(l.PKI("ca.key")) || disk.Exists(l.PKI("server.crt"))
}

// AdminConfig is the administrator's kubeconfig, which every start rewrites.
// See Init in k0sproject/k0s, cmd/controller/certificates.go.
func (l Layout) AdminConfig() string { return l.PKI("admin.conf") }

// KubeletConfig is a joined kubelet's kubeconfig, which embeds the CA.
func (l Layout) KubeletConfig() string { return path.Join(l.DataDir, "kubelet.conf") }

// BootstrapConfig is a kubeconfig that a worker joins with, without any flag. k0s
// prefers it to a token. See k0sproject/k0s, pkg/component/worker/utils.go.
func (l Layout) BootstrapConfig() string { return path.Join(l.DataDir, "kubelet-bootstrap.conf") }

// Manifest is the file that makes the cluster accept a role's token. Its name
// never changes, so k0s deletes the earlier token's Secret.
// See prune in k0sproject/k0s, pkg/applier/stack.go.
func (l Layout) Manifest(role identity.Role) string {
	name := "worker-token.yaml"
	if role == identity.RoleServer {
		name = "controller-token.yaml"
	}
	return path.Join(l.DataDir, "manifests/k3spki", name)
}
