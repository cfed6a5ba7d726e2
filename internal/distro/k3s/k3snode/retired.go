package k3snode

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// A root is retired after a leak, so anyone may hold a certificate from it. This
// file keeps the current tokens from a server that has nothing better to show.

// errRetired means that a server is still under a root that the store has retired.
var errRetired = errors.New("the cluster still runs a CA that the store has retired, and whoever has that CA's key could pose as it, so no token is sent there. " +
	"`k3spki sync` on the servers moves it to the new CAs. If that key has not leaked, `k3spki install --trust-retired-ca` joins sooner")

func isUnknownAuthority(err error) bool {
	_, is := errors.AsType[x509.UnknownAuthorityError](err)
	return is
}

// isRetired reports whether the CA that signs in a server CA file has only retired roots.
func isRetired(trust *identity.Trust, bundle string) bool {
	certs, err := pki.ParseCertificates(bundle)
	if err != nil {
		return false
	}
	current, retired := trust.Certificates(identity.PurposeServer)
	verifies := func(roots []*x509.Certificate) bool {
		_, err := certs[0].Verify(x509.VerifyOptions{
			Roots:         pki.Pool(roots...),
			Intermediates: pki.Pool(certs[1:]...),
			KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
		})
		return err == nil
	}
	return verifies(retired) && !verifies(current)
}

// agentCredentials is whom a joined agent trusts, and with which passwords.
type agentCredentials struct {
	// A server that roots verify gets all the passwords.
	roots     *x509.CertPool
	passwords []pki.Secret
	// retiredRoots is set while the agent is itself under a retired root. A server
	// that only these verify gets the password that the agent already uses with it.
	retiredRoots *x509.CertPool
	own          pki.Secret
}

// agentCredentials takes the server CA file on the agent's disk.
func (o observation) agentCredentials(serverCA string) agentCredentials {
	onDisk, _ := pki.ParseCertificates(serverCA) // there is none before it has joined
	current, retired := o.stored.Trust.Certificates(identity.PurposeServer)
	both := pki.Pool(slices.Concat(onDisk, current)...)
	own := identity.TokenPassword(o.effectiveToken())
	credentials := agentCredentials{roots: both, passwords: candidates(o.stored.AgentToken, own), own: own}
	if retired == nil {
		return credentials
	}
	// The file on disk keeps a retired root until the cluster has dropped it.
	credentials.roots = pki.Pool(current...)
	if isRetired(o.stored.Trust, serverCA) {
		credentials.retiredRoots = both
	}
	return credentials
}

// rootsFor returns the roots that a server needs to be sent password.
func (c agentCredentials) rootsFor(password pki.Secret) *x509.CertPool {
	if c.retiredRoots != nil && password.Equal(c.own) {
		return c.retiredRoots
	}
	return c.roots
}

// query is queryAsAgent with the passwords that the server's certificate earns.
func (c agentCredentials) query(ctx context.Context, config k3s.Config, url string) (agentAnswers, error) {
	answers, err := queryAsAgent(ctx, config, config.Get("server"), url, c.roots, c.passwords)
	if c.retiredRoots == nil || !isUnknownAuthority(err) {
		return answers, err
	}
	answers, err = queryAsAgent(ctx, config, config.Get("server"), url, c.retiredRoots, []pki.Secret{c.own})
	if errors.Is(err, supervisor.ErrRefused) {
		return agentAnswers{}, fmt.Errorf("%w; %w", err, errRetired)
	}
	return answers, err
}
