package rollout_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

// This file is k3spki on a simulated node: what it sees, and its effects.

var policy = rollout.Policy{Timeout: 10 * time.Minute, Pause: 10 * time.Second, Grace: 5 * time.Minute}

// read brings a node's reading of the store forward, or leaves it stale.
func (w *world) read(n *node) state {
	if w.chance(0.3) {
		n.seen += w.random.IntN(len(w.store) - n.seen)
	}
	return w.store[n.seen]
}

// known is the generation of a password to a node that may not have read it yet.
func known(generation, newest, otherwise int) int {
	if generation > newest {
		return otherwise
	}
	return generation
}

func (s state) describe(f *files, p *passwd) rollout.State {
	if p == nil {
		p = &passwd{}
	}
	return rollout.State{ServerToken: known(p.server, s.server, 0), AgentToken: known(p.agent, s.agent, 0), KeysDigest: f.digest}
}

func (l leaf) describe(path string, ca *files) rollout.Leaf {
	return rollout.Leaf{
		ID: strconv.Itoa(l.id), Path: path, RenewAt: l.renewAt, NotAfter: l.expiry,
		Superseded: !l.issuer.certs[0].Equal(ca.certs[0]), Served: path == "listener",
	}
}

func (w *world) observe(n *node) rollout.View {
	s := w.read(n)
	v := rollout.View{Policy: policy, Now: w.now, Name: n.name, IsAgent: n.agent, Memory: n.memory}
	v.Rounds = &rollout.Rounds{Follower: n.follower, Configured: n.config}
	v.Rounds.Configured.AgentToken = known(n.config.AgentToken, s.agent, 0)
	v.Rounds.Desired = &rollout.Desired{Lineage: "ours", Serials: rollout.Serials{CA: s.ca.Serial, ServiceKeys: s.keys.Serial, ServerToken: s.server, AgentToken: s.agent}}
	if n.joined {
		v.StartID = strconv.Itoa(n.boots)
		v.Rounds.CAHash = n.disk.files.hash
		v.Rounds.Trust = n.disk.files.trust
		v.Leaves = []rollout.Leaf{n.leaf.describe("leaf", n.disk.files)}
	}
	switch {
	case n.agent && n.running && n.checked, w.serves(n):
		v.Health = rollout.Ready
	case n.running && !n.agent:
		v.Health = rollout.Unready
	}
	if n.agent {
		v.Agent = &rollout.Agent{
			Desired: &rollout.AgentDesired{AgentToken: s.agent, OtherCAs: v.Rounds.Trust != s.set.trust},
			Trust:   v.Rounds.Trust, CAHash: v.Rounds.CAHash, Configured: v.Rounds.Configured,
		}
		v.Rounds = nil
		if v.NeedsAccepted() {
			v.Agent.Accepted = w.accepted(s)
		}
		v.Admission = w.admission(n, v)
	} else if n.joined {
		w.observeServer(n, s, &v)
	}
	return v
}

func (w *world) accepted(s state) *rollout.Accepted {
	servers := w.where(func(n *node) bool { return w.serves(n) && n.registered })
	if len(servers) == 0 || slices.ContainsFunc(servers, func(n *node) bool {
		return n.accepts.agent > s.agent || n.accepts.agent != servers[0].accepts.agent || n.disk.files.trust != servers[0].disk.files.trust
	}) {
		return &rollout.Accepted{NotYet: "they differ"}
	}
	return &rollout.Accepted{Tokens: rollout.TokenFiles{AgentToken: servers[0].accepts.agent, CAHash: servers[0].disk.files.hash}, Trust: servers[0].disk.files.trust}
}

