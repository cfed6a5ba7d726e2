package rollout

// restartIntoRound restarts this server into a saved round, and closes the round
// once every server has done so.
func (s roundServer) restartIntoRound(r Round) Decision {
	unfinished := s.unfinishedPeers(r)
	if s.hasFinished(r) {
		if len(unfinished) > 0 {
			return waiting("server %s has yet to restart to %s", unfinished[0].Name, r.Summary)
		}
		record := s.record
		record.Round = nil
		return s.writeRecord(record, "close the round: every server has restarted to "+r.Summary)
	}
	if s.Memory.restartedFor(causeRound(r)) {
		return attention("the server restarted to %s, but runs %s instead of %s; read its log, %s there",
			r.Summary, s.Running, r.To, fixAndRetry)
	}
	for _, peer := range unfinished {
		if s.Follower && !peer.isFollower() {
			return waiting("server %s goes first, as this one has no etcd member", peer.Name)
		}
	}
	return s.restartInTurn(causeRound(r), r.Summary, s.tokenFiles())
}

func (s roundServer) unfinishedPeers(r Round) []Peer {
	var peers []Peer
	for _, peer := range s.Cluster.Peers {
		if peer.Report == nil || peer.Report.Moved != r.ID {
			peers = append(peers, peer)
		}
	}
	return peers
}

// hasFinished reports whether this server has done its part in r.
//
// To run the right tokens is not enough. The server may have rewritten
// cred/passwd to get there, and k3s exits at its next start if that file is newer
// than the datastore's. See isNewerFile in k3s-io/k3s, pkg/cluster/bootstrap.go.
// So it must have restarted for the round, unless its file is the one that was saved.
func (s roundServer) hasFinished(r Round) bool {
	running := s.Running
	// A newer agent token gets a round of its own.
	running.AgentToken = min(running.AgentToken, r.To.AgentToken)
	runsResult := r.Phase == Saved && running == r.To

	savedOwnFile := r.Kind == AgentToken && r.SavedBy == s.Name
	hasSavedFile := savedOwnFile || s.Memory.restartedFor(causeRound(r))
	restarting := s.Memory.Attempt != nil
	return runsResult && hasSavedFile && !restarting
}
