package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

// reports is the setting with which a site's servers write the report.
const reports = "K3SPKI_REPORT=true"

// rollout is the example of k3spki_rollout, with a timeout that suits a test.
func rollout(t *testing.T) string {
	t.Helper()
	example := pkitest.Must(os.ReadFile(filepath.Join(rig.Repository(t), "examples/resources/k3spki_rollout/resource.tf")))
	return strings.Replace(string(example), `update = "2h"`, "create = \"12m\"\nupdate = \"12m\"", 1)
}

// Nothing here waits for the cluster but Terraform.
func TestAGreenApplyMeansThatEveryNodeHasMoved(t *testing.T) {
	t.Parallel()
	s := newSite(t, cluster.Options{}, directoryStore(t), reports)
	s.apply(nil)
	s.Up(3, 6, s.image)
	agents := s.Nodes()[3:]
	for _, n := range s.Nodes() {
		s.watchWith(n, "--max-unavailable", "50%")
	}
	load := s.StartLoad()

	for _, cli := range []tf.CLI{tf.Tofu, tf.Terraform} {
		t.Log("one apply rotates all four, with", cli)
		oldServer, oldAgent := s.passwords()
		s.workspace = tf.New(t, cli, s.env...)
		s.apply(nil)
		s.configure(func(g *generations) { g.ca++; g.keys++; g.server++; g.agent++ }, rollout(t))
		s.workspace.Apply()
		s.checkServed()
		s.checkAgents(agents)
		s.refuse("server", oldServer)
		s.refuse("node", oldAgent)
		load.Add(string(cli), s.Credentials())
	}

	t.Log("agents that cannot come back fail the apply, with one of them down")
	repair := s.failStarts(agents...)
	s.configure(func(g *generations) { g.ca++ }, rollout(t))
	s.workspace.Apply("-target", "k3spki_cluster_ca.this")
	stuck := s.awaitOneDown(agents)
	s.awaitPhase("")
	// The servers have had their own restarts, and need not wait minutes for this one.
	s.rewatch(s.Servers(), "--max-unavailable", "50%", "--restart-timeout", "5s")
	s.workspace.Fails("apply -auto-approve", "needs attention", "node "+stuck.Name)
	for _, n := range agents {
		if n != stuck && !n.Running() {
			t.Errorf("%s is down as well as %s", n.Name, stuck.Name)
		}
	}

	t.Log("once it is repaired, the next apply sees the rollout through")
	s.rewatch(s.Servers(), "--max-unavailable", "50%")
	repair()
	stuck.Start()
	rig.EventuallyWithin(t, convergence, "the report to show the repair", func() error {
		if strings.Contains(s.clusterReport(), `"state": "attention"`) {
			return errors.New("it still asks for attention")
		}
		return nil
	})
	s.workspace.Apply()
	s.checkServed()
	s.checkAgents(agents)
	s.check(load)
}

// rewatch starts sync again with other flags.
func (s *site) rewatch(nodes []*cluster.Node, flags ...string) {
	s.t.Helper()
	for _, n := range nodes {
		s.syncs[n].Stop()
		s.watchWith(n, flags...)
	}
}

// checkAgents compares the agents with Terraform's state.
func (s *site) checkAgents(agents []*cluster.Node) {
	s.t.Helper()
	state := s.workspace.State()
	_, password := s.passwords()
	ca := pkitest.Must(kube.LoadCA(s.Servers()[0].DataPath("server/tls/server-ca")))
	for _, n := range agents {
		bundle, _ := os.ReadFile(n.DataPath("agent/server-ca.crt"))
		if string(bundle) != state["k3spki_cluster_ca.this"].String("files", "server-ca.crt") {
			s.t.Errorf("%s lacks the CAs in Terraform's state", n.Name)
		}
		chain, err := kube.Client{URL: "https://" + n.Address(cluster.KubeletPort)}.Served(s.t.Context())
		if err != nil || chain[0].CheckSignatureFrom(ca.Certs[0]) != nil {
			s.t.Errorf("the kubelet of %s does not serve a certificate from the current CA (%v)", n.Name, err)
		}
		if token, _ := os.ReadFile(n.Path("/etc/rancher/k3s/k3spki/token")); !strings.Contains(string(token), password) {
			s.t.Errorf("%s lacks the agent token in Terraform's state", n.Name)
		}
	}
}

// clusterReport runs `k3spki report` on a machine that is no node.
func (s *site) clusterReport(flags ...string) string {
	s.t.Helper()
	args := slices.Concat([]string{"report", "--json", "--root", s.logs}, flags)
	return rig.Run(s.t, rig.Command{Path: s.program, Args: args, Env: rig.Env(s.t, s.env...)}).Stdout
}

func (s *site) awaitReport(text string) {
	s.t.Helper()
	rig.EventuallyWithin(s.t, convergence, "the report to say "+text, func() error {
		if got := s.clusterReport(); !strings.Contains(got, text) {
			return errors.New(got)
		}
		return nil
	})
}
