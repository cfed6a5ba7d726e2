package k0s

import (
	"encoding/base64"
	"errors"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

const embeddedCA = "certificate-authority-data"

// KubeconfigCA returns the CA that a kubeconfig embeds, or "".
func KubeconfigCA(text string) string {
	_, value := findCA(text)
	ca, err := base64.StdEncoding.DecodeString(value.Value)
	if err != nil {
		return ""
	}
	return string(ca)
}

// WithCA returns a kubeconfig with another embedded CA and nothing else changed.
func WithCA(text, ca string) (pki.Secret, error) {
	document, value := findCA(text)
	if value.Kind != yaml.ScalarNode {
		return pki.Secret{}, errors.New("it is not a kubeconfig with " + embeddedCA)
	}
	value.SetString(encode([]byte(ca)))
	changed, err := yaml.Marshal(document)
	return pki.NewSecret(string(changed)), err
}

// findCA parses a kubeconfig and finds the CA of its first cluster. value is an
// empty node if there is none.
func findCA(text string) (document, value *yaml.Node) {
	document = &yaml.Node{}
	if err := yaml.Unmarshal([]byte(text), document); err != nil {
		return document, &yaml.Node{}
	}
	clusters := field(firstChild(document), "clusters")
	cluster := field(firstChild(clusters), "cluster")
	return document, field(cluster, embeddedCA)
}

// field returns the value of a mapping's key, or an empty node.
func field(mapping *yaml.Node, key string) *yaml.Node {
	if mapping.Kind != yaml.MappingNode {
		return &yaml.Node{}
	}
	// Keys and values alternate.
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return &yaml.Node{}
}

// firstChild returns an empty node if parent has no children.
func firstChild(parent *yaml.Node) *yaml.Node {
	if len(parent.Content) == 0 {
		return &yaml.Node{}
	}
	return parent.Content[0]
}