func (w *world) observeServer(n *node, s state, v *rollout.View) {
	onDisk := n.disk.passwd
	if onDisk == nil {
		onDisk = n.passwdAside
	}
	v.Rounds.Configured.ServerToken = known(n.config.ServerToken, s.server, rollout.Unknown)
	v.Rounds.Disk = s.describe(n.disk.files, onDisk)
	v.Rounds.Running = s.describe(n.disk.files, nil)
	switch p := plan(n.disk.files, s.stored); {
	case p.err != nil:
		v.Rounds.Desired.OtherCluster = p.err.Error()
	case p.step != nil:
		v.Rounds.Desired.Next = &rollout.Step{KeysDigest: p.set.digest, CAHash: p.set.hash, Summary: p.step.Summary, WaitsForAllNodes: p.step.WaitsForAllNodes}
		v.Workloads = w.observeWorkloads(n.disk.files, p.set)
	}
	v.Revocation = w.observeRevocation(n.disk.files, s.set)
	if v.Health == rollout.Ready {
		v.Rounds.Running = s.describe(n.disk.files, &n.accepts)
		v.Leaves = append(v.Leaves, w.listener.describe("listener", n.disk.files))
		if v.Rounds.Running.ServerToken == 0 {
			v.Rounds.Desired.OtherCluster = "an unknown token"
		} else if !w.external {
			answer := w.fromPeer(n, n.accepts.server)
			v.Rounds.Datastore = &rollout.Datastore{State: s.describe(answer.files, answer.passwd)}
		}
	}
	if w.pick(w.serves) == nil {
		return
	}
	v.Cluster = &rollout.Cluster{Lock: w.lock}
	for _, other := range w.nodes {
		if other == n || !other.registered || other.agent {
			continue
		}
		peer := rollout.Peer{Name: other.name, Report: other.report}
		if !w.serves(other) {
			peer.UnhealthyReason = "down"
		}
		v.Cluster.Peers = append(v.Cluster.Peers, peer)
	}
	if v.WatchesAgents(w.lock.Record) {
		v.Cluster.OutdatedAgent = w.fleet(*v).OutdatedAgent()
	}
}

// install is what runs before a start. It reports whether the start may go ahead.
func (w *world) install(n *node) bool {
	s := w.read(n)
	peer := w.pick(w.serves)
	switch {
	case n.agent && peer != nil && peer.accepts.agent > 0 && peer.accepts.agent <= s.agent:
		n.config = rollout.TokenFiles{AgentToken: peer.accepts.agent, CAHash: peer.disk.files.hash}
		return true
	case n.agent:
		return n.joined
	case !n.joined:
		if peer == nil {
			return false
		}
		storeIsBehind := peer.accepts.server > s.server || peer.accepts.agent > s.agent
		if storeIsBehind || tokensAreChanging(w.lock.Round, peer) {
			return false
		}
		n.config = rollout.TokenFiles{ServerToken: peer.accepts.server, AgentToken: peer.accepts.agent, CAHash: peer.disk.files.hash}
		return w.pick(func(p *node) bool {
			return w.serves(p) && (p.accepts.server != peer.accepts.server || p.accepts.agent != peer.accepts.agent || p.disk.files.trust != peer.disk.files.trust)
		}) == nil
	}
	start := rollout.Start{Configured: n.config.ServerToken, Written: n.tokenFile}
	if n.joins {
		start.Stored = s.server
	}
	n.disk.passwd = nil
	if peer != nil {
		start.Record = &w.lock.Record
		n.config.CAHash = peer.disk.files.hash
	}
	var generation int
	generation, n.memory = n.memory.ChoosePassword(start)
	n.config.ServerToken = known(generation, s.server, n.config.ServerToken)
	return true
}

// tokensAreChanging reports whether peer may accept other tokens than the datastore holds.
func tokensAreChanging(r *rollout.Round, peer *node) bool {
	if r == nil || r.Kind == rollout.CAsAndKeys {
		return false
	}
	peerIsBehind := peer.accepts.server != r.To.ServerToken || peer.accepts.agent < r.To.AgentToken
	return r.Phase == rollout.Submitting || r.Phase == rollout.Saved && peerIsBehind
}

var errKilled = errors.New("killed")

// effects are those of one decision. Before each, others may act and sync may be killed.
type effects struct {
	*world

	node    *node
	view    rollout.View
	version int
	kill    context.CancelFunc
	dead    bool
}

