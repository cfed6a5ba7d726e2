package rollout

import (
	"slices"
	"testing"
	"time"
)

const (
	writes       = "act, record"
	submits      = "act, lock, submit"
	roundRestart = "act, lock, tokens 1/1, restart round/r"
)

func graceNotBegun(v *View)  { v.Cluster.Lock.Settled = "" }
func graceJustBegun(v *View) { v.Cluster.Lock.SettledAt = noon }

func TestWhatAServerPublishes(t *testing.T) {
	problem := func(want string) func(Decision) bool {
		return func(d Decision) bool { return d.Report.Problem == want && d.Report.Prepared == "" }
	}
	nothing := func(d Decision) bool { return d.Report == nil }
	wasPrepared := func(v *View) { v.Memory.Round = "r" }
	wasPreparedForAnother := func(v *View) { v.Memory.Round = "q" }
	prepared := func(d Decision) bool { return d.Report.Prepared == "r" && d.Report.Moved == "" }
	checkRules(t, quietServer, map[string]rule{
		"nothing while it is not Ready":                {given: []edit{unready}, want: "attention", and: nothing},
		"nothing without the API":                      {given: []edit{noAPI}, want: "attention", and: nothing},
		"that it has no store":                         {given: []edit{noStore}, want: "settled", and: problem("it has no store, or cannot read it")},
		"that it is another cluster's":                 {given: []edit{otherCluster}, want: "attention", and: problem("another cluster")},
		"during a round it then reads the store again": {given: []edit{otherCluster, inPhase(Announced)}, want: "attention, refresh"},
		"that it is prepared":                          {given: []edit{inPhase(Announced)}, want: "waiting", and: prepared},
		"but only once its token files are written": {
			given: []edit{inPhase(Announced), wasPreparedForAnother, func(v *View) { v.Rounds.CAHash = "h" }}, want: "act, tokens 1/1", and: problem(""),
		},
		"it stays prepared while it rewrites them": {
			given: []edit{inPhase(Announced), wasPrepared, func(v *View) { v.Rounds.CAHash = "h" }}, want: "act, tokens 1/1", and: prepared,
		},
		"but not once it is blocked": {given: []edit{inPhase(Announced), wasPrepared, roundsBlocked}, want: "attention", and: problem("a broken release")},
		"nor after the round":        {given: []edit{wasPrepared}, want: "settled", and: problem("")},
	})
}

func TestAnyOlderRecordMakesAReadingStale(t *testing.T) {
	const stale = "waiting, refresh"
	checkRules(t, quietServer, map[string]rule{
		"the CAs":          {given: []edit{staleStore}, want: stale},
		"the service keys": {given: []edit{func(v *View) { v.Cluster.Lock.Serials.ServiceKeys = 2 }}, want: stale},
		"the server token": {given: []edit{func(v *View) { v.Cluster.Lock.Serials.ServerToken = 2 }}, want: stale},
		"the agent token":  {given: []edit{func(v *View) { v.Cluster.Lock.Serials.AgentToken = 2 }}, want: stale},
		"but the record of another identity is replaced": {
			given: []edit{staleStore, func(v *View) { v.Rounds.Desired.Lineage = "ours" }}, want: "settled, record",
			and: func(d Decision) bool { return d.Lock.Lineage == "ours" && d.Lock.Serials == Serials{} },
		},
	})
}

