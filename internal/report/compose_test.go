package report

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func storedCA(generation, retireBefore int) Stored {
	header := identity.Header{
		Mark:       identity.Mark{Lineage: "first", Serial: generation + retireBefore},
		Kind:       identity.KindTrust,
		Generation: generation,
		UpdatedAt:  start.Add(time.Duration(generation) * time.Second),
	}
	return Stored{Header: header, RetireBefore: retireBefore}
}

func holds(generation, oldestTrusted int) Holding {
	return Holding{Seen: true, Generation: generation, OldestTrusted: oldestTrusted}
}

// sightOf has one server for each holding. The first is the one that looks.
func sightOf(at time.Time, stored Stored, servers ...Holding) Sight {
	sight := Sight{Cluster: "prod", Name: "s1", At: at, Records: map[Subject]Stored{ClusterCA: stored}}
	for i, holding := range servers {
		sight.Servers = append(sight.Servers, Member{Name: fmt.Sprint("s", i+1), Holdings: map[Subject]Holding{ClusterCA: holding}})
	}
	return sight
}

func (s Sight) withAgents(holdings ...Holding) Sight {
	s.Agents.Holdings = map[Subject][]Holding{ClusterCA: holdings}
	return s
}

func TestWhatAReportClaims(t *testing.T) {
	first := Compose(sightOf(start, storedCA(1, 1), holds(1, 1)), Cluster{})
	second := Compose(sightOf(start, storedCA(2, 1), holds(2, 1)), first)
	retired := Compose(sightOf(start, storedCA(2, 2), holds(2, 2)), second)
	later := start.Add(time.Minute)
	blind := sightOf(later, storedCA(2, 1), holds(2, 1))
	blind.Blind = true
	lingering := sightOf(later, storedCA(2, 2), holds(2, 2))
	lingering.RetiredCAsLinger = true
	otherLineage := storedCA(2, 1)
	otherLineage.Lineage = "second"

	for name, test := range map[string]struct {
		previous                  Cluster
		sight                     Sight
		state                     State
		generation, oldestTrusted int
	}{
		"a new cluster":                {Cluster{}, sightOf(later, storedCA(1, 1), holds(1, 1), Holding{}), Settled, 1, 1},
		"all have moved":               {first, sightOf(later, storedCA(2, 1), holds(2, 1), holds(2, 1)).withAgents(holds(2, 1)), Settled, 2, 1},
		"a server lags":                {first, sightOf(later, storedCA(2, 1), holds(2, 1), holds(1, 1)), Waiting, 1, 1},
		"a server is not seen":         {first, sightOf(later, storedCA(2, 1), holds(2, 1), Holding{}), Waiting, 1, 1},
		"an agent lags":                {first, sightOf(later, storedCA(2, 1), holds(2, 1)).withAgents(holds(2, 1), holds(0, 0)), Waiting, 1, 1},
		"the writer sees nobody else":  {first, blind, Waiting, 1, 1},
		"an agent keeps old trust":     {second, sightOf(later, storedCA(2, 2), holds(2, 2)).withAgents(holds(0, 0)), Waiting, 2, 1},
		"a server keeps old trust":     {second, sightOf(later, storedCA(2, 2), holds(2, 2), holds(2, 0)), Waiting, 2, 1},
		"the ConfigMap has an old CA":  {second, lingering, Waiting, 2, 1},
		"an old CA is back in it":      {retired, lingering, Waiting, 2, 0},
		"an agent returns with its CA": {retired, sightOf(later, storedCA(2, 2), holds(2, 2)).withAgents(holds(0, 0)), Waiting, 0, 0},
		"a snapshot is restored":       {second, sightOf(later, storedCA(2, 1), holds(1, 1)), Waiting, 1, 1},
		"the identity was made anew":   {second, sightOf(later, otherLineage, holds(2, 1), Holding{}), Waiting, 0, 1},
	} {
		got := Compose(test.sight, test.previous)
		for _, pass := range []string{"first", "second"} {
			progress := got.Items[ClusterCA]
			if got.State != test.state || progress.Generation != test.generation || progress.OldestTrusted != test.oldestTrusted {
				t.Errorf("%s, %s report: %s (%s), %+v", name, pass, got.State, got.Reason, progress)
			}
			got = Compose(test.sight, got)
		}
	}
}

func TestLaggardsIncludeServersAndStartWithThoseThatAreDown(t *testing.T) {
	sight := sightOf(start, storedCA(2, 1), holds(2, 1), holds(1, 1), Holding{})
	sight.Servers[2].Down = true
	sight.Servers[2].Note = "it is not healthy"
	sight.Agents = AgentCensus{Counts: Counts{Behind: 1}, Laggards: []Laggard{{Name: "a1", Reason: "the servers go first"}}}
	got := Compose(sight, Cluster{})
	want := []Laggard{{"s3", "it is not healthy"}, {"s2", "it does not run generation 2 of cluster_ca yet"}, {"a1", "the servers go first"}}
	if !reflect.DeepEqual(got.Laggards, want) || got.Servers != (Counts{Current: 1, Behind: 1, Down: 1}) {
		t.Errorf("got %+v and %+v", got.Laggards, got.Servers)
	}
}

