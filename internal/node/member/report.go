package member

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/status"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// report returns the node's standing, in which its troubles count too.
func (l *look) report(decision rollout.Decision, items []status.Item) (rollout.Verdict, status.Report) {
	report := status.Report{
		Node: l.facts.Name, Distribution: string(l.facts.Distribution), Role: string(identity.RoleServer),
		Cluster: l.Source.Cluster(), Next: decision.Reason,
		Identity: append([]status.Item{}, items...), Certificates: []status.Certificate{}, Authorities: []status.Certificate{},
	}
	if l.facts.Agent {
		report.Role = string(identity.RoleAgent)
	}
	if decision.Warning != "" {
		report.Warnings = append(report.Warnings, decision.Warning)
	}
	l.describeCertificates(&report)
	for _, peer := range l.roster.Peers {
		note := "does not run sync"
		if peer.Report != nil {
			note = peer.Report.Problem
		}
		report.Servers = append(report.Servers, status.Server{Name: peer.Name, Healthy: peer.Ailment == "", Note: cmp.Or(peer.Ailment, note)})
	}
	verdict, troubles := decision.Verdict, l.troubles
	if len(troubles) > 0 && verdict < rollout.Attention {
		verdict, report.Next, troubles = rollout.Attention, troubles[0].Error(), troubles[1:]
	}
	for _, trouble := range troubles {
		report.Warnings = append(report.Warnings, trouble.Error())
	}
	report.State = verdict.String()
	return verdict, report
}

func (l *look) describeCertificates(report *status.Report) {
	now := l.view.Now
	for _, leaf := range l.found.Leaves {
		entry := status.Describe(leaf.Path, leaf.Cert, leaf.RenewAt, now)
		switch entry.Served = leaf.Served; {
		case leaf.Watched && entry.State == "expired":
			l.troubles = append(l.troubles, fmt.Errorf("%s has expired, and is not one that a restart renews", leaf.Path))
		case leaf.Watched:
			entry.State = "renewed elsewhere"
		case leaf.Superseded && entry.State == "ok":
			entry.State = "earlier CA"
		}
		report.Certificates = append(report.Certificates, entry)
	}
	for _, ca := range l.found.Authorities {
		entry := status.Describe(ca.Path, ca.Bundle[0], time.Time{}, now)
		_, entry.NotAfter = pki.Window(pki.Chain(ca.Bundle))
		left, life := entry.NotAfter.Sub(now), entry.NotAfter.Sub(entry.NotBefore)
		// An expired CA cannot vouch for its successor, so the warning comes early.
		ending := fmt.Sprintf("the CA %s ends on %s, and no restart renews it; rotate the CAs before then", ca.Path, entry.NotAfter.UTC().Format(time.DateOnly))
		switch {
		case left < min(90*pki.Day, life/10):
			l.troubles = append(l.troubles, errors.New(ending))
		case left < min(pki.Year, life/5):
			report.Warnings = append(report.Warnings, ending)
		}
		report.Authorities = append(report.Authorities, entry)
	}
}
