package k3snode

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// chooseTokens decides which passwords and which CA hash to configure, where no
// server has told the node.
func (i installer) chooseTokens(ctx context.Context, config k3s.Config, stored records.Records) (Tokens, error) {
	tokens, err := i.defaultTokens(ctx, config, stored)
	if err != nil || i.TokenGeneration == 0 {
		return tokens, err
	}
	if !i.IsServer() {
		return Tokens{}, errors.New("--token-generation picks a server password, which an agent never gets; leave it out")
	}
	if !i.Host.Exists(config.Server("token")) {
		// See run in k3s-io/k3s, pkg/cli/server/server.go.
		i.Log.Info("on a new server, --cluster-reset does not count a token file as a token; also set this variable to the file's content",
			"variable", strings.ToUpper(config.Program())+"_TOKEN", "file", config.TokenFile())
	}
	// With no hash in it, the token suits whichever CAs the snapshot brings back.
	tokens.Own, err = stored.ServerToken.At(i.TokenGeneration)
	return tokens, err
}

// defaultTokens lets a node that has run keep its own, since the store may be ahead of the cluster.
func (i installer) defaultTokens(ctx context.Context, config k3s.Config, stored records.Records) (Tokens, error) {
	switch {
	case i.hasRun(config.Layout) && i.hasOwnTokens(config):
		return i.repairedTokens(ctx, config, stored)
	case !i.IsServer():
		return i.agentTokens(ctx, config, stored)
	case config.ServerHasRun(i.Host.Disk):
		return i.tokensInUse(config.Layout, stored)
	}
	return i.newServerTokens(config, stored)
}

// storedTokens returns a server's tokens with the store's newest passwords.
func storedTokens(stored records.Records) (Tokens, error) {
	if stored.AgentToken.Current().Equal(stored.ServerToken.Current()) {
		return Tokens{}, identity.ErrSameTokens
	}
	tokens := Tokens{Own: stored.ServerToken.Secure(stored.Trust.CAHash)}
	if !stored.AgentToken.Pending {
		tokens.Agent = stored.AgentToken.Current()
	}
	return tokens, nil
}

// newServerTokens returns the newest passwords. Each time an external datastore
// refuses the server password, the next start gets the one a generation older,
// and after the oldest the newest again.
func (i installer) newServerTokens(config k3s.Config, stored records.Records) (Tokens, error) {
	tokens, err := storedTokens(stored)
	if err != nil {
		return Tokens{}, err
	}
	// k3s makes cred before it reads the datastore, and fills it only afterwards. See
	// prepare in k3s-io/k3s, pkg/daemons/control/server.go.
	wasRefused := !i.joinsByURL(config) && i.Host.Exists(config.Server("cred"))
	if !wasRefused {
		return tokens, nil
	}
	last, err := ReadTokens(i.Host, config)
	if err != nil {
		return Tokens{}, err
	}
	refused := stored.ServerToken.GenerationOf(identity.TokenPassword(last.Own))
	if refused <= stored.ServerToken.Oldest() {
		return tokens, nil
	}
	i.Log.Warn("the last start failed, perhaps as the datastore has an earlier server token; trying that", "generation", refused-1)
	password, err := stored.ServerToken.At(refused - 1)
	if err != nil {
		return Tokens{}, err
	}
	tokens.Own = identity.SecureToken(identity.KindServerToken, stored.Trust.CAHash, password)
	return tokens, nil
}

// tokensInUse takes over the passwords of a server that has run without k3spki.
func (i installer) tokensInUse(layout k3s.Layout, stored records.Records) (Tokens, error) {
	inUse, err := layout.Passwords(i.Host.Disk)
	switch {
	case err != nil:
		return Tokens{}, err
	case inUse.Server.IsZero():
		return storedTokens(stored)
	case stored.ServerToken.GenerationOf(inUse.Server) == 0:
		return Tokens{}, node.OtherClusterError{Err: fmt.Errorf("%s has already run here with a server token that cluster %q never had, so nothing was changed: with another one it would not start. "+
			"Store this cluster with `k3spki import`, then rotate with Terraform and `k3spki sync`", layout.Distribution, i.Profile.Cluster)}
	}
	bundle, _ := i.Host.Read(layout.CA(identity.PurposeServer)) // without it, the store's hash serves
	hash, err := pki.CAHash(bundle, i.Now())
	if err != nil {
		hash = stored.Trust.CAHash
	}
	return Tokens{Own: identity.SecureToken(identity.KindServerToken, hash, inUse.Server), Agent: inUse.Agent}, nil
}

// agentTokens returns none for an agent that came with an imported cluster, until
// the cluster has learned the stored agent password.
func (i installer) agentTokens(ctx context.Context, config k3s.Config, stored records.Records) (Tokens, error) {
	pending := stored.AgentToken.Pending
	switch {
	case pending && i.hasRun(config.Layout):
		return Tokens{}, nil
	case pending && config.Distribution == identity.K3os:
		return Tokens{}, errors.New("this cluster's agents join with the server token, which k3spki never gives an agent, and k3os cannot learn another; give this agent its token in k3os.token, and run only `k3spki sync` on it")
	}
	token, err := i.awaitAgentToken(ctx, stored)
	if err != nil {
		return Tokens{}, err
	}
	return Tokens{Own: token.Secure(stored.Trust.CAHash)}, nil
}

// awaitAgentToken waits while the cluster may not know the agent password.
func (i installer) awaitAgentToken(ctx context.Context, stored records.Records) (*identity.Token, error) {
	token := stored.AgentToken
	firstTry := true
	err := records.Retry(ctx, i.Log, "the cluster to learn its agent token", func() (again bool, err error) {
		if !firstTry {
			fresh, err := i.Fetcher(stored).Await(ctx, identity.KindAgentToken)
			if err != nil {
				return false, err
			}
			token = fresh.AgentToken
		}
		firstTry = false
		if token.Pending {
			return true, errors.New("the cluster was imported without a separate agent token, and the stored one is pending; once `k3spki sync` on the servers has introduced it, pass --join, or run `k3spki import` again on a server to record that")
		}
		return false, nil
	})
	return token, err
}
