package etcdnode

import (
	"context"
	"crypto/x509"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/reporter"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// This file is what a host sees of all members, for the cluster's report. Members
// publish nothing, so it goes by their handshakes, and they do not agree on a writer.

func (s *step) sight(ctx context.Context, observation loop.Observation) report.Sight {
	all := s.view.allClusters()
	sight := reporter.NewSight(s.node.Name, s.node.Now, &s.node.Stored, observation.Report)
	if all.Own != nil {
		sight.Name = all.Own.Name
	}
	sight.Blind = all.Own == nil || all.ReadError != nil
	sight.Unseen = "etcd's clients are not counted"
	sight.Busy = observation.Verdict >= rollout.Working || all.Lock.Holder != ""
	if observation.Verdict != rollout.Settled {
		sight.Next = observation.Report.Next
	}
	if observation.Verdict == rollout.Attention {
		sight.AddTrouble(sight.Name, observation.Report.Next, reporter.Doubt)
	}
	for _, member := range all.members() {
		server := report.Member{Name: member.Name, Down: !member.healthy()}
		if member.up() && s.node.Stored.Trust != nil {
			server.Holdings = map[report.Subject]report.Holding{report.ClusterCA: s.holding(ctx, member)}
			sight.LeafExpiry = report.Earliest(sight.LeafExpiry, member.Chain[0].NotAfter)
		}
		if server.Down {
			server.Note = "it is not healthy: " + member.UnhealthyReason.Error()
			sight.AddTrouble(member.Name, server.Note, s.view.Timeout)
		}
		sight.Servers = append(sight.Servers, server)
	}
	if all.ReadError != nil {
		sight.AddTrouble(sight.Name, "it cannot list the members: "+all.ReadError.Error(), s.view.Timeout)
	}
	return sight
}

// holding counts a generation once the member both serves and trusts it.
func (s *step) holding(ctx context.Context, member Member) report.Holding {
	if !member.checksClients() && len(member.peerURLs) > 0 {
		peer, _ := s.client.Handshake(ctx, member.peerURLs[0])
		if peer.Chain == nil && member.usesPeerTLS() {
			return report.Holding{}
		}
		member.Trusts = peer.Trusts
	}
	serves := s.node.newestGeneration(func(ca *x509.Certificate) bool { return pki.Issued(ca, member.Chain[0]) })
	holding := report.Holding{Seen: true, Generation: serves}
	if member.checksClients() {
		trusts := s.node.newestGeneration(func(ca *x509.Certificate) bool { return member.hasLoaded(ca.RawSubject) })
		holding.Generation = min(serves, trusts)
	}
	isRetired := func(subject []byte) bool {
		return !slices.ContainsFunc(s.view.Store, func(ca *x509.Certificate) bool { return slices.Equal(ca.RawSubject, subject) })
	}
	retireBefore := s.node.Stored.Trust.RetireBefore
	if holding.Generation >= retireBefore && !slices.ContainsFunc(member.Trusts, isRetired) {
		holding.OldestTrusted = retireBefore
	}
	return holding
}
