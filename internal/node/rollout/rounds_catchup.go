package rollout

// catchUp applies to a server that missed a round, or a change made by hand. A
// restart makes it read the datastore: see ReconcileBootstrapData in k3s-io/k3s,
// pkg/cluster/bootstrap.go.
//
// Old tokens always get that restart. Other differences get it only when a
// round is needed, as they do no harm until then.
func (s roundServer) catchUp(roundNeeded bool) (Decision, bool) {
	serverToken := s.datastoreToken()
	agentToken := s.record.Saved.AgentToken
	if s.Running.ServerToken < serverToken || s.Running.AgentToken < agentToken {
		cause := causeNewerTokens(serverToken, agentToken)
		return s.restartToCatchUp(cause, "the cluster has newer tokens than this server"), true
	}
	if !roundNeeded {
		return Decision{}, false
	}
	if s.Datastore == nil {
		return s.compareWithPeers()
	}
	if !s.datastoreHolds(s.Running.KeysDigest) {
		cause := causeLoadDatastore(*s.Datastore)
		return s.restartToCatchUp(cause, "the datastore holds other bootstrap data than this server's disk"), true
	}
	return Decision{}, false
}

// compareWithPeers applies if a peer runs other bootstrap data and the datastore
// cannot be asked. Only a restart shows which of the two is right. If they still
// differ after it, the peer is the one that is behind.
func (s roundServer) compareWithPeers() (Decision, bool) {
	for _, peer := range s.Cluster.Peers {
		report := peer.Report
		if report == nil || !report.hasStore() || !peer.healthy() {
			continue
		}
		if report.Running.KeysDigest == s.Running.KeysDigest && report.OtherDigest == s.OtherDigest {
			continue
		}
		cause := causeCompare(*report)
		if s.Memory.restartedFor(cause) {
			break
		}
		return s.restartToCatchUp(cause, "server "+peer.Name+" runs other bootstrap data than this one"), true
	}
	return Decision{}, false
}

func (s roundServer) restartToCatchUp(cause, reason string) Decision {
	if s.Memory.restartedFor(cause) {
		return restartDidNotHelp(reason)
	}
	if wait, closed := s.awaitWindow(reason); closed {
		return wait
	}
	return s.restartInTurn(cause, reason, s.tokenFiles())
}

// datastoreHolds reports whether the datastore has these CAs and keys, and this
// server's copy of the files that no round changes. It needs a view with a Datastore.
func (s roundServer) datastoreHolds(keysDigest string) bool {
	return s.Datastore.KeysDigest == keysDigest && !s.Datastore.Differs
}
