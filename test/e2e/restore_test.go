package e2e

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

const configMaps = "/api/v1/namespaces/default/configmaps"

// The snapshot is older than two server tokens, an agent token, new roots and
// new service keys, and all that it trusts has been retired since. The steps
// are those of the disaster recovery guide.
func TestAnOldSnapshotIsRestoredAndWalkedForward(t *testing.T) {
	t.Parallel()
	s := newSite(t, cluster.Options{}, directoryStore(t))
	s.apply(nil)
	s.Up(1, 1, s.image)
	first, agent := s.Nodes()[0], s.Nodes()[1]
	s.gate(first, "--join", s.JoinURL) // as every server of an autoscaling group has
	s.watch(s.Nodes()...)
	s.converge()
	s.leaveNote("before")
	old, snapshot := s.Credentials(), s.snapshot(first)
	oldServer, oldAgent := s.passwords()
	s.leaveNote("after")

	s.apply(func(g *generations) { g.server = 2 })
	s.converge()
	s.apply(func(g *generations) { g.server, g.agent, g.ca, g.roots, g.keys = 3, 2, 2, 2, 2 })
	s.apply(func(g *generations) { g.retireCA, g.retireKeys = 2, 2 })
	s.converge()

	caughtUp := func(n *cluster.Node) {
		t.Helper()
		s.converge()
		s.refuse("server", oldServer)
		s.refuse("node", oldAgent)
		for _, client := range []kube.Client{old.Pod, old.Person} {
			client.Roots = n.Admin().Roots
			if _, err := client.WhoAmI(t.Context()); kube.Code(err) != http.StatusUnauthorized {
				t.Errorf("a retired credential gets %v", err)
			}
		}
	}

	t.Log("on the server that took it, with an agent that runs on and is now ahead")
	s.unwatch(first)
	first.Stop()
	tf.Says(t, s.reset(first, snapshot, 1), "while server URL is set")
	s.run(first, 0, "install --token-generation 2")
	tf.Says(t, s.reset(first, snapshot, 1), "encrypted with different token")
	s.restore(first, snapshot, old)
	s.unwatch(agent) // or it would take ten minutes to report again
	s.watch(first, agent)
	caughtUp(first)
	s.restartTwice()

	t.Log("on a new machine, with no server left and an agent that restarts")
	s.unwatch(first)
	first.Kill()
	rescuer := s.AddServer("rescuer")
	rescuer.Configure(kube.Object{"server": nil})
	s.env = append(s.env, "K3SPKI_SHARED_STORE=true")
	s.gate(rescuer, "--join", s.JoinURL, "--elect-founder")
	s.run(rescuer, 1, "install --role server --elect-founder --timeout 1s --join "+s.JoinURL, "no server answers", "restore an etcd snapshot")
	s.run(rescuer, 0, "install --role server --token-generation 1", "K3S_TOKEN")
	tf.Says(t, rescuer.Reset("/root/snapshot").String(), "please pass --token")
	s.restore(rescuer, snapshot, old)
	agent.Restart()
	s.watch(rescuer)
	s.awaitLog(rescuer, "server "+first.Name)
	if err := rescuer.Admin().Do(t.Context(), http.MethodDelete, kube.NodesPath+"/"+first.Name, nil, nil); err != nil {
		t.Fatal(err)
	}
	rig.EventuallyWithin(t, convergence, "the restored server to settle", func() error { return s.settled(rescuer) })

	t.Log("a server of the lost cluster joins again")
	if err := os.RemoveAll(first.DataPath("server/db")); err != nil {
		t.Fatal(err)
	}
	first.Start()
	s.watch(first)
	caughtUp(first)
	s.wantNotes(first)
}

// snapshot takes one, and returns its content.
func (s *site) snapshot(n *cluster.Node) []byte {
	s.t.Helper()
	result := n.Run("etcd-snapshot", "save")
	paths, _ := filepath.Glob(n.DataPath("server/db/snapshots/*"))
	if result.Code != 0 || len(paths) != 1 {
		s.t.Fatalf("the snapshots are %q\n%s", paths, result)
	}
	data, err := os.ReadFile(paths[0])
	if err != nil {
		s.t.Fatal(err)
	}
	return data
}

// reset has the distribution restore a snapshot, checks its exit status and returns what it says.
func (s *site) reset(n *cluster.Node, snapshot []byte, code int) string {
	s.t.Helper()
	path := n.Path("/root/snapshot")
	if err := kube.WriteFile(path, snapshot, 0o600); err != nil {
		s.t.Fatal(err)
	}
	token, err := os.ReadFile(n.Path("/etc/rancher/k3s/k3spki/token"))
	if err != nil {
		s.t.Fatal(err)
	}
	result := n.Reset(path, "K3S_TOKEN="+strings.TrimSpace(string(token)))
	if result.Code != code {
		s.t.Fatalf("resetting %s: want exit status %d\n%s", n.Name, code, result)
	}
	return result.Stdout + result.Stderr
}

// restore brings a server back to the first generation. Each start must succeed at once.
func (s *site) restore(n *cluster.Node, snapshot []byte, then cluster.Credentials) {
	s.t.Helper()
	s.run(n, 0, "install --role server --token-generation 1")
	s.reset(n, snapshot, 0)
	n.Respawn = false
	n.Start()
	n.Restart()
	n.Respawn = true
	s.wantNotes(n)
	_, podErr := then.Pod.WhoAmI(s.t.Context())
	_, personErr := then.Person.WhoAmI(s.t.Context())
	if err := errors.Join(podErr, personErr); err != nil {
		s.t.Errorf("the credentials of the snapshot's day get %v", err)
	}
}

func (s *site) leaveNote(name string) {
	s.t.Helper()
	if err := s.Admin().Do(s.t.Context(), http.MethodPost, configMaps, kube.Object{"metadata": kube.Object{"name": name}}, nil); err != nil {
		s.t.Fatal(err)
	}
}

// wantNotes checks that the cluster's data is the snapshot's.
func (s *site) wantNotes(n *cluster.Node) {
	s.t.Helper()
	before, after := n.Admin().Get(s.t.Context(), configMaps+"/before", nil), n.Admin().Get(s.t.Context(), configMaps+"/after", nil)
	if before != nil || kube.Code(after) != http.StatusNotFound {
		s.t.Errorf("what was made before the snapshot gets %v, and what was made after it %v", before, after)
	}
}
