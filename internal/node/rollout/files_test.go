package rollout

import (
	"strings"
	"testing"
	"time"
)

// quietFilesServer is a, one of two servers that sign with key 2 and trust key 1 as well.
func quietFilesServer() View {
	have := Digests{Keys: Keys{Signer: "2", Trusted: "1 2"}, CAs: "old"}
	return View{
		Policy: policy, Now: noon, Name: "a", Health: Ready, StartID: "1",
		Memory: Memory{Loaded: &Loaded{Digests: have, StartID: "1"}},
		Files:  &Files{Serials: Serials{ServerToken: 1, AgentToken: 1}, Disk: have, Servers: 2},
		Cluster: &Cluster{
			Peers: []Peer{{Name: "b", Report: &Report{Holds: have}}},
			Lock:  Lock{Record: Record{Settled: "2", SettledAt: noon.Add(-time.Hour)}},
		},
	}
}

func renewedCAs(v *View)     { v.Files.CAs = "new" }
func unreadFiles(v *View)    { v.Files.Disk.CAs = "new" }
func filesRefused(v *View)   { v.Files.Refusal = "stop k0s" }
func filesElsewhere(v *View) { v.Files.OtherCluster = "another cluster" }

func onlyController(v *View) {
	v.Cluster.Peers = nil
	v.Files.Servers = 1
}

func peerRemovable(v *View) {
	v.Cluster.Peers[0].UnhealthyReason = "it is stopped"
	v.Cluster.Peers[0].Removal = "`leave`"
}

func expiredCAs(v *View) {
	renewedCAs(v)
	v.Files.Expired = true
}

func nextKeys(signer, trusted string) edit {
	return func(v *View) {
		v.Files.Keys = &Keys{Signer: signer, Trusted: trusted}
		v.Files.Summary = "change keys"
	}
}

func TestAServerReplacesItsFilesWhenThatIsSafe(t *testing.T) {
	dropKey := nextKeys("2", "2")
	peerSignsWithOld := peerReports(func(r *Report) { r.Holds.Signer = "1" })

	rotatedTokens := func(v *View) { v.Files.AgentToken = 2 }
	peerHasTokens := peerReports(func(r *Report) { r.Running = State{ServerToken: 1, AgentToken: 2} })

	checkRules(t, quietFilesServer, map[string]rule{
		"it publishes its tokens": {want: "settled", and: func(d Decision) bool { return d.Report.Running.AgentToken == 1 }},
		"but not before their manifests are written": {
			given: []edit{func(v *View) { v.Files.Tokens = true }}, want: "act, manifests",
			and: func(d Decision) bool { return d.Report.Running == State{} },
		},
		"rotated tokens wait for every server":   {given: []edit{rotatedTokens}, want: "waiting", says: "server b may still have"},
		"until all have them":                    {given: []edit{rotatedTokens, peerHasTokens}, want: "settled"},
		"and hold up no other step":              {given: []edit{rotatedTokens, renewedCAs}, want: "act, lock, CAs, restart files/new"},
		"a refusal is more pressing than a wait": {given: []edit{rotatedTokens, filesRefused}, want: "attention", says: "stop k0s"},

		"CAs and keys share a restart": {
			given: []edit{renewedCAs, dropKey}, want: "act, lock, CAs, keys, restart files/new{2 2}", says: "take the renewed CAs and change keys",
		},
		"keys that must wait do not hold up the CAs": {given: []edit{renewedCAs, dropKey, peerSilent}, want: "act, lock, CAs, restart files/new"},
		"no file is replaced out of turn":            {given: []edit{renewedCAs, held}, want: "waiting", says: "b holds the lease"},
		"a key can be trusted at any time": {
			given: []edit{nextKeys("2", "1 2 3"), peerSilent}, want: "act, lock, keys, restart files/{2 1 2 3}", says: "restart: change keys",
		},
		"a key signs once all trust it":              {given: []edit{nextKeys("1", "1 2")}, want: "act, lock, keys, restart files/{1 1 2}"},
		"and not before":                             {given: []edit{nextKeys("3", "1 2 3")}, want: "waiting", says: "server b has not published that it trusts"},
		"a key is kept while a server signs with it": {given: []edit{dropKey, peerSignsWithOld}, want: "waiting", says: "that it signs with"},
		"even this one": {
			given: []edit{dropKey, func(v *View) { v.Memory.Loaded.Signer = "1" }}, want: "act, lock, restart load",
		},
		"and until the grace period begins": {given: []edit{dropKey, graceNotBegun, held}, want: "waiting", says: "yet to begin"},
		"and until it ends":                 {given: []edit{dropKey, func(v *View) { v.Cluster.Lock.SettledAt = noon }}, want: "waiting", says: "ends at 2030-01-01T12:05:00Z"},
		"the grace period begins when all sign with one key": {
			given: []edit{graceNotBegun}, want: "act, record",
			and: func(d Decision) bool { return d.Lock.Settled == "2" && d.Lock.SettledAt.Equal(noon) },
		},
		"a lone server notes that in passing": {
			given: []edit{graceNotBegun, onlyController}, want: "settled, record",
			and: func(d Decision) bool { return d.Lock.Settled == "2" },
		},
		"unless a key waits for it":             {given: []edit{graceNotBegun, onlyController, dropKey}, want: "act, record"},
		"a server without sync is named":        {given: []edit{dropKey, peerSilent}, want: "waiting", says: "a server that does not run `k3spki sync` (b) has not"},
		"a restart says how to remove a server": {given: []edit{renewedCAs, peerRemovable}, want: "waiting", says: "remove it from the cluster with `leave`"},
		"and so does a key":                     {given: []edit{dropKey, peerSignsWithOld, peerRemovable}, want: "waiting", says: "remove it from the cluster with `leave`"},
		"and not earlier":                       {given: []edit{graceNotBegun, peerSignsWithOld}, want: "settled"},

		"files that were replaced are read in turn, and not published before": {
			given: []edit{unreadFiles}, want: "act, lock, restart load",
			and: func(d Decision) bool { return d.Report.Holds.CAs == "old" },
		},
		"any new start has read them":              {given: []edit{unreadFiles, func(v *View) { v.StartID = "2" }}, want: "settled"},
		"a server that is down reads them at once": {given: []edit{unreadFiles, justDown}, want: "act, restart load"},
		"but is otherwise left down":               {given: []edit{longDown}, want: "attention", says: "not ready"},
		"a service that never started has read nothing": {
			given: []edit{unreadFiles, justDown, func(v *View) { v.StartID = "" }, func(v *View) { v.Memory.Loaded.StartID = "" }}, want: "attention",
		},
		"another cluster's expired CA is left alone": {given: []edit{expiredCAs, filesElsewhere}, want: "attention", says: "another cluster"},
	})
}

