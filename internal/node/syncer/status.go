package syncer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// status returns how the node stands. Its problems count as well as the decision.
func (s *step) status(decision rollout.Decision) (rollout.Verdict, report.Node) {
	role := identity.RoleServer
	if s.facts.IsAgent {
		role = identity.RoleAgent
	}
	status := report.NewNode(s.facts.Name, s.facts.Distribution, role)
	status.Cluster = s.Source.Cluster()
	status.Next = decision.Reason
	status.Identity = append(status.Identity, s.findings.Items...)
	if decision.Warning != "" {
		status.Warnings = append(status.Warnings, decision.Warning)
	}
	s.describeLeaves(&status)
	s.describeCAs(&status)
	for _, peer := range s.servers.Peers {
		status.Servers = append(status.Servers, describePeer(peer))
	}

	verdict := Conclude(&status, decision.Verdict, s.problems)
	return verdict, status
}

func describePeer(peer rollout.Peer) report.Server {
	note := "does not run sync"
	if peer.Report != nil {
		note = peer.Report.Problem
	}
	return report.Server{Name: peer.Name, Healthy: peer.UnhealthyReason == "", Note: cmp.Or(peer.UnhealthyReason, note)}
}

func (s *step) describeLeaves(status *report.Node) {
	for _, leaf := range s.inventory.Leaves {
		entry := report.Describe(leaf.Path, leaf.Cert, leaf.RenewAt, s.view.Now)
		entry.Served = leaf.Served
		switch {
		case leaf.Watched && entry.State == "expired":
			s.problems = append(s.problems, fmt.Errorf("%s has expired, and is not one that a restart renews", leaf.Path))
		case leaf.Watched:
			entry.State = "renewed elsewhere"
		case leaf.Superseded && entry.State == "ok":
			entry.State = "earlier CA"
		}
		status.Certificates = append(status.Certificates, entry)
	}
}

func (s *step) describeCAs(status *report.Node) {
	for _, ca := range slices.Concat(s.inventory.Authorities, s.facts.EmbeddedCAs) {
		if problem := DescribeCA(status, ca.Path, ca.Bundle, s.view.Now); problem != nil {
			s.problems = append(s.problems, problem)
		}
	}
}
