package k0s

import (
	"encoding/base64"
	"errors"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

const embeddedCA = "certificate-authority-data"

// findCA parses a kubeconfig and finds the CA of its first cluster.
func findCA(text string) (document, value *yaml.Node) {
	child := func(parent *yaml.Node, key string) *yaml.Node {
		for i := 0; parent.Kind == yaml.MappingNode && i+1 < len(parent.Content); i += 2 {
			if parent.Content[i].Value == key {
				return parent.Content[i+1]
			}
		}
		return &yaml.Node{}
	}
	first := func(parent *yaml.Node) *yaml.Node {
		if len(parent.Content) == 0 {
			return &yaml.Node{}
		}
		return parent.Content[0]
	}
	document = &yaml.Node{}
	if yaml.Unmarshal([]byte(text), document) != nil {
		return document, &yaml.Node{}
	}
	return document, child(child(first(child(first(document), "clusters")), "cluster"), embeddedCA)
}

// KubeconfigCA returns the CA that a kubeconfig embeds, or "".
func KubeconfigCA(text string) string {
	_, data := findCA(text)
	ca, err := base64.StdEncoding.DecodeString(data.Value)
	if err != nil {
		return ""
	}
	return string(ca)
}

// WithCA returns a kubeconfig with another embedded CA and nothing else changed.
func WithCA(text, ca string) (pki.Secret, error) {
	document, data := findCA(text)
	if data.Kind != yaml.ScalarNode {
		return pki.Secret{}, errors.New("it is not a kubeconfig with " + embeddedCA)
	}
	data.SetString(encode([]byte(ca)))
	changed, err := yaml.Marshal(document)
	return pki.NewSecret(string(changed)), err
}
