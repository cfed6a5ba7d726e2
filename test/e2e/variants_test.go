package e2e

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

// An external datastore hands out no bootstrap data, so nothing shows what it holds.
func TestExternalDatastore(t *testing.T) {
	t.Parallel()
	s := newSite(t, cluster.Options{ExternalDatastore: true}, directoryStore(t))
	s.apply(nil)
	s.Up(1, 0, s.image)
	load := s.StartLoad()

	t.Log("the store runs generations ahead, and retires what the cluster still runs")
	oldServer, oldAgent := s.passwords()
	s.apply(func(g *generations) { g.ca, g.roots, g.keys, g.server = 2, 2, 2, 2 })
	s.apply(func(g *generations) { g.ca, g.roots, g.keys, g.server = 3, 3, 3, 3 })
	s.apply(func(g *generations) { g.retireCA, g.retireKeys = 3, 3 })

	t.Log("a server with no address to ask falls back through the passwords")
	blind := s.AddServer("blind")
	s.gate(blind)
	if blind.Start(); blind.Starts() != 3 {
		t.Errorf("it took %d starts to get from generation 3 to 1", blind.Starts())
	}
	t.Log("a node that asks waits, unless it is told to trust the retired CA")
	agent := s.AddAgent("agent")
	s.image(agent)
	s.run(agent, 1, "install --role agent --timeout 2s --join "+s.JoinURL, "--trust-retired-ca")
	s.gate(agent, "--join", s.JoinURL, "--trust-retired-ca")
	if agent.Start(); agent.Starts() != 1 || !strings.Contains(agent.Log(), "the store has retired") {
		t.Errorf("%d starts, and:\n%s", agent.Starts(), agent.Log())
	}

	t.Log("sync walks the cluster forward, up to the retirement")
	s.apply(func(g *generations) { g.agent++ })
	for _, n := range s.Nodes() {
		s.watchWith(n, "--grace", "1h")
	}
	s.awaitLog(blind, "when the grace period ends")
	load.Add("new", s.Credentials())
	load.Drop("first")
	s.unwatch(s.Nodes()...)
	s.watch(s.Nodes()...)
	s.converge()
	s.refuse("server", oldServer)
	s.refuse("node", oldAgent)
	s.restartTwice()
	s.check(load)
}

