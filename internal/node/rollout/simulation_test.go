package rollout_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

var (
	schedules  = flag.Int("schedules", 2000, "how many schedules to simulate")
	onlySeed   = flag.Int("seed", -1, "simulate this schedule alone")
	diaryLines = flag.Int("diary", 150, "how many events of a failed schedule to show")
)

// state is the store after one apply.
type state struct {
	*stored

	server, agent int
}

type world struct {
	k3s
	tenants

	store   []state
	applies []*stored
	lock    rollout.Lock
	version int
	wave    rollout.Wave

	// faulty is set while things go wrong. Afterwards the cluster must converge.
	faulty                    bool
	depth, launched, restarts int
	// ran has the last moment at which a server signed with each set of files.
	ran     map[*files]time.Time
	saved   []*files
	diary   []func() string
	failure string
}

func (w *world) chance(p float64) bool { return w.random.Float64() < p }

func (w *world) note(format string, args ...any) {
	now := w.now
	w.diary = append(w.diary, func() string { return now.Format(time.TimeOnly) + " " + fmt.Sprintf(format, args...) })
}

func (w *world) fail(format string, args ...any) {
	if w.failure == "" {
		w.failure = fmt.Sprintf(format, args...)
	}
}

func newWorld(seed int) *world {
	w := &world{ran: map[*files]time.Time{}}
	w.random = rand.New(rand.NewPCG(uint64(seed), 0))
	w.now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	kind := w.random.IntN(len(histories()))
	w.applies = histories()[kind]
	w.external = w.chance(0.35)
	w.lifetime = 365 * 24 * time.Hour
	if w.chance(0.25) {
		w.lifetime = 3 * time.Hour
	}
	first := w.applies[0]
	w.store = []state{{first, 1, 1}}
	w.saved = []*files{first.set}
	w.tenants = newTenants(first.set)
	w.listener = w.issue(first.set)
	// Imported clusters have no agent token, and may have nothing run before a start.
	imported := kind >= 2
	agent := 1
	if imported {
		agent = 0
	}
	w.datastore = record{bootstrap{first.set, w.now, &passwd{1, agent, 0, w.now}}, 1}
	servers := []int{1, 2, 3, 3, 3, 5}[w.random.IntN(6)]
	hooked := w.chance(0.6)
	for i := range servers + 1 {
		n := w.launch(i == servers)
		n.joins = i > 0 || w.chance(0.5)
		n.hooked = hooked
		n.follower = i == 4 && !w.external && !n.agent
		n.disk = w.datastore.bootstrap
		n.copy = w.datastore
		n.accepts = *w.datastore.passwd
		n.savesWith = 1
		n.tokenFile = 1
		n.joined = true
		n.registered = true
		n.running = true
		n.checked = true
		n.leaf = w.issue(first.set)
		n.config = rollout.TokenFiles{ServerToken: 1, AgentToken: agent, CAHash: first.set.hash}
		if n.agent {
			n.config.ServerToken = 0
		}
	}
	return w
}

func (w *world) launch(agent bool) *node {
	w.launched++
	n := &node{name: fmt.Sprint(map[bool]string{true: "agent-", false: "server-"}[agent], w.launched), agent: agent, joins: true, hooked: true, seen: len(w.store) - 1}
	n.released = w.chance(0.25)
	w.nodes = append(w.nodes, n)
	return n
}

// apply rotates one or more things in the store.
func (w *world) apply() {
	s := w.store[len(w.store)-1]
	if next := slices.Index(w.applies, s.stored) + 1 + w.random.IntN(2); w.chance(0.6) {
		s.stored = w.applies[min(next, len(w.applies)-1)]
	}
	s.server += w.random.IntN(2)
	s.agent += w.random.IntN(3) / 2
	w.store = append(w.store, s)
	w.note("apply: CA serial %d, keys serial %d, server token %d, agent token %d", s.ca.Serial, s.keys.Serial, s.server, s.agent)
}

