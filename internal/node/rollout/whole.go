package rollout

import "fmt"

// This file is why a server with nothing to do may still not be settled: the rest
// of its cluster is not.

// LaggingServers returns the peers that are not healthy, and those that are not
// known to run and serve what this server does.
func (v View) LaggingServers() (down, behind []Laggard) {
	if v.Cluster == nil {
		return nil, nil
	}
	for _, peer := range v.Cluster.Peers {
		if !peer.healthy() {
			reason := fmt.Sprintf("it is not healthy (%s); %s", peer.UnhealthyReason, peer.removalAdvice())
			down = append(down, Laggard{Name: peer.Name, Reason: reason})
		} else if reason := v.reasonPeerLags(peer.Report); reason != "" {
			behind = append(behind, Laggard{Name: peer.Name, Reason: reason})
		}
	}
	return down, behind
}

// reasonPeerLags is empty for a peer that has moved. report may be nil.
func (v View) reasonPeerLags(report *Report) string {
	const differs = "it does not run the same CAs, keys and tokens as this server"
	serials, hasStore := v.storedSerials()
	switch {
	case report != nil && report.Unserved != "":
		return report.Unserved
	case !hasStore:
		return ""
	case report == nil || !report.hasStore():
		if max(serials.CA, serials.ServiceKeys, serials.ServerToken, serials.AgentToken) <= 1 {
			return "" // there has been nothing to miss
		}
		return "it has not published what it runs; it must run `k3spki sync` with the store"
	case v.Files != nil:
		if report.Serials.behind(serials) || report.Holds.Keys != v.Files.Disk.Keys {
			return differs
		}
	case report.Running != v.Rounds.Running || report.Trust != v.Rounds.Trust:
		return differs
	}
	return ""
}

func (v View) storedSerials() (serials Serials, hasStore bool) {
	switch {
	case v.Files != nil:
		return v.Files.Serials, true
	case v.Rounds != nil && v.Rounds.Desired != nil:
		return v.Rounds.Desired.Serials, true
	}
	return Serials{}, false
}

// JudgeOthers returns how the rest of the cluster stands: Settled, Waiting or Attention.
func (v View) JudgeOthers(census Census) (Verdict, string) {
	down, behind := v.LaggingServers()
	switch {
	case len(census.Stuck) > 0:
		const advice = "; no other agent restarts until it is repaired, deleted or marked k3spki/ignore"
		return Attention, "the rollout has stopped at " + describeFirst("agent", census.Stuck) + advice
	case len(down) > 0:
		return Waiting, describeFirst("server", down)
	case len(behind) > 0:
		return Waiting, describeFirst("server", behind)
	case len(census.Down) > 0:
		return Waiting, describeFirst("agent", census.Down)
	case len(census.Behind) > 0:
		return Waiting, describeFirst("agent", census.Behind)
	}
	return Settled, ""
}

func describeFirst(role string, laggards []Laggard) string {
	first := laggards[0]
	if len(laggards) == 1 {
		return fmt.Sprintf("%s %s: %s", role, first.Name, first.Reason)
	}
	return fmt.Sprintf("%s %s (and %d more): %s", role, first.Name, len(laggards)-1, first.Reason)
}
