package rollout

// submit changes the datastore. Whoever has the lock may do it, and may do it
// again: a call whose result is unknown is repeated, to the same effect.
func (s roundServer) submit(r Round) Decision {
	if holder := s.otherHolder(); holder != "" {
		return waiting("%s is about to %s", holder, r.Summary)
	}
	if r.Submissions == 0 {
		// A server may have joined since the round began.
		if wait, must := s.awaitPrepared(r); must {
			return wait
		}
	}
	if s.lastCallSucceededHere(r) || s.seesResultOf(r) {
		return s.markSaved(r)
	}

	if r.Kind == ServerToken {
		// The call also saves this server's agent token.
		r.To.AgentToken = s.Running.AgentToken
	}
	tokens := s.tokenFiles()
	if tokens == nil {
		return attention("cannot %s: the token file holds a password that the store does not have", r.Summary)
	}
	if decision, needed := s.prepareDisk(r, *tokens); needed {
		return decision
	}
	if s.lacksFilesFor(r) {
		return s.abandon(r)
	}
	if decision, paused := s.pauseAfterFailure(causeSubmit(r)); paused {
		return decision
	}
	if s.hasTwoServerTokens(r) && !s.Memory.restartedFor(causeResolveToken(r)) {
		// Whichever token the server then starts with is the datastore's.
		reason := "the server took the new token only in part (" + s.Memory.LastFailure.Reason + ")"
		return s.restartInTurn(causeResolveToken(r), reason, tokens)
	}
	if s.RestartBlocker != "" {
		// The call would save this server's disk, and the restarts that follow could not happen.
		return attention("cannot %s: %s", r.Summary, s.RestartBlocker)
	}
	r.Submissions++
	return Decision{Verdict: Act, Reason: r.Summary + " in the datastore", Lock: s.takeLock(s.record.withRound(r)), Submit: &r}
}

func (s roundServer) lastCallSucceededHere(r Round) bool {
	return s.Memory.Submitted == r.lastSubmission()
}

// seesResultOf reports whether the datastore has r's CAs and keys. A server can
// only have got those from there, but takes tokens from its own configuration.
func (s roundServer) seesResultOf(r Round) bool {
	inDatastore := s.Datastore != nil && s.Datastore.State == r.To
	return r.Kind == CAsAndKeys && (inDatastore || s.Running == r.To)
}

func (s roundServer) markSaved(r Round) Decision {
	r.Phase = Saved
	r.FailedOn = ""
	r.Failure = ""
	if s.lastCallSucceededHere(r) {
		r.SavedBy = s.Name
	}
	record := s.record.withRound(r)
	record.Saved = r.To
	return Decision{Verdict: Act, Reason: "note that the datastore has changed", Lock: s.takeLock(record)}
}

// prepareDisk applies while this server's disk is not fit to be saved. k3s fills
// in whatever a call does not change from the disk of the server that takes it,
// so that disk must hold nothing older than the datastore. See defaultBootstrap
// in k3s-io/k3s, pkg/server/handlers/cert.go, and Save in pkg/cluster/storage.go.
func (s roundServer) prepareDisk(r Round, tokens TokenFiles) (Decision, bool) {
	var cause, reason string
	switch {
	case r.Kind == AgentToken && s.Running.AgentToken != r.To.AgentToken:
		tokens.AgentToken = r.To.AgentToken
		cause = causeTakeAgentToken(r)
		reason = "this server does not have the new agent token, which it must before it can save it"
	case !s.isFitToSave(r):
		cause = causeReload(r)
		reason = "this server's disk differs from the datastore"
	default:
		return Decision{}, false
	}
	if s.Memory.restartedFor(cause) {
		return restartDidNotHelp(reason), true
	}
	return s.restartInTurn(cause, reason, &tokens), true
}

func (s roundServer) isFitToSave(r Round) bool {
	datastoreAgrees := s.Datastore == nil || s.datastoreHolds(r.stateToSave().KeysDigest)
	return datastoreAgrees && r.canBeSavedFrom(s.Disk) && r.canBeSavedFrom(s.Running)
}

// stateToSave is what the submitting server must hold. New CAs and keys come
// with the call, but a new agent token comes from the disk.
func (r Round) stateToSave() State {
	if r.Kind == CAsAndKeys {
		return r.From
	}
	return r.To
}

// canBeSavedFrom accepts both server tokens in a round that changes it, as an
// earlier call may have come halfway.
func (r Round) canBeSavedFrom(state State) bool {
	if r.Kind == ServerToken && state.ServerToken == r.From.ServerToken {
		state.ServerToken = r.To.ServerToken
	}
	return state == r.stateToSave()
}

// hasTwoServerTokens reports whether a failed call left the new token on disk
// and the old one in use. k3s writes its files before it changes the datastore,
// and undoes nothing. See tokenRotate in k3s-io/k3s, pkg/server/handlers/token.go.
func (s roundServer) hasTwoServerTokens(r Round) bool {
	return s.Memory.lastFailedFor(causeSubmit(r)) && s.Disk.ServerToken != s.Running.ServerToken
}

// abandon ends a round whose CAs and keys can no longer be made, since the store
// has changed. That is safe only if no call took effect.
func (s roundServer) abandon(r Round) Decision {
	resultUnknown := r.Submissions > 0 && s.Datastore == nil
	if resultUnknown && !s.Memory.restartedFor(causeReload(r)) {
		return s.restartInTurn(causeReload(r), "only a restart shows whether the datastore took the last change", s.tokenFiles())
	}
	return s.withdraw(r)
}
