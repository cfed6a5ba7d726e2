package k3snode

import (
	"slices"
	"strconv"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// generationText is a generation as status prints it. "other" is one that is not in the store.
func generationText(generation int) string {
	if generation < 1 {
		return "other"
	}
	return strconv.Itoa(generation)
}

// describeCA returns the generation of a server CA file, as a number and as text.
// A file that still has retired certificates counts as one generation behind.
func (o observation) describeCA(bundle string) (int, string) {
	certs, err := pki.ParseCertificates(bundle)
	if err != nil {
		return 0, ""
	}
	trust := o.stored.Trust
	generation := trust.GenerationOf(certs[0])
	stored, _ := pki.ParseCertificates(trust.Bundle()) // verified when it was read
	if generation == trust.Generation && len(certs) > len(stored) {
		return generation - 1, generationText(generation) + " + retired"
	}
	return generation, generationText(generation)
}

// describeServiceKey is describeCA for a service.key file.
func (o observation) describeServiceKey(file pki.Secret) (int, string) {
	signer, err := pki.ParseKey(file)
	if err != nil {
		return 0, ""
	}
	keys := o.stored.ServiceKeys
	generation := keys.GenerationOf(signer.Public())
	inFile, _ := pki.ParsePublicKeys(file.Reveal())
	stored, _ := keys.Trusted()
	if generation == keys.Generation && len(inFile) > len(stored) {
		return generation - 1, generationText(generation) + " + retired"
	}
	return generation, generationText(generation)
}

func (o observation) caItem(onDisk string) report.Item {
	stored := o.stored.Trust.Generation
	generation, text := o.describeCA(onDisk)
	return report.Item{Name: "ca", Stored: generationText(stored), Disk: text, Lag: max(0, stored-generation)}
}

func (o observation) serviceKeysItem(onDisk pki.Secret) report.Item {
	stored := o.stored.ServiceKeys.Generation
	generation, text := o.describeServiceKey(onDisk)
	return report.Item{Name: "service-keys", Stored: generationText(stored), Disk: text, Lag: max(0, stored-generation)}
}

func tokenItem(token *identity.Token, onDisk int) report.Item {
	return report.Item{
		Name:   string(token.Kind),
		Stored: generationText(token.Generation),
		Disk:   generationText(onDisk),
		Lag:    token.Generation - max(0, onDisk),
	}
}

// items returns a server's rows in the output of status.
func (o *serverObservation) items(rounds *rollout.Rounds, answers serverAnswers) []report.Item {
	stored := o.stored
	onDisk := setOf(o.disk)
	ca := o.caItem(onDisk.Bundles[identity.PurposeServer])
	_, ca.Served = o.describeCA(answers.serverCA)
	if slices.ContainsFunc(o.view.Leaves, func(leaf rollout.Leaf) bool { return leaf.Served && leaf.Superseded }) {
		ca.Served = "listener of another CA"
		ca.Lag = max(1, ca.Lag)
	}
	keys := o.serviceKeysItem(onDisk.ServiceKey)
	server := tokenItem(stored.ServerToken, rounds.Disk.ServerToken)
	agent := tokenItem(stored.AgentToken, rounds.Disk.AgentToken)
	if !o.config.ServerHasRun(o.host.Disk) {
		// It has no passwords of its own yet, only the token files.
		server = tokenItem(stored.ServerToken, rounds.Configured.ServerToken)
		agent = tokenItem(stored.AgentToken, rounds.Configured.AgentToken)
	}
	if o.view.Health == rollout.Ready {
		server.Served = generationText(rounds.Running.ServerToken)
		server.Lag = stored.ServerToken.Generation - rounds.Running.ServerToken
		agent.Served = generationText(rounds.Running.AgentToken)
		agent.Lag = stored.AgentToken.Generation - rounds.Running.AgentToken
	}
	if rounds.Datastore != nil {
		saved := setOf(answers.datastore)
		_, ca.Datastore = o.describeCA(saved.Bundles[identity.PurposeServer])
		_, keys.Datastore = o.describeServiceKey(saved.ServiceKey)
		server.Datastore = generationText(rounds.Datastore.ServerToken)
		agent.Datastore = generationText(rounds.Datastore.AgentToken)
	}
	return []report.Item{ca, keys, server, agent}
}
