package k3snode

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// ErrNoAnswer means that nothing at the join address could be reached.
var ErrNoAnswer = errors.New("no server answers")

// Joiner asks a running cluster what a new node needs, as the store may be
// ahead of it. No password is sent to a server that the store does not vouch for.
type Joiner struct {
	Config k3s.Config
	URL    string
	Stored records.Records
	Log    *slog.Logger
}

// JoinSettings is what a node joins with.
type JoinSettings struct {
	Tokens

	// Bootstrap has the cluster's shared files, if a server handed them out.
	Bootstrap supervisor.Files
}

// roots returns the certificates that vouch for the server at the join address.
func (j Joiner) roots(ctx context.Context) (*x509.CertPool, error) {
	trust := j.Stored.Trust
	current, _ := pki.ParseCertificates(trust.Bundle()) // verified when it was read
	retired, _ := pki.ParseCertificates(trust.Retired[identity.PurposeServer])
	ping := func(roots *x509.CertPool) error {
		client := supervisor.New(j.Config.Program(), j.URL, roots)
		defer client.Close()
		return client.Ping(ctx)
	}
	roots := pki.Pool(current...)
	err := ping(roots)
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted && retired != nil {
		roots = pki.Pool(slices.Concat(current, retired)...)
		if err = ping(roots); err == nil {
			j.Log.Warn("the cluster still runs a CA that the store has retired; joining it all the same, and `k3spki sync` on the servers walks it forward")
		}
	}
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	_, misnamed := errors.AsType[x509.HostnameError](err)
	switch {
	case err == nil:
		return roots, nil
	case untrusted:
		return nil, fmt.Errorf("%s is not vouched for by any CA of cluster %q; check the address, and that no balancer ends TLS in front of it", j.URL, trust.Cluster)
	case misnamed:
		return nil, fmt.Errorf("%w; add the name in the join address to the servers' tls-san", err)
	}
	return nil, fmt.Errorf("%w at %s: %w", ErrNoAnswer, j.URL, err)
}

// Answers reports whether a server of this cluster is at the join address.
func (j Joiner) Answers(ctx context.Context) (bool, error) {
	_, err := j.roots(ctx)
	if errors.Is(err, ErrNoAnswer) {
		return false, nil
	}
	return err == nil, err
}

// Agent returns an agent's token. Where servers differ it is that of the
// newest, which the others are about to follow.
func (j Joiner) Agent(ctx context.Context) (JoinSettings, error) {
	roots, err := j.roots(ctx)
	if err != nil {
		return JoinSettings{}, err
	}
	token := j.Stored.AgentToken
	best, err := askTerms(ctx, j.Config, j.URL, roots, candidates(token))
	if errors.Is(err, supervisor.ErrRefused) && token.Pending {
		return JoinSettings{}, errors.New("the cluster was imported without a separate agent token, and `k3spki sync` on the servers has not introduced the stored one yet")
	} else if err != nil {
		return JoinSettings{}, err
	}
	age := func(t terms) int {
		certs, _ := pki.ParseCertificates(t.serverCA + j.Stored.Trust.Bundle())
		return token.GenerationOf(t.password) + j.Stored.Trust.GenerationOf(certs[0])
	}
	// An address that is one server's own leads to no other.
	if servers := best.servers; !slices.Contains(servers, j.URL) {
		for _, address := range servers {
			if other, err := askTerms(ctx, j.Config, address, roots, candidates(token)); err == nil && age(other) > age(best) {
				best = other
			}
		}
	}
	hash, err := pki.CAHash(best.serverCA, time.Now())
	return JoinSettings{Tokens: Tokens{Own: identity.SecureToken(identity.KindAgentToken, hash, best.password)}}, err
}

