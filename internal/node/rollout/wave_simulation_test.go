package rollout

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	// lookEvery is the step of a simulated fleet's clock. Each sync looks at about every third.
	lookEvery = 10 * time.Second
	// nodeGrace is how long a Node stays Ready after its kubelet has gone.
	nodeGrace = 50 * time.Second
)

// simulatedFleet is many agents, and two servers that already hand out new CAs.
type simulatedFleet struct {
	random *rand.Rand
	now    time.Time
	limit  Limit
	goal   Goal
	wave   Wave
	agents []*simulatedAgent
	// asleepUntil is, for each server, when its sync runs again.
	asleepUntil map[string]time.Time

	launched int
	// mostAgents bounds what a percentage can have been taken of.
	mostAgents int
	// anyCameBack is set once an admitted agent runs the new CAs.
	anyCameBack bool
	mostDown    int
	failure     string
}

// simulatedAgent is a machine, and the Effects of its sync.
type simulatedAgent struct {
	// Effects is nil, as an agent has no use for the rest.
	Effects

	fleet *simulatedFleet
	node  AgentNode
	// released restarts without asking, and broken does not come back from a restart.
	released, broken bool
	// ended is set if the machine is gone, although its Node is not.
	ended bool

	trust          string
	boots          int
	downAt, backAt time.Time
	memory         Memory
}

func (f *simulatedFleet) chance(p float64) bool { return f.random.Float64() < p }

func (f *simulatedFleet) fail(format string, args ...any) {
	if f.failure == "" {
		f.failure = fmt.Sprintf("after %s, ", f.now.Sub(noon)) + fmt.Sprintf(format, args...)
	}
}

func newSimulatedFleet(seed int) *simulatedFleet {
	f := &simulatedFleet{random: rand.New(rand.NewPCG(uint64(seed), 1)), now: noon, asleepUntil: map[string]time.Time{}}
	f.limit = []Limit{{Count: 1}, {Count: 3}, {Percent: 10}, {Percent: 30}, {Percent: 100}}[f.random.IntN(5)]
	material := Material{Trust: "new", AgentToken: 1}
	f.goal = Goal{Stored: material, Served: material, ChangedAt: noon}
	f.wave = Wave{Admitter: "a", RenewedAt: noon.Add(-day)}
	releasedShare := []float64{0, 0.3}[f.random.IntN(2)]
	for range 4 + f.random.IntN(20) {
		f.launch("old").released = f.chance(releasedShare)
	}
	f.agents[0].released = false
	return f
}

func (f *simulatedFleet) launch(trust string) *simulatedAgent {
	f.launched++
	a := &simulatedAgent{fleet: f, trust: trust, node: AgentNode{Name: fmt.Sprintf("agent-%03d", f.launched), Ready: true}}
	f.agents = append(f.agents, a)
	f.mostAgents = max(f.mostAgents, len(f.agents))
	return a
}

func (a *simulatedAgent) isUp() bool { return a.downAt.IsZero() }

// run is the machine and the node controller.
func (a *simulatedAgent) run() {
	f := a.fleet
	if !a.isUp() && !a.broken && !a.ended && f.now.After(a.backAt) {
		a.downAt = time.Time{}
		a.trust = "new"
		a.boots++
		f.anyCameBack = f.anyCameBack || !a.released
	}
	ready := a.isUp() || a.node.Ready && f.now.Sub(a.downAt) < nodeGrace
	if ready != a.node.Ready {
		a.node.Ready = ready
		a.node.ReadyChangedAt = f.now
	}
}

func (a *simulatedAgent) sync() {
	v := quietAgent()
	v.Now = a.fleet.now
	v.Name = a.node.Name
	v.Memory = a.memory
	v.StartID = strconv.Itoa(a.boots)
	v.Agent.Trust = a.trust
	v.Agent.Accepted.Trust = "new"
	v.Agent.Desired.OtherCAs = a.trust != "new"
	if !a.isUp() {
		v.Health = Down
	}
	if !a.released && v.NeedsAdmission() {
		v.Admission = &Admission{Answer: Read, Wave: a.fleet.wave, KubeletIsBack: true}
	}
	_ = Decide(v).Apply(context.Background(), a) // sync tries again
}

// effect may fail, or sync be killed, before or after it takes place.
func (a *simulatedAgent) effect(do func()) error {
	if a.fleet.chance(0.02) {
		return errors.New("it failed")
	}
	do()
	if a.fleet.chance(0.02) {
		return errors.New("its answer was lost")
	}
	return nil
}

func (*simulatedAgent) RestoreFiles() error           { return nil }
func (*simulatedAgent) PrepareRestart([]string) error { return nil }
func (a *simulatedAgent) Recall() (Memory, error)     { return a.memory, nil }
func (a *simulatedAgent) Remember(m Memory) error     { return a.effect(func() { a.memory = m }) }

func (a *simulatedAgent) Publish(_ context.Context, report Report) error {
	return a.effect(func() { a.node.Report = &report })
}

func (a *simulatedAgent) PublishTurn(_ context.Context, turn Turn) error {
	if a.released {
		return nil
	}
	return a.effect(func() { a.node.Turn = &turn })
}

