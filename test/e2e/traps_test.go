package e2e

import (
	"bytes"
	"slices"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

// The steps are the runbook's. The leaked token also stays wherever k3s's
// install script may have put it.
func TestTheRunbookForALeak(t *testing.T) {
	t.Parallel()
	s := newSite(t, cluster.Options{}, directoryStore(t))
	s.apply(nil)
	oldServer, oldAgent := s.passwords()
	s.Up(1, 1, func(n *cluster.Node) {
		if s.image(n); n.IsServer {
			n.Configure(kube.Object{"token": oldServer})
			n.Args = []string{"--token=" + oldServer}
			n.ServiceEnv = slices.Concat(n.ServiceEnv, []string{"K3S_TOKEN=" + oldServer, "K3S_AGENT_TOKEN=" + oldAgent})
		}
	})
	server, agent := s.Nodes()[0], s.Nodes()[1]
	s.watchWith(server, "--grace", "24h", "--maintenance-window", closedWindow())
	s.watch(agent)
	leaked := s.leak()

	s.apply(func(g *generations) { g.server, g.agent = 2, 2 })
	s.apply(func(g *generations) { g.ca, g.roots, g.keys = 2, 2, 2 })
	s.apply(func(g *generations) { g.keys = 3 })
	s.apply(func(g *generations) { g.retireCA, g.retireKeys = 2, 3 })
	if s.awaitLog(server, "maintenance window opens"); server.Starts() != 1 {
		t.Fatal("the server restarted outside its window")
	}
	hurried := rig.Start(t, s.command(server, "sync", "--grace", "0s", "--maintenance-window", "", "--wait", convergence.String()))
	if err := hurried.Wait(); err != nil {
		t.Fatal(err)
	}

	s.converge()
	s.restartTwice()
	s.refuseAll(leaked)
	// This is why the runbook ends with replacing a node whose disk leaked.
	if now := kube.MustReadPair(t, agent.DataPath("agent/client-kubelet")); bytes.Equal(now.Cert, leaked.kubelet.Cert) || !bytes.Equal(now.Key, leaked.kubelet.Key) {
		t.Error("the kubelet should have a new certificate for the same key")
	}
}
