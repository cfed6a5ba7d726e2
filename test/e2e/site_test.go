// Package e2e runs the provider and the node program against clusters of
// stand-in nodes, on real etcd and kube-apiserver. Restarts are the cost, so each
// test chains its scenarios on one cluster.
package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

func TestMain(m *testing.M) { moto.Main(m) }

// convergence bounds a whole rotation on an overloaded machine.
const convergence = 12 * time.Minute

// generations is the whole of a site's Terraform configuration.
type generations struct {
	ca, roots, retireCA, keys, retireKeys, server, agent int
}

// A site is a cluster, the configuration that owns its identity, and the sync on each node.
type site struct {
	*cluster.Cluster

	t *testing.T
	// program is the node program of every node whose name is not in programs.
	program      string
	programs     map[string]string
	distribution string
	// env leads to the store. It is empty on a site that has none.
	env       []string
	workspace *tf.Workspace
	want      generations
	syncs     map[*cluster.Node]*rig.Process
	logs      string
}

func newSite(t *testing.T, options cluster.Options, storeEnv ...string) *site {
	t.Helper()
	s := &site{
		t: t, program: rig.Build(t, rig.K3spki), distribution: options.Distribution, logs: t.TempDir(),
		want: generations{1, 1, 1, 1, 1, 1, 1}, syncs: map[*cluster.Node]*rig.Process{}, programs: map[string]string{},
	}
	if s.distribution == "" {
		s.distribution = "k3s"
	}
	if len(storeEnv) > 0 {
		s.env, s.workspace = append([]string{"K3SPKI_CLUSTER=prod"}, storeEnv...), tf.New(t, tf.Tofu, storeEnv...)
	}
	s.Cluster = cluster.New(t, options)
	return s
}

func directoryStore(t *testing.T) string { return "K3SPKI_STORE=file:" + t.TempDir() }

// apply changes the configuration and runs a real apply.
func (s *site) apply(change func(*generations)) {
	s.t.Helper()
	s.configure(change)
	s.workspace.Apply()
}

// configure changes the configuration, and adds more to it.
func (s *site) configure(change func(*generations), more ...string) {
	s.t.Helper()
	if change != nil {
		change(&s.want)
	}
	g := s.want
	s.workspace.Write(fmt.Sprintf(`
resource "k3spki_cluster_ca" "this" {
  cluster         = "prod"
  distribution    = %q
  generation      = %d
  root_generation = %d
  retire_before   = %d
}
resource "k3spki_service_keys" "this" {
  cluster       = "prod"
  generation    = %d
  retire_before = %d
}
resource "k3spki_server_token" "this" {
  cluster    = "prod"
  generation = %d
}
resource "k3spki_agent_token" "this" {
  cluster    = "prod"
  generation = %d
}`, s.distribution, g.ca, g.roots, g.retireCA, g.keys, g.retireKeys, g.server, g.agent), strings.Join(more, "\n"))
}

// passwords returns the server's and the agents', as Terraform has them now.
func (s *site) passwords() (server, agent string) {
	state := s.workspace.State()
	return state["k3spki_server_token.this"].String("token"), state["k3spki_agent_token.this"].String("token")
}

func (s *site) programOf(n *cluster.Node) string { return cmp.Or(s.programs[n.Name], s.program) }

func (s *site) command(n *cluster.Node, args ...string) rig.Command {
	return rig.Command{Path: s.programOf(n), Args: append(args, "--root", n.Root), Env: n.Env(s.env...)}
}

// run runs k3spki on a node, and checks its exit status and what it says.
func (s *site) run(n *cluster.Node, code int, args string, says ...string) {
	s.t.Helper()
	result := rig.Run(s.t, s.command(n, strings.Fields(args)...))
	if result.Code != code {
		s.t.Fatalf("%s on %s: want exit status %d\n%s", args, n.Name, code, result)
	}
	tf.Says(s.t, result.Stdout+result.Stderr, says...)
}

