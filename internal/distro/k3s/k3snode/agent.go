package k3snode

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

func (m observation) observeAgent(ctx context.Context) (syncer.Findings, error) {
	serverCA, serverErr := m.host.ReadIfPresent(m.config.Agent("server-ca.crt"))
	clientCA, clientErr := m.host.ReadIfPresent(m.config.Agent("client-ca.crt"))
	configured, _, configErr := m.configured()
	if err := cmp.Or(serverErr, clientErr, configErr); err != nil {
		return syncer.Findings{}, err
	}
	hash, _ := pki.CAHash(serverCA, m.view.Now) // there is none before it has joined
	agent := &rollout.Agent{Trust: steps.Digest(serverCA, clientCA), CAHash: hash, Configured: configured}
	m.view.Agent = agent
	findings := syncer.Findings{Agent: agent, Configure: m.configure}
	roots := m.certificates(m.config.Agent("server-ca.crt"))
	if m.stored == nil {
		if m.view.NeedsAccepted() {
			agent.Accepted = m.anyServer(ctx, pki.Pool(roots...))
		}
		return findings, nil
	}

	storedTrust := steps.Set{Bundles: m.stored.Trust.Bundles}.Trust()
	agent.Desired = &rollout.AgentDesired{AgentToken: m.stored.AgentToken.Generation, OtherCAs: storedTrust != agent.Trust}
	if m.view.NeedsAccepted() {
		storedRoots, _ := pki.ParseCertificates(m.stored.Trust.Bundle()) // verified when it was read
		own := identity.TokenPassword(m.effectiveToken())
		agent.Accepted = m.accepted(ctx, pki.Pool(slices.Concat(roots, storedRoots)...), candidates(m.stored.AgentToken, own))
	}
	findings.Items = []report.Item{m.caItem(serverCA), tokenItem(m.stored.AgentToken, configured.AgentToken)}
	return findings, nil
}

// effectiveToken returns the token that the node would start with, ours or the operator's.
func (m *Machine) effectiveToken() pki.Secret {
	if file := m.config.Get("token-file"); file != "" {
		text, _ := m.host.Read(file) // it is only a candidate
		return pki.NewSecret(text)
	}
	return pki.NewSecret(m.config.Get("token"))
}

// entries returns the URLs through which the agent reaches the servers. The
// one that it joined through may be long gone.
func (m *Machine) entries() []string {
	var urls []string
	if url, err := distro.ParseServerURL(m.config.Get("server")); err == nil {
		urls = append(urls, url)
	}
	var balancer struct{ ServerAddresses []string }
	text, _ := m.host.Read(m.config.Agent("etc/" + m.config.Program() + "-agent-load-balancer.json"))
	_ = json.Unmarshal([]byte(text), &balancer) // it is only a hint
	for _, address := range balancer.ServerAddresses {
		urls = append(urls, "https://"+address)
	}
	return urls
}

var errNoServer = errors.New("no server is configured")

// anyServer is the offer to an agent without a store, which only needs to know
// that its restart will find a server.
func (m *Machine) anyServer(ctx context.Context, roots *x509.CertPool) *rollout.Accepted {
	err := errNoServer
	for _, url := range m.entries() {
		client := supervisor.New(m.config.Program(), url, roots)
		err = client.Ping(ctx)
		if client.Close(); err == nil {
			return &rollout.Accepted{}
		}
	}
	return &rollout.Accepted{NotYet: "no server answers: " + err.Error()}
}

// terms is what one server offers an agent.
type terms struct {
	password           pki.Secret
	serverCA, clientCA string
	// servers has the supervisors' URLs of all servers that are up.
	servers []string
}

func (t terms) same(other terms) bool {
	return t.password.Equal(other.password) && t.serverCA == other.serverCA && t.clientCA == other.clientCA
}

// askTerms keeps to one connection, so that one server answers even behind a balancer.
func askTerms(ctx context.Context, config k3s.Config, url string, roots *x509.CertPool, passwords []pki.Secret) (t terms, err error) {
	client := supervisor.New(config.Program(), url, roots)
	defer client.Close()
	if t.serverCA, err = client.ServerCA(ctx); err != nil {
		return t, err
	}
	if t.password, err = client.Accepted(ctx, supervisor.Agent, passwords); err != nil {
		return t, err
	}
	if t.clientCA, err = client.ClientCA(ctx, t.password); err != nil {
		return t, err
	}
	addresses, err := client.APIServers(ctx, t.password)
	for _, address := range addresses {
		t.servers = append(t.servers, "https://"+config.SupervisorOf(address))
	}
	return t, err
}

// accepted asks every server. An agent has no right to read what they publish, and
// their answers are the better evidence anyway.
func (m observation) accepted(ctx context.Context, roots *x509.CertPool, passwords []pki.Secret) *rollout.Accepted {
	doubt := func(err error) *rollout.Accepted {
		return &rollout.Accepted{NotYet: "the servers cannot all be asked: " + err.Error(), Refused: errors.Is(err, supervisor.ErrRefused)}
	}
	first, err := terms{}, errNoServer
	for _, url := range m.entries() {
		if first, err = askTerms(ctx, m.config, url, roots, passwords); err == nil || errors.Is(err, supervisor.ErrRefused) {
			break
		}
	}
	if err != nil {
		return doubt(err)
	}
	hash, _ := pki.CAHash(first.serverCA, time.Now()) // the handshake has vouched for the server
	offer := &rollout.Accepted{
		Tokens: rollout.TokenFiles{AgentToken: m.stored.AgentToken.GenerationOf(first.password), CAHash: hash},
		Trust:  steps.Digest(first.serverCA, first.clientCA),
	}
	due := slices.ContainsFunc(m.view.Leaves, func(leaf rollout.Leaf) bool { return leaf.Superseded || !m.view.Now.Before(leaf.RenewAt) })
	if offer.Trust == m.view.Agent.Trust && offer.Tokens == m.view.Agent.Configured && !due && m.view.Memory.Outdated == nil {
		return offer // whatever the others say, there is nothing to follow yet
	}
	for _, url := range first.servers {
		switch other, err := askTerms(ctx, m.config, url, roots, append([]pki.Secret{first.password}, passwords...)); {
		case err != nil:
			return doubt(err)
		case !other.same(first):
			return &rollout.Accepted{NotYet: fmt.Sprintf("the %d servers do not all have the same CAs and agent token yet", len(first.servers))}
		}
	}
	return offer
}