// accident strikes a server, or all of them.
func (w *world) accident(n *node) {
	voters := w.where(func(p *node) bool { return !p.agent && !p.follower && p.registered })
	canSpareOne := len(voters) > 2 || w.external && len(voters) > 1
	noneLost := func() bool { return w.pick(func(p *node) bool { return p.lost }) == nil }
	switch luck := w.random.IntN(6); {
	case luck == 0:
		w.note("power cut")
		for _, p := range w.nodes {
			p.running = p.running && p.agent
		}
	case luck == 1 && !n.agent && canSpareOne && noneLost():
		w.note("%s is lost for good", n.name)
		n.running = false
		n.lost = true
		n.planned = false
	case luck < 5:
		w.note("%s crashes", n.name)
		n.running = false
	}
}

// tick lets one thing happen.
func (w *world) tick() {
	w.depth++
	defer func() { w.depth-- }()
	w.now = w.now.Add(time.Duration(1+w.random.IntN(4)) * time.Second)
	n := w.nodes[w.random.IntN(len(w.nodes))]
	switch event := w.random.IntN(1000); {
	case n.lost:
		if event < 50 && w.pick(w.serves) != nil {
			w.note("%s is removed and replaced", n.name)
			w.remove(n)
			w.launch(false)
		}
	case w.faulty && event < 12:
		w.apply()
	case w.faulty && event < 24:
		w.accident(n)
	case w.faulty && event < 28 && len(w.nodes) < 7:
		w.note("%s is launched", w.launch(w.chance(0.4)).name)
	case event < 400:
		w.supervise(n)
	case !n.syncing:
		w.sync(n)
	}
	w.checkTrust()
}

// supervise is the service manager, which starts whatever is not running.
func (w *world) supervise(n *node) {
	var err error
	switch {
	case n.running && n.checked:
		return
	case n.running && n.agent:
		w.startAgent(n)
		return
	case n.running && w.quorum():
		err = w.finishStart(n)
	case n.running || n.hooked && !w.install(n):
		return
	case n.agent:
		w.startAgent(n)
	default:
		// A new server's own start-up takes long enough for a round to begin.
		for !n.joined && w.depth < 2 && w.chance(0.95) {
			w.tickWithout(n)
		}
		err = w.start(n)
	}
	w.note("%s starts with %+v (checked %t): %v", n.name, rollout.TokenFiles{ServerToken: n.config.ServerToken, AgentToken: n.config.AgentToken}, n.checked, err)
}

func (w *world) tickWithout(n *node) {
	w.remove(n)
	w.tick()
	w.nodes = append(w.nodes, n)
}

func (w *world) sync(n *node) {
	n.syncing = true
	defer func() { n.syncing = false }()
	ctx, kill := context.WithCancel(context.Background())
	defer kill()
	e := &effects{world: w, node: n, view: w.observe(n), version: w.version, kill: kill}
	w.admit(n, e.view)
	decision := rollout.Decide(e.view)
	if decision.Verdict == rollout.Act || decision.Reason != n.verdict.Reason {
		w.note("%s: %s: %s", n.name, decision.Verdict, decision.Reason)
	}
	n.verdict = decision
	if err := decision.Apply(ctx, e); err != nil {
		w.note("%s: failed: %v", n.name, err)
	}
}

// checkTrust holds after every event: no request between two nodes can fail,
// and nothing that was signed within the grace period is refused.
func (w *world) checkTrust() {
	if current := w.datastore.files; current != w.saved[len(w.saved)-1] {
		if slices.Contains(w.saved, current) {
			w.fail("the datastore went back to earlier files")
		}
		w.saved = append(w.saved, current)
	}
	for _, n := range w.nodes {
		if !w.serves(n) {
			continue
		}
		mine := n.disk.files
		w.ran[mine] = w.now
		w.serveTenants(n)
		for other, last := range w.ran {
			if w.now.Sub(last) < policy.Grace && !trustsAll(mine, other) || last.Equal(w.now) && !trustsAll(other, mine) {
				w.fail("%s and a server of %s ago do not trust each other", n.name, w.now.Sub(last))
			}
		}
		if !trustsLeaves(mine, w.listener.issuer) {
			w.fail("%s does not trust the listener", n.name)
		}
		for _, agent := range w.nodes {
			if agent.agent && agent.joined && (!trustsLeaves(mine, agent.leaf.issuer) || !trustsLeaves(agent.disk.files, mine)) {
				w.fail("%s and %s do not trust each other", n.name, agent.name)
			}
		}
	}
}

