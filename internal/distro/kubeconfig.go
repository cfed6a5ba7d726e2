package distro

import (
	"encoding/base64"
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Kubeconfig renders a credential as a kubeconfig. Its entries are named after
// the cluster, so that several can be merged.
func Kubeconfig(c identity.Credential) (pki.Secret, error) {
	type object = map[string]any
	data := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	name := c.User + "@" + c.Cluster
	text, err := yaml.Marshal(object{
		"apiVersion":      "v1",
		"kind":            "Config",
		"current-context": name,
		"clusters":        []object{{"name": c.Cluster, "cluster": object{"server": c.Server, "certificate-authority-data": data(c.ServerCA)}}},
		"contexts":        []object{{"name": name, "context": object{"cluster": c.Cluster, "user": name}}},
		"users":           []object{{"name": name, "user": object{"client-certificate-data": data(c.Certificate), "client-key-data": data(c.Key.Reveal())}}},
	})
	if err != nil {
		return pki.Secret{}, fmt.Errorf("rendering the kubeconfig: %w", err)
	}
	return pki.NewSecret(string(text)), nil
}

// KubeconfigServer returns the URL of the first cluster in a kubeconfig, or "".
func KubeconfigServer(text string) string {
	var config struct {
		Clusters []struct{ Cluster struct{ Server string } }
	}
	if yaml.Unmarshal([]byte(text), &config) != nil || len(config.Clusters) == 0 {
		return ""
	}
	return config.Clusters[0].Cluster.Server
}
