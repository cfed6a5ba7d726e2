package rollout

import (
	"slices"
	"strings"
	"testing"
	"time"
)

const renews = "act, lock, tokens 1/1, restart renew"

func TestServersTakeTurns(t *testing.T) {
	released := func(ago time.Duration) edit {
		return func(v *View) { v.Cluster.Lock.ReleasedAt = noon.Add(-ago) }
	}
	checkRules(t, quietServer, map[string]rule{
		"the lock is held for longer than a restart may take": {
			given: []edit{due}, want: renews,
			and: func(d Decision) bool {
				return d.Lock.Holder == "a" && d.Lock.Expires.After(noon.Add(policy.Timeout)) && d.Warning == ""
			},
		},
		"a lock that has expired is free":         {given: []edit{due, held, func(v *View) { v.Cluster.Lock.Expires = noon }}, want: renews},
		"the pause ends":                          {given: []edit{due, released(policy.Pause)}, want: renews},
		"a clock that is a little ahead pauses":   {given: []edit{due, released(-time.Second)}, want: "working", says: "balancers"},
		"a clock that is far ahead does not":      {given: []edit{due, released(-time.Hour)}, want: renews},
		"the only server does not pause":          {given: []edit{due, released(0), alone}, want: renews},
		"nor does the server that holds the lock": {given: []edit{due, released(0), heldBy("a")}, want: renews},
		"an idle holder gives the lock back, and starts the pause": {
			given: []edit{heldBy("a")}, want: "act, record", says: "give the lease back",
			and: func(d Decision) bool { return d.Lock.ReleasedAt.Equal(noon) },
		},
		"a write without the lock starts no pause": {
			given: []edit{newCAs}, want: "act, record",
			and: func(d Decision) bool { return d.Lock.ReleasedAt.IsZero() },
		},
		"nobody writes the record under another's lock": {given: []edit{newCAs, held}, want: "waiting", says: "b holds the lease"},
		"a blocked restart takes no lock":               {given: []edit{due, restartBlocked}, want: "attention", says: "it would not start"},

		"a follower that is down does not hold up a round": {
			given: []edit{inPhase(Saved), peerDown, peerFollower}, want: "act, lock, tokens 1/1, restart round/r",
		},
		"an etcd member that is down does":         {given: []edit{inPhase(Saved), peerDown}, want: "waiting", says: "b is not healthy"},
		"and so does a server that never said":     {given: []edit{inPhase(Saved), peerDown, peerSilent}, want: "waiting", says: "b is not healthy"},
		"a follower that is down holds up renewal": {given: []edit{due, peerDown, peerFollower}, want: "waiting", says: "b is not healthy"},
		"and a round that has not begun": {
			given: []edit{inPhase(Announced), peersPrepared, peerDown, peerFollower}, want: "waiting", says: "b is not healthy",
		},
		"and another follower": {
			given: []edit{inPhase(Saved), peersFinished, follower, peerDown, peerFollower}, want: "waiting", says: "b is not healthy",
		},
	})
}

func TestAFailureIsFollowedByAPause(t *testing.T) {
	checkRules(t, quietServer, map[string]rule{
		"the first pause is a fifth of the timeout":              {given: []edit{due, failed("renew")}, want: "attention", says: "next try is at 2030-01-01T12:02:00Z"},
		"then there is another try":                              {given: []edit{due, failedAgo("renew", 2*time.Minute, 1)}, want: renews},
		"each failure doubles it":                                {given: []edit{due, failedAgo("renew", 0, 3)}, want: "attention", says: "12:08:00Z"},
		"up to a limit":                                          {given: []edit{due, failedAgo("renew", 0, 99)}, want: "attention", says: "13:04:00Z"},
		"a failed restart holds back other causes":               {given: []edit{due, failed("round/r")}, want: "attention", says: "it failed"},
		"a failed call does not":                                 {given: []edit{due, failed("submit/r")}, want: renews},
		"an expired leaf waits after its own failure":            {given: []edit{expired, failed("expired")}, want: "attention", says: "next try"},
		"a revival does not wait for another cause":              {given: []edit{downInRound, failed("round/r")}, want: "act, tokens 1/1, restart revive"},
		"a failed revival is forgotten once the server is Ready": {given: []edit{due, failed("revive")}, want: renews},
	})
}

// restarting is the view of a restart whose command succeeded some time ago, and
// whose service has not started again.
func restarting(ago time.Duration) edit {
	return func(v *View) {
		v.Memory.Attempt = &Attempt{Cause: "renew", At: noon.Add(-ago), StartID: v.StartID, Issued: true}
	}
}

func replacedLeaf(v *View) { v.Leaves[0].ID = "y" }

