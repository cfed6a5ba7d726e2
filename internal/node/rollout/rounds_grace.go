package rollout

// This file holds back a step that would cut off a node with old CAs or keys,
// such as a retirement.

func (s roundServer) waitsForAllNodes(r Round) bool {
	return r.Kind == CAsAndKeys && s.Desired.nextWaitsForAllNodes()
}

// awaitGracePeriod applies until every node has run this server's CAs and keys
// for the whole grace period.
func (s roundServer) awaitGracePeriod(r Round) (Decision, bool) {
	if node := s.outdatedNode(); node != "" {
		return awaitNode(r, node), true
	}
	if !s.graceHasBegun() {
		decision := s.startGracePeriod()
		if decision.Verdict == Waiting {
			decision = waiting("cannot %s yet: %s", r.Summary, decision.Reason)
		}
		return decision, true
	}
	if !s.graceIsOver(s.record) {
		end := s.record.SettledAt.Add(s.Grace)
		return waiting("will %s when the grace period ends, at %s", r.Summary, formatTime(end)), true
	}
	return Decision{}, false
}

// holdForWorkloads keeps this server from being prepared for a retirement that would
// break workloads. The first release announces one without looking, but goes no
// further until every server is prepared.
func (s roundServer) holdForWorkloads(r Round) (Decision, bool) {
	if r.Phase != Announced || !s.waitsForAllNodes(r) {
		return Decision{}, false
	}
	decision, held := s.awaitWorkloads(r.Summary)
	if held {
		s.problem = decision.Reason
	}
	return decision, held
}

func awaitNode(r Round, node string) Decision {
	return waiting("cannot %s yet: node %s has not published that it moved to the new CAs and keys; it must run `k3spki sync`, or be marked k3spki/ignore",
		r.Summary, node)
}

func (s roundServer) graceHasBegun() bool { return s.record.Settled == s.Running.KeysDigest }

func (s roundServer) startGracePeriod() Decision {
	record := s.record
	record.Lineage = s.Desired.Lineage
	record.Settled = s.Running.KeysDigest
	record.SettledAt = s.Now
	return s.writeRecord(record, "note that every node runs the same CAs and keys")
}

// outdatedNode names a node that is not known to run this server's CAs and keys
// alone, or returns "". It may be this server.
func (s roundServer) outdatedNode() string {
	if s.publishedTrust(s.Trust) == "" {
		return s.Name
	}
	for _, peer := range s.Cluster.Peers {
		report := peer.Report
		runsTheSame := report != nil && report.Running.KeysDigest == s.Running.KeysDigest && report.Trust == s.Trust
		if !runsTheSame {
			return peer.Name
		}
	}
	return s.Cluster.OutdatedAgent
}