// Server returns a server's tokens. It fails while the servers differ or the
// datastore is ahead of them: a server that is let in with the old password
// fails later, as an etcd member.
func (j Joiner) Server(ctx context.Context) (JoinSettings, error) {
	roots, err := j.roots(ctx)
	if err != nil {
		return JoinSettings{}, err
	}
	first, err := j.askServer(ctx, j.URL, roots)
	if err != nil {
		return JoinSettings{}, err
	}
	client := supervisor.New(j.Config.Program(), j.URL, roots)
	defer client.Close()
	apis, err := client.APIServers(ctx, first.Agent)
	if err != nil {
		return JoinSettings{}, err
	}
	for _, address := range apis {
		other, err := j.askServer(ctx, "https://"+j.Config.SupervisorOf(address), roots)
		// A dead server must not keep out its own replacement.
		if _, unreachable := errors.AsType[*url.Error](err); unreachable {
			continue
		} else if err != nil {
			return JoinSettings{}, err
		}
		if other.serverCA != first.serverCA || !other.Server.Equal(first.Server) || !other.Agent.Equal(first.Agent) {
			return JoinSettings{}, errors.New("the servers do not all have the same CA and tokens, so a rotation is under way")
		}
	}
	if r := j.round(ctx, apis, roots, first); r != nil && r.Phase != rollout.Announced && r.Kind != rollout.CAsAndKeys &&
		(r.Phase == rollout.Submitting || j.Stored.ServerToken.GenerationOf(first.Server) != r.To.ServerToken || j.Stored.AgentToken.GenerationOf(first.Agent) < r.To.AgentToken) {
		return JoinSettings{}, fmt.Errorf("a round to %s is under way", r.Summary)
	}
	hash, err := pki.CAHash(first.serverCA, time.Now())
	settings := JoinSettings{Tokens{Own: identity.SecureToken(identity.KindServerToken, hash, first.Server)}, first.datastore}
	if !first.Agent.Equal(first.Server) {
		settings.Agent = first.Agent
	}
	return settings, err
}

// askServer fails unless the server runs what the datastore holds. Its Agent is
// the server's password where agents use that.
func (j Joiner) askServer(ctx context.Context, address string, roots *x509.CertPool) (live, error) {
	servers := candidates(j.Stored.ServerToken)
	client := supervisor.New(j.Config.Program(), address, roots)
	defer client.Close()
	answer, err := ask(ctx, client, servers, append(candidates(j.Stored.AgentToken), servers...))
	if err == nil && j.Config.Get("datastore-endpoint") == "" {
		err = answer.askDatastore(ctx, client)
	}
	if err != nil {
		return live{}, err
	}
	if answer.Server.IsZero() || answer.Agent.IsZero() {
		return live{}, fmt.Errorf("%s has a server or agent token that cluster %q never had: %w", address, j.Stored.Trust.Cluster, supervisor.ErrRefused)
	}
	if saved := passwordsOf(answer.datastore); answer.datastore != nil && (!saved.Server.Equal(answer.Server) ||
		cmp.Or(saved.Agent.Reveal(), saved.Server.Reveal()) != answer.Agent.Reveal() || setOf(answer.datastore).Bundles[identity.PurposeServer] != answer.serverCA) {
		return live{}, fmt.Errorf("a rotation has been submitted, and %s has not restarted since", address)
	}
	return answer, nil
}

// round returns the open round, if it can be read. Between a token's rotation
// and the first restart, no supervisor but the one that took the call shows it.
func (j Joiner) round(ctx context.Context, apis []string, roots *x509.CertPool, from live) *rollout.Round {
	bundle, key := j.Stored.CA.Bundles[identity.PurposeClient], j.Stored.CA.Keys[identity.PurposeClient]
	if saved := setOf(from.datastore); from.datastore != nil {
		bundle, key = saved.Bundles[identity.PurposeClient], saved.Keys[identity.PurposeClient]
	}
	pair, err := administrator(bundle+j.Stored.Trust.Retired[identity.PurposeClient], key)
	if err != nil {
		return nil
	}
	for _, address := range apis {
		if lock, err := kube.NewWith("https://"+address, roots, pair).ReadLock(ctx); err == nil {
			return lock.Round
		}
	}
	return nil
}

// administrator issues a certificate that lives for a minute and never leaves this process.
func administrator(bundle string, key pki.Secret) (tls.Certificate, error) {
	ca, err := pki.ParseCA(bundle, key)
	if err != nil {
		return tls.Certificate{}, err
	}
	own, err := pki.GenerateKey(pki.ECDSAP256)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := ca.Issue(pki.Leaf{
		CommonName: "k3spki-install", Organizations: []string{"system:masters"},
		Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, Validity: time.Minute,
	}, own.Public(), time.Now())
	if err != nil {
		return tls.Certificate{}, err
	}
	pair := tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: own}
	chain, _ := pki.ParseCertificates(bundle) // ParseCA has read it
	for _, cert := range chain {
		pair.Certificate = append(pair.Certificate, cert.Raw)
	}
	return pair, nil
}
