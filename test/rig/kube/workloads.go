package kube

import (
	"path/filepath"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

const (
	// PodsPath has the pods of the default namespace.
	PodsPath = "/api/v1/namespaces/default/pods"
	// SecretsPath has that namespace's Secrets.
	SecretsPath = "/api/v1/namespaces/default/secrets"
	// RootCAPath is the ConfigMap from which that namespace's pods get ca.crt.
	RootCAPath = "/api/v1/namespaces/default/configmaps/kube-root-ca.crt"
	// AuthenticationPath is the ConfigMap in which API servers publish their client CAs.
	AuthenticationPath = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"
)

// Token returns the client's bearer token.
func (c Client) Token() string { return strings.TrimPrefix(c.Header.Get("Authorization"), "Bearer ") }

// TokenSecret returns a Secret with a token of the default service account. If the
// token is empty, a controller manager signs one.
func TokenSecret(name, token string) Object {
	return Object{
		"metadata":   Object{"name": name, "annotations": Object{"kubernetes.io/service-account.name": "default"}},
		"type":       "kubernetes.io/service-account-token",
		"stringData": Object{"token": token},
	}
}

// ControllerManagerCommand returns the command line of a kube-controller-manager that
// publishes ca.crt and signs tokens from a k3s server's tls directory. It opens no port.
func ControllerManagerCommand(kubeconfig, tlsDir string) rig.Command {
	return rig.Command{Path: "kube-controller-manager", Args: []string{
		"--kubeconfig=" + kubeconfig,
		"--root-ca-file=" + filepath.Join(tlsDir, "server-ca.crt"),
		"--service-account-private-key-file=" + filepath.Join(tlsDir, "service.current.key"),
		"--controllers=root-ca-certificate-publisher-controller,serviceaccount-controller,serviceaccount-token-controller",
		"--leader-elect=false",
		"--secure-port=0",
	}}
}
