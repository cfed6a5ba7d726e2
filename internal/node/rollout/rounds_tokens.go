package rollout

// This file keeps a server able to start: it decides which tokens the next start uses.

// noteCluster remembers what a Ready server must know at its next start, when it
// may have nobody to ask.
func (s roundServer) noteCluster() {
	seesCluster := s.Cluster != nil && !s.mustUpgrade()
	if !seesCluster || s.Desired == nil || s.storeIsStale() {
		return
	}
	s.Memory.Enrolled = true

	r := s.record.Round
	generations := []int{s.Running.ServerToken, s.Configured.ServerToken, s.datastoreToken()}
	tokenMayChange := r != nil && r.Kind == ServerToken && r.Phase != Saved
	if tokenMayChange {
		generations = append(generations, r.From.ServerToken, r.To.ServerToken)
	}
	s.Memory.Passwords = candidateTokens(generations)

	if r == nil || r.ID != s.Memory.Round {
		s.Memory.Round = ""
	}
}

// datastoreToken is the newest server token that the datastore is known to have had.
func (s roundServer) datastoreToken() int {
	generation := max(s.Running.ServerToken, s.record.Saved.ServerToken)
	if s.Cluster == nil {
		return generation
	}
	for _, peer := range s.Cluster.Peers {
		if peer.Report == nil || !peer.healthy() {
			continue
		}
		// This server can only use a token that it has read from the store.
		if token := peer.Report.Running.ServerToken; token <= s.Desired.ServerToken {
			generation = max(generation, token)
		}
	}
	return generation
}

// tokenFiles returns what the token files should hold, or nil to leave them alone.
func (s roundServer) tokenFiles() *TokenFiles {
	storeIsUsable := s.Desired != nil && s.Desired.OtherCluster == "" && !s.storeIsStale()
	if !storeIsUsable || s.Configured.ServerToken == Unknown || s.mustUpgrade() {
		return nil
	}
	tokens := TokenFiles{
		ServerToken: max(s.Configured.ServerToken, s.datastoreToken()),
		AgentToken:  max(s.Configured.AgentToken, s.Running.AgentToken, s.record.Saved.AgentToken),
		CAHash:      s.CAHash,
	}
	if tokens.ServerToken == 0 {
		return nil
	}
	if r := s.record.Round; r != nil && r.Phase == Saved {
		tokens.CAHash = r.CAHash
	}
	return &tokens
}

// updateTokenFiles applies if the token files are out of date. They are read only
// at a start, but a crash can bring one at any moment.
func (s roundServer) updateTokenFiles() (Decision, bool) {
	tokens := s.tokenFiles()
	if tokens == nil || *tokens == s.Configured {
		return Decision{}, false
	}
	// A server whose operator configures its tokens gets files only for a round
	// that it can take part in.
	r := s.record.Round
	roundNeedsFiles := r != nil && s.Desired.RoundBlockers[r.Kind] == ""
	filesAreInUse := r == nil && s.Configured.ServerToken != 0
	if roundNeedsFiles || filesAreInUse {
		return Decision{Verdict: Act, Reason: "bring the token files up to date", Configure: tokens}, true
	}
	return Decision{}, false
}

// revive restarts a server that went down in the middle of a round, with the
// next candidate token. It is down already, so it does not need the lock. A
// server that is down for any other reason is left to the operator.
func (s roundServer) revive() Decision {
	leaveDown := s.notReady()
	if s.Memory.LastFailure != nil && s.Memory.Attempt != nil {
		leaveDown.Reason = s.Memory.LastFailure.Reason + "; " + leaveDown.Reason
	}
	tokens := s.tokenFiles()
	if tokens == nil || s.Health != Down {
		return leaveDown
	}

	start := Start{Configured: s.Configured.ServerToken, Written: s.Disk.ServerToken}
	if s.Cluster != nil {
		start.Record = &s.record
	}
	memory := s.Memory
	memory.Planned = 0 // The planned start is the one that failed.
	tokens.ServerToken, memory = memory.ChoosePassword(start)

	hasCandidates := memory.Passwords != nil
	missedAgentToken := tokens.AgentToken != s.Configured.AgentToken
	inRotation := hasCandidates || missedAgentToken || memory.Round != ""
	if !inRotation || tokens.ServerToken == 0 {
		return leaveDown
	}
	const reason = "the service is down in the middle of a rotation"
	if s.mayBeStarting() {
		return waiting("%s: %s", reason, s.UnhealthyReason)
	}
	decision := s.restartNow(causeRevive, reason, tokens)
	if decision.Verdict == Act {
		s.Memory.Passwords = memory.Passwords
	}
	return decision
}