func (e *effects) step(do func() error) error {
	if e.depth < 2 && e.chance(0.1) {
		e.tick()
	}
	e.dead = e.dead || e.node.lost || e.faulty && e.chance(0.03)
	if e.dead {
		e.kill()
		return errKilled
	}
	return do()
}

func (e *effects) RestoreFiles() error {
	return e.step(func() error {
		if n := e.node; n.disk.passwd == nil {
			n.disk.passwd = n.passwdAside
		}
		e.node.passwdAside = nil
		e.node.leafAside = false
		return nil
	})
}

func (e *effects) Remember(m rollout.Memory) error {
	return e.step(func() error { e.node.memory = m; return nil })
}

func (e *effects) Recall() (rollout.Memory, error) { return e.node.memory, nil }

func (e *effects) api(do func() error) error {
	return e.step(func() error {
		if e.pick(e.serves) == nil {
			return errors.New("the API is down")
		}
		return do()
	})
}

func (e *effects) Publish(_ context.Context, r rollout.Report) error {
	return e.api(func() error { e.node.report = &r; return nil })
}

func (e *effects) PublishTurn(_ context.Context, turn rollout.Turn) error {
	return e.api(func() error { e.node.turn = &turn; return nil })
}

func (e *effects) SwapLock(_ context.Context, lock rollout.Lock) error {
	return e.api(func() error {
		if e.version != e.world.version {
			return rollout.ErrRace
		}
		e.lock = lock
		e.world.version = e.version + 1
		return nil
	})
}

func (e *effects) Configure(c rollout.TokenFiles) error {
	return e.step(func() error {
		if s := e.store[e.node.seen]; c.ServerToken > s.server || c.AgentToken > s.agent {
			return errors.New("no such generation")
		}
		if c.AgentToken == 0 {
			c.AgentToken = e.node.config.AgentToken
		}
		e.node.config = c
		return nil
	})
}

func (*effects) ReplaceFiles(rollout.Replacement) error {
	panic("k3s keeps these files in its datastore")
}

func (e *effects) Submit(_ context.Context, r rollout.Round) error {
	return e.step(func() (err error) {
		n := e.node
		if !e.serves(n) || n.accepts.server != e.view.Rounds.Running.ServerToken {
			return errors.New("not served")
		}
		steps := 3
		if e.faulty && e.chance(0.2) {
			steps = e.random.IntN(3)
		}
		switch {
		case r.Kind == rollout.ServerToken:
			err = e.rotateToken(n, r.To.ServerToken, steps)
		case steps == 0:
			err = errors.New("datastore error")
		case r.Kind == rollout.AgentToken:
			err = e.rotateCA(n, nil)
		default:
			err = e.rotateCA(n, interned[e.view.Rounds.Desired.Next.KeysDigest])
		}
		e.note("%s submits %s in %d steps: %v", n.name, r.Kind, steps, err)
		// The worst moment for an accident.
		if e.faulty && e.chance(0.3) {
			e.accident(n)
			return errors.New("connection reset")
		}
		return err
	})
}

func (e *effects) PrepareRestart(leaves []string) error {
	return e.step(func() error {
		if n := e.node; !n.agent {
			if n.disk.passwd != nil {
				n.passwdAside = n.disk.passwd
				n.disk.passwd = nil
			}
			n.leafAside = n.leafAside || len(leaves) > 0
			n.trigger = true
		}
		return nil
	})
}

func (e *effects) Restart(context.Context) error {
	return e.step(func() error {
		n := e.node
		if e.faulty && e.chance(0.05) {
			return errors.New("the restart command failed")
		}
		if attempt := n.memory.Attempt; !n.agent && attempt != nil && attempt.Cause != "expired" && e.view.Health == rollout.Ready {
			if other := e.pick(func(p *node) bool { return p.planned && p != n && !p.follower }); other != nil {
				e.fail("%s restarts while %s is restarting", n.name, other.name)
			}
			n.planned = true
		}
		n.running = false
		e.restarts++
		return nil
	})
}
