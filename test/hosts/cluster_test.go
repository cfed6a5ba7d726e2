package hosts_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/guest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

// convergence bounds a whole rotation on an overloaded machine.
const convergence = 12 * time.Minute

// briskSettings take the waits out of sync that are meant for a real cluster.
const briskSettings = "K3SPKI_INTERVAL=2s\nK3SPKI_PAUSE=0s\nK3SPKI_GRACE=2s\nK3SPKI_RESTART_TIMEOUT=3m\n"

// A cluster is three servers under systemd and an agent under OpenRC, behind a balancer.
type cluster struct {
	account

	t       *testing.T
	network *guest.Network
	servers []*guest.Guest
	agent   *guest.Guest
	// generations holds the workspace's variables.
	generations map[string]int
	closeStore  func()
}

// Restarts are the cost, so the scenarios follow one another on one cluster.
func TestTheLifeOfACluster(t *testing.T) {
	t.Parallel()
	c := newCluster(t)

	t.Log("three servers with the same user data elect a founder, and an agent joins")
	c.boot()
	for _, g := range c.network.Guests() {
		must(t, g.AwaitCloudInit())
	}
	c.awaitRunning()
	c.wantOneFounder()

	t.Log("an upgrade from the released deb restarts sync and not k3s")
	upgrade(t, c.servers[2], guest.Current(t).Deb)
	c.converge()

	for _, token := range []string{"server_token", "agent_token"} {
		t.Log("the CAs and the", token, "rotate")
		before := c.processes()
		c.rotate("ca", token)
		c.converge()
		for name, pid := range c.processes() {
			if pid == before[name] {
				t.Errorf("the service of %s was not restarted", name)
			}
		}
	}

	t.Log("the power fails in the middle of a round")
	c.rotate("server_token")
	c.awaitHalfARound()
	c.powerCut()
	c.boot()
	c.awaitRunning()
	c.converge()

	t.Log("every node reboots while the store is unreachable")
	c.closeStore()
	c.powerCut()
	c.boot()
	c.awaitRunning()
	for _, g := range c.servers {
		g.Await("journalctl --unit=k3s | grep 'starts with what it has.*store is unavailable'")
	}
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	c := &cluster{
		account: newAccount(t, "k3s"), t: t, network: guest.NewNetwork(t),
		generations: map[string]int{"ca": 1, "server_token": 1, "agent_token": 1},
	}
	c.closeStore = c.network.ServeAWS(c.aws.URL)
	var backends []string
	for i := range 3 {
		g := c.network.Add(fmt.Sprint("server-", i+1), guest.Systemd)
		c.servers = append(c.servers, g)
		backends = append(backends, net.JoinHostPort(g.IP, "6443"))
	}
	address, _ := c.network.Balance(6443, func() []string { return backends })
	join := `join_url = "https://` + address + `"`

	serverData := userData(t, 2, asServer, join, "elect_founder = true", `config = "tls-san: [`+c.network.IP()+`]"`)
	for i, g := range c.servers {
		g.InstallK3s("server", guest.StandIn)
		g.Enable("k3s")
		g.InstallPackage(gate{released: i == 2}.packages(t).Deb)
		g.Write(settingsFile, briskSettings)
		g.SetUserData(serverData)
	}
	c.agent = c.network.Add("agent-1", guest.OpenRC)
	c.agent.InstallK3s("agent", guest.StandIn)
	c.agent.InstallPackage(guest.Current(t).Deb)
	c.agent.Write(settingsFile, briskSettings)
	c.agent.SetUserData(userData(t, 2, asAgent, join))
	return c
}

func (c *cluster) boot() {
	for _, g := range c.network.Guests() {
		g.Boot()
	}
}

func (c *cluster) powerCut() {
	for _, g := range c.network.Guests() {
		g.PowerCut()
	}
}

// processes returns each node's k3s, once its service manager says that it runs.
func (c *cluster) processes() map[string]string {
	pids := map[string]string{c.agent.Name: c.agent.AwaitService("k3s-agent")}
	for _, g := range c.servers {
		pids[g.Name] = g.AwaitService("k3s")
	}
	return pids
}

// admin returns a client of a server. A real k3s has 127.0.0.1 in its kubeconfig, which is not where the test is.
func admin(g *guest.Guest) (kube.Client, error) {
	client, err := kube.ReadKubeconfig(g.Path("/etc/rancher/k3s/k3s.yaml"))
	client.URL = "https://" + net.JoinHostPort(g.IP, "6443")
	return client, err
}