func TestWhenARoundIsAnnounced(t *testing.T) {
	peerOtherAgentToken := peerReports(func(r *Report) { r.Running.AgentToken = 0 })
	checkRules(t, quietServer, map[string]rule{
		"it is recorded with the reading that it is based on": {
			given: []edit{newServerToken}, want: writes,
			and: func(d Decision) bool {
				r := d.Lock.Round
				return r.ID == "server-token-1893499200000" && r.Phase == Announced && r.To.ServerToken == 2 && d.Lock.Serials.ServerToken == 2
			},
		},
		"an agent token that the datastore lacks gets a round": {
			given: []edit{datastoreWith(func(d *Datastore) { d.AgentToken = 0 })}, want: writes, says: "agent token to generation 1",
		},
		"one that it has does not":       {given: []edit{sameDatastore}, want: "settled"},
		"a refusal needs the operator":   {given: []edit{func(v *View) { v.Rounds.Desired.Refusal = "needs force" }}, want: "attention", says: "needs force"},
		"every server must have a store": {given: []edit{newCAs, peerReports(func(r *Report) { *r = Report{Problem: "no store"} })}, want: "waiting", says: "because of server b: no store"},
		"and the same other files": {
			given: []edit{newCAs, sameDatastore, peerReports(func(r *Report) { r.OtherDigest = "o" })}, want: "waiting", says: "b runs the same",
		},
		"and the same agent token for new CAs": {given: []edit{newCAs, peerOtherAgentToken}, want: "waiting", says: "b runs the same"},
		"but not for a token":                  {given: []edit{newServerToken, peerOtherAgentToken}, want: writes},

		"it is withdrawn if the store changes": {
			given: []edit{inPhase(Announced), newAgentToken}, want: writes, says: "withdraw",
			and: func(d Decision) bool { return d.Lock.Round == nil && d.Lock.Serials.AgentToken == 2 },
		},
		"or if this server runs something else": {given: []edit{inPhase(Announced), func(v *View) { v.Rounds.Running.KeysDigest = "other" }}, want: writes, says: "withdraw"},
		"or if it would make other CAs":         {given: []edit{inPhase(Announced), func(v *View) { v.Rounds.Desired.Next.KeysDigest = "other" }}, want: writes, says: "withdraw"},
		"or none":                               {given: []edit{inPhase(Announced), func(v *View) { v.Rounds.Desired.Next = nil }}, want: writes, says: "withdraw"},
		"but not once it has begun":             {given: []edit{inPhase(Submitting), newAgentToken}, want: submits},
	})
}

func TestWhenARoundBegins(t *testing.T) {
	start := func() View { return edited(quietServer(), []edit{inPhase(Announced), peersPrepared}) }
	checkRules(t, start, map[string]rule{
		"once all are prepared":       {want: "act, lock", and: func(d Decision) bool { return d.Lock.Round.Phase == Submitting }},
		"in the window":               {given: []edit{closed}, want: "waiting", says: "ready to switch; the maintenance window"},
		"in this server's turn":       {given: []edit{held}, want: "waiting", says: "ready to switch; b holds the lease"},
		"if this server can restart":  {given: []edit{restartBlocked}, want: "attention", says: "it would not start"},
		"whatever the agents run":     {given: []edit{agentBehind}, want: "act, lock"},
		"unless it drops their trust": {given: []edit{retiring, agentBehind}, want: "waiting", says: "node z"},
		"and they have not caught up": {given: []edit{retiring}, want: "act, lock"},
	})
}

func TestARetirementWaitsForAllNodes(t *testing.T) {
	checkRules(t, quietServer, map[string]rule{
		"an idle server starts the grace period": {
			given: []edit{graceNotBegun}, want: "settled, record",
			and: func(d Decision) bool { return d.Lock.Settled == "old" && d.Lock.SettledAt.Equal(noon) },
		},
		"but not while an agent is behind": {given: []edit{graceNotBegun, agentBehind}, want: "settled"},
		"or a server runs other keys":      {given: []edit{graceNotBegun, peerReports(func(r *Report) { r.Running.KeysDigest = "other" })}, want: "settled"},
		"or a server has not published":    {given: []edit{graceNotBegun, peerSilent}, want: "settled"},
		"or it uses an earlier CA itself":  {given: []edit{retiring, superseded, closed}, want: "waiting", says: "node a"},
		"a retirement starts it too":       {given: []edit{retiring, graceNotBegun}, want: writes, says: "note that every node"},
		"once the lock is free":            {given: []edit{retiring, graceNotBegun, held}, want: "waiting", says: "cannot retire yet: b holds"},
		"no grace period means no wait, whatever another clock says": {
			given: []edit{retiring, func(v *View) { v.Grace = 0 }, func(v *View) { v.Cluster.Lock.SettledAt = noon.Add(time.Hour) }},
			want:  writes, says: "announce",
		},
		"other steps do not wait": {given: []edit{newCAs, graceJustBegun, agentBehind}, want: writes, says: "announce"},
		"nor does a token":        {given: []edit{retiring, newServerToken, agentBehind}, want: writes, says: "server token"},
	})
}

