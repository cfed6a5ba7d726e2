package k3snode

import (
	"context"
	"errors"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// asAgent returns an agent's token. Where the servers differ it is that of the
// newest, which the others are about to follow.
func (j joiner) asAgent(ctx context.Context) (joinSettings, error) {
	roots, err := j.roots(ctx)
	if err != nil {
		return joinSettings{}, err
	}
	passwords := candidates(j.stored.AgentToken)
	if j.withholdCurrent {
		passwords = slices.DeleteFunc(passwords, j.stored.AgentToken.Current().Equal)
	}
	newest, err := queryAsAgent(ctx, j.config, j.url, j.url, roots, passwords)
	if errors.Is(err, supervisor.ErrRefused) && j.stored.AgentToken.Pending {
		return joinSettings{}, errors.New("the cluster was imported without a separate agent token, and `k3spki sync` on the servers has not introduced the stored one yet")
	}
	if err != nil {
		return joinSettings{}, err
	}
	servers := newest.servers
	// An address that is one server's own leads to no other.
	if !slices.Contains(servers, j.url) {
		for _, url := range servers {
			other, err := queryAsAgent(ctx, j.config, j.url, url, roots, passwords)
			if err == nil && j.progress(other) > j.progress(newest) {
				newest = other
			}
		}
	}
	hash, err := j.caHash(newest.serverCA)
	if err != nil {
		return joinSettings{}, err
	}
	token := identity.SecureToken(identity.KindAgentToken, hash, newest.password)
	return joinSettings{tokens: Tokens{Own: token}}, nil
}

// progress is higher for a server that is further on in the rotations.
func (j joiner) progress(server agentAnswers) int {
	progress := j.stored.AgentToken.GenerationOf(server.password)
	// The stored bundle stands in for an answer that holds no certificate.
	if certs, err := pki.ParseCertificates(server.serverCA + j.stored.Trust.Bundle()); err == nil {
		progress += j.stored.Trust.GenerationOf(certs[0])
	}
	return progress
}
