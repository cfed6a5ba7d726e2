package syncer

import (
	"cmp"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/reporter"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// This file is what a server sees of all nodes, for the cluster's report.

// ownState is how a server stands without the rest of its cluster.
type ownState struct {
	verdict rollout.Verdict
	next    string
	// published is nil unless the server is Ready and sees its cluster.
	published *rollout.Report
}

// publishStanding adds to what a server publishes, whether or not it is to write the report itself.
func (s *step) publishStanding(own ownState, status report.Node) {
	if own.published == nil || s.facts.IsAgent {
		return
	}
	standing := rollout.Standing{Runs: s.findings.Runs, Incidents: true}
	usesEarlierLeaves := s.view.Rounds != nil && own.published.Trust == ""
	if usesEarlierLeaves {
		standing.Runs.CA = rollout.Span{}
	}
	if own.verdict == rollout.Attention {
		standing.Attention = report.CleanReason(own.next, reporter.Passwords(s.stored)...)
		standing.Read = s.view.StoredSerials()
	}
	if expiry := report.FirstExpiry(status.Certificates); !expiry.IsZero() {
		standing.LeafExpiry = expiry.Unix()
	}
	own.published.Standing = standing
}

// doubtsAttention reports whether a server has only just called for attention. It
// must look again soon, so that a call which was mistaken ends before it is reported.
func (s *step) doubtsAttention(own ownState) bool {
	if own.verdict != rollout.Attention || s.facts.IsAgent {
		s.attentionSince = time.Time{}
		return false
	}
	if s.attentionSince.IsZero() {
		s.attentionSince = s.view.Now
	}
	return s.view.Now.Sub(s.attentionSince) < reporter.Doubt
}

// offerSight has the observation's Apply write the report, if that is this server's to do.
func (s *step) offerSight(observation *loop.Observation, own ownState) {
	if s.Reporter == nil || s.facts.IsAgent {
		return
	}
	offer := reporter.Offer{Sight: s.sight(observation.Report, own)}
	if s.view.Cluster != nil {
		offer.Duty = kube.ReportDuty{API: s.api, Name: s.facts.Name, Now: s.Now}
	}
	s.Reporter.Attach(observation, offer)
}

func (s *step) sight(status report.Node, own ownState) report.Sight {
	sight := reporter.NewSight(s.facts.Name, s.view.Now, s.stored, status)
	if rounds := s.view.Rounds; rounds != nil && rounds.Desired != nil && rounds.Desired.AgentToken == 0 {
		delete(sight.Records, report.AgentToken) // the cluster does without one
	}
	sight.Blind = s.view.Cluster == nil
	sight.Busy = own.verdict >= rollout.Working || s.othersWait() || len(s.wave.Seats) > 0
	sight.RetiredCAsLinger = s.oldCAsStillTrusted()
	if own.verdict != rollout.Settled {
		sight.Next = own.next
	}

	if round := s.lock.Round; round != nil && round.FailedOn != "" {
		sight.AddTrouble(round.FailedOn, "the rotation has stopped: "+round.Failure, reporter.Doubt)
	}
	for _, agent := range s.census.Stuck[:min(maxListed, len(s.census.Stuck))] {
		sight.AddTrouble(agent.Name, agent.Reason, 0)
	}
	s.addSelf(&sight, own)
	s.addPeers(&sight, own)
	s.addAgents(&sight, status.Agents)
	return sight
}

func (s *step) addSelf(sight *report.Sight, own ownState) {
	self := report.Member{Name: s.facts.Name, Down: s.view.Health != rollout.Ready, SupportsIncidents: true}
	switch {
	case self.Down:
		self.Note = "it is not ready: " + s.view.UnhealthyReason
		reason := self.Note
		if own.verdict == rollout.Attention {
			reason = own.next
		}
		sight.AddTrouble(self.Name, reason, s.view.Timeout)
	case own.verdict == rollout.Attention:
		sight.AddTrouble(self.Name, own.next, reporter.Doubt)
	}
	if own.published != nil {
		self.Holdings = holdingsOf(*own.published, own.published.Standing.Runs)
		self.Note = own.published.Unserved
	}
	sight.Servers = append(sight.Servers, self)
}

func (s *step) addPeers(sight *report.Sight, own ownState) {
	if sight.Blind {
		return
	}
	down, behind := s.view.LaggingServers()
	reasons := map[string]string{}
	for _, laggard := range slices.Concat(down, behind) {
		reasons[laggard.Name] = laggard.Reason
	}
	for _, peer := range s.view.Cluster.Peers {
		server := report.Member{Name: peer.Name, Down: peer.UnhealthyReason != "", Note: reasons[peer.Name]}
		published := cmp.Or(peer.Report, &rollout.Report{})
		standing := published.Standing
		server.SupportsIncidents = standing.Incidents
		switch {
		case server.Down:
			sight.AddTrouble(peer.Name, server.Note, s.view.Timeout)
		case standing.Runs.Known:
			// It differs from this server also when it is the one that is ahead.
			server.Note = published.Unserved
			server.Holdings = holdingsOf(*published, standing.Runs)
		case own.published != nil && runsTheSame(*published, *own.published):
			server.Holdings = holdingsOf(*published, own.published.Standing.Runs)
		default:
			server.Holdings = holdingsOf(*published, rollout.Generations{})
		}
		if reason := standing.AttentionFor(s.view.StoredSerials()); reason != "" && !server.Down {
			sight.AddTrouble(peer.Name, reason, reporter.Doubt)
		}
		if standing.LeafExpiry != 0 {
			sight.LeafExpiry = report.Earliest(sight.LeafExpiry, time.Unix(standing.LeafExpiry, 0))
		}
		sight.Servers = append(sight.Servers, server)
	}
}

// runsTheSame compares two servers' CAs and service keys by their digests, which is
// all that the first release publishes.
func runsTheSame(a, b rollout.Report) bool {
	return a.Running.KeysDigest == b.Running.KeysDigest && a.Trust == b.Trust && a.Holds == b.Holds
}

// holdingsOf leaves out what a server is not known to serve.
func holdingsOf(published rollout.Report, runs rollout.Generations) map[report.Subject]report.Holding {
	holdings := map[report.Subject]report.Holding{}
	if published.Running != (rollout.State{}) {
		holdings[report.ServerToken] = report.TokenHolding(published.Running.ServerToken)
		holdings[report.AgentToken] = report.TokenHolding(published.Running.AgentToken)
	}
	if runs.Known && published.Unserved == "" {
		holdings[report.ClusterCA] = holdingOf(runs.CA)
		holdings[report.ServiceKeys] = holdingOf(runs.ServiceKeys)
	}
	return holdings
}

func holdingOf(span rollout.Span) report.Holding {
	return report.Holding{Seen: true, Generation: span.Signs, OldestTrusted: span.TrustsFrom}
}

// addAgents takes nil from a server that sees no cluster.
func (s *step) addAgents(sight *report.Sight, agents *report.Agents) {
	if agents == nil {
		return
	}
	holdings := map[report.Subject][]report.Holding{}
	for trust := range s.census.Trusts {
		holdings[report.ClusterCA] = append(holdings[report.ClusterCA], s.agentsCA(trust))
	}
	keepUsingToken := s.fleet.Goal.Stored.AgentToken > 0
	if keepUsingToken && len(s.census.Trusts) > 0 {
		lowest := s.census.LowestAgentToken
		holdings[report.AgentToken] = []report.Holding{{Seen: lowest > 0, Generation: lowest}}
	}
	sight.Agents = report.AgentCensus{Counts: agents.Counts, Laggards: agents.Laggards, Holdings: holdings}
	sight.LeafExpiry = report.Earliest(sight.LeafExpiry, agents.LeafExpiry)
}

// agentsCA places the digest that an agent publishes of its CAs.
func (s *step) agentsCA(trust string) report.Holding {
	switch trust {
	case "":
		return report.Holding{}
	case s.fleet.Goal.Stored.Trust:
		return report.Holding{Seen: true, Generation: s.stored.Trust.Generation, OldestTrusted: s.stored.Trust.RetireBefore}
	case s.fleet.Goal.Served.Trust:
		return holdingOf(s.findings.Runs.CA)
	}
	return report.Holding{Seen: true}
}