func TestAgentsAreListedOnlyWhenTheyCanMatter(t *testing.T) {
	for name, c := range map[string]struct {
		given   []edit
		watches bool
	}{
		"idle":                        {},
		"before the grace period":     {given: []edit{graceNotBegun}, watches: true},
		"not Ready":                   {given: []edit{graceNotBegun, unready}},
		"no store":                    {given: []edit{graceNotBegun, noStore}},
		"no rounds":                   {given: []edit{graceNotBegun, func(v *View) { v.Rounds = nil }}},
		"a switch":                    {given: []edit{newCAs}},
		"a switch that is announced":  {given: []edit{inPhase(Announced)}},
		"a retirement":                {given: []edit{retiring}, watches: true},
		"during the grace period":     {given: []edit{retiring, graceJustBegun}},
		"a retirement, announced":     {given: []edit{inPhase(Announced), retiring}, watches: true},
		"a retirement that has begun": {given: []edit{inPhase(Submitting), retiring}},
	} {
		view := edited(quietServer(), c.given)
		if got := view.WatchesAgents(view.Cluster.Lock.Record); got != c.watches {
			t.Errorf("%s: WatchesAgents is %t", name, got)
		}
	}
}

func TestAServerThatMissedSomethingCatchesUp(t *testing.T) {
	missedServerToken := func(v *View) {
		newServerToken(v)
		v.Cluster.Lock.Saved.ServerToken = 2
		v.Rounds.Configured.ServerToken = 2
	}
	missedAgentToken := func(v *View) {
		newAgentToken(v)
		v.Cluster.Lock.Saved.AgentToken = 2
		v.Rounds.Configured.AgentToken = 2
	}
	otherDatastore := datastoreWith(func(d *Datastore) { d.KeysDigest = "other" })
	peerOtherKeys := peerReports(func(r *Report) { r.Running.KeysDigest = "other" })
	checkRules(t, quietServer, map[string]rule{
		"a server token":                    {given: []edit{missedServerToken}, want: "act, lock, tokens 2/1, restart tokens/2/0"},
		"an agent token":                    {given: []edit{missedAgentToken}, want: "act, lock, tokens 1/2, restart tokens/1/2"},
		"in the window":                     {given: []edit{missedAgentToken, closed}, want: "waiting", says: "window opens"},
		"with one restart":                  {given: []edit{missedAgentToken, restartedFor("tokens/1/2")}, want: "attention", says: "even after a restart"},
		"other CAs in the datastore":        {given: []edit{newCAs, otherDatastore}, want: "act, lock, tokens 1/1, restart load/other"},
		"only if a round is needed":         {given: []edit{otherDatastore}, want: "settled"},
		"a peer's other keys":               {given: []edit{newCAs, peerOtherKeys}, want: "act, lock, tokens 1/1, restart compare/other"},
		"a peer's other files":              {given: []edit{newCAs, peerReports(func(r *Report) { r.OtherDigest = "+o" })}, want: "act, lock, tokens 1/1, restart compare/old+o"},
		"after that it is the peer's turn":  {given: []edit{newCAs, peerOtherKeys, restartedFor("compare/other")}, want: "waiting", says: "b runs the same"},
		"as it is if the datastore answers": {given: []edit{newCAs, peerOtherKeys, sameDatastore}, want: "waiting", says: "b runs the same"},
		"or if the peer is down":            {given: []edit{newCAs, peerOtherKeys, peerDown}, want: "waiting", says: "b runs the same"},
	})
}

