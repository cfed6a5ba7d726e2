package rollout_test

import (
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// quietServer is one of three healthy servers with nothing to do.
func quietServer() rollout.View {
	running := rollout.State{ServerToken: 1, AgentToken: 1, KeysDigest: "old"}
	serials := rollout.Serials{CA: 1, ServiceKeys: 1, ServerToken: 1, AgentToken: 1}
	peer := func(name string) rollout.Peer {
		return rollout.Peer{Name: name, Report: &rollout.Report{Running: running, Trust: "trust"}}
	}
	return rollout.View{
		Policy: policy, Now: noon, Name: "a", Health: rollout.Ready, StartID: "1",
		Rounds: &rollout.Rounds{
			Running: running, Disk: running, Trust: "trust",
			Configured: rollout.TokenFiles{ServerToken: 1, AgentToken: 1}, Desired: &rollout.Desired{Serials: serials},
		},
		Leaves: []rollout.Leaf{{ID: "x", Path: "x.crt", RenewAt: noon.Add(100 * pki.Day), NotAfter: noon.Add(300 * pki.Day)}},
		Cluster: &rollout.Cluster{
			Peers: []rollout.Peer{peer("b"), peer("c")},
			Lock:  rollout.Lock{Record: rollout.Record{Serials: serials, Settled: "old", SettledAt: noon.Add(-time.Hour)}},
		},
	}
}

type edit = func(*rollout.View)

func due(v *rollout.View) { v.Leaves[0].RenewAt = noon }
func expired(v *rollout.View) {
	v.Leaves[0].RenewAt, v.Leaves[0].NotAfter = noon.Add(-time.Hour), noon.Add(-time.Second)
}
func peerDown(v *rollout.View) { v.Cluster.Peers[0].UnhealthyReason = "down" }
func closed(v *rollout.View)   { v.NextWindow = noon.Add(3 * pki.Day) }
func held(v *rollout.View) {
	v.Cluster.Lock.Holder, v.Cluster.Lock.Expires = "b", noon.Add(time.Minute)
}
func newCAs(v *rollout.View) {
	v.Rounds.Desired.Next = &rollout.Step{KeysDigest: "new", Summary: "switch"}
}
func retiring(v *rollout.View) {
	v.Rounds.Desired.Next = &rollout.Step{KeysDigest: "new", Summary: "retire", WaitsForAllNodes: true}
}
func asAgent(v *rollout.View) {
	tokens := rollout.TokenFiles{AgentToken: 1}
	v.IsAgent = true
	v.Cluster = nil
	v.Rounds = nil
	v.Agent = &rollout.Agent{
		Desired: &rollout.AgentDesired{AgentToken: 1}, Trust: "trust", Configured: tokens,
		Accepted: &rollout.Accepted{Tokens: tokens, Trust: "trust"},
	}
}

func inPhase(phase rollout.Phase) edit {
	return func(v *rollout.View) {
		newCAs(v)
		to := v.Rounds.Running
		to.KeysDigest = "new"
		for _, peer := range v.Cluster.Peers {
			if phase != rollout.Announced {
				peer.Report.Prepared = "r"
			}
		}
		v.Cluster.Lock.Round = &rollout.Round{ID: "r", Kind: rollout.CAsAndKeys, Phase: phase, Summary: "switch", From: v.Rounds.Running, To: to}
	}
}

// restarted is the view long after a restart that changed nothing.
func restarted(goal string) edit {
	return func(v *rollout.View) {
		v.Memory.Attempt = &rollout.Attempt{Cause: goal, At: noon.Add(-time.Hour), UpAt: noon.Add(-time.Hour), StartID: "0", Issued: true}
		if goal == "renew" || goal == "expired" {
			v.Memory.Attempt.Leaves = []string{"x"}
		}
	}
}

// failed is the view just after a failure.
func failed(goal string) edit {
	return func(v *rollout.View) {
		v.Memory.LastFailure = &rollout.Failure{Cause: goal, At: noon, Count: 1, Reason: "it failed"}
	}
}

func TestDecisions(t *testing.T) {
	for name, c := range map[string]struct {
		edits []edit
		// want is the verdict, the effects, and a part of the reason or the warning.
		want string
	}{
		"300 days left":              {nil, "settled::"},
		"due":                        {[]edit{due}, "act:lock restart:x.crt is due"},
		"due, lease held":            {[]edit{due, held}, "waiting::b holds the lease"},
		"due, holder has left":       {[]edit{due, held, func(v *rollout.View) { v.Cluster.Peers = v.Cluster.Peers[1:] }}, "act:lock restart:no quorum"},
		"due, a server down":         {[]edit{due, peerDown}, "waiting::server b is not healthy"},
		"due, just after another":    {[]edit{due, func(v *rollout.View) { v.Cluster.Lock.ReleasedAt = noon }}, "working::balancers"},
		"due, alone":                 {[]edit{due, func(v *rollout.View) { v.Cluster.Peers = nil }}, "act:lock restart:only server"},
		"due, no API":                {[]edit{due, func(v *rollout.View) { v.Cluster = nil }}, "attention::no API server"},
		"due, window closed":         {[]edit{due, closed}, "waiting::window opens"},
		"ends before the window":     {[]edit{due, closed, func(v *rollout.View) { v.Leaves[0].NotAfter = noon.Add(pki.Day) }}, "act:lock restart:"},
		"due, CA expired":            {[]edit{due, func(v *rollout.View) { v.RestartBlocker = "the CA expired" }}, "attention::the CA expired"},
		"due after its restart":      {[]edit{due, restarted("renew")}, "attention::a restart did not renew x.crt"},
		"leftover after its restart": {[]edit{due, restarted("renew"), func(v *rollout.View) { v.Leaves[0].Optional = true }}, "settled::"},
		"born due":                   {[]edit{restarted("renew"), func(v *rollout.View) { v.Leaves[0].ID, v.Leaves[0].RenewAt = "y", noon.Add(-2*time.Hour) }}, "attention::did not renew"},
		"born under another CA":      {[]edit{restarted("renew"), func(v *rollout.View) { v.Leaves[0].ID, v.Leaves[0].Superseded = "y", true }}, "attention::did not renew"},
		"still served":               {[]edit{due, restarted("renew"), func(v *rollout.View) { v.Memory.Attempt.UpAt = noon }}, "working::still the old certificate"},
		"stubborn, then expired":     {[]edit{expired, func(v *rollout.View) { v.Memory.NotRenewed = []string{"x"} }}, "act:restart:expired"},
		"expired, all else against":  {[]edit{expired, held, peerDown, closed, func(v *rollout.View) { v.Health = rollout.Down }}, "act:restart:expired"},
		"expired after its restart":  {[]edit{expired, restarted("expired")}, "attention::did not renew"},
		"stopped on purpose":         {[]edit{due, func(v *rollout.View) { v.Health, v.Memory.DownSince = rollout.Down, noon.Add(-pki.Day) }}, "attention::not ready"},
		"listener of an earlier CA":  {[]edit{func(v *rollout.View) { v.Leaves[0].Superseded, v.Leaves[0].Served = true, true }}, "act:lock restart:earlier CA"},

		"new CAs":                    {[]edit{newCAs}, "act:lock:announce"},
		"tokens before CAs":          {[]edit{newCAs, func(v *rollout.View) { v.Rounds.Desired.ServerToken, v.Rounds.Desired.AgentToken = 3, 2 }}, "act:lock:server token to generation 3"},
		"agents share the old token": {[]edit{func(v *rollout.View) { v.Rounds.Running.AgentToken, v.Rounds.Desired.ServerToken = 0, 2 }}, "act:lock:agent token to generation 1"},
		"no token is configured":     {[]edit{inPhase(rollout.Submitting), func(v *rollout.View) { v.Rounds.Configured = rollout.TokenFiles{} }}, "act::token files"},
		"due, after a failed call":   {[]edit{inPhase(rollout.Submitting), due, failed("submit/r"), func(v *rollout.View) { v.Cluster.Lock.Round.FailedOn = "a" }}, "act:lock restart:due"},
		"expired, after a failure":   {[]edit{expired, failed("renew")}, "act:restart:expired"},
		"a server without sync":      {[]edit{newCAs, func(v *rollout.View) { v.Cluster.Peers[1].Report = nil }}, "waiting::until server c runs"},
		"renewal goes on for all":    {[]edit{newCAs, due, func(v *rollout.View) { v.Cluster.Peers[1].Report = nil }}, "act:lock restart:due"},
		"a broken release": {[]edit{newCAs, func(v *rollout.View) {
			v.Rounds.Desired.RoundBlockers = map[rollout.Kind]string{rollout.CAsAndKeys: "upgrade"}
		}}, "attention::upgrade"},
		"a stale store":              {[]edit{newCAs, func(v *rollout.View) { v.Cluster.Lock.Serials.CA = 2 }}, "waiting::newer records"},
		"disk behind datastore":      {[]edit{newCAs, func(v *rollout.View) { v.Rounds.Datastore = &rollout.Datastore{State: v.Rounds.Running, Differs: true} }}, "act:lock restart:other bootstrap data"},
		"not all prepared":           {[]edit{inPhase(rollout.Announced)}, "waiting::until server b is prepared"},
		"submitting":                 {[]edit{inPhase(rollout.Submitting)}, "act:lock submit:"},
		"submitting, a newcomer":     {[]edit{inPhase(rollout.Submitting), func(v *rollout.View) { v.Cluster.Peers[1].Report = nil }}, "waiting::until server c runs"},
		"submitting, no etcd member": {[]edit{inPhase(rollout.Submitting), func(v *rollout.View) { v.Rounds.Follower = true }}, "waiting::with an etcd member"},
		"submitting, stale passwd":   {[]edit{inPhase(rollout.Submitting), func(v *rollout.View) { v.Rounds.Disk.AgentToken = 0 }}, "act:lock restart:disk differs"},
		"saved, window closed":       {[]edit{inPhase(rollout.Saved), closed}, "act:lock restart:switch"},
		"saved, no etcd member":      {[]edit{inPhase(rollout.Saved), func(v *rollout.View) { v.Rounds.Follower = true }}, "waiting::goes first"},
		"restart loaded nothing":     {[]edit{inPhase(rollout.Saved), restarted("round/r")}, "act:lock:stop the rotation"},
		"stopped elsewhere":          {[]edit{inPhase(rollout.Saved), func(v *rollout.View) { v.Cluster.Lock.Round.FailedOn = "b" }}, "attention::stopped on b"},

		"retirement":               {[]edit{retiring}, "act:lock:announce"},
		"retirement, grace":        {[]edit{retiring, func(v *rollout.View) { v.Cluster.Lock.SettledAt = noon }}, "waiting::grace period"},
		"retirement, agent behind": {[]edit{retiring, func(v *rollout.View) { v.Cluster.OutdatedAgent = "z" }}, "waiting::node z"},
		"retirement, old listener": {[]edit{retiring, func(v *rollout.View) { v.Cluster.Peers[0].Report.Trust = "" }}, "waiting::node b"},
		"retirement, own listener": {[]edit{retiring, func(v *rollout.View) {
			v.Leaves[0].Superseded, v.Leaves[0].Served, v.Memory.NotRenewed = true, true, []string{"x"}
		}}, "attention::did not renew"},

		"agent, due":            {[]edit{asAgent, due}, "act:restart:due"},
		"agent, servers differ": {[]edit{asAgent, due, func(v *rollout.View) { v.Agent.Accepted.NotYet = "they differ" }}, "waiting::they differ"},
		"agent, servers behind": {[]edit{asAgent, func(v *rollout.View) { v.Agent.Desired.OtherCAs = true }}, "waiting::servers go first"},
		"agent, servers moved":  {[]edit{asAgent, func(v *rollout.View) { v.Agent.Accepted.Trust = "new" }}, "act:restart:other CAs"},
		"agent, two reasons":    {[]edit{asAgent, due, failed("follow/new/1"), func(v *rollout.View) { v.Agent.Accepted.Trust = "new" }}, "attention::the next try"},
		"agent, first start":    {[]edit{asAgent, func(v *rollout.View) { v.Agent.Trust, v.StartID, v.Health = "", "", rollout.Down }}, "attention::not ready"},
	} {
		view := quietServer()
		for _, change := range c.edits {
			change(&view)
		}
		d := rollout.Decide(view)
		var effects []string
		for _, effect := range []struct {
			name string
			made bool
		}{{"lock", d.Lock != nil}, {"submit", d.Submit != nil}, {"restart", d.Restart != nil}} {
			if effect.made {
				effects = append(effects, effect.name)
			}
		}
		want := strings.SplitN(c.want, ":", 3)
		if d.Verdict.String() != want[0] || strings.Join(effects, " ") != want[1] || !strings.Contains(d.Reason+d.Warning, want[2]) {
			t.Errorf("%s: got %s:%s:%s %s, want %s", name, d.Verdict, strings.Join(effects, " "), d.Reason, d.Warning, c.want)
		}
	}
}

func TestPasswordsTakeTurnsOnlyWhileInDoubt(t *testing.T) {
	saved := &rollout.Record{Saved: rollout.State{ServerToken: 3}}
	for name, c := range map[string]struct {
		memory rollout.Memory
		start  rollout.Start
		want   [3]int
	}{
		"no rotation":        {rollout.Memory{}, rollout.Start{Configured: 1, Written: 1}, [3]int{1, 1, 1}},
		"restored snapshot":  {rollout.Memory{}, rollout.Start{Configured: 1, Written: 3}, [3]int{1, 1, 1}},
		"all servers down":   {rollout.Memory{Passwords: []int{1, 3}}, rollout.Start{Configured: 1, Written: 1}, [3]int{1, 3, 1}},
		"it took the call":   {rollout.Memory{Passwords: []int{1, 3}}, rollout.Start{Configured: 1, Written: 3}, [3]int{3, 1, 3}},
		"it missed it all":   {rollout.Memory{}, rollout.Start{Configured: 1, Written: 1, Record: saved}, [3]int{3, 1, 3}},
		"it had just joined": {rollout.Memory{}, rollout.Start{Configured: 1, Stored: 3}, [3]int{1, 2, 3}},
		"it joined long ago": {rollout.Memory{Enrolled: true}, rollout.Start{Configured: 1, Stored: 3}, [3]int{1, 1, 1}},
		"sync chose for it":  {rollout.Memory{Passwords: []int{1, 3}, Planned: 3, Tried: 3}, rollout.Start{Configured: 3, Written: 1}, [3]int{3, 1, 3}},
	} {
		var got [3]int
		for i := range got {
			got[i], c.memory = c.memory.ChoosePassword(c.start)
			c.start.Configured = got[i]
		}
		if got != c.want {
			t.Errorf("%s: the starts try %v, want %v", name, got, c.want)
		}
	}
}