// awaitRunning waits until every kubelet listens, and every server's API has all four Nodes Ready.
func (c *cluster) awaitRunning() {
	c.t.Helper()
	for _, g := range c.network.Guests() {
		rig.EventuallyWithin(c.t, convergence, "the kubelet of "+g.Name, rig.Listening(net.JoinHostPort(g.IP, "10250")))
		awaitSync(g)
	}
	for _, g := range c.servers {
		rig.Eventually(c.t, g.Name+" to know four ready nodes", func() error { return fourAreReady(c.t.Context(), g) })
	}
}

func fourAreReady(ctx context.Context, server *guest.Guest) error {
	client, err := admin(server)
	if err != nil {
		return err
	}
	nodes, err := client.Nodes(ctx)
	var ready []string
	for _, node := range nodes {
		if node.Ready() {
			ready = append(ready, node.Metadata.Name)
		}
	}
	if len(ready) != 4 {
		return errors.Join(fmt.Errorf("these are ready: %v", ready), err)
	}
	return nil
}

func (c *cluster) wantOneFounder() {
	c.t.Helper()
	var founders []string
	for _, g := range c.servers {
		if strings.Contains(g.Log("k3s"), "this server founds the cluster") {
			founders = append(founders, g.Name)
		}
	}
	if len(founders) != 1 {
		c.t.Fatalf("these founded the cluster: %v", founders)
	}
	c.servers[0].Await("k3spki founder 2>&1 | grep 'was founded by.*" + founders[0] + "'")
}

// rotate raises the generations that the workspace's variables name, in one apply.
func (c *cluster) rotate(names ...string) {
	c.t.Helper()
	for _, name := range names {
		c.generations[name]++
	}
	var args []string
	for name, generation := range c.generations {
		args = append(args, fmt.Sprintf("-var=%s=%d", name, generation))
	}
	c.workspace.Apply(args...)
}

// awaitHalfARound returns once a server has stopped for its restart, with the others still to follow.
func (c *cluster) awaitHalfARound() {
	c.t.Helper()
	rig.EventuallyWithin(c.t, convergence, "the first restart of the round", func() error {
		for _, g := range c.servers {
			if kubelet := rig.Listening(net.JoinHostPort(g.IP, "10250")); kubelet() != nil {
				return nil
			}
		}
		return errors.New("every server is up")
	})
}

// settled fails unless a node says that it runs what the store holds.
func settled(g *guest.Guest) error {
	var report struct {
		State, Next string
		Identity    []struct{ Lag int }
	}
	result := g.Run("k3spki status --json")
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		return errors.New(result.String())
	}
	lag := 0
	for _, item := range report.Identity {
		lag += item.Lag
	}
	if report.State != "settled" || lag > 0 {
		return fmt.Errorf("%s is %s, %d behind: %s", g.Name, report.State, lag, report.Next)
	}
	return nil
}

// converge waits until every node says that it is settled, and then checks that for itself.
func (c *cluster) converge() {
	c.t.Helper()
	began := time.Now()
	rig.EventuallyWithin(c.t, convergence, "every node to settle", func() error {
		for _, g := range c.network.Guests() {
			if err := settled(g); err != nil {
				time.Sleep(time.Second) // each status costs the servers time that they need
				return err
			}
		}
		return nil
	})
	c.t.Logf("converged on %v in %s", c.generations, time.Since(began).Round(time.Second))

	state := c.workspace.State()
	serverPassword := state["k3spki_server_token.this"].String("token")
	agentPassword := state["k3spki_agent_token.this"].String("token")
	ca, err := kube.LoadCA(c.servers[0].Path(strings.TrimSuffix(k3sServerCA, ".crt")))
	must(c.t, err)
	for _, g := range c.network.Guests() {
		kubelet := kube.Client{URL: "https://" + net.JoinHostPort(g.IP, "10250")}
		chain, err := kubelet.Served(c.t.Context())
		must(c.t, err)
		if err := chain[0].CheckSignatureFrom(ca.Certs[0]); err != nil {
			c.t.Errorf("the kubelet of %s is not from the current CA: %v", g.Name, err)
		}
	}
	for _, g := range c.servers {
		c.wantStoredCA(c.t, g)
		client, err := admin(g)
		must(c.t, err)
		supervisor := kube.Client{URL: client.URL, Roots: client.Roots}
		must(c.t, supervisor.WithPassword("node", agentPassword).Get(c.t.Context(), "/v1-k3s/readyz", nil))
		// This route takes no GET, which a server says only to a client that it lets in.
		if err := supervisor.WithPassword("server", serverPassword).Get(c.t.Context(), "/v1-k3s/token", nil); kube.Code(err) != http.StatusMethodNotAllowed {
			c.t.Errorf("%s answers the stored server token with %v", g.Name, err)
		}
	}
	if !strings.Contains(c.agent.Read("/etc/rancher/k3s/k3spki/token"), agentPassword) {
		c.t.Error("the agent does not have the stored token")
	}
}
