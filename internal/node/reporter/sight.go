package reporter

import (
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// NewSight begins a sight with what a server of any distribution knows: its
// records, which may be nil, and its own status.
func NewSight(name string, now time.Time, stored *records.Records, status report.Node) report.Sight {
	sight := report.Sight{
		Cluster:    status.Cluster,
		Name:       name,
		At:         now,
		Records:    map[report.Subject]report.Stored{},
		Secrets:    Passwords(stored),
		LeafExpiry: report.FirstExpiry(status.Certificates),
		CAExpiry:   report.FirstExpiry(status.Authorities),
	}
	if stored == nil {
		return sight
	}
	if trust := stored.Trust; trust != nil {
		sight.Records[report.ClusterCA] = report.Stored{Header: trust.Header, RetireBefore: trust.RetireBefore}
	}
	if keys := stored.ServiceKeys; keys != nil {
		sight.Records[report.ServiceKeys] = report.Stored{Header: keys.Header, RetireBefore: keys.RetireBefore}
	}
	for _, token := range tokensOf(stored) {
		sight.Records[report.SubjectOf(token.Kind)] = report.Stored{Header: token.Header, Pending: token.Pending}
	}
	return sight
}

// Passwords returns those of both tokens, which no published text may hold. stored may be nil.
func Passwords(stored *records.Records) []pki.Secret {
	var passwords []pki.Secret
	for _, token := range tokensOf(stored) {
		for _, password := range token.Passwords {
			passwords = append(passwords, password.Text)
		}
	}
	return passwords
}

func tokensOf(stored *records.Records) []*identity.Token {
	if stored == nil || stored.ServerToken == nil || stored.AgentToken == nil {
		return nil
	}
	return []*identity.Token{stored.ServerToken, stored.AgentToken}
}
