package syncer

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// retiredCAWarning is for a settled server. It is empty unless Kubernetes still
// publishes a CA that the servers have dropped.
func (s *step) retiredCAWarning(ctx context.Context) string {
	if s.view.Cluster == nil || s.stored == nil || s.stored.Trust.RootGeneration == 1 {
		return ""
	}
	published, _ := s.api.PublishedClientCAs(ctx) // the next observation asks again
	for _, cert := range published {
		if isRetired(cert, s.stored.Trust) {
			return fmt.Sprintf("the scheduler, the controller manager and aggregated API servers still trust the retired CA %q; once every server is settled, run `%s`",
				cert.Subject, kube.ForgetClientCAs)
		}
	}
	return ""
}

// isRetired is false for a CA that the store never had, which is the operator's own.
func isRetired(cert *x509.Certificate, trust *identity.Trust) bool {
	clients, retiredClients := trust.Certificates(identity.PurposeClient)
	proxies, retiredProxies := trust.Certificates(identity.PurposeRequestHeader)
	hasSameKey := func(other *x509.Certificate) bool { return pki.SameKey(cert.PublicKey, other.PublicKey) }
	if slices.ContainsFunc(slices.Concat(clients, proxies), hasSameKey) {
		return false
	}
	// k0s's earlier CAs are known only by their generation.
	wasSigner := trust.GenerationOf(cert) != 0
	return wasSigner || pki.Contains(slices.Concat(retiredClients, retiredProxies), cert)
}
