package k3snode

import (
	"context"
	"crypto/x509"
	"errors"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// questionTimeout is short, because an address that is long gone may come first.
const questionTimeout = 5 * time.Second

// question returns an idle agent's regular question: which CAs does a server run,
// and does it still take this agent's password? serverCA is the file on its disk.
func (o observation) question(serverCA string) records.Question {
	credentials := o.agentCredentials(serverCA)
	roots := credentials.rootsFor(credentials.own)
	// install may give the agent newer files than sync has read, so they count as news too.
	own := steps.Digest(serverCA, credentials.own.Reveal())
	return func(ctx context.Context) records.Answer {
		var unverified records.Answer
		for _, url := range o.serverURLs() {
			served, err := o.servedCAs(ctx, url, roots, credentials.own)
			switch {
			case err == nil:
				return records.Answer{Digest: steps.Digest(own, served), InStep: true}
			case errors.Is(err, supervisor.ErrRefused):
				return records.Answer{Digest: steps.Digest(own, "refused")}
			case isUnknownAuthority(err):
				unverified.Digest = steps.Digest(own, "unverified")
			}
		}
		return unverified
	}
}

// servedCAs returns a digest of a server's CA files, with two requests on one connection.
func (m *Machine) servedCAs(ctx context.Context, url string, roots *x509.CertPool, password pki.Secret) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	client := supervisor.New(m.config.Program(), url, roots).Via(m.config.Proxy(m.config.Get("server")))
	defer client.Close()
	serverCA, err := client.ServerCA(ctx)
	if err != nil {
		return "", err
	}
	clientCA, err := client.ClientCA(ctx, password)
	return steps.Digest(serverCA, clientCA), err
}
