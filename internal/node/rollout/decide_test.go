package rollout

import (
	"strings"
	"testing"
	"time"
)

func TestDecisions(t *testing.T) {
	for name, c := range map[string]struct {
		edits []edit
		// want is the verdict, the effects, and a part of the reason or the warning.
		want string
	}{
		"300 days left":              {nil, "settled::"},
		"due":                        {[]edit{due}, "act:lock restart:x.crt is due"},
		"due, lease held":            {[]edit{due, held}, "waiting::b holds the lease"},
		"due, holder has left":       {[]edit{due, held, func(v *View) { v.Cluster.Peers = v.Cluster.Peers[1:] }}, "act:lock restart:no quorum"},
		"due, a server down":         {[]edit{due, peerDown}, "waiting::server b is not healthy"},
		"due, just after another":    {[]edit{due, func(v *View) { v.Cluster.Lock.ReleasedAt = noon }}, "working::balancers"},
		"due, alone":                 {[]edit{due, func(v *View) { v.Cluster.Peers = nil }}, "act:lock restart:only server"},
		"due, no API":                {[]edit{due, func(v *View) { v.Cluster = nil }}, "attention::no API server"},
		"due, window closed":         {[]edit{due, closed}, "waiting::window opens"},
		"ends before the window":     {[]edit{due, closed, func(v *View) { v.Leaves[0].NotAfter = noon.Add(day) }}, "act:lock restart:"},
		"due, CA expired":            {[]edit{due, func(v *View) { v.RestartBlocker = "the CA expired" }}, "attention::the CA expired"},
		"due after its restart":      {[]edit{due, restarted("renew")}, "attention::a restart did not renew x.crt"},
		"leftover after its restart": {[]edit{due, restarted("renew"), func(v *View) { v.Leaves[0].Optional = true }}, "settled::"},
		"born due": {[]edit{restarted("renew"), func(v *View) {
			v.Leaves[0].ID = "y"
			v.Leaves[0].RenewAt = noon.Add(-2 * time.Hour)
		}}, "attention::did not renew"},
		"born under another CA": {[]edit{restarted("renew"), func(v *View) {
			v.Leaves[0].ID = "y"
			v.Leaves[0].Superseded = true
		}}, "attention::did not renew"},
		"still served":              {[]edit{due, restarted("renew"), func(v *View) { v.Memory.Attempt.UpAt = noon }}, "working::still the old certificate"},
		"not renewed, then expired": {[]edit{expired, func(v *View) { v.Memory.NotRenewed = []string{"x"} }}, "act:restart:expired"},
		"expired, all else against": {[]edit{expired, held, peerDown, closed, func(v *View) { v.Health = Down }}, "act:restart:expired"},
		"expired after its restart": {[]edit{expired, restarted("expired")}, "attention::did not renew"},
		"stopped on purpose": {[]edit{due, func(v *View) {
			v.Health = Down
			v.Memory.DownSince = noon.Add(-day)
		}}, "attention::not ready"},
		"listener of an earlier CA": {[]edit{func(v *View) {
			v.Leaves[0].Superseded = true
			v.Leaves[0].Served = true
		}}, "act:lock restart:earlier CA"},

		"new CAs": {[]edit{newCAs}, "act:lock:announce"},
		"tokens before CAs": {[]edit{newCAs, func(v *View) {
			v.Rounds.Desired.ServerToken = 3
			v.Rounds.Desired.AgentToken = 2
		}}, "act:lock:server token to generation 3"},
		"agents share the old token": {[]edit{func(v *View) {
			v.Rounds.Running.AgentToken = 0
			v.Rounds.Desired.ServerToken = 2
		}}, "act:lock:agent token to generation 1"},
		"no token is configured":   {[]edit{inPhase(Submitting), func(v *View) { v.Rounds.Configured = TokenFiles{} }}, "act::token files"},
		"due, after a failed call": {[]edit{inPhase(Submitting), due, failed("submit/r"), func(v *View) { v.Cluster.Lock.Round.FailedOn = "a" }}, "act:lock restart:due"},
		"expired, after a failure": {[]edit{expired, failed("renew")}, "act:restart:expired"},
		"a server without sync":    {[]edit{newCAs, func(v *View) { v.Cluster.Peers[1].Report = nil }}, "waiting::until server c runs"},
		"renewal goes on for all":  {[]edit{newCAs, due, func(v *View) { v.Cluster.Peers[1].Report = nil }}, "act:lock restart:due"},
		"a broken release": {[]edit{newCAs, func(v *View) {
			v.Rounds.Desired.RoundBlockers = map[Kind]string{CAsAndKeys: "upgrade"}
		}}, "attention::upgrade"},
		"a stale store":              {[]edit{newCAs, func(v *View) { v.Cluster.Lock.Serials.CA = 2 }}, "waiting::newer records"},
		"disk behind datastore":      {[]edit{newCAs, func(v *View) { v.Rounds.Datastore = &Datastore{State: v.Rounds.Running, Differs: true} }}, "act:lock restart:other bootstrap data"},
		"not all prepared":           {[]edit{inPhase(Announced)}, "waiting::until server b is prepared"},
		"submitting":                 {[]edit{inPhase(Submitting)}, "act:lock submit:"},
		"submitting, a newcomer":     {[]edit{inPhase(Submitting), func(v *View) { v.Cluster.Peers[1].Report = nil }}, "waiting::until server c runs"},
		"submitting, no etcd member": {[]edit{inPhase(Submitting), func(v *View) { v.Rounds.Follower = true }}, "waiting::with an etcd member"},
		"submitting, stale passwd":   {[]edit{inPhase(Submitting), func(v *View) { v.Rounds.Disk.AgentToken = 0 }}, "act:lock restart:disk differs"},
		"saved, window closed":       {[]edit{inPhase(Saved), closed}, "act:lock restart:switch"},
		"saved, no etcd member":      {[]edit{inPhase(Saved), func(v *View) { v.Rounds.Follower = true }}, "waiting::goes first"},
		"restart loaded nothing":     {[]edit{inPhase(Saved), restarted("round/r")}, "act:lock:stop the rotation"},
		"stopped elsewhere":          {[]edit{inPhase(Saved), func(v *View) { v.Cluster.Lock.Round.FailedOn = "b" }}, "attention::stopped on b"},

		"retirement":               {[]edit{retiring}, "act:lock:announce"},
		"retirement, grace":        {[]edit{retiring, func(v *View) { v.Cluster.Lock.SettledAt = noon }}, "waiting::grace period"},
		"retirement, agent behind": {[]edit{retiring, func(v *View) { v.Cluster.OutdatedAgent = "z" }}, "waiting::node z"},
		"retirement, old listener": {[]edit{retiring, func(v *View) { v.Cluster.Peers[0].Report.Trust = "" }}, "waiting::node b"},
		"retirement, own listener": {[]edit{retiring, func(v *View) {
			v.Leaves[0].Superseded = true
			v.Leaves[0].Served = true
			v.Memory.NotRenewed = []string{"x"}
		}}, "attention::did not renew"},

		"agent, due":            {[]edit{asAgent, due}, "act:restart:due"},
		"agent, servers differ": {[]edit{asAgent, due, func(v *View) { v.Agent.Accepted.NotYet = "they differ" }}, "waiting::they differ"},
		"agent, servers behind": {[]edit{asAgent, func(v *View) { v.Agent.Desired.OtherCAs = true }}, "waiting::servers go first"},
		"agent, servers moved":  {[]edit{asAgent, func(v *View) { v.Agent.Accepted.Trust = "new" }}, "act:restart:other CAs"},
		"agent, two reasons":    {[]edit{asAgent, due, failed("follow/new/1"), func(v *View) { v.Agent.Accepted.Trust = "new" }}, "attention::the next try"},
		"agent, first start": {[]edit{asAgent, func(v *View) {
			v.Agent.Trust = ""
			v.StartID = ""
			v.Health = Down
		}}, "attention::not ready"},
	} {
		view := quietServer()
		for _, change := range c.edits {
			change(&view)
		}
		d := Decide(view)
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
