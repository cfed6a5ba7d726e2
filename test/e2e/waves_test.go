package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	nodestatus "github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

func TestAnAgentThatDoesNotComeBackStopsTheRest(t *testing.T) {
	t.Parallel()
	s := newSite(t, cluster.Options{}, directoryStore(t))
	s.apply(nil)
	s.Up(1, 3, s.image)
	server, agents := s.Nodes()[0], s.Nodes()[1:]
	repair := s.failStarts(agents...)
	s.watchWith(server, "--max-unavailable", "100%")
	s.watch(agents...)
	s.converge()

	s.apply(func(g *generations) { g.ca++ })
	first := s.awaitOneDown(agents)

	t.Log("a restart that is still in time needs nobody")
	s.awaitAgents(server, "waiting", first.Name+": it is restarting")

	t.Log("one that is overdue does, and the others keep running")
	s.unwatch(server)
	s.watchWith(server, "--max-unavailable", "100%", "--restart-timeout", "5s")
	s.awaitAgents(server, "attention", "the rollout has stopped at agent "+first.Name)
	s.awaitLog(server, "the rollout has stopped at agent "+first.Name)
	s.run(server, 1, "status", "it waits for its turn")
	for _, n := range agents {
		if n != first && (!n.Running() || n.Starts() != 1) {
			t.Errorf("%s was restarted too", n.Name)
		}
	}

	t.Log("the rollout finishes once it is repaired")
	s.unwatch(server)
	s.watchWith(server, "--max-unavailable", "100%")
	repair()
	first.Start()
	s.converge()
	for _, n := range agents {
		if n.Starts() != 2 {
			t.Errorf("%s has started %d times, want 2", n.Name, n.Starts())
		}
	}
	s.run(server, 0, "status --json", `"current": 3`)
}

// awaitOneDown returns the first of the agents that is seen to have stopped.
func (s *site) awaitOneDown(agents []*cluster.Node) *cluster.Node {
	s.t.Helper()
	isDown := func(n *cluster.Node) bool { return !n.Running() }
	rig.EventuallyWithin(s.t, convergence, "an agent to stop", func() error {
		if !slices.ContainsFunc(agents, isDown) {
			return errors.New("all run")
		}
		return nil
	})
	return agents[slices.IndexFunc(agents, isDown)]
}

// failStarts makes every start of the nodes fail until repair is called. They go on running meanwhile.
func (s *site) failStarts(nodes ...*cluster.Node) (repair func()) {
	fault := filepath.Join(s.t.TempDir(), "fault")
	pkitest.Must(0, os.WriteFile(fault, nil, 0o600))
	for _, n := range nodes {
		n.PreStart = slices.Concat([]string{"/bin/sh", "-c", `test ! -e "$0" && exec "$@"`, fault}, n.PreStart)
		n.Respawn = false
	}
	return func() { pkitest.Must(0, os.Remove(fault)) }
}

// awaitAgents waits until a server has one of its three agents down and two behind, and says so.
func (s *site) awaitAgents(server *cluster.Node, state, says string) {
	s.t.Helper()
	rig.Eventually(s.t, "status to say "+says, func() error {
		result := rig.Run(s.t, s.command(server, "status", "--json"))
		var status nodestatus.Node
		if err := json.Unmarshal([]byte(result.Stdout), &status); err != nil || status.Agents == nil {
			return fmt.Errorf("no agents in %s", result)
		}
		counted := status.Agents.Counts == nodestatus.Counts{Down: 1, Behind: 2}
		asking := strings.Count(result.Stdout, "it waits for its turn") == 2
		if !counted || !asking || status.State != state || !strings.Contains(status.Next, says) {
			return fmt.Errorf("it is %s: %s, with %+v", status.State, status.Next, *status.Agents)
		}
		return nil
	})
}
