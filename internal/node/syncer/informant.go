package syncer

import (
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
)

// informant returns how the node learns, until its next observation, that the store has changed.
func (s *step) informant() records.Informant {
	if s.facts.IsAgent {
		return s.findings.Question
	}
	server := records.Server{Name: s.facts.Name}
	if s.view.Cluster != nil {
		server.Duty = kube.StoreDuty{API: s.api, Name: s.facts.Name, Now: s.Now}
	}
	return server
}
