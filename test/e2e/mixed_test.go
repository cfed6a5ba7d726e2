package e2e

import (
	"slices"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

// Released and current nodes share a cluster, on a store that today's provider writes.
func TestReleasedAndCurrentNodesRotateTogether(t *testing.T) {
	t.Parallel()
	released := rig.Released(t, rig.K3spki)
	s := newSite(t, cluster.Options{}, directoryStore(t), reports)
	s.programs["server-1"] = released
	s.programs["agent-1"] = released
	s.apply(nil)
	s.Up(3, 2, s.image)
	first := s.Servers()[0]
	s.watch(s.Nodes()...)
	s.converge()
	load := s.StartLoad()

	t.Log("an incident is refused, as the released server would ignore its label")
	s.awaitReport(`"state": "settled"`)
	s.workspace.Write(resources(`incident = "leak"`, "generation = 2"))
	s.workspace.Fails("plan", "a server that runs an earlier release", "Rotating everything in stages")

	t.Log("the server token, in a round that the released server announces")
	oldPassword, _ := s.passwords()
	s.rotateLedBy(first, func(g *generations) { g.server++ })
	s.refuse("server", oldPassword)

	t.Log("the released nodes are upgraded and the others taken back, on the files that they have")
	for _, n := range s.Nodes() {
		next := released
		if s.programOf(n) == released {
			next = s.program
		}
		s.switchProgram(n, next)
	}
	s.converge()
	s.wantServerStarts(2)

	t.Log("the CAs, in a round that the upgraded server announces")
	s.rotateLedBy(first, func(g *generations) { g.ca++ })
	s.wantServerStarts(3)
	s.check(load)
}

// rotateLedBy applies a change, has one server announce the round that all must follow, and waits for its end.
func (s *site) rotateLedBy(leader *cluster.Node, change func(*generations)) {
	s.t.Helper()
	others := slices.DeleteFunc(s.Servers(), func(n *cluster.Node) bool { return n == leader })
	s.unwatch(others...)
	s.apply(change)
	s.awaitPhase("announced")
	s.watch(others...)
	s.converge()
}

// switchProgram replaces the node program on a node whose service goes on running.
func (s *site) switchProgram(n *cluster.Node, program string) {
	s.t.Helper()
	s.unwatch(n)
	s.programs[n.Name] = program
	n.PreStart[0] = program
	s.watch(n)
}

func (s *site) wantServerStarts(want int) {
	s.t.Helper()
	for _, n := range s.Servers() {
		if n.Starts() != want {
			s.t.Errorf("%s has started %d times, want %d", n.Name, n.Starts(), want)
		}
	}
}
