package syncer

import (
	"errors"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/incident"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// observeIncident comes before all that depends on the policy, which an incident changes.
func (s *step) observeIncident() {
	if s.stored == nil {
		return
	}
	stored := incident.Stored{Trust: s.stored.Trust, ServiceKeys: s.stored.ServiceKeys, ServerToken: s.stored.ServerToken, AgentToken: s.stored.AgentToken}
	s.view.Incident = rollout.Incident{Open: stored.HasLeaked(s.held()), Blocker: stored.Blocker()}
	if token := s.stored.ServerToken; token != nil {
		s.view.Incident.ServerToken = token.IncidentGeneration
	}
	if s.view.Incident.Open {
		s.view.Policy = s.view.InIncident()
	}
	if missing := stored.Missing(); missing != "" {
		s.problems = append(s.problems, errors.New(missing))
		s.Source.Hasten() // The apply may still be writing.
	}
}

func (s *step) held() incident.Held {
	var held incident.Held
	for _, ca := range s.inventory.Authorities {
		held.CAs = append(held.CAs, ca.Bundle...)
	}
	if name := s.shown.serving.TrustedKeys; name != "" {
		// The check of the served keys reports a file that cannot be read.
		text, _ := s.Host.Read(name)
		held.ServiceKeys, _ = pki.ParsePublicKeys(text)
	}
	held.ServerToken, held.AgentToken = s.view.RunningTokens()
	return held
}