func TestARestartIsFollowedUp(t *testing.T) {
	startedAgain := func(v *View) { v.StartID = "2" }
	notIssued := func(v *View) { v.Memory.Attempt.Issued = false }
	commandFailed := func(v *View) {
		v.Memory.Attempt.Issued = false
		v.Memory.Attempt.Error = "exit 1"
	}
	renewing := func(v *View) { v.Memory.Attempt.Leaves = []string{"x"} }
	candidates := func(v *View) { v.Memory.Passwords = []int{1, 2} }
	failedWith := func(reason string, count int) func(Decision) bool {
		return func(d Decision) bool {
			last := d.Memory.LastFailure
			return last != nil && last.Count == count && strings.Contains(last.Reason, reason)
		}
	}
	dropped := func(d Decision) bool { return d.Memory.Attempt == nil && d.RestoreFiles }
	kept := func(d Decision) bool { return d.Memory.Attempt != nil && !d.RestoreFiles }
	noLeafGivenUp := func(d Decision) bool { return d.Memory.NotRenewed == nil }
	const (
		short = 3 * time.Minute
		long  = 11 * time.Minute
	)

	checkRules(t, quietServer, map[string]rule{
		"the service has the whole timeout to stop": {given: []edit{restarting(short)}, want: "working", says: "yet to stop", and: kept},
		"and to start":                            {given: []edit{restarting(short), justDown}, want: "working", and: kept},
		"and to become Ready":                     {given: []edit{restarting(short), startedAgain, unready, candidates}, want: "working"},
		"even if the command's result is unknown": {given: []edit{restarting(short), notIssued, justDown}, want: "working"},
		"but less if it has another token to try": {given: []edit{restarting(short), justDown, candidates}, want: "waiting", and: failedWith("not back 2m0s", 1)},
		"a command that may never have run is forgotten soon, as no failure": {
			given: []edit{restarting(time.Minute), notIssued}, want: "settled",
			and: func(d Decision) bool { return dropped(d) && d.Memory.LastFailure == nil },
		},
		"a command that failed is not waited for": {given: []edit{restarting(0), commandFailed}, want: "settled", and: failedWith("exit 1", 1)},
		"a command that did nothing is a failure": {given: []edit{restarting(long)}, want: "settled", and: failedWith("did not restart", 1)},
		"its files are put back, Ready or not":    {given: []edit{restarting(long), unready}, want: "attention", and: dropped},
		"a service that stays down may yet come up": {
			given: []edit{restarting(long), justDown}, want: "attention", says: "not back 10m0s after its restart; the service is not ready", and: kept,
		},
		"so may one that started":           {given: []edit{restarting(long), startedAgain, unready}, want: "attention", and: kept},
		"failures of one cause add up":      {given: []edit{restarting(long), justDown, failedAgo("renew", time.Hour, 1)}, want: "attention", and: failedWith("not back", 2)},
		"those of another do not":           {given: []edit{restarting(long), justDown, failedAgo("load", time.Hour, 4)}, want: "attention", and: failedWith("not back", 1)},
		"one attempt counts as one failure": {given: []edit{restarting(long), justDown, failed("renew")}, want: "attention", and: failedWith("it failed", 1)},
		"a start that kept its leaf and never got Ready has not renewed it": {
			given: []edit{restarting(long), renewing, startedAgain, unready, failed("renew")}, want: "attention",
			and: func(d Decision) bool { return slices.Equal(d.Memory.NotRenewed, []string{"x"}) },
		},
		"that takes a start": {given: []edit{restarting(long), renewing, justDown, failed("renew")}, want: "attention", and: noLeafGivenUp},
		"and the whole timeout": {
			given: []edit{restarting(short), renewing, commandFailed, startedAgain, unready, failed("renew")}, want: "attention", and: noLeafGivenUp,
		},

		"a service that is back ends the attempt and its failure": {
			given: []edit{restarting(short), startedAgain, failed("renew")}, want: "settled",
			and: func(d Decision) bool {
				return dropped(d) && d.Memory.LastFailure == nil && slices.Equal(d.Memory.RestartedFor, []string{"renew"})
			},
		},
		"but not another cause's failure": {given: []edit{restarted("load"), failed("renew")}, want: "settled", and: failedWith("it failed", 1)},
		"a cause is listed once": {
			given: []edit{restarted("load"), restartedFor("load", "renew")}, want: "settled",
			and: func(d Decision) bool { return len(d.Memory.RestartedFor) == 2 },
		},
		"the oldest cause makes room": {
			given: []edit{restarted("9"), restartedFor("1", "2", "3", "4", "5", "6", "7", "8")}, want: "settled",
			and: func(d Decision) bool { return strings.Join(d.Memory.RestartedFor, "") == "23456789" },
		},
		"an old leaf gets time from the service's return": {
			given: []edit{restarting(long), renewing, startedAgain}, want: "working", says: "x.crt is still the old",
			and: func(d Decision) bool { return d.Memory.Attempt.UpAt.Equal(noon) },
		},
		"so does a leaf from an earlier CA": {given: []edit{restarting(short), startedAgain, superseded}, want: "working", says: "still the old"},
		"unless no restart renews it":       {given: []edit{restarting(short), startedAgain, superseded, notRenewed}, want: "attention"},
		"an optional leaf gets none":        {given: []edit{restarting(short), renewing, startedAgain, optional}, want: "settled", and: dropped},

		"a Ready service has its files put back": {want: "settled", and: dropped},
		"a service that is down keeps them aside for its start": {
			given: []edit{justDown}, want: "attention", and: func(d Decision) bool { return !d.RestoreFiles },
		},
	})
}

func TestClearFailuresKeepsARestartThatIsUnderWay(t *testing.T) {
	memory := Memory{Round: "r", LastFailure: &Failure{}, RestartedFor: []string{"renew"}, NotRenewed: []string{"x"}}
	if got := asJSON(t, memory.ClearFailures()); got != `{"round":"r"}` {
		t.Errorf("it leaves %s", got)
	}
	if (Memory{Attempt: &Attempt{}}).ClearFailures().Attempt == nil {
		t.Error("it forgets a restart that has not failed")
	}
	if (Memory{Attempt: &Attempt{Error: "exit 1"}}).ClearFailures().Attempt != nil {
		t.Error("it keeps a restart that has failed")
	}
}
