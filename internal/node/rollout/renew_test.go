package rollout

import (
	"slices"
	"testing"
	"time"
)

func withLeaf(leaf Leaf) edit {
	return func(v *View) { v.Leaves = append(v.Leaves, leaf) }
}

func TestWhichLeavesGetARestart(t *testing.T) {
	replaces := func(ids ...string) func(Decision) bool {
		return func(d Decision) bool { return slices.Equal(d.Restart.Leaves, ids) }
	}
	givenUp := func(keys ...string) func(Decision) bool {
		return func(d Decision) bool { return slices.Equal(d.Memory.NotRenewed, keys) }
	}
	dueAndEndingIn := func(left time.Duration) edit {
		return withLeaf(Leaf{ID: "y", Path: "y.crt", RenewAt: noon, NotAfter: noon.Add(left)})
	}
	checkRules(t, quietServer, map[string]rule{
		"one due leaf takes the others along, each once": {
			given: []edit{due, withLeaf(freshLeaf("y")), withLeaf(freshLeaf("y"))}, want: renews, and: replaces("x", "y"),
		},
		"but not one that no restart renews":      {given: []edit{notRenewed, dueAndEndingIn(day)}, want: renews, and: replaces("y")},
		"a restart for a round keeps good leaves": {given: []edit{inPhase(Saved)}, want: "act, lock, tokens 1/1, restart round/r", and: replaces()},
		"the leaf that ends first is the reason":  {given: []edit{due, dueAndEndingIn(day)}, want: renews, says: "y.crt is due"},
		"wherever it is listed":                   {given: []edit{due, dueAndEndingIn(999 * day)}, want: renews, says: "x.crt is due"},
		"a window that leaves no time for every server is not waited for": {
			given: []edit{closed, dueAndEndingIn(3*day + 30*time.Minute)}, want: renews,
		},
		"another CA's leaf is left alone during a round":   {given: []edit{superseded, inPhase(Announced)}, want: "waiting", says: "prepared"},
		"an optional leaf that has expired waits its turn": {given: []edit{expired, optional}, want: renews},

		"a server without a store renews":              {given: []edit{due, noStore}, want: "act, lock, restart renew"},
		"and so does one without any part in the view": {given: []edit{due, func(v *View) { v.Rounds = nil }}, want: "act, lock, restart renew"},
		"also while a round is only announced":         {given: []edit{due, inPhase(Announced), noStore}, want: "act, lock, restart renew"},
		"but not once it has begun":                    {given: []edit{due, inPhase(Submitting), noStore}, want: "waiting", says: "rotation is under way"},
		"a rotation that is stuck is the more pressing reason": {
			given: []edit{due, closed, otherCluster}, want: "attention", says: "another cluster",
		},
		"a round's restart goes before a renewal's": {given: []edit{due, inPhase(Saved)}, want: "act, lock, tokens 1/1, restart round/r", and: replaces("x")},

		"a leaf that was replaced is not given up on": {given: []edit{restarted("renew"), replacedLeaf}, want: "settled", and: givenUp()},
		"nor one that the restart was not for": {
			given: []edit{restarted("load"), superseded}, want: renews, and: givenUp(),
		},
		"nor another CA's during a round": {given: []edit{restarted("renew"), replacedLeaf, superseded, inPhase(Announced)}, want: "waiting", and: givenUp()},
		"nor on a node that cannot see a round": {
			given: []edit{restarted("renew"), replacedLeaf, superseded, noAPI}, want: "attention", and: givenUp(),
		},
		"a leaf that was kept is listed once":  {given: []edit{restarted("renew"), notRenewed}, want: "settled", and: givenUp("x")},
		"and forgotten when it is replaced":    {given: []edit{notRenewed, replacedLeaf}, want: "settled", and: givenUp()},
		"an expired leaf is listed as expired": {given: []edit{expired, restarted("expired")}, want: "attention", and: givenUp("x/expired")},
	})
}

func TestTrustIsPublishedOnlyWhenNoLeafOfAnEarlierCAIsInUse(t *testing.T) {
	for name, c := range map[string]struct {
		given []edit
		want  string
	}{
		"no such leaf":                 {given: []edit{served}, want: "trust"},
		"a file":                       {given: []edit{superseded}},
		"a file that may be left over": {given: []edit{superseded, optional}, want: "trust"},
		"a file that a restart kept":   {given: []edit{superseded, notRenewed}, want: "trust"},
		"a kept leaf that is served":   {given: []edit{superseded, notRenewed, served}},
	} {
		for _, view := range []View{quietServer(), quietAgent()} {
			if got := Decide(edited(view, c.given)).Report.Trust; got != c.want {
				t.Errorf("%s (agent: %t): got %q, want %q", name, view.IsAgent, got, c.want)
			}
		}
	}
}
