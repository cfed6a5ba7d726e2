package k3snode

import (
	"context"
	"crypto/x509"
	"errors"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// checkServerReady fails unless the server at url could take this agent back
// after a restart. /ping does not show that: it answers before etcd and the API are
// up. See Ping in k3s-io/k3s, pkg/server/handlers/handlers.go.
//
// The API's own answer is the better one, as the supervisor's never turns bad again.
// The supervisor is asked where the API is out of reach, or refuses the kubelet.
func (m *Machine) checkServerReady(ctx context.Context, url string, roots *x509.CertPool, password pki.Secret) error {
	client := supervisor.New(m.config.Program(), url, roots).Via(m.config.Proxy(m.config.Get("server")))
	defer client.Close()
	if err := client.Ping(ctx); err != nil {
		return err
	}
	api, err := kube.New(m.host, m.apiBeside(url), m.kubeletAccess())
	if err == nil {
		err = api.Ready(ctx)
	}
	if err == nil || errors.Is(err, kube.ErrNotReady) {
		return err
	}
	return client.Ready(ctx, password)
}

// anyServer is for an agent without a store, which only needs to know that its
// restart will find a server.
func (m *Machine) anyServer(ctx context.Context, roots *x509.CertPool) *rollout.Accepted {
	password := identity.TokenPassword(m.effectiveToken())
	if err := m.checkAnyReady(ctx, m.serverURLs(), roots, password); err != nil {
		return noServerReady(err)
	}
	return &rollout.Accepted{}
}

// checkAnyReady fails unless a server at one of urls is ready.
func (m *Machine) checkAnyReady(ctx context.Context, urls []string, roots *x509.CertPool, password pki.Secret) error {
	err := errNoServer
	for _, url := range urls {
		err = m.checkServerReady(ctx, url, roots, password)
		if err == nil {
			break
		}
	}
	return err
}

func noServerReady(err error) *rollout.Accepted {
	return &rollout.Accepted{NotYet: "no server answers that it is ready: " + err.Error()}
}