func TestAnAgentReplacesItsCAOnItsOwn(t *testing.T) {
	worker := func() View {
		v := quietFilesServer()
		v.IsAgent = true
		v.Cluster = nil
		v.Files.Trust = "stored"
		return v
	}
	publishes := func(trust string) func(Decision) bool {
		return func(d Decision) bool { return d.Report.Trust == trust }
	}
	checkRules(t, worker, map[string]rule{
		"it is idle, and says what it runs": {want: "settled", and: publishes("stored")},
		"the CA is written at any time":     {given: []edit{expiredCAs, closed}, want: "act, CAs", says: "give the kubelet"},
		"a restart reads it":                {given: []edit{unreadFiles}, want: "act, restart load", and: publishes("")},
		"in the window":                     {given: []edit{unreadFiles, closed}, want: "waiting", says: "window opens"},
		"another cluster's is left alone":   {given: []edit{renewedCAs, filesElsewhere}, want: "attention", says: "another cluster"},
		"a refusal is passed on":            {given: []edit{filesRefused}, want: "attention", says: "stop k0s"},
	})
}

func TestWhatAServerWithItsOwnFilesDoes(t *testing.T) {
	now := time.Unix(1e9, 0)
	have := Digests{Keys{"1", "1 2"}, "old"}
	for name, c := range map[string]struct {
		change  func(*View)
		verdict Verdict
		says    string
	}{
		"tokens need no window": {func(v *View) {
			v.Files.Tokens = true
			v.NextWindow = now.Add(time.Hour)
		}, Act, "manifests"},
		"a restart does": {func(v *View) {
			v.Files.CAs = "new"
			v.NextWindow = now.Add(time.Hour)
		}, Waiting, "maintenance window"},
		"new keys": {func(v *View) { v.Files.Refusal = "stop k0s" }, Attention, "stop k0s"},
		"new keys stop no other step": {func(v *View) {
			v.Files.Refusal = "stop k0s"
			v.Files.Keys = &Keys{"2", "1 2 3"}
			v.Files.Summary = "switch"
		}, Act, "restart: switch"},
		"a server without sync": {func(v *View) {
			v.Files.Servers = 3
			v.Files.Keys = &Keys{"2", "1 2 3"}
		}, Waiting, "does not run"},
		"another cluster": {func(v *View) {
			v.Files.OtherCluster = "never had"
			v.Files.Tokens = true
		}, Attention, "never had"},
		"a stale reading": {func(v *View) {
			v.Files.Tokens = true
			v.Cluster.Peers[0].Report.Serials.CA = 9
		}, Waiting, "newer records"},
		"a peer's old tokens": {func(v *View) {
			v.Files.ServerToken = 2
			v.Files.AgentToken = 1
		}, Waiting, "earlier join tokens"},
		"an expired CA": {func(v *View) {
			v.Files.CAs = "new"
			v.Files.Expired = true
			v.Health = Unready
			v.Cluster = nil
			v.RestartBlocker = "the CA expired"
		}, Act, "replace the expired"},
		"and then a restart without the API": {func(v *View) {
			v.Health = Unready
			v.Cluster = nil
			v.Memory.Loaded = &Loaded{StartID: "1"}
		}, Act, "restart"},
		"files that something puts back": {func(v *View) {
			v.Files.CAs = "new"
			v.Memory.RestartedFor = []string{"files/new"}
		}, Attention, "put the old files back"},
	} {
		view := View{Policy: diskPolicy, Now: now, Name: "a", Health: Ready, StartID: "1", Files: &Files{Disk: have, Servers: 2}, Cluster: &Cluster{
			Lock: Lock{Record: Record{Settled: "1"}}, Peers: []Peer{{Name: "b", Report: &Report{Holds: have}}},
		}}
		c.change(&view)
		if got := Decide(view); got.Verdict != c.verdict || !strings.Contains(got.Reason, c.says) {
			t.Errorf("%s: %s: %s; want %s: %s", name, got.Verdict, got.Reason, c.verdict, c.says)
		}
	}
}