func TestWhoSubmitsAndWhen(t *testing.T) {
	newCAsRound := inPhase(Submitting)
	serverTokenRound := inRound(ServerToken, Submitting)
	agentTokenRound := inRound(AgentToken, Submitting)
	calledOnce := func(v *View) { v.Cluster.Lock.Round.Submissions = 1 }
	succeeded := func(v *View) { v.Memory.Submitted = "r/1" }
	newTokenOnDisk := func(v *View) { v.Rounds.Disk.ServerToken = 2 }
	storeMovedOn := func(v *View) { v.Rounds.Desired.Next = nil }
	failedEarlier := failedAgo("submit/r", time.Hour, 1)
	savedBy := func(name string) func(Decision) bool {
		return func(d Decision) bool {
			r := d.Lock.Round
			return r.Phase == Saved && r.SavedBy == name && r.FailedOn == "" && d.Lock.Saved == r.To
		}
	}
	checkRules(t, quietServer, map[string]rule{
		"the call is counted before it is made": {
			given: []edit{newCAsRound, sameDatastore}, want: submits, and: func(d Decision) bool { return d.Lock.Round.Submissions == 1 },
		},
		"the lock's holder makes it":                     {given: []edit{newCAsRound, held}, want: "waiting", says: "b is about to"},
		"a newcomer does not stop its repetition":        {given: []edit{newCAsRound, calledOnce, peerSilent}, want: submits},
		"a failed call is followed by a pause":           {given: []edit{newCAsRound, failed("submit/r")}, want: writes, says: "stop the rotation: it failed"},
		"an unknown password stops it":                   {given: []edit{newCAsRound, func(v *View) { v.Rounds.Configured.ServerToken = Unknown }}, want: writes, says: "store does not have"},
		"the server whose call succeeded notes that":     {given: []edit{serverTokenRound, calledOnce, succeeded, stoppedOn("a")}, want: "act, lock", and: savedBy("a")},
		"so does one that sees the CAs in the datastore": {given: []edit{newCAsRound, datastoreWith(func(d *Datastore) { d.KeysDigest = "new" })}, want: "act, lock", and: savedBy("")},
		"or runs them":                      {given: []edit{newCAsRound, runsResult}, want: "act, lock", and: savedBy("")},
		"but to run a token proves nothing": {given: []edit{agentTokenRound, runsResult}, want: submits},

		"an agent token must be run before it is saved": {given: []edit{agentTokenRound}, want: "act, lock, tokens 1/2, restart agent/r"},
		"which gets one restart":                        {given: []edit{agentTokenRound, restartedFor("agent/r")}, want: writes, says: "even after a restart"},
		"new CAs do not change the agent token":         {given: []edit{newCAsRound, func(v *View) { v.Rounds.Running.AgentToken = 0 }}, want: "act, lock, tokens 1/1, restart reload/r/0"},
		"a server token saves this server's agent token": {
			given: []edit{serverTokenRound, func(v *View) { v.Cluster.Lock.Round.To.AgentToken = 0 }}, want: submits,
			and: func(d Decision) bool { return d.Submit.To.AgentToken == 1 },
		},
		"a disk that is behind the datastore is not saved": {
			given: []edit{serverTokenRound, datastoreWith(func(d *Datastore) { d.Differs = true })}, want: "act, lock, tokens 1/1, restart reload/r/0",
		},
		"nor one with a token of neither side": {
			given: []edit{serverTokenRound, func(v *View) { v.Rounds.Disk.ServerToken = 0 }}, want: "act, lock, tokens 1/1, restart reload/r/0",
		},

		"a call that failed halfway is resolved by a restart": {
			given: []edit{serverTokenRound, calledOnce, failedEarlier, newTokenOnDisk}, want: "act, lock, tokens 1/1, restart resolve/r/1",
		},
		"and then repeated":                         {given: []edit{serverTokenRound, calledOnce, failedEarlier, newTokenOnDisk, restartedFor("resolve/r/1")}, want: submits},
		"one that changed nothing is just repeated": {given: []edit{serverTokenRound, calledOnce, failedEarlier}, want: submits},
		"as is one that was interrupted":            {given: []edit{serverTokenRound, calledOnce, newTokenOnDisk}, want: submits},

		"CAs that the store no longer leads to are withdrawn": {given: []edit{newCAsRound, storeMovedOn}, want: writes, says: "withdraw"},
		"after a call, only if the datastore lacks them":      {given: []edit{newCAsRound, storeMovedOn, calledOnce, sameDatastore}, want: writes, says: "withdraw"},
		"which may take a restart to learn":                   {given: []edit{newCAsRound, storeMovedOn, calledOnce}, want: "act, lock, tokens 1/1, restart reload/r/1"},
		"but only one":                                        {given: []edit{newCAsRound, storeMovedOn, calledOnce, restartedFor("reload/r/1")}, want: writes, says: "withdraw"},
	})
}