func (a *simulatedAgent) Restart(context.Context) error {
	if a.isUp() {
		a.downAt = a.fleet.now
	}
	a.backAt = a.fleet.now.Add(time.Duration(5+a.fleet.random.IntN(120)) * time.Second)
	return nil
}

func (f *simulatedFleet) server(name string) (View, Fleet) {
	v := quietServer()
	v.Now = f.now
	v.Name = name
	v.MaxUnavailable = f.limit
	v.Cluster.Peers = v.Cluster.Peers[:1]
	v.Cluster.Peers[0].Name = map[string]string{"a": "b", "b": "a"}[name]
	fleet := Fleet{Goal: f.goal, Wave: f.wave}
	for _, a := range f.agents {
		fleet.Agents = append(fleet.Agents, a.node)
	}
	return v, fleet
}

func (f *simulatedFleet) judge() (Verdict, string) {
	v, fleet := f.server("a")
	return v.JudgeOthers(fleet.Census(f.now, v.Timeout))
}

func (f *simulatedFleet) tick() {
	f.now = f.now.Add(lookEvery)
	for _, a := range f.agents {
		a.run()
		if !a.ended && f.chance(0.4) {
			a.sync()
		}
	}
	for _, name := range []string{"a", "b"} {
		if f.now.Before(f.asleepUntil[name]) || !f.chance(0.5) {
			continue
		}
		v, fleet := f.server(name)
		if next := v.Admit(fleet); next != nil {
			f.wave = *next
		}
	}
	f.checkBound()
}

// churn scales the fleet in and out, and stops one server's sync for a while.
func (f *simulatedFleet) churn() {
	victim := 1 + f.random.IntN(len(f.agents)-1)
	a := f.agents[victim]
	switch event := f.random.IntN(100); {
	case event < 3:
		f.launch("new")
	case event < 5 && len(f.agents) > 3:
		f.agents = slices.Delete(f.agents, victim, victim+1)
	case event < 7 && a.isUp():
		// An autoscaler taints the Node, and ends the machine.
		a.node.Leaving = true
		a.ended = true
		a.downAt = f.now
	case event < 9 && f.now.After(f.asleepUntil["a"]) && f.now.After(f.asleepUntil["b"]):
		f.asleepUntil[f.wave.Admitter] = f.now.Add(8 * time.Minute)
	}
}

// restarting returns the agents that know waves, and that sync has taken down.
func (f *simulatedFleet) restarting() []string {
	var names []string
	for _, a := range f.agents {
		if !a.isUp() && !a.released && !a.ended {
			names = append(names, a.node.Name)
		}
	}
	return names
}

func (f *simulatedFleet) checkBound() {
	down := f.restarting()
	f.mostDown = max(f.mostDown, len(down))
	bound := 1
	if f.anyCameBack {
		bound = f.limit.Of(f.mostAgents)
	}
	if len(down) > bound {
		f.fail("%v are down at once, and %d may be", down, bound)
	}
}

// finish runs until the servers call the cluster settled, which it must then be.
func (f *simulatedFleet) finish(churning bool) {
	for deadline := f.now.Add(6 * time.Hour); f.failure == ""; {
		if churning && f.now.Sub(noon) < 20*time.Minute {
			f.churn()
		}
		f.tick()
		verdict, reason := f.judge()
		switch {
		case verdict == Settled:
			f.checkAllMoved()
			return
		case verdict == Attention && churning:
			f.fail("no agent is broken, but: %s", reason)
		case f.now.After(deadline):
			f.fail("it does not converge: %s; wave %+v", reason, f.wave)
		}
	}
}

func (f *simulatedFleet) checkAllMoved() {
	for _, a := range f.agents {
		if !a.ended && a.trust != "new" {
			f.fail("the cluster is called settled while %s has the old CAs", a.node.Name)
		}
	}
}

func TestSimulatedWavesKeepTheirBoundWhileAgentsComeAndGo(t *testing.T) {
	widest := 0
	for seed := range 200 {
		f := newSimulatedFleet(seed)
		f.finish(true)
		if f.failure != "" {
			t.Fatalf("seed %d: %s", seed, f.failure)
		}
		widest = max(widest, f.mostDown)
	}
	if widest < 10 {
		t.Errorf("at most %d agents restarted together, so waves do not grow", widest)
	}
}

func TestSimulatedWavesStopAtAnAgentThatDoesNotComeBack(t *testing.T) {
	for seed := range 40 {
		f := newSimulatedFleet(seed)
		for _, a := range f.agents {
			a.broken = !a.released
		}
		for f.now.Sub(noon) < 40*time.Minute {
			f.tick()
		}
		down := f.restarting()
		verdict, reason := f.judge()
		if len(down) != 1 || verdict != Attention || !strings.Contains(reason, down[0]) {
			t.Fatalf("seed %d: %v are down, and the servers say %s: %s", seed, down, verdict, reason)
		}
		for _, a := range f.agents {
			if a.released && a.trust != "new" {
				f.fail("the released %s has not followed", a.node.Name)
			}
			a.broken = false
		}
		f.finish(false)
		if f.failure != "" {
			t.Fatalf("seed %d: %s", seed, f.failure)
		}
	}
}