func role(n *cluster.Node) string {
	if n.IsServer {
		return "server"
	}
	return "agent"
}

// gate makes install a condition of every start, as the shipped units do.
func (s *site) gate(n *cluster.Node, args ...string) {
	n.PreStart = append([]string{s.programOf(n), "install", "--role", role(n), "--root", n.Root}, args...)
	n.ServiceEnv, n.Respawn = s.env, true
}

// image prepares a node that knows nothing but the cluster's name and address.
func (s *site) image(n *cluster.Node) {
	if len(s.Servers()) == 1 && n.IsServer && s.Datastore == "" {
		s.gate(n)
		return
	}
	n.Configure(kube.Object{"server": nil})
	s.gate(n, "--join", s.JoinURL)
}

func (s *site) syncFlags(n *cluster.Node) []string {
	return []string{"--restart-command", n.RestartCommand(), "--interval", "2s", "--pause", "0s", "--grace", "2s", "--restart-timeout", "3m"}
}

// sync runs sync once, and checks its exit status and what it says.
func (s *site) sync(n *cluster.Node, code int, says ...string) {
	s.t.Helper()
	s.run(n, code, "sync "+strings.Join(s.syncFlags(n), " "), says...)
}

// watch starts `sync --watch` on nodes.
func (s *site) watch(nodes ...*cluster.Node) {
	s.t.Helper()
	for _, n := range nodes {
		s.watchWith(n)
	}
}

func (s *site) watchWith(n *cluster.Node, flags ...string) {
	s.t.Helper()
	command := s.command(n, slices.Concat([]string{"sync", "--watch"}, s.syncFlags(n), flags)...)
	command.Log = filepath.Join(s.logs, n.Name)
	s.syncs[n] = rig.Start(s.t, command)
}

// unwatch kills sync on nodes.
func (s *site) unwatch(nodes ...*cluster.Node) {
	for _, n := range nodes {
		s.syncs[n].Kill()
	}
}

func (s *site) log(n *cluster.Node) string {
	text, _ := os.ReadFile(filepath.Join(s.logs, n.Name))
	return string(text)
}

type report struct {
	State, Next string
	Identity    []struct {
		Name, Stored, Datastore, Disk, Served string
		Lag                                   int
	}
}

func (s *site) status(n *cluster.Node) (r report, err error) {
	result := rig.Run(s.t, s.command(n, "status", "--json"))
	if err := json.Unmarshal([]byte(result.Stdout), &r); err != nil || (result.Code == 0) != (r.State == "settled") {
		return r, errors.New(result.String())
	}
	return r, nil
}

// settled fails unless the node says that it runs what the store holds.
func (s *site) settled(n *cluster.Node) error {
	r, err := s.status(n)
	for _, item := range r.Identity {
		if item.Lag != 0 {
			err = fmt.Errorf("%+v", item)
		}
	}
	if err != nil || r.State != "settled" {
		time.Sleep(time.Second) // each look costs the servers time that they need
		return errors.Join(fmt.Errorf("%s is %s: %s", n.Name, r.State, r.Next), err)
	}
	return nil
}

// converge waits until every node says that it runs what the store holds.
func (s *site) converge() {
	s.t.Helper()
	began := time.Now()
	rig.EventuallyWithin(s.t, convergence, "every node to settle", func() error {
		for _, n := range s.Nodes() {
			if err := s.settled(n); err != nil {
				return err
			}
		}
		return nil
	})
	s.t.Logf("converged on %+v in %s", s.want, time.Since(began).Round(time.Second))
	if s.workspace == nil {
		return
	}
	s.checkServed()
}