func TestEveryServerRestartsIntoASavedRound(t *testing.T) {
	saved := inPhase(Saved)
	didRestart := restartedFor("round/r")
	savedHere := func(v *View) { v.Cluster.Lock.Round.SavedBy = "a" }
	finished := func(d Decision) bool { return d.Report.Moved == "r" }
	unfinished := func(d Decision) bool { return d.Report.Moved == "" }
	checkRules(t, quietServer, map[string]rule{
		"a server that has finished waits for the rest": {given: []edit{saved, runsResult, didRestart}, want: "waiting", says: "b has yet to restart", and: finished},
		"the last closes the round": {
			given: []edit{saved, runsResult, didRestart, peersFinished}, want: writes, and: func(d Decision) bool { return d.Lock.Round == nil },
		},
		"a server without sync keeps it open": {given: []edit{saved, runsResult, didRestart, peersFinished, peerSilent}, want: "waiting", says: "b has yet"},
		"to run the result is not enough":     {given: []edit{saved, runsResult, savedHere}, want: roundRestart, and: unfinished},
		"except on the server that saved its agent token": {
			given: []edit{inRound(AgentToken, Saved), runsResult, savedHere}, want: "waiting", and: finished,
		},
		"and on no other":                        {given: []edit{inRound(AgentToken, Saved), runsResult}, want: "act, lock, tokens 1/2, restart round/r"},
		"nobody finishes before it is saved":     {given: []edit{inRound(AgentToken, Submitting), runsResult, didRestart}, want: submits, and: unfinished},
		"or while restarting":                    {given: []edit{saved, runsResult, didRestart, restarting(0)}, want: "working", and: unfinished},
		"a follower goes after the etcd members": {given: []edit{saved, follower, peersFinished}, want: roundRestart},
		"but not after other followers": {
			given: []edit{saved, follower, peersFinished, peerReports(func(r *Report) { *r = Report{Follower: true} })}, want: roundRestart,
		},

		"a failure stops the others": {
			given: []edit{saved, didRestart}, want: writes, says: "stop the rotation", and: func(d Decision) bool { return d.Lock.Round.FailedOn == "a" },
		},
		"it is written once":                     {given: []edit{saved, didRestart, stoppedOn("a")}, want: "attention", says: "but runs"},
		"and not under another's lock":           {given: []edit{saved, didRestart, held}, want: "attention", says: "but runs"},
		"a server that has left stops nobody":    {given: []edit{saved, stoppedOn("gone")}, want: roundRestart},
		"the failed server may try again":        {given: []edit{saved, stoppedOn("a")}, want: roundRestart},
		"the others stay stopped while it waits": {given: []edit{saved, stoppedOn("a"), peerDown}, want: "waiting"},
		"and go on when it has finished": {
			given: []edit{saved, stoppedOn("a"), runsResult, didRestart}, want: writes, says: "go on", and: func(d Decision) bool { return d.Lock.Round.FailedOn == "" },
		},
		"if it is the last, it just closes the round": {given: []edit{saved, stoppedOn("a"), runsResult, didRestart, peersFinished}, want: writes, says: "close"},
		"a follower lets the others go first":         {given: []edit{saved, stoppedOn("a"), follower}, want: writes, says: "go on"},
	})
}

