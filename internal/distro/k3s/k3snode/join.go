package k3snode

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// errNoAnswer means that nothing at the join address could be reached.
var errNoAnswer = errors.New("no server answers")

// joiner finds out from a running cluster what a new node needs, as the store may
// be ahead of the cluster. It sends no password to a server that it cannot verify.
type joiner struct {
	config k3s.Config
	// url is the join address.
	url    string
	stored records.Records
	log    *slog.Logger
	// trustRetired is set if a server under a retired root may be sent passwords.
	trustRetired bool
	// withholdCurrent keeps an agent from sending the store's newest password.
	withholdCurrent bool
}

// joinSettings is what a node joins with.
type joinSettings struct {
	tokens Tokens
	// bootstrap has the cluster's shared files, if a server handed them out.
	bootstrap supervisor.Files
}

func (j joiner) ping(ctx context.Context, roots *x509.CertPool) error {
	client := supervisor.New(j.config.Program(), j.url, roots).Via(j.config.Proxy(j.url))
	defer client.Close()
	return client.Ping(ctx)
}

// roots returns the stored certificates that verify the server at the join address.
func (j joiner) roots(ctx context.Context) (*x509.CertPool, error) {
	trust := j.stored.Trust
	current, retired := trust.Certificates(identity.PurposeServer)
	roots := pki.Pool(current...)
	err := j.ping(ctx, roots)
	if isUnknownAuthority(err) && retired != nil {
		roots = pki.Pool(slices.Concat(current, retired)...)
		err = j.ping(ctx, roots) // it sends no password
		if err == nil && !j.trustRetired {
			return nil, errRetired
		}
	}
	_, misnamed := errors.AsType[x509.HostnameError](err)
	switch {
	case err == nil:
		return roots, nil
	case isUnknownAuthority(err):
		return nil, fmt.Errorf("%s cannot be verified with any CA of cluster %q; check the address, and that no balancer ends TLS in front of it", j.url, trust.Cluster)
	case misnamed:
		return nil, fmt.Errorf("%w; add the name in the join address to the servers' tls-san", err)
	}
	return nil, fmt.Errorf("%w at %s: %w", errNoAnswer, j.url, err)
}

// answers reports whether a server of this cluster is at the join address.
func (j joiner) answers(ctx context.Context) (bool, error) {
	_, err := j.roots(ctx)
	switch {
	case err == nil, errors.Is(err, errRetired):
		// A cluster that is behind still exists, and no second one may be founded.
		return true, nil
	case errors.Is(err, errNoAnswer):
		return false, nil
	}
	return false, err
}

// caHash returns the hash that pins a server's CA file. A token with the hash of a
// retired root would have the node itself send its password to any holder of that root.
func (j joiner) caHash(serverCA string) (string, error) {
	if isRetired(j.stored.Trust, serverCA) {
		if !j.trustRetired {
			return "", errRetired
		}
		j.log.Warn("the cluster still runs a CA that the store has retired; joining it all the same, and `k3spki sync` on the servers has it catch up")
	}
	return pki.CAHash(serverCA, time.Now())
}
