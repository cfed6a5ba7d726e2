package kube

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

const authenticationPath = "/api/v1/namespaces/kube-system/configmaps/" + rollout.AuthenticationConfigMap

// ClientCAs is the ConfigMap by which the scheduler, the controller manager and
// aggregated API servers know their clients. API servers add their own CAs to it,
// and drop only those that have expired. See combineCertLists in kubernetes/kubernetes,
// pkg/controlplane/controller/clusterauthenticationtrust/cluster_authentication_trust_controller.go.
type ClientCAs struct {
	// Certificates has the client CAs and the front proxy's.
	Certificates []*x509.Certificate

	metadata metav1.ObjectMeta
}

// UID is empty if there is no such ConfigMap.
func (c ClientCAs) UID() string { return string(c.metadata.UID) }

// ReadClientCAs returns zero if there is no such ConfigMap.
func (c Client) ReadClientCAs(ctx context.Context) (ClientCAs, error) {
	var configMap struct {
		Metadata metav1.ObjectMeta
		Data     map[string]string
	}
	err := c.Get(ctx, authenticationPath, &configMap)
	if apierrors.IsNotFound(err) {
		return ClientCAs{}, nil
	}
	if err != nil {
		return ClientCAs{}, err
	}
	certs, err := pki.ParseCertificates(configMap.Data["client-ca-file"] + "\n" + configMap.Data["requestheader-client-ca-file"])
	return ClientCAs{Certificates: certs, metadata: configMap.Metadata}, err
}

// DeleteClientCAs deletes the ConfigMap, which the API servers then write afresh.
// It fails with rollout.ErrRace if that is no longer as it was read.
func (c Client) DeleteClientCAs(ctx context.Context, read ClientCAs) error {
	options := metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &read.metadata.UID, ResourceVersion: &read.metadata.ResourceVersion},
	}
	err := c.call(ctx, http.MethodDelete, authenticationPath, nil, options, nil)
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		return rollout.ErrRace
	case err != nil:
		return fmt.Errorf("deleting the ConfigMap kube-system/%s: %w", rollout.AuthenticationConfigMap, err)
	}
	return nil
}