// checkServed compares the servers with Terraform's state, and does not take k3spki's word for anything.
func (s *site) checkServed() {
	s.t.Helper()
	state := s.workspace.State()
	server, agent := s.passwords()
	for _, n := range s.Servers() {
		for name, content := range state["k3spki_cluster_ca.this"].Get("files").(map[string]any) {
			if have, _ := os.ReadFile(n.DataPath("server/tls/" + name)); string(have) != content {
				s.t.Errorf("%s of %s is not the one in Terraform's state", name, n.Name)
			}
		}
		if have, _ := os.ReadFile(n.DataPath("server/tls/service.key")); string(have) != state["k3spki_service_keys.this"].String("files", "service.key") {
			s.t.Errorf("service.key of %s is not the one in Terraform's state", n.Name)
		}
		if !s.accepts(n, "server", server) || !s.accepts(n, "node", agent) {
			s.t.Errorf("%s refuses a password in Terraform's state", n.Name)
		}
		chain, err := n.Supervisor().Served(s.t.Context())
		ca, caErr := kube.LoadCA(n.DataPath("server/tls/server-ca"))
		if err != nil || caErr != nil || chain[0].CheckSignatureFrom(ca.Certs[0]) != nil {
			s.t.Errorf("the listener of %s is not from the current CA (%v, %v)", n.Name, err, caErr)
		}
	}
	for n := range s.syncs {
		if log := s.log(n) + n.Log(); strings.Contains(log, server) || strings.Contains(log, agent) || strings.Contains(log, "PRIVATE KEY") {
			s.t.Errorf("a log of %s holds a secret", n.Name)
		}
	}
}

func (s *site) accepts(n *cluster.Node, user, password string) bool {
	s.t.Helper()
	path := map[string]string{"server": "/token", "node": "/readyz"}[user]
	err := n.Supervisor().WithPassword(user, password).Get(s.t.Context(), "/v1-"+s.distribution+path, nil)
	code := kube.Code(err)
	refused := code == http.StatusUnauthorized || code == http.StatusForbidden
	if err != nil && !refused && code != http.StatusMethodNotAllowed {
		s.t.Fatalf("asking %s: %v", n.Name, err)
	}
	return !refused
}

func (s *site) refuse(user, password string) {
	s.t.Helper()
	for _, n := range s.Servers() {
		if s.accepts(n, user, password) {
			s.t.Errorf("%s still accepts the old password of user %s", n.Name, user)
		}
	}
}

// restartTwice restarts every node twice with nothing to help it: no install
// before the start, and no second try. k3s's traps spring at the second start.
func (s *site) restartTwice() {
	s.t.Helper()
	for _, n := range s.Nodes() {
		hook, respawn := n.PreStart, n.Respawn
		n.PreStart, n.Respawn = nil, false
		n.Restart()
		n.Restart()
		n.PreStart, n.Respawn = hook, respawn
	}
}

// phase returns that of the open round, or "".
func (s *site) phase() string {
	var lease struct {
		Metadata struct{ Annotations map[string]string }
	}
	var record struct{ Round struct{ Phase string } }
	_ = s.Admin().Get(s.t.Context(), "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/k3spki", &lease)
	_ = json.Unmarshal([]byte(lease.Metadata.Annotations["k3spki/record"]), &record)
	return record.Round.Phase
}

func (s *site) awaitPhase(want string) {
	s.t.Helper()
	rig.Eventually(s.t, "a round to be "+want, func() error {
		if got := s.phase(); got != want {
			return fmt.Errorf("it is %q", got)
		}
		return nil
	})
}

func (s *site) awaitLog(n *cluster.Node, text string) {
	s.t.Helper()
	rig.EventuallyWithin(s.t, convergence, "sync on "+n.Name+" to say "+text, func() error {
		if !strings.Contains(s.log(n), text) {
			return errors.New("it has not")
		}
		return nil
	})
}

// check ends a load that must not have seen a failure.
func (s *site) check(load *cluster.Load) {
	s.t.Helper()
	load.Stop().Check(s.t)
	if down := s.MostServersDown(); down > 1 {
		s.t.Errorf("%d servers were down at once", down)
	}
}
