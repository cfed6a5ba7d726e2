package rollout

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

// A table test starts from a node with nothing to do, edits its view, and checks the decision.

const day = 24 * time.Hour

var (
	noon   = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	policy = Policy{Timeout: 10 * time.Minute, Pause: 10 * time.Second, Grace: 5 * time.Minute}
)

type edit = func(*View)

// rule is a row of a table test.
type rule struct {
	given []edit
	// want is the verdict and every effect, as summarize writes them.
	want string
	// says is a part of the reason.
	says string
	// and checks anything else.
	and func(Decision) bool
}

func checkRules(t *testing.T, start func() View, rules map[string]rule) {
	t.Helper()
	for name, rule := range rules {
		t.Run(name, func(t *testing.T) {
			view := edited(start(), rule.given)
			before := asJSON(t, view)
			d := Decide(view)
			if got := summarize(d); got != rule.want || !strings.Contains(d.Reason, rule.says) {
				t.Errorf("got %q (%s), want %q (%s)", got, d.Reason, rule.want, rule.says)
			}
			if rule.and != nil && !rule.and(d) {
				t.Errorf("the further check fails on %s", asJSON(t, d))
			}
			if asJSON(t, view) != before {
				t.Error("Decide changed its caller's view")
			}
		})
	}
}

func edited(view View, edits []edit) View {
	for _, change := range edits {
		change(&view)
	}
	return view
}