// The worst moment for a power cut is just after the token has changed in the datastore.
func TestServersLostInTheMiddleOfATokenRotation(t *testing.T) {
	t.Parallel()
	store := t.TempDir()
	s := newSite(t, cluster.Options{}, "K3SPKI_STORE=file:"+store)
	s.apply(nil)
	s.Up(3, 0, s.image)
	submitter, others := s.Servers()[0], s.Servers()[1:]
	oldServer, _ := s.passwords()
	s.apply(func(g *generations) { g.server++ })

	t.Log("a restart that fails stops the rotation, and the others are left alone")
	s.sync(submitter, 3, "runs `k3spki sync` too")
	s.sync(others[0], 3)
	s.sync(others[1], 3, "is prepared")
	s.sync(others[0], 3, "is prepared")
	s.run(submitter, 1, "sync --pause 0s --restart-command false", "restarting k3s failed")
	for _, n := range others {
		if r := rig.Run(t, s.command(n, "sync", "--dry-run", "--restart-command", "false")); !strings.Contains(r.Stdout, "token files") || n.Starts() != 1 {
			t.Fatalf("%s has started %d times, and was to be caught with its old token:\n%s", n.Name, n.Starts(), r)
		}
	}
	s.sync(others[1], 1, "the rotation has stopped on server-1")

	t.Log("all go down, the submitter for good, and the store is away")
	for _, n := range s.Servers() {
		n.Kill()
	}
	if err := os.Rename(store+"/k3spki", store+"/away"); err != nil {
		t.Fatal(err)
	}
	started := make(chan error)
	for _, n := range others {
		go func() { started <- n.TryStart() }()
	}
	for range others {
		if err := <-started; err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Rename(store+"/away", store+"/k3spki"); err != nil {
		t.Fatal(err)
	}
	s.Remove(submitter)
	s.watch(others...)
	s.converge()
	s.refuse("server", oldServer)
	if !strings.Contains(s.log(others[0]), "no quorum") {
		t.Error("two members were not told what a restart costs")
	}
	s.restartTwice()
}

func TestRKE2WithEverythingPending(t *testing.T) {
	t.Parallel()
	s := newSite(t, cluster.Options{Distribution: "rke2"}, directoryStore(t))
	s.apply(nil)
	s.Up(1, 1, s.image)
	server, agent := s.Nodes()[0], s.Nodes()[1]
	oldServer, oldAgent := s.passwords()
	s.apply(func(g *generations) { g.ca, g.roots, g.keys, g.server, g.agent = 2, 2, 2, 2, 2 })

	s.sync(agent, 3, "the servers go first")
	s.run(server, 3, "sync --restart-command false --maintenance-window "+closedWindow(), "maintenance window opens")
	s.sync(server, 0, "this is the only server")
	s.sync(agent, 0)
	if server.Starts() != 4 || agent.Starts() != 2 {
		t.Errorf("three rounds took %d restarts of the server and %d of the agent", server.Starts()-1, agent.Starts()-1)
	}
	s.converge()
	s.refuse("server", oldServer)
	s.refuse("node", oldAgent)
	s.restartTwice()
	s.checkOwnSigningKey(server)
}

// The commonest cluster: k3s's own CAs, one token for all, SQLite, and no hook before its starts.
// Its API takes anonymous requests, so a wrong password gets 403 and not 401.
// Its supervisor answers before the API is up, as k3s's does.
func TestAnImportedCluster(t *testing.T) {
	t.Parallel()
	const password = "the-one-password-for-all"
	s := newSite(t, cluster.Options{Token: password, Env: []string{"STANDIN_EARLY_LISTEN=true"}}, directoryStore(t))
	s.Up(1, 1, func(n *cluster.Node) {
		n.Configure(kube.Object{"cluster-init": nil})
		if n.IsServer {
			n.Configure(kube.Object{"kube-apiserver-arg": []string{"anonymous-auth=true"}})
		}
	})
	server, agent := s.Nodes()[0], s.Nodes()[1]
	old := s.Credentials()
	s.run(server, 1, "import --server "+server.JoinURL()+" --token-file "+server.DataPath("server/token"), "only with embedded etcd")
	s.run(server, 0, "import")
	s.apply(nil)
	s.run(server, 0, "install --role server")
	store := s.env
	s.env = nil
	s.watch(agent)
	s.awaitLog(agent, "settled")
	s.env = store
	s.run(agent, 0, "install --role agent")
	fresh := s.AddAgent("fresh")
	fresh.Configure(kube.Object{"token": nil})
	s.run(fresh, 1, "install --role agent --timeout 2s --join "+s.JoinURL, "has not introduced")

	t.Log("a release that corrupts the datastore, and a token that would override ours, are refused")
	broken := s.command(server, append([]string{"sync"}, s.syncFlags(server)...)...)
	broken.Env = append(broken.Env, "STANDIN_VERSION=v1.31.1+k3s1")
	if r := rig.Run(t, broken); r.Code != 1 || !strings.Contains(r.Stdout, "upgrade every server to v1.31.2") {
		t.Fatal(r)
	}
	override := server.Path("/etc/rancher/k3s/config.yaml.d/99-mine.yaml")
	if err := os.WriteFile(override, []byte("agent-token-file: /mine\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	s.sync(server, 1, "99-mine.yaml sets agent-token-file")
	if err := os.Remove(override); err != nil || server.Starts() != 1 {
		t.Fatal(err, server.Starts())
	}

	t.Log("a CA that was swapped by hand would stop the server, so it is not restarted")
	swapped := server.DataPath("server/tls/server-ca.crt")
	original, _ := os.ReadFile(swapped)
	if err := os.WriteFile(swapped, append(original, '\n'), 0o600); err != nil {
		t.Fatal(err)
	}
	s.sync(server, 1, "was replaced under the running server")
	if err := os.WriteFile(swapped, original, 0o600); err != nil || server.Starts() != 1 {
		t.Fatal(err, server.Starts())
	}

	t.Log("it gets a separate agent token, and a sync that ran before install follows too")
	s.sync(server, 0)
	s.awaitLog(agent, "the agent token has changed")
	s.refuse("node", password)
	s.image(fresh)
	fresh.Start()
	s.watch(server, fresh)
	s.converge()

	s.checkAgentsRights(agent)

	t.Log("its service key takes two rounds, which leave the single-certificate CAs out")
	starts := server.Starts()
	s.apply(func(g *generations) { g.keys++ })
	if s.converge(); server.Starts() != starts+2 {
		t.Errorf("it took %d restarts", server.Starts()-starts)
	}
	t.Log("it moves onto roots of its own, and its first clients keep working")
	s.apply(func(g *generations) { g.ca, g.roots, g.server = 2, 2, 2 })
	s.converge()
	s.refuse("server", password)
	s.restartTwice()
	for _, client := range []kube.Client{old.Pod, old.Person} {
		if _, err := client.WhoAmI(t.Context()); err != nil {
			t.Error(err)
		}
	}
}

// checkAgentsRights has a real API server confirm that an agent can publish its
// own report, and cannot touch what servers go by.
func (s *site) checkAgentsRights(agent *cluster.Node) {
	const leases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/"
	kubelet, err := kube.ReadKubeconfig(agent.DataPath("agent/kubelet.kubeconfig"))
	if err != nil {
		s.t.Fatal(err)
	}
	annotate := kube.Object{"annotations": kube.Object{"k3spki/note": "x"}}
	for _, c := range []struct {
		path     string
		metadata kube.Object
		allowed  bool
	}{
		{kube.NodesPath + "/" + agent.Name, annotate, true},
		{kube.NodesPath + "/" + agent.Name, kube.Object{"labels": kube.Object{kube.ControlPlaneLabel: "true"}}, false},
		{leases + "k3spki", annotate, false},
		{leases + "k3spki-waves", annotate, false},
		{leases + "k3spki-server-server-1", annotate, false},
	} {
		err := kubelet.Do(s.t.Context(), http.MethodPatch, c.path, kube.Object{"metadata": c.metadata}, nil)
		if c.allowed && err != nil || !c.allowed && kube.Code(err) != http.StatusForbidden {
			s.t.Errorf("an agent's change of %s to %v: %v", c.path, c.metadata, err)
		}
	}
}
