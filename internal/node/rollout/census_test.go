package rollout

import (
	"strings"
	"testing"
	"time"
)

func TestHowAServerJudgesAnAgent(t *testing.T) {
	material := Material{Trust: "new", AgentToken: 2}
	moved := &Report{Trust: "new", Running: State{AgentToken: 2}}
	oldCAs := &Report{Trust: "old", Running: State{AgentToken: 2}}
	oldToken := &Report{Trust: "new", Running: State{AgentToken: 1}}
	begun := &Turn{Ticket: "7", Begun: true}
	for name, c := range map[string]struct {
		agent AgentNode
		// restartAge is how long ago a wave restarted it, if one did.
		restartAge time.Duration
		want       Verdict
		says       string
		ignored    bool
	}{
		"current":                       {agent: AgentNode{Ready: true, Report: moved, Turn: &Turn{}}},
		"asking":                        {agent: AgentNode{Ready: true, Report: oldCAs, Turn: &Turn{Ticket: "7"}}, want: Waiting, says: "waits for its turn"},
		"with the old token":            {agent: AgentNode{Ready: true, Report: oldToken, Turn: &Turn{AwaitsWindow: true}}, want: Waiting, says: "window"},
		"in trouble":                    {agent: AgentNode{Ready: true, Report: oldCAs, Turn: &Turn{Problem: "no\nway"}}, want: Waiting, says: `it says "no\nway"`},
		"released":                      {agent: AgentNode{Ready: true, Report: oldCAs}, want: Waiting, says: "without waiting for a wave"},
		"released, restarting":          {agent: AgentNode{Report: oldCAs, ReadyChangedAt: noon}, want: Waiting, says: "not been Ready"},
		"without sync":                  {agent: AgentNode{Ready: true}, want: Waiting, says: "has not published"},
		"restarting":                    {agent: AgentNode{Report: oldCAs, Turn: begun}, restartAge: time.Minute, want: Waiting, says: "is restarting"},
		"not back":                      {agent: AgentNode{Report: oldCAs, Turn: begun}, restartAge: time.Hour, want: Attention, says: "agent z: it is not back"},
		"restarting unseated":           {agent: AgentNode{Ready: true, Report: moved, Turn: &Turn{Unseated: true}}, want: Waiting, says: "outside a wave"},
		"dead, unseated":                {agent: AgentNode{Report: moved, Turn: &Turn{Unseated: true}}, want: Waiting, says: "not been Ready"},
		"moved, and not back":           {agent: AgentNode{Ready: true, Report: moved, Turn: begun}, restartAge: time.Hour, want: Attention, says: "not back"},
		"released, dead on a new token": {agent: AgentNode{Report: moved, ReadyChangedAt: noon.Add(-time.Minute)}, want: Waiting, says: "not been Ready"},
		"released, ended much later":    {agent: AgentNode{Report: moved, ReadyChangedAt: noon.Add(day)}, ignored: true},
		"down before":                   {agent: AgentNode{Report: oldCAs, ReadyChangedAt: noon.Add(-day)}, ignored: true},
		"marked":                        {agent: AgentNode{Ready: true, Ignored: true}, ignored: true},
		"scaled in":                     {agent: AgentNode{Leaving: true, Report: oldCAs, Turn: begun}, restartAge: time.Hour, ignored: true},
	} {
		c.agent.Name = "z"
		fleet := Fleet{Agents: []AgentNode{c.agent}, Goal: Goal{Stored: material, Served: material, ChangedAt: noon.Add(-time.Hour)}}
		fleet.Goal.TokenChangedAt = fleet.Goal.ChangedAt
		if c.restartAge > 0 {
			fleet.Wave.Seats = map[string]Seat{"z": {Ticket: "7", BegunAt: noon.Add(-c.restartAge)}}
		}
		census := fleet.Census(noon, policy.Timeout)
		verdict, reason := quietServer().JudgeOthers(census)
		if verdict != c.want || !strings.Contains(reason, c.says) || (len(census.Ignored) == 1) != c.ignored {
			t.Errorf("%s: got %s: %s, from %+v", name, verdict, reason, census)
		}
		if len(census.Down) > 0 && (census.Trusts["new"] > 0 || census.LowestAgentToken > 0) {
			t.Errorf("%s: it is down, and counts towards a generation: %+v", name, census)
		}
		if total := census.Current + len(census.Behind) + len(census.Down) + len(census.Ignored); total != 1 {
			t.Errorf("%s: it is counted %d times", name, total)
		}
	}
}

func TestAnAgentWithoutSyncHasMissedNothingBeforeARotation(t *testing.T) {
	first := Material{Trust: "first", AgentToken: 1}
	census := Fleet{Agents: []AgentNode{{Name: "z", Ready: true}}, Goal: Goal{Stored: first, Served: first}}.Census(noon, policy.Timeout)
	if census.Current != 1 || census.Trusts["first"] != 1 || census.LowestAgentToken != 1 {
		t.Errorf("got %+v", census)
	}
}

func TestAServerIsNotSettledBeforeItsPeers(t *testing.T) {
	for says, given := range map[string][]edit{
		"is not healthy":        {peerDown},
		"does not run the same": {peerReports(func(r *Report) { r.Running.KeysDigest = "older" })},
		"a foreign key":         {peerReports(func(r *Report) { r.Unserved = "a foreign key" })},
		"has not published":     {peerSilent, newServerToken},
	} {
		verdict, reason := edited(quietServer(), given).JudgeOthers(Census{})
		if verdict != Waiting || !strings.HasPrefix(reason, "server b: ") || !strings.Contains(reason, says) {
			t.Errorf("got %s: %s, want %q", verdict, reason, says)
		}
	}
}

func TestACallForAttentionEndsWithTheReadingThatCausedIt(t *testing.T) {
	standing := Standing{Attention: "a label is missing", Read: Serials{CA: 2, ServerToken: 1}}
	if standing.AttentionFor(standing.Read) == "" || standing.AttentionFor(Serials{CA: 2, ServerToken: 2}) != "" {
		t.Error("the call does not follow the reading")
	}
	standing.Read = Serials{}
	if standing.AttentionFor(Serials{CA: 2}) == "" {
		t.Error("a server that cannot read the store is not heard")
	}
}

func TestAReleasedAgentsNewTokenCountsOnceItsNodeWouldShowAFailure(t *testing.T) {
	material := Material{Trust: "first", AgentToken: 2}
	var sightings TokenSightings
	counts := func(token int, after time.Duration) bool {
		agents := []AgentNode{{Name: "z", Ready: true, Report: &Report{Trust: "first", Running: State{AgentToken: token}}}}
		sightings = sightings.Seeing(agents, noon.Add(after))
		census := Fleet{Agents: agents, Goal: Goal{Stored: material, Served: material}, Tokens: sightings}.Census(noon.Add(after), policy.Timeout)
		return census.Current == 1 || census.LowestAgentToken == 2
	}
	if counts(1, 0) || counts(2, time.Hour) || counts(2, time.Hour+time.Minute) || !counts(2, time.Hour+tokenRestart) {
		t.Error("it does not count from 90 seconds after its token rose")
	}
	sightings = nil
	if !counts(2, 0) {
		t.Error("a server that has just started doubts an agent that has long moved")
	}
}
