package k3snode

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

var errServersDiffer = errors.New("the servers do not all have the same CA and tokens, so a rotation is under way")

// asServer returns a server's tokens. It fails while the servers differ or the
// datastore is ahead of them: a server that is let in with the old password
// fails later, as an etcd member. See tokenRotate in k3s-io/k3s,
// pkg/server/handlers/token.go.
func (j joiner) asServer(ctx context.Context) (joinSettings, error) {
	roots, err := j.roots(ctx)
	if err != nil {
		return joinSettings{}, err
	}
	first, err := j.queryPeer(ctx, j.url, roots)
	if err != nil {
		return joinSettings{}, err
	}
	client := supervisor.New(j.config.Program(), j.url, roots)
	defer client.Close()
	apis, err := client.APIServers(ctx, first.Agent)
	if err != nil {
		return joinSettings{}, err
	}
	if err := j.checkPeersAgree(ctx, apis, roots, first); err != nil {
		return joinSettings{}, err
	}
	round := j.readRound(ctx, apis, roots, first)
	if round != nil && j.outdatesPasswords(*round, first.Passwords) {
		return joinSettings{}, fmt.Errorf("a round to %s is under way", round.Summary)
	}

	hash, err := j.caHash(first.serverCA)
	if err != nil {
		return joinSettings{}, err
	}
	tokens := Tokens{Own: identity.SecureToken(identity.KindServerToken, hash, first.Server)}
	if !first.Agent.Equal(first.Server) {
		tokens.Agent = first.Agent
	}
	return joinSettings{tokens: tokens, bootstrap: first.datastore}, nil
}

// checkPeersAgree fails if a server at one of apis has another CA or password than first.
func (j joiner) checkPeersAgree(ctx context.Context, apis []string, roots *x509.CertPool, first serverAnswers) error {
	for _, api := range apis {
		other, err := j.queryPeer(ctx, "https://"+j.config.SupervisorOf(api), roots)
		if isUnknownAuthority(err) {
			return errServersDiffer
		}
		if _, unreachable := errors.AsType[*url.Error](err); unreachable {
			continue // a dead server must not keep out its own replacement
		}
		if err != nil {
			return err
		}
		samePasswords := other.Server.Equal(first.Server) && other.Agent.Equal(first.Agent)
		if !samePasswords || other.serverCA != first.serverCA {
			return errServersDiffer
		}
	}
	return nil
}

// queryPeer fails unless the server runs what the datastore holds. Where agents
// use the server's password, that is the Agent password of the result.
func (j joiner) queryPeer(ctx context.Context, address string, roots *x509.CertPool) (serverAnswers, error) {
	serverPasswords := candidates(j.stored.ServerToken)
	agentPasswords := slices.Concat(candidates(j.stored.AgentToken), serverPasswords)
	client := supervisor.New(j.config.Program(), address, roots)
	defer client.Close()
	answers, err := queryServer(ctx, client, serverPasswords, agentPasswords)
	if err != nil {
		return serverAnswers{}, err
	}
	if j.config.Get("datastore-endpoint") == "" {
		if err := answers.queryDatastore(ctx, client); err != nil {
			return serverAnswers{}, err
		}
	}
	if answers.Server.IsZero() || answers.Agent.IsZero() {
		return serverAnswers{}, fmt.Errorf("%s has a server or agent token that cluster %q never had: %w", address, j.stored.Trust.Cluster, supervisor.ErrRefused)
	}
	if answers.datastore != nil && !answers.matchDatastore() {
		return serverAnswers{}, fmt.Errorf("a rotation has been submitted, and %s has not restarted since", address)
	}
	return answers, nil
}

// matchDatastore reports whether the server runs with the datastore's passwords and server CA.
func (a *serverAnswers) matchDatastore() bool {
	saved := passwordsOf(a.datastore)
	if saved.Agent.IsZero() {
		saved.Agent = saved.Server
	}
	samePasswords := saved.Server.Equal(a.Server) && saved.Agent.Equal(a.Agent)
	sameCA := setOf(a.datastore).Bundles[identity.PurposeServer] == a.serverCA
	return samePasswords && sameCA
}

// outdatesPasswords reports whether the round may have replaced the running passwords in the datastore.
func (j joiner) outdatesPasswords(round rollout.Round, running k3s.Passwords) bool {
	// A round of a later release may do anything, but must not keep every new server out.
	if !round.Known() || round.Phase == rollout.Announced || round.Kind == rollout.CAsAndKeys {
		return false
	}
	otherServerToken := j.stored.ServerToken.GenerationOf(running.Server) != round.To.ServerToken
	olderAgentToken := j.stored.AgentToken.GenerationOf(running.Agent) < round.To.AgentToken
	return round.Phase == rollout.Submitting || otherServerToken || olderAgentToken
}

// readRound returns the open round, if it can be read. Between a token's rotation
// and the first restart, only the supervisor that took the call shows a sign of it.
func (j joiner) readRound(ctx context.Context, apis []string, roots *x509.CertPool, peer serverAnswers) *rollout.Round {
	cas := steps.Set{Bundles: j.stored.CA.Bundles, Keys: j.stored.CA.Keys}
	if peer.datastore != nil {
		cas = setOf(peer.datastore)
	}
	bundle := cas.Bundles[identity.PurposeClient] + j.stored.Trust.Retired[identity.PurposeClient]
	admin, err := issueAdministrator(bundle, cas.Keys[identity.PurposeClient])
	if err != nil {
		return nil
	}
	for _, api := range apis {
		if lock, err := kube.NewWith("https://"+api, roots, admin).ReadLock(ctx); err == nil {
			return lock.Round
		}
	}
	return nil
}

// issueAdministrator issues a certificate that lives for a minute. Its key never leaves this process.
func issueAdministrator(bundle string, caKey pki.Secret) (tls.Certificate, error) {
	ca, err := pki.ParseCA(bundle, caKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := pki.GenerateKey(pki.ECDSAP256)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := ca.Issue(pki.Leaf{
		CommonName:    "k3spki-install",
		Organizations: []string{"system:masters"},
		Usages:        []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		Validity:      time.Minute,
	}, key.Public(), time.Now())
	if err != nil {
		return tls.Certificate{}, err
	}
	pair := tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key}
	chain, _ := pki.ParseCertificates(bundle) // ParseCA has read it
	for _, cert := range chain {
		pair.Certificate = append(pair.Certificate, cert.Raw)
	}
	return pair, nil
}
