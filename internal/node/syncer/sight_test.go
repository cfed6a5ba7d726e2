package syncer

import (
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// movedServer runs generation 2 of everything, and has dropped generation 1. So have its one peer and its one agent.
func movedServer() (*step, ownState) {
	header := func(kind identity.Kind) identity.Header {
		return identity.Header{Mark: identity.Mark{Lineage: "first", Serial: 2}, Kind: kind, Generation: 2}
	}
	span := rollout.Span{Signs: 2, TrustsFrom: 2}
	runs := rollout.Generations{Known: true, CA: span, ServiceKeys: span}
	published := rollout.Report{
		Running:  rollout.State{ServerToken: 2, AgentToken: 2, KeysDigest: "new"},
		Trust:    "new",
		Standing: rollout.Standing{Runs: runs},
	}
	material := rollout.Material{Trust: "new", AgentToken: 2}
	s := &step{
		stored: &records.Records{
			Trust:       &identity.Trust{Header: header(identity.KindTrust), CAInfo: identity.CAInfo{RetireBefore: 2}},
			ServiceKeys: &identity.ServiceKeys{Header: header(identity.KindServiceKeys), RetireBefore: 2},
			ServerToken: &identity.Token{Header: header(identity.KindServerToken)},
			AgentToken:  &identity.Token{Header: header(identity.KindAgentToken)},
		},
		findings: Findings{Runs: runs},
		view: rollout.View{
			Now:     time.Now(),
			Health:  rollout.Ready,
			Cluster: &rollout.Cluster{Peers: []rollout.Peer{{Name: "s2", Report: new(published)}}},
			Rounds: &rollout.Rounds{
				Running: published.Running,
				Trust:   published.Trust,
				Desired: &rollout.Desired{Serials: rollout.Serials{CA: 2, ServiceKeys: 2, ServerToken: 2, AgentToken: 2}},
			},
		},
		fleet:  rollout.Fleet{Goal: rollout.Goal{Stored: material, Served: material}},
		census: rollout.Census{Current: 1, Trusts: map[string]int{"new": 1}, LowestAgentToken: 2},
	}
	s.facts.Name = "s1"
	return s, ownState{published: &published}
}

func TestWhatAServerReportsOfTheOthers(t *testing.T) {
	// reached has the generations of the four subjects, and then the oldest that are trusted of the first two.
	type reached [6]int
	for name, test := range map[string]struct {
		change func(s *step, peer *rollout.Peer)
		state  report.State
		want   reached
	}{
		"all have moved": {func(*step, *rollout.Peer) {}, report.Settled, reached{2, 2, 2, 2, 2, 2}},
		"a released peer has moved": {
			func(_ *step, peer *rollout.Peer) { peer.Report.Standing = rollout.Standing{} },
			report.Settled, reached{2, 2, 2, 2, 2, 2},
		},
		"a released peer has other keys": {
			func(_ *step, peer *rollout.Peer) {
				peer.Report.Standing = rollout.Standing{}
				peer.Report.Running.KeysDigest = "old"
			},
			report.Waiting, reached{0, 0, 2, 2, 0, 0},
		},
		"a peer runs no sync": {func(_ *step, peer *rollout.Peer) { peer.Report = nil }, report.Waiting, reached{}},
		"a peer is down":      {func(_ *step, peer *rollout.Peer) { peer.UnhealthyReason = "no answer" }, report.Attention, reached{}},
		"a peer serves something else": {
			func(_ *step, peer *rollout.Peer) { peer.Report.Unserved = "another key signs" },
			report.Waiting, reached{0, 0, 2, 2, 0, 0},
		},
		"a peer keeps an old key": {
			func(_ *step, peer *rollout.Peer) { peer.Report.Standing.Runs.ServiceKeys.TrustsFrom = 0 },
			report.Waiting, reached{2, 2, 2, 2, 2, 0},
		},
		"a peer needs a person": {
			func(_ *step, peer *rollout.Peer) { peer.Report.Standing.Attention = "its disk is full" },
			report.Attention, reached{2, 2, 2, 2, 2, 2},
		},
		"an agent has other CAs": {
			func(s *step, _ *rollout.Peer) { s.census.Trusts["old"] = 1 },
			report.Waiting, reached{0, 2, 2, 2, 0, 2},
		},
		"an agent has the old token": {
			func(s *step, _ *rollout.Peer) { s.census.LowestAgentToken = 1 },
			report.Waiting, reached{2, 2, 2, 1, 2, 2},
		},
		"an agent is stuck": {
			func(s *step, _ *rollout.Peer) {
				s.census.Stuck = []rollout.Laggard{{Name: "a1", Reason: "it is not back"}}
			},
			report.Attention, reached{2, 2, 2, 2, 2, 2},
		},
		"the ConfigMap has an old CA": {
			func(s *step, _ *rollout.Peer) { s.view.Revocation = &rollout.Revocation{} },
			report.Waiting, reached{2, 2, 2, 2, 0, 2},
		},
		"the cluster does without an agent token": {
			func(s *step, _ *rollout.Peer) { s.view.Rounds.Desired.AgentToken = 0 },
			report.Settled, reached{2, 2, 2, 0, 2, 2},
		},
	} {
		s, own := movedServer()
		test.change(s, &s.view.Cluster.Peers[0])
		// The troubles are not dated, so each has lasted.
		got := report.Compose(s.sight(report.Node{Agents: describeAgents(s.census)}, own), report.Cluster{})
		ca, keys := got.Items[report.ClusterCA], got.Items[report.ServiceKeys]
		have := reached{
			ca.Generation, keys.Generation, got.Items[report.ServerToken].Generation, got.Items[report.AgentToken].Generation,
			ca.OldestTrusted, keys.OldestTrusted,
		}
		if got.State != test.state || have != test.want {
			t.Errorf("%s: %s (%s) with %v, want %s with %v", name, got.State, got.Reason, have, test.state, test.want)
		}
	}
}
