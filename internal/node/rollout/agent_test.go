package rollout

import "testing"

func agentWithoutStore(v *View) { v.Agent.Desired = nil }
func runsOldToken(v *View)      { v.Memory.Outdated = new(v.StartID) }

func TestAnAgentFollowsItsServers(t *testing.T) {
	notAsked := func(v *View) { v.Agent.Accepted = nil }
	otherCAs := func(v *View) { v.Agent.Accepted.Trust = "new" }
	otherToken := func(v *View) { v.Agent.Accepted.Tokens.AgentToken = 2 }
	otherHash := func(v *View) { v.Agent.Accepted.Tokens.CAHash = "new" }
	storeAhead := func(v *View) { v.Agent.Desired.AgentToken = 2 }
	needsRestart := func(d Decision) bool { return d.Memory.Outdated != nil }
	triedThrice := restartedFor("follow/new/1", "follow/new/1+", "follow/new/1++")

	checkRules(t, quietAgent, map[string]rule{
		"it publishes its token": {want: "settled", and: func(d Decision) bool { return d.Report.Running.AgentToken == 1 }},
		"but nothing without a store": {
			given: []edit{agentWithoutStore, otherToken}, want: "settled", and: func(d Decision) bool { return d.Report == nil },
		},
		"nor while it is down":           {given: []edit{notAsked, justDown}, want: "attention", says: "not ready", and: func(d Decision) bool { return d.Report == nil }},
		"it does not restart unasked":    {given: []edit{notAsked, due}, want: "settled"},
		"nor without a part in the view": {given: []edit{due, func(v *View) { v.Agent = nil }}, want: "settled"},
		"it renews without a store":      {given: []edit{agentWithoutStore, due}, want: "act, restart renew"},
		"a refused token has the store read again": {
			given: []edit{func(v *View) { v.Agent.Accepted = &Accepted{NotYet: "refused", Refused: true} }}, want: "waiting, refresh",
		},
		"the store's token waits for the servers":     {given: []edit{storeAhead}, want: "waiting", says: "servers go first"},
		"which hides no leaf that needs the operator": {given: []edit{storeAhead, due, notRenewed}, want: "attention", says: "did not renew"},

		"a new token is configured, and needs a restart": {given: []edit{otherToken}, want: "act, tokens 0/2", and: needsRestart},
		"and goes before a renewal":                      {given: []edit{otherToken, due}, want: "act, tokens 0/2"},
		"a new CA hash alone needs none":                 {given: []edit{otherHash}, want: "act, tokens 0/1", and: func(d Decision) bool { return !needsRestart(d) }},
		"unless the agent is stuck":                      {given: []edit{otherHash, justDown}, want: "act, tokens 0/1", and: needsRestart},
		"a token that the store lacks is not configured": {
			given: []edit{func(v *View) { v.Agent.Accepted.Tokens.AgentToken = 0 }}, want: "waiting", says: "servers go first",
		},
		"the process with the old token is restarted": {given: []edit{runsOldToken}, want: "act, restart follow/trust/1", says: "token has changed"},
		"however often that takes": {
			given: []edit{runsOldToken, otherCAs, triedThrice}, want: "act, restart follow/new/1++",
		},
		"any new start has the new token": {given: []edit{runsOldToken, func(v *View) { v.StartID = "2" }}, want: "settled"},

		"other CAs get a second restart": {given: []edit{otherCAs, restartedFor("follow/new/1")}, want: "act, restart follow/new/1+"},
		"and a third":                    {given: []edit{otherCAs, restartedFor("follow/new/1", "follow/new/1+")}, want: "act, restart follow/new/1++"},
		"but no fourth":                  {given: []edit{otherCAs, triedThrice}, want: "attention", says: "did not fetch them"},
		"which does not stop renewal":    {given: []edit{otherCAs, triedThrice, due}, want: "act, restart renew"},

		"a Ready agent waits for the window": {given: []edit{otherCAs, closed}, want: "waiting", says: "window opens"},
		"one that is down does not":          {given: []edit{otherCAs, closed, longDown}, want: "act, restart follow/new/1"},
		"but gets time to finish a start":    {given: []edit{otherCAs, justDown}, want: "waiting", says: "may be starting"},
	})
}

func TestAnIdleAgentLeavesTheServersAlone(t *testing.T) {
	for name, c := range map[string]struct {
		given []edit
		asks  bool
	}{
		"idle":                    {},
		"down, without a store":   {given: []edit{agentWithoutStore, justDown}},
		"due, without a store":    {given: []edit{agentWithoutStore, due}, asks: true},
		"down":                    {given: []edit{justDown}, asks: true},
		"it runs an old token":    {given: []edit{runsOldToken}, asks: true},
		"the store has other CAs": {given: []edit{func(v *View) { v.Agent.Desired.OtherCAs = true }}, asks: true},
		"the store has a token":   {given: []edit{func(v *View) { v.Agent.Desired.AgentToken = 2 }}, asks: true},
		"it pins another CA":      {given: []edit{func(v *View) { v.Agent.CAHash = "new" }}, asks: true},
	} {
		if got := edited(quietAgent(), c.given).NeedsAccepted(); got != c.asks {
			t.Errorf("%s: NeedsAccepted is %t", name, got)
		}
	}
}