func asJSON(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// summarize gives, for example, "act, lock, tokens 2/1, restart renew". "lock"
// takes the lock, and "record" writes the record and leaves the lock free.
func summarize(d Decision) string {
	parts := []string{d.Verdict.String()}
	if d.Refresh {
		parts = append(parts, "refresh")
	}
	switch {
	case d.Lock == nil:
	case d.Lock.Holder == "":
		parts = append(parts, "record")
	default:
		parts = append(parts, "lock")
	}
	if d.Configure != nil {
		parts = append(parts, fmt.Sprintf("tokens %d/%d", d.Configure.ServerToken, d.Configure.AgentToken))
	}
	if d.Replace != nil && d.Replace.Tokens {
		parts = append(parts, "manifests")
	}
	if d.Replace != nil && d.Replace.CAs {
		parts = append(parts, "CAs")
	}
	if d.Replace != nil && d.Replace.Keys {
		parts = append(parts, "keys")
	}
	if d.Submit != nil {
		parts = append(parts, "submit")
	}
	if d.Chore != "" {
		parts = append(parts, string(d.Chore))
	}
	if d.Restart != nil {
		parts = append(parts, "restart "+d.Restart.Cause)
	}
	return strings.Join(parts, ", ")
}

func freshLeaf(id string) Leaf {
	return Leaf{ID: id, Path: id + ".crt", RenewAt: noon.Add(100 * day), NotAfter: noon.Add(300 * day)}
}

// quietServer is a, one of three healthy servers with nothing to do.
func quietServer() View {
	running := State{ServerToken: 1, AgentToken: 1, KeysDigest: "old"}
	serials := Serials{CA: 1, ServiceKeys: 1, ServerToken: 1, AgentToken: 1}
	peer := func(name string) Peer {
		return Peer{Name: name, Report: &Report{Running: running, Trust: "trust"}}
	}
	return View{
		Policy: policy, Now: noon, Name: "a", Health: Ready, StartID: "1",
		Leaves: []Leaf{freshLeaf("x")},
		Rounds: &Rounds{
			Running: running, Disk: running, Trust: "trust",
			Configured: TokenFiles{ServerToken: 1, AgentToken: 1},
			Desired:    &Desired{Serials: serials},
		},
		Cluster: &Cluster{
			Peers: []Peer{peer("b"), peer("c")},
			Lock:  Lock{Record: Record{Serials: serials, Settled: "old", SettledAt: noon.Add(-time.Hour)}},
		},
	}
}

func quietAgent() View { return edited(quietServer(), []edit{asAgent}) }

func asAgent(v *View) {
	tokens := TokenFiles{AgentToken: 1}
	v.IsAgent = true
	v.Cluster = nil
	v.Rounds = nil
	v.Agent = &Agent{
		Desired: &AgentDesired{AgentToken: 1}, Trust: "trust", Configured: tokens,
		Accepted: &Accepted{Tokens: tokens, Trust: "trust"},
	}
}

// Edits of the leaf x.

func due(v *View)        { v.Leaves[0].RenewAt = noon }
func superseded(v *View) { v.Leaves[0].Superseded = true }
func served(v *View)     { v.Leaves[0].Served = true }
func optional(v *View)   { v.Leaves[0].Optional = true }
func notRenewed(v *View) { v.Memory.NotRenewed = []string{"x"} }

func expired(v *View) {
	v.Leaves[0].RenewAt = noon.Add(-time.Hour)
	v.Leaves[0].NotAfter = noon.Add(-time.Second)
}

// Edits of the node.

func closed(v *View)         { v.NextWindow = noon.Add(3 * day) }
func restartBlocked(v *View) { v.RestartBlocker = "it would not start" }
func unready(v *View)        { v.Health = Unready }
func follower(v *View)       { v.Rounds.Follower = true }
func noStore(v *View)        { v.Rounds.Desired = nil }
func justDown(v *View)       { v.Health = Down }

func longDown(v *View) {
	v.Health = Down
	v.Memory.DownSince = noon.Add(-time.Hour)
}

// restarted is the view long after a restart that changed nothing.
func restarted(cause string) edit {
	return func(v *View) {
		v.Memory.Attempt = &Attempt{Cause: cause, At: noon.Add(-time.Hour), UpAt: noon.Add(-time.Hour), StartID: "0", Issued: true}
		if cause == "renew" || cause == "expired" {
			v.Memory.Attempt.Leaves = []string{"x"}
		}
	}
}

func restartedFor(causes ...string) edit {
	return func(v *View) { v.Memory.RestartedFor = causes }
}

// failed is the view just after a failure.
func failed(cause string) edit {
	return func(v *View) {
		v.Memory.LastFailure = &Failure{Cause: cause, At: noon, Count: 1, Reason: "it failed"}
	}
}

func failedAgo(cause string, ago time.Duration, count int) edit {
	return func(v *View) {
		v.Memory.LastFailure = &Failure{Cause: cause, At: noon.Add(-ago), Count: count, Reason: "it failed"}
	}
}

// Edits of the cluster. The peer is b.

func noAPI(v *View)        { v.Cluster = nil }
func alone(v *View)        { v.Cluster.Peers = nil }
func peerDown(v *View)     { v.Cluster.Peers[0].UnhealthyReason = "down" }
func peerSilent(v *View)   { v.Cluster.Peers[0].Report = nil }
func peerFollower(v *View) { v.Cluster.Peers[0].Report.Follower = true }
func agentBehind(v *View)  { v.Cluster.OutdatedAgent = "z" }

func peerReports(change func(*Report)) edit {
	return func(v *View) { change(v.Cluster.Peers[0].Report) }
}

func held(v *View) { heldBy("b")(v) }

func heldBy(name string) edit {
	return func(v *View) {
		v.Cluster.Lock.Holder = name
		v.Cluster.Lock.Expires = noon.Add(time.Minute)
	}
}

// Edits of the store and the round.

func newCAs(v *View)         { v.Rounds.Desired.Next = &Step{KeysDigest: "new", Summary: "switch"} }
func newServerToken(v *View) { v.Rounds.Desired.ServerToken = 2 }
func newAgentToken(v *View)  { v.Rounds.Desired.AgentToken = 2 }
func staleStore(v *View)     { v.Cluster.Lock.Serials.CA = 2 }
func otherCluster(v *View)   { v.Rounds.Desired.OtherCluster = "another cluster" }

func retiring(v *View) {
	v.Rounds.Desired.Next = &Step{KeysDigest: "new", Summary: "retire", WaitsForAllNodes: true}
}

func roundsBlocked(v *View) {
	v.Rounds.Desired.RoundBlockers = map[Kind]string{}
	for _, kind := range Kinds() {
		v.Rounds.Desired.RoundBlockers[kind] = "a broken release"
	}
}

// datastoreWith lets the server ask a datastore that holds what it runs, but for change.
func datastoreWith(change func(*Datastore)) edit {
	return func(v *View) {
		v.Rounds.Datastore = &Datastore{State: v.Rounds.Running}
		change(v.Rounds.Datastore)
	}
}

func sameDatastore(v *View) { v.Rounds.Datastore = &Datastore{State: v.Rounds.Running} }

// inPhase opens the round r, to new CAs.
func inPhase(phase Phase) edit { return inRound(CAsAndKeys, phase) }

// inRound opens the round r, to new CAs or to generation 2 of a token.
func inRound(kind Kind, phase Phase) edit {
	return func(v *View) {
		to := v.Rounds.Running
		switch kind {
		case ServerToken:
			newServerToken(v)
			to.ServerToken = 2
		case AgentToken:
			newAgentToken(v)
			to.AgentToken = 2
		case CAsAndKeys:
			newCAs(v)
			to.KeysDigest = "new"
		}
		if phase != Announced {
			peersPrepared(v)
		}
		v.Cluster.Lock.Serials = v.Rounds.Desired.Serials
		v.Cluster.Lock.Round = &Round{ID: "r", Kind: kind, Phase: phase, Summary: "switch", From: v.Rounds.Running, To: to}
	}
}

func peersPrepared(v *View) {
	for _, peer := range v.Cluster.Peers {
		peer.Report.Prepared = "r"
	}
}

func peersFinished(v *View) {
	for _, peer := range v.Cluster.Peers {
		peer.Report.Moved = "r"
	}
}

// runsResult has this server run what the open round leads to.
func runsResult(v *View) {
	to := v.Cluster.Lock.Round.To
	v.Rounds.Running = to
	v.Rounds.Disk = to
	v.Rounds.Configured = TokenFiles{ServerToken: to.ServerToken, AgentToken: to.AgentToken}
	v.Rounds.Desired.Next = nil
}

func stoppedOn(name string) edit {
	return func(v *View) { v.Cluster.Lock.Round.FailedOn = name }
}
