package e2e

import (
	"bytes"
	"net/http"
	"path/filepath"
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
	old := s.Credentials()
	oldKubelet := kube.MustReadPair(t, agent.DataPath("agent/client-kubelet"))
	oldEtcd := filepath.Join(t.TempDir(), "client")
	if err := kube.MustReadPair(t, server.DataPath("server/tls/etcd/client")).Write(oldEtcd); err != nil {
		t.Fatal(err)
	}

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
	s.refuse("server", oldServer)
	s.refuse("node", oldAgent)
	for name, client := range map[string]kube.Client{"token": old.Pod, "certificate": old.Person, "kubelet's certificate": old.Person.WithCert(oldKubelet)} {
		client.Roots = s.Admin().Roots
		if _, err := client.WhoAmI(t.Context()); kube.Code(err) != http.StatusUnauthorized {
			t.Errorf("a leaked %s gets %v", name, err)
		}
	}
	// This is why the runbook ends with replacing a node whose disk leaked.
	if now := kube.MustReadPair(t, agent.DataPath("agent/client-kubelet")); bytes.Equal(now.Cert, oldKubelet.Cert) || !bytes.Equal(now.Key, oldKubelet.Key) {
		t.Error("the kubelet should have a new certificate for the same key")
	}
	etcd := kube.EtcdClient{URLs: []string{"https://" + server.Address(cluster.EtcdPort)}, TLS: kube.EtcdClientTLS(server.DataPath("server/tls"))}
	if err := etcd.Ping(t.Context()); err != nil {
		t.Fatal(err)
	}
	if etcd.TLS.CertFile, etcd.TLS.KeyFile = oldEtcd+".crt", oldEtcd+".key"; etcd.Ping(t.Context()) == nil {
		t.Error("etcd accepts a leaked certificate")
	}
}
