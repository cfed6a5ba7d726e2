package k3snode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// observeAgent compares an agent's files with the store, and with what the servers accept.
func (o observation) observeAgent(ctx context.Context) (syncer.Findings, error) {
	serverCA, serverErr := o.host.ReadIfPresent(o.config.Agent("server-ca.crt"))
	clientCA, clientErr := o.host.ReadIfPresent(o.config.Agent("client-ca.crt"))
	tokens, tokensErr := ReadTokens(o.host, o.config)
	if err := cmp.Or(serverErr, clientErr, tokensErr); err != nil {
		return syncer.Findings{}, err
	}
	hash, _ := pki.CAHash(serverCA, o.view.Now) // there is none before it has joined
	agent := &rollout.Agent{
		Trust:      steps.Digest(serverCA, clientCA),
		CAHash:     hash,
		Configured: o.generationsOf(tokens),
	}
	o.view.Agent = agent
	findings := syncer.Findings{Agent: agent, Configure: o.writeTokens}
	roots := o.certificates(o.config.Agent("server-ca.crt"))
	if o.stored == nil {
		if o.view.NeedsAccepted() {
			agent.Accepted = o.anyServer(ctx, pki.Pool(roots...))
		}
		return findings, nil
	}

	storedTrust := steps.Set{Bundles: o.stored.Trust.Bundles}.Trust()
	agent.Desired = &rollout.AgentDesired{AgentToken: o.stored.AgentToken.Generation, OtherCAs: storedTrust != agent.Trust}
	if o.view.NeedsAccepted() {
		agent.Accepted = o.acceptedByAll(ctx, o.agentCredentials(serverCA))
	}
	findings.Question = o.question(serverCA)
	findings.Items = []report.Item{o.caItem(serverCA), tokenItem(o.stored.AgentToken, agent.Configured.AgentToken)}
	return findings, nil
}

// acceptedByAll returns the CAs and the agent token that the servers agree on. It
// queries them directly, as an agent has no right to read their Leases.
func (o observation) acceptedByAll(ctx context.Context, credentials agentCredentials) *rollout.Accepted {
	first, err := o.queryFirstServer(ctx, credentials)
	if err != nil {
		return queryFailed(err)
	}
	hash, _ := pki.CAHash(first.serverCA, time.Now()) // it came from a verified server
	accepted := &rollout.Accepted{
		Tokens: rollout.TokenFiles{AgentToken: o.stored.AgentToken.GenerationOf(first.password), CAHash: hash},
		Trust:  steps.Digest(first.serverCA, first.clientCA),
	}
	if o.needsNoChange(accepted) {
		return accepted // whatever the other servers say, there is nothing to follow yet
	}
	credentials.passwords = append([]pki.Secret{first.password}, credentials.passwords...)
	for _, url := range first.servers {
		other, err := credentials.query(ctx, o.config, url)
		if err != nil {
			return queryFailed(err)
		}
		if !other.agreesWith(first) {
			return &rollout.Accepted{NotYet: fmt.Sprintf("the %d servers do not all have the same CAs and agent token yet", len(first.servers))}
		}
	}
	roots := credentials.rootsFor(first.password)
	err = o.checkAnyReady(ctx, slices.Concat(first.servers, o.serverURLs()), roots, first.password)
	if err != nil {
		return noServerReady(err)
	}
	return accepted
}

// needsNoChange reports whether the agent has what is accepted, and no other cause to restart.
func (o observation) needsNoChange(accepted *rollout.Accepted) bool {
	agent := o.view.Agent
	matches := accepted.Trust == agent.Trust && accepted.Tokens == agent.Configured
	leafDue := slices.ContainsFunc(o.view.Leaves, func(leaf rollout.Leaf) bool {
		return leaf.Superseded || !o.view.Now.Before(leaf.RenewAt)
	})
	return matches && !leafDue && o.view.Memory.Outdated == nil
}

func queryFailed(err error) *rollout.Accepted {
	return &rollout.Accepted{
		NotYet:  "the servers cannot all be asked: " + err.Error(),
		Refused: errors.Is(err, supervisor.ErrRefused),
	}
}