func TestATroubleNeedsAttentionOnceItHasLasted(t *testing.T) {
	var onsets Onsets
	var last Cluster
	for _, step := range []struct {
		minute   int
		troubled bool
		// newWriter has not seen the trouble begin.
		newWriter bool
		want      State
	}{{0, true, false, Waiting}, {4, false, false, Settled}, {6, true, false, Waiting}, {11, true, false, Attention}, {12, true, true, Attention}, {13, false, false, Settled}} {
		sight := sightOf(start.Add(time.Duration(step.minute)*time.Minute), storedCA(1, 1), holds(1, 1))
		if step.troubled {
			sight.AddTrouble("s2", "it is down", 5*time.Minute)
		}
		if step.newWriter {
			onsets = nil
		}
		sight, onsets = sight.Dated(onsets)
		last = Compose(sight, last)
		if last.State != step.want || step.troubled && last.Reason != "s2: it is down" {
			t.Errorf("minute %d: %s: %s", step.minute, last.State, last.Reason)
		}
	}
}

func TestHistoryDatesEachStageOnce(t *testing.T) {
	hour := func(n int) time.Time { return start.Add(time.Duration(n) * time.Hour) }
	var last Cluster
	for _, sight := range []Sight{
		sightOf(hour(0), storedCA(1, 1), holds(1, 1)),
		sightOf(hour(1), storedCA(2, 1), holds(1, 1)),
		sightOf(hour(2), storedCA(2, 1), holds(2, 1)),
		sightOf(hour(3), storedCA(2, 2), holds(2, 0)),
		sightOf(hour(4), storedCA(2, 2), holds(2, 2)),
		sightOf(hour(5), storedCA(4, 2), holds(2, 0)),
		sightOf(hour(6), storedCA(4, 2), holds(4, 2)),
	} {
		last = Compose(sight, last)
	}
	want := []Rotation{
		{Subject: ClusterCA, From: 1, To: 2, StoredAt: storedCA(2, 1).UpdatedAt, LiveAt: hour(2), RetiredAt: hour(4)},
		{Subject: ClusterCA, From: 2, To: 4, StoredAt: storedCA(4, 1).UpdatedAt, LiveAt: hour(6)},
	}
	if !reflect.DeepEqual(last.History, want) || !last.LiveSince(ClusterCA, 2).Equal(hour(2)) {
		t.Errorf("got %+v", last.History)
	}
}

func TestAReportQuotesNoSecretAndNoControlCharacter(t *testing.T) {
	sight := sightOf(start, storedCA(1, 1), holds(1, 1))
	sight.Secrets = []pki.Secret{pki.NewSecret("hunter2hunter2")}
	sight.AddTrouble("s1", "bad\x1b[2J\nhunter2hunter2 K10"+strings.Repeat("a", 64)+"::server:x -----BEGIN EC PRIVATE KEY-----\nabc", 0)
	if got := Compose(sight, Cluster{}).Reason; got != "s1: bad [2J [secret] [secret] [secret]" {
		t.Errorf("got %q", got)
	}
}

// Nodes move forward at random, and the writer sees a random part of them.
func TestAReportNeverClaimsWhatANodeHasNotReached(t *testing.T) {
	settled := 0
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		stored := storedCA(1, 1)
		nodes := []Holding{holds(1, 1), holds(1, 1), holds(1, 1), holds(1, 1), holds(1, 1)}
		var last Cluster
		for step := range 150 {
			node := &nodes[random.IntN(len(nodes))]
			switch random.IntN(40) {
			case 0:
				stored = storedCA(stored.Generation+1, stored.RetireBefore)
			case 1:
				stored = storedCA(stored.Generation, stored.Generation)
			default:
				node.OldestTrusted = min(node.Generation, stored.RetireBefore)
				node.Generation = stored.Generation
			}
			seen := blur(random, nodes, stored)
			sight := sightOf(start.Add(time.Duration(step)*time.Minute), stored, seen[:3]...).withAgents(seen[3:]...)
			last = Compose(sight, last)
			progress := last.Items[ClusterCA]
			for _, node := range nodes {
				lags := node.Generation < stored.Generation || node.OldestTrusted < stored.RetireBefore
				if progress.Generation > node.Generation || progress.OldestTrusted > node.OldestTrusted || last.State == Settled && lags {
					t.Fatalf("seed %d, step %d: %s with %+v, but the nodes hold %+v", seed, step, last.State, progress, nodes)
				}
			}
			if last.State == Settled && stored.RetireBefore > 1 {
				settled++
			}
		}
	}
	if settled < 1000 {
		t.Errorf("only %d reports were settled after a retirement", settled)
	}
}

// blur returns the holdings as a server may see them.
func blur(random *rand.Rand, nodes []Holding, stored Stored) []Holding {
	var seen []Holding
	for _, node := range nodes {
		switch {
		case random.IntN(10) == 0:
			node = Holding{}
		case node.Generation < stored.Generation && random.IntN(2) == 0:
			node = holds(0, 0)
		case node.OldestTrusted < stored.RetireBefore:
			node.OldestTrusted = 0
		}
		seen = append(seen, node)
	}
	return seen
}

func TestIncidentsNeedEveryServer(t *testing.T) {
	sight := sightOf(start, storedCA(1, 1), holds(1, 1), holds(1, 1))
	sight.Servers[0].SupportsIncidents = true
	mixed := Compose(sight, Cluster{})
	sight.Servers[1].SupportsIncidents = true
	upgraded := Compose(sight, mixed)
	if mixed.SupportsIncidents || !upgraded.SupportsIncidents || upgraded.newsSince(mixed) != newRecord {
		t.Errorf("got %+v, and then %+v", mixed, upgraded)
	}
	sight.Servers = sight.Servers[:1]
	sight.Blind = true
	if Compose(sight, mixed).SupportsIncidents || !Compose(sight, upgraded).SupportsIncidents {
		t.Error("a server that sees no other has changed the answer")
	}
}
