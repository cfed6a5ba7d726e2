package kube

import (
	"context"
	"crypto/x509"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

const authenticationPath = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"

// ForgetClientCAs is the command after which [Client.PublishedClientCAs] has
// only those that the API servers use now. They make the ConfigMap again at once.
const ForgetClientCAs = "kubectl delete configmap -n kube-system extension-apiserver-authentication"

// PublishedClientCAs returns the CAs by which the scheduler, the controller manager
// and aggregated API servers know their clients. API servers add their own to these,
// and drop only those that have expired. See combineCertLists in kubernetes/kubernetes,
// pkg/controlplane/controller/clusterauthenticationtrust/cluster_authentication_trust_controller.go.
func (c Client) PublishedClientCAs(ctx context.Context) ([]*x509.Certificate, error) {
	var configMap struct{ Data map[string]string }
	if err := c.Get(ctx, authenticationPath, &configMap); err != nil {
		return nil, err
	}
	return pki.ParseCertificates(configMap.Data["client-ca-file"] + "\n" + configMap.Data["requestheader-client-ca-file"])
}