func TestTheTokenFilesSuitTheNextStart(t *testing.T) {
	savedToken := func(v *View) { v.Cluster.Lock.Saved.ServerToken = 2 }
	peerRunsToken := peerReports(func(r *Report) { r.Running.ServerToken = 2 })
	noFiles := func(v *View) { v.Rounds.Configured = TokenFiles{} }
	newHash := func(v *View) { v.Cluster.Lock.Round.CAHash = "new" }
	candidates := func(want ...int) func(Decision) bool {
		return func(d Decision) bool { return slices.Equal(d.Memory.Passwords, want) && d.Memory.Enrolled }
	}
	checkRules(t, quietServer, map[string]rule{
		"they take the token that was saved": {given: []edit{newServerToken, savedToken}, want: "act, tokens 2/1", and: candidates(1, 2)},
		"or that a healthy peer runs":        {given: []edit{newServerToken, peerRunsToken}, want: "act, tokens 2/1"},
		"but not one that is down":           {given: []edit{newServerToken, peerRunsToken, peerDown}, want: "waiting"},
		"nor a token that is not yet read":   {given: []edit{peerRunsToken}, want: "settled"},
		"they pin a round's CA once it is saved": {
			given: []edit{inPhase(Saved), newHash}, want: "act, tokens 1/1", and: func(d Decision) bool { return d.Configure.CAHash == "new" },
		},
		"and no earlier": {given: []edit{inPhase(Submitting), newHash}, want: submits},
		"the operator's tokens stay without a round": {given: []edit{noFiles}, want: "settled"},
		"and in a round that the server refuses":     {given: []edit{noFiles, inPhase(Announced), roundsBlocked}, want: "attention"},
		"which also leaves old files alone":          {given: []edit{inPhase(Saved), newHash, roundsBlocked}, want: "attention"},
		"another cluster's are never written":        {given: []edit{expired, otherCluster}, want: "act, restart expired"},
		"nor any from a stale reading": {
			given: []edit{expired, staleStore}, want: "act, restart expired", and: func(d Decision) bool { return !d.Memory.Enrolled },
		},
		"nor any without a known server token": {
			given: []edit{expired, alone, noFiles, func(v *View) { v.Rounds.Running.ServerToken = 0 }}, want: "act, restart expired",
		},

		"both tokens are candidates from the announcement": {given: []edit{inRound(ServerToken, Announced)}, want: "waiting", and: candidates(1, 2)},
		"until the server runs the saved one": {
			given: []edit{inRound(ServerToken, Saved), runsResult, restartedFor("round/r")}, want: "waiting", and: candidates(),
		},
		"a round of CAs adds none": {
			given: []edit{inPhase(Submitting), func(v *View) { v.Cluster.Lock.Round.From.ServerToken = 2 }},
			want:  "act, lock, tokens 1/1, restart reload/r/0", and: candidates(),
		},
		"they are kept while the API is away": {
			given: []edit{noAPI, func(v *View) { v.Memory.Passwords = []int{1, 2} }}, want: "attention",
			and: func(d Decision) bool { return len(d.Memory.Passwords) == 2 },
		},
		"a Ready server forgets its last start": {
			given: []edit{func(v *View) { v.Memory = Memory{Planned: 1, Tried: 1, DownSince: noon} }}, want: "settled",
			and: func(d Decision) bool {
				return d.Memory.Planned == 0 && d.Memory.Tried == 0 && d.Memory.DownSince.IsZero()
			},
		},
	})
}

func downInRound(v *View) {
	longDown(v)
	v.Memory.Round = "r"
}

func TestOnlyAServerThatARotationStoppedIsRevived(t *testing.T) {
	triedFirst := func(v *View) {
		v.Memory.Passwords = []int{1, 2}
		v.Memory.Tried = 1
		v.Memory.Planned = 1
	}
	missedServerToken := func(v *View) { v.Cluster.Lock.Saved.ServerToken = 2 }
	checkRules(t, quietServer, map[string]rule{
		"one that was prepared for a round": {given: []edit{downInRound}, want: "act, tokens 1/1, restart revive"},
		"with the next candidate token":     {given: []edit{longDown, noAPI, triedFirst}, want: "act, tokens 2/1, restart revive"},
		"one that missed a server token": {
			given: []edit{longDown, missedServerToken}, want: "act, tokens 2/1, restart revive",
			and: func(d Decision) bool { return slices.Equal(d.Memory.Passwords, []int{1, 2}) },
		},
		"which it remembers only if it restarts": {
			given: []edit{longDown, missedServerToken, restartBlocked}, want: "attention", and: func(d Decision) bool { return d.Memory.Passwords == nil },
		},
		"one that missed an agent token": {given: []edit{longDown, func(v *View) { v.Cluster.Lock.Saved.AgentToken = 2 }}, want: "act, tokens 1/2, restart revive"},
		"not one that may be starting":   {given: []edit{justDown, triedFirst}, want: "waiting", says: "middle of a rotation"},
		"not one that listens":           {given: []edit{downInRound, unready}, want: "attention", says: "not ready"},
		"not one without a store":        {given: []edit{downInRound, noStore}, want: "attention", says: "not ready"},
		"not one without token files":    {given: []edit{downInRound, func(v *View) { v.Rounds.Configured = TokenFiles{} }}, want: "attention", says: "not ready"},
		"an old failure is not given as the reason": {
			given: []edit{longDown, failed("renew")}, want: "attention", and: func(d Decision) bool { return d.Reason == "the service is not ready: " },
		},
	})
}
