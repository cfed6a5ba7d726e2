package cluster

import (
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

// InstallBeforeStart makes `k3spki install`, with further flags, a condition of
// every start, as the shipped units do. The cluster's first node founds it, and
// the others learn from install where to join. env leads to the store.
func (n *Node) InstallBeforeStart(env []string, flags ...string) {
	n.cluster.t.Helper()
	role := "agent"
	if n.IsServer {
		role = "server"
	}
	install := []string{rig.Build(n.cluster.t, rig.K3spki), "install", "--role", role, "--root", n.Root}
	n.PreStart = slices.Concat(install, flags)
	if len(n.cluster.Nodes()) > 1 {
		n.Configure(kube.Object{"server": nil})
		n.PreStart = append(n.PreStart, "--join", n.cluster.JoinURL)
	}
	n.ServiceEnv = env
	n.Respawn = true
}
