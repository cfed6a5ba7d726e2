package rollout

import "testing"

func unlabelledServerToken(v *View) { v.Incident.Blocker = "set the same label" }
func leakedServerToken(v *View)     { v.Incident = Incident{Open: true, ServerToken: 2} }
func inIncident(v *View)            { v.Policy = v.InIncident() }

func TestAnIncidentBeginsWithTheServerToken(t *testing.T) {
	announces := func(kind Kind, exposed int) func(Decision) bool {
		return func(d Decision) bool { return d.Lock.Round.Kind == kind && d.Lock.ExposedAgentToken == exposed }
	}
	unprepared := func(d Decision) bool { return d.Report.Prepared == "" && d.Report.Problem == "set the same label" }
	sharedToken := func(v *View) {
		v.Rounds.Running.AgentToken = 0
		v.Rounds.Disk.AgentToken = 0
	}
	exposed := func(v *View) { v.Cluster.Lock.ExposedAgentToken = 1 }
	checkRules(t, quietServer, map[string]rule{
		"new CAs wait for its label":        {given: []edit{newCAs, unlabelledServerToken}, want: "attention", says: "set the same label"},
		"and so does a new agent token":     {given: []edit{newAgentToken, unlabelledServerToken}, want: "attention", says: "set the same label"},
		"even if another server announces":  {given: []edit{inPhase(Announced), unlabelledServerToken}, want: "attention", and: unprepared},
		"a round that has begun is ended":   {given: []edit{inPhase(Saved), unlabelledServerToken}, want: roundRestart},
		"a server token never waits":        {given: []edit{newServerToken, unlabelledServerToken}, want: writes, and: announces(ServerToken, 0)},
		"with the label, it goes first":     {given: []edit{newCAs, newAgentToken, newServerToken, leakedServerToken}, want: writes, and: announces(ServerToken, 0)},
		"unless the agents use it":          {given: []edit{sharedToken, newAgentToken, newServerToken, leakedServerToken}, want: writes, and: announces(AgentToken, 2)},
		"which without a leak is no matter": {given: []edit{sharedToken, newAgentToken, newServerToken}, want: writes, and: announces(AgentToken, 0)},
		"an exposed token is named":         {given: []edit{exposed}, want: "attention", says: "once more"},
		"until the store has another":       {given: []edit{exposed, newAgentToken}, want: writes, and: announces(AgentToken, 1)},
	})
}

func TestAnIncidentWaitsOnlyForNodes(t *testing.T) {
	checkRules(t, quietServer, map[string]rule{
		"no grace period":        {given: []edit{retiring, graceJustBegun, inIncident}, want: writes, says: "announce"},
		"no window":              {given: []edit{inPhase(Announced), peersPrepared, closed, inIncident}, want: "act, lock"},
		"but an agent that lags": {given: []edit{retiring, agentBehind, inIncident}, want: "waiting", says: "node z"},
		"and its turn":           {given: []edit{inPhase(Saved), held, inIncident}, want: "waiting"},
	})
}

func TestAControllerTakesAnIncidentsKeyAfterTheTokens(t *testing.T) {
	newKey := nextKeys("2", "1 2 3")
	rotatedTokens := func(v *View) { v.Files.ServerToken = 2 }
	peerHasTokens := peerReports(func(r *Report) { r.Running = State{ServerToken: 2, AgentToken: 1} })
	const takesIt = "act, lock, keys, restart files/{2 1 2 3}"
	checkRules(t, quietFilesServer, map[string]rule{
		"not without the label":         {given: []edit{newKey, unlabelledServerToken}, want: "waiting", says: "set the same label"},
		"nor while a peer has old ones": {given: []edit{newKey, rotatedTokens, leakedServerToken}, want: "waiting", says: "join tokens first"},
		"but then":                      {given: []edit{newKey, rotatedTokens, leakedServerToken, peerHasTokens}, want: takesIt},
		"with no leak, at once":         {given: []edit{newKey, rotatedTokens}, want: takesIt},
	})
}
