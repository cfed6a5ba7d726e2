package report

import (
	"strings"
	"testing"
)

func TestAGoalIsReachedOnlyOnEvidence(t *testing.T) {
	goal := Goal{Generations: map[Subject]int{ClusterCA: 3, AgentToken: 2}, RetiredBefore: map[Subject]int{ClusterCA: 3}}
	done := Progress{Stored: 3, RetireBefore: 3, Generation: 3, OldestTrusted: 3}
	for name, c := range map[string]struct {
		state State
		ca    Progress
		want  Outcome
		says  string
	}{
		"all is there":                    {Settled, done, Reached, ""},
		"the cluster has gone further":    {Rolling, Progress{Stored: 5, RetireBefore: 3, Generation: 4, OldestTrusted: 3}, Reached, ""},
		"attention about something else":  {Attention, done, Reached, ""},
		"a report that is not to be used": {Unknown, done, Pending, "The state is unknown: why."},
		"settled before the change":       {Settled, Progress{Stored: 2, RetireBefore: 1, Generation: 2, OldestTrusted: 1}, Pending, "and not yet 3"},
		"attention before the change":     {Attention, Progress{Stored: 2, RetireBefore: 1, Generation: 2, OldestTrusted: 1}, Pending, "and not yet 3"},
		"attention before the retirement": {Attention, Progress{Stored: 3, RetireBefore: 1, Generation: 3, OldestTrusted: 1}, Pending, "not yet refused"},
		"a node lags":                     {Rolling, Progress{Stored: 3, RetireBefore: 3, Generation: 2, OldestTrusted: 1}, Pending, "not every node runs generation 3\n- node a1: it is down\n- and 2 more nodes"},
		"old trust is left":               {Waiting, Progress{Stored: 3, RetireBefore: 3, Generation: 3, OldestTrusted: 1}, Pending, "before 3 are not yet refused"},
		"attention after the change":      {Attention, Progress{Stored: 3, RetireBefore: 3, Generation: 2, OldestTrusted: 1}, Stuck, "node a1"},
		"nothing is known of the nodes":   {Settled, Progress{Stored: 3, RetireBefore: 3}, Pending, "not every node"},
	} {
		reading := Reading{Exists: true, Cluster: Cluster{
			State: c.state, Reason: "why",
			Items:    map[Subject]Progress{ClusterCA: c.ca, AgentToken: {Stored: 2, Generation: 2}},
			Agents:   Counts{Behind: 2, Down: 1},
			Laggards: []Laggard{{Name: "a1", Reason: "it is down"}},
		}}
		if got := goal.Check(reading); got != c.want {
			t.Errorf("%s: the outcome is %d, want %d", name, got, c.want)
		}
		if got := goal.Explain(reading); !strings.Contains(got, c.says) {
			t.Errorf("%s: %q lacks %q", name, got, c.says)
		}
		advice := goal.Advise(reading)
		if strings.Contains(advice, "by itself") == (c.want == Stuck) {
			t.Errorf("%s: the advice is %q", name, advice)
		}
	}
}

func TestAGoalForAnItemThatIsNotReported(t *testing.T) {
	goal := Goal{Generations: map[Subject]int{ServerToken: 1}}
	reading := Reading{Exists: true, Cluster: Cluster{State: Settled}}
	if goal.Check(reading) != Pending || !strings.Contains(goal.Explain(reading), "server_token: the cluster reports none") {
		t.Errorf("got %d and %q", goal.Check(reading), goal.Explain(reading))
	}
}
