package rollout

import (
	"slices"
	"strings"
	"testing"
)

const askForUpgrade = "upgrade k3spki on this node"

func newerFormat(v *View) { v.NeedsUpgrade = "the Lease k3spki has format 9" }

// newerReleases has each sign of a newer release, with what the reason must say of it.
var newerReleases = map[string]edit{
	`"secrets-encryption"`: func(v *View) { v.Cluster.Lock.Round.Kind = "secrets-encryption" },
	`"verifying"`:          func(v *View) { v.Cluster.Lock.Round.Phase = "verifying" },
	"format 9":             newerFormat,
}

func claimsNothing(d Decision) bool {
	return d.Report.Prepared == "" && d.Report.Moved == "" && strings.Contains(d.Report.Problem, askForUpgrade)
}

func TestANewerReleaseStopsEveryStepOfARound(t *testing.T) {
	// In each of these, a server that understood the round would act.
	steps := map[string][]edit{
		"begin":              {inPhase(Announced), peersPrepared},
		"withdraw":           {inPhase(Announced), newServerToken},
		"submit":             {inPhase(Submitting)},
		"note the change":    {inPhase(Submitting), runsResult},
		"restart":            {inPhase(Saved)},
		"stop the rotation":  {inPhase(Saved), restartBlocked},
		"close":              {inPhase(Saved), runsResult, restartedFor("round/r"), peersFinished},
		"write the CA hash":  {inPhase(Saved), func(v *View) { v.Cluster.Lock.Round.CAHash = "new" }},
		"give the lock back": {inPhase(Announced), heldBy("a")},
		"renew":              {inPhase(Announced), due},
	}
	for sign, newer := range newerReleases {
		for step, edits := range steps {
			t.Run(sign+"/"+step, func(t *testing.T) {
				view := edited(quietServer(), edits)
				view.Memory.Round = "r"
				if d := Decide(view); d.Verdict != Act {
					t.Fatalf("the test is wrong: a round that is understood gives %s", summarize(d))
				}
				newer(&view)
				d := Decide(view)
				if summarize(d) != "waiting" || !strings.Contains(d.Reason, sign) {
					t.Errorf("got %s: %s", summarize(d), d.Reason)
				}
				if !claimsNothing(d) || d.Report.Problem != d.Reason {
					t.Errorf("it publishes %+v", d.Report)
				}
			})
		}
	}
}

func TestANodeThatNeedsAnUpgradeStillLooksAfterItself(t *testing.T) {
	for sign, newer := range newerReleases {
		start := func() View { return edited(quietServer(), []edit{inRound(ServerToken, Submitting), newer}) }
		t.Run(sign, func(t *testing.T) {
			checkRules(t, start, map[string]rule{
				"an expired leaf is renewed, with the token files as they are": {given: []edit{expired}, want: "act, restart expired", and: claimsNothing},
				"a restart under way is waited for":                            {given: []edit{restarting(0)}, want: "working", and: claimsNothing},
				"a restart that has ended is noted": {
					given: []edit{restarted("round/r")}, want: "waiting", says: askForUpgrade,
					and: func(d Decision) bool { return d.Memory.Attempt == nil && d.RestoreFiles },
				},
				"a service that is down still needs the operator": {
					given: []edit{longDown, func(v *View) { v.Memory.Round = "r" }}, want: "attention", says: askForUpgrade,
				},
				"it learns no token from the round, and forgets none": {
					given: []edit{func(v *View) { v.Memory.Passwords = []int{1, 7} }}, want: "waiting",
					and: func(d Decision) bool { return slices.Equal(d.Memory.Passwords, []int{1, 7}) && d.Memory.Round == "" },
				},
			})
		})
	}
}

func TestANewerReleaseStopsEveryKindOfNode(t *testing.T) {
	unknownRound := func(v *View) { v.Cluster.Lock.Round = &Round{ID: "r", Kind: "secrets-encryption", Phase: Saved} }
	checkRules(t, quietServer, map[string]rule{
		"the advice is given once": {
			given: []edit{func(v *View) { v.NeedsUpgrade = "format 9; " + askForUpgrade }}, want: "waiting",
			and: func(d Decision) bool { return d.Reason == "format 9; "+askForUpgrade },
		},
		"no round is announced": {given: []edit{newCAs, newerFormat}, want: "waiting", says: askForUpgrade},
		"a round of another lineage is not overwritten": {
			given: []edit{newCAs, unknownRound, func(v *View) { v.Cluster.Lock.Lineage = "other" }}, want: "waiting", says: askForUpgrade,
		},
		"a server without a store says so too": {given: []edit{noStore, due, unknownRound}, want: "waiting", and: claimsNothing},
		"a Lease that cannot be read at all":   {given: []edit{noAPI, newerFormat}, want: "waiting", says: askForUpgrade},
		"an agent":                             {given: []edit{asAgent, due, newerFormat}, want: "waiting", and: claimsNothing},
		"a leaf from another CA is not given up on, as a round may be open": {
			given: []edit{restarted("renew"), replacedLeaf, superseded, newerFormat}, want: "waiting",
			and: func(d Decision) bool { return d.Memory.NotRenewed == nil },
		},
	})
	checkRules(t, quietFilesServer, map[string]rule{
		"a server with its own files":        {given: []edit{renewedCAs, unknownRound}, want: "waiting", and: claimsNothing},
		"which still replaces an expired CA": {given: []edit{expiredCAs, newerFormat}, want: "act, CAs"},
	})
}

func TestAStartIgnoresARoundThatIsNotKnown(t *testing.T) {
	for _, round := range []Round{
		{Kind: ServerToken, Phase: "verifying", To: State{ServerToken: 2}},
		{Kind: "secrets-encryption", Phase: Submitting, To: State{ServerToken: 2}},
	} {
		generation, memory := Memory{}.ChoosePassword(Start{Configured: 1, Record: &Record{Round: &round}})
		if generation != 1 || memory.Passwords != nil {
			t.Errorf("%s, %s: it starts with %d of %v", round.Kind, round.Phase, generation, memory.Passwords)
		}
	}
}
