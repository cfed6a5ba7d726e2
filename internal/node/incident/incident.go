// Package incident reads from the stored records what a leak asks of a node:
// whether it must hurry, and which of the four writes have yet to land.
package incident

import (
	"crypto"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// Stored is the records that a node reads. Those that its role lacks are nil.
type Stored struct {
	Trust       *identity.Trust
	ServiceKeys *identity.ServiceKeys
	ServerToken *identity.Token
	AgentToken  *identity.Token
}

// Held is what a node uses or trusts.
type Held struct {
	CAs         []*x509.Certificate
	ServiceKeys []crypto.PublicKey
	// ServerToken and AgentToken are generations, or nil where the node has no such token.
	ServerToken, AgentToken *int
}

// HasLeaked reports whether any of held is older than an incident. Until that
// is gone, the node waits for no window, grace period or workload.
func (s Stored) HasLeaked(held Held) bool {
	return slices.ContainsFunc(held.CAs, s.isLeakedCA) ||
		slices.ContainsFunc(held.ServiceKeys, s.isLeakedKey) ||
		isLeakedToken(s.ServerToken, held.ServerToken) ||
		isLeakedToken(s.AgentToken, held.AgentToken)
}

// isLeakedCA knows signing CAs only, which stay in a bundle as long as their root does.
func (s Stored) isLeakedCA(cert *x509.Certificate) bool {
	if s.Trust == nil {
		return false
	}
	generation := s.Trust.GenerationOf(cert)
	return 0 < generation && generation < s.Trust.IncidentGeneration
}

// isLeakedKey goes by the latest retirement, because a retired key has no generation.
func (s Stored) isLeakedKey(key crypto.PublicKey) bool {
	keys := s.ServiceKeys
	if keys == nil || keys.RetireBefore != keys.IncidentGeneration {
		return false
	}
	return keys.GenerationOf(key) == 0
}

func isLeakedToken(stored *identity.Token, held *int) bool {
	if stored == nil || held == nil || stored.IncidentGeneration == 0 {
		return false
	}
	return *held < stored.IncidentGeneration
}

// headers is empty except on a server, which reads all four records.
func (s Stored) headers() []identity.Header {
	if s.Trust == nil || s.ServiceKeys == nil || s.ServerToken == nil || s.AgentToken == nil {
		return nil
	}
	return []identity.Header{s.ServerToken.Header, s.AgentToken.Header, s.Trust.Header, s.ServiceKeys.Header}
}

// Blocker says why a server must take nothing new but a server token, or is empty.
// Whoever has the old server token can download the rest: see serveBootstrap in
// k3s-io/k3s, pkg/cluster/bootstrap.go.
func (s Stored) Blocker() string {
	for _, header := range s.headers() {
		if s.ServerToken.IsNewLabel(header.Incident) {
			return fmt.Sprintf("the old server token could download what incident %q has made; set the same label on %s",
				header.Incident, resourceOf(s.ServerToken.Header))
		}
	}
	return ""
}

// Missing names the resources that lack the label of the latest incident, or is empty.
func (s Stored) Missing() string {
	headers := s.headers()
	if len(headers) == 0 {
		return ""
	}
	latest := slices.MaxFunc(headers, func(a, b identity.Header) int { return a.IncidentAt.Compare(b.IncidentAt) })
	var lacking []string
	for _, header := range headers {
		if header.IsNewLabel(latest.Incident) {
			lacking = append(lacking, resourceOf(header))
		}
	}
	if len(lacking) == 0 {
		return ""
	}
	return fmt.Sprintf("incident %q is incomplete, and what leaked still works; apply the same label on %s", latest.Incident, strings.Join(lacking, ", "))
}

func resourceOf(header identity.Header) string {
	return "k3spki_" + string(report.SubjectOf(header.Kind))
}
