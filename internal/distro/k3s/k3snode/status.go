package k3snode

import (
	"strconv"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

func generation(g int) string {
	if g < 1 {
		return "other"
	}
	return strconv.Itoa(g)
}

// describeCA returns the generation of a server CA file, as a number and in words.
func (m observation) describeCA(bundle string) (int, string) {
	certs, err := pki.ParseCertificates(bundle)
	if err != nil {
		return 0, ""
	}
	trust := m.stored.Trust
	g := trust.GenerationOf(certs[0])
	if stored, _ := pki.ParseCertificates(trust.Bundle()); g == trust.Generation && len(certs) > len(stored) {
		return g - 1, generation(g) + " + retired"
	}
	return g, generation(g)
}

func (m observation) describeServiceKey(file pki.Secret) (int, string) {
	signer, err := pki.ParseKey(file)
	if err != nil {
		return 0, ""
	}
	keys := m.stored.ServiceKeys
	g := keys.GenerationOf(signer.Public())
	held, _ := pki.ParsePublicKeys(file.Reveal())
	if stored, _ := keys.Trusted(); g == keys.Generation && len(held) > len(stored) {
		return g - 1, generation(g) + " + retired"
	}
	return g, generation(g)
}

func (m observation) caItem(disk string) report.Item {
	g, text := m.describeCA(disk)
	return report.Item{Name: "ca", Stored: generation(m.stored.Trust.Generation), Disk: text, Lag: max(0, m.stored.Trust.Generation-g)}
}

func tokenItem(token *identity.Token, disk int) report.Item {
	return report.Item{Name: string(token.Kind), Stored: generation(token.Generation), Disk: generation(disk), Lag: token.Generation - max(0, disk)}
}

func (m *serverObservation) items(rounds *rollout.Rounds, answer live) []report.Item {
	have, s := setOf(m.disk), m.stored
	ca := m.caItem(have.Bundles[identity.PurposeServer])
	_, ca.Served = m.describeCA(answer.serverCA)
	for _, leaf := range m.view.Leaves {
		if leaf.Served && leaf.Superseded {
			ca.Served, ca.Lag = "listener of another CA", max(1, ca.Lag)
		}
	}
	g, text := m.describeServiceKey(have.ServiceKey)
	keys := report.Item{Name: "service-keys", Stored: generation(s.ServiceKeys.Generation), Disk: text, Lag: max(0, s.ServiceKeys.Generation-g)}
	server, agent := tokenItem(s.ServerToken, rounds.Disk.ServerToken), tokenItem(s.AgentToken, rounds.Disk.AgentToken)
	if !m.config.ServerHasRun(m.host.Disk) {
		// It has no passwords of its own yet, only the token files.
		server, agent = tokenItem(s.ServerToken, rounds.Configured.ServerToken), tokenItem(s.AgentToken, rounds.Configured.AgentToken)
	}
	if m.view.Health == rollout.Ready {
		keys.Served = keys.Disk // nothing but a start writes the file
		server.Served, server.Lag = generation(rounds.Running.ServerToken), s.ServerToken.Generation-rounds.Running.ServerToken
		agent.Served, agent.Lag = generation(rounds.Running.AgentToken), s.AgentToken.Generation-rounds.Running.AgentToken
	}
	if rounds.Datastore != nil {
		saved := setOf(answer.datastore)
		_, ca.Datastore = m.describeCA(saved.Bundles[identity.PurposeServer])
		_, keys.Datastore = m.describeServiceKey(saved.ServiceKey)
		server.Datastore, agent.Datastore = generation(rounds.Datastore.ServerToken), generation(rounds.Datastore.AgentToken)
	}
	return []report.Item{ca, keys, server, agent}
}