// unsettled names a node that is not where the store wants it.
func (w *world) unsettled() *node {
	s := w.store[len(w.store)-1]
	return w.pick(func(n *node) bool {
		idle := n.running && n.checked && n.seen == len(w.store)-1 && n.verdict.Verdict == rollout.Settled
		if !idle || w.lock.Round != nil || w.lock.Holder != "" {
			return true
		}
		hasAgentsPart := n.accepts.agent == s.agent && n.disk.files.trust == s.set.trust && n.config.CAHash == s.set.hash
		hasServersPart := n.accepts.server == s.server && n.disk.files == s.set && w.listener.issuer.certs[0].Equal(s.set.certs[0])
		upToDate := hasAgentsPart && (n.agent || hasServersPart)
		return !upToDate || w.now.After(n.leaf.expiry)
	})
}

func (w *world) run() {
	w.faulty = true
	w.apply()
	for i := w.random.IntN(900); i > 0 && w.failure == ""; i-- {
		w.tick()
	}
	w.faulty = false
	w.restarts = 0
	w.note("no more faults")
	for ticks := 0; w.failure == "" && (ticks%20 != 0 || w.unsettled() != nil); ticks++ {
		w.tick()
		if ticks == 20000 {
			for _, n := range w.nodes {
				w.note("%s is %s: %s; memory %+v", n.name, n.verdict.Verdict, n.verdict.Reason, n.memory)
			}
			w.fail("it does not converge, with round %+v", w.lock.Round)
		}
	}
	if w.observeRevocation(w.datastore.files, w.datastore.files) != nil {
		w.fail("aggregated API servers are left with retired CAs")
	}
	// At worst a round for each token, and for trust, switch and retirement twice over.
	if w.restarts > 16*len(w.nodes) {
		w.fail("it took %d restarts", w.restarts)
	}
	for _, n := range w.nodes {
		for i := 0; i < 2 && w.failure == ""; i++ {
			n.running = false
			if n.agent {
				w.startAgent(n)
				if !n.checked {
					w.fail("%s cannot start again", n.name)
				}
			} else if err := w.start(n); err != nil || w.finishStart(n) != nil {
				w.fail("%s cannot start again unaided: %v", n.name, err)
			}
			w.now = w.now.Add(time.Minute)
		}
	}
}

// Rotations are applied at random while sync is killed at any step, servers
// crash or are lost, calls fail halfway and the store is read stale.
func TestSimulatedClustersConvergeAndStrandNoServer(t *testing.T) {
	var failed []string
	for seed := range *schedules {
		if *onlySeed >= 0 {
			seed = *onlySeed
		}
		w := newWorld(seed)
		w.run()
		if w.failure != "" && failed == nil {
			var diary []string
			for _, entry := range w.diary[max(0, len(w.diary)-*diaryLines):] {
				diary = append(diary, entry())
			}
			t.Errorf("schedule %d (external datastore: %t) ended with:\n%s", seed, w.external, strings.Join(diary, "\n"))
		}
		if w.failure != "" {
			failed = append(failed, fmt.Sprintf("-seed %d: %s", seed, w.failure))
		}
		if *onlySeed >= 0 || len(failed) == 12 {
			break
		}
	}
	if failed != nil {
		t.Error("\n" + strings.Join(failed, "\n"))
	}
}
