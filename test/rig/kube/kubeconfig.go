package kube

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"

	"go.yaml.in/yaml/v3"
)

// Kubeconfig returns a kubeconfig with the client's bundle and certificate in it.
func (c Client) Kubeconfig() []byte {
	encode := base64.StdEncoding.EncodeToString
	return kubeconfig(
		Object{"server": c.URL, "certificate-authority-data": encode(c.Roots)},
		Object{"client-certificate-data": encode(c.Cert.Cert), "client-key-data": encode(c.Cert.Key)})
}

// WriteKubeconfig writes a kubeconfig that names a CA file and a pair's files.
func WriteKubeconfig(path, url, caFile, base string) error {
	return WriteFile(path, kubeconfig(
		Object{"server": url, "certificate-authority": caFile},
		Object{"client-certificate": base + ".crt", "client-key": base + ".key"}), 0o600)
}

func kubeconfig(cluster, user Object) []byte {
	data, _ := yaml.Marshal(Object{
		"apiVersion": "v1", "kind": "Config", "current-context": "default",
		"clusters": []Object{{"name": "default", "cluster": cluster}},
		"users":    []Object{{"name": "default", "user": user}},
		"contexts": []Object{{"name": "default", "context": Object{"cluster": "default", "user": "default"}}},
	})
	return data
}

// ReadKubeconfig is [ParseKubeconfig] for a file.
func ReadKubeconfig(path string) (Client, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Client{}, err
	}
	return ParseKubeconfig(data)
}

// ParseKubeconfig returns a client for a kubeconfig's first cluster and user.
func ParseKubeconfig(data []byte) (Client, error) {
	var file struct {
		Clusters []struct{ Cluster Object }
		Users    []struct{ User Object }
	}
	if err := yaml.Unmarshal(data, &file); err != nil {
		return Client{}, err
	}
	if len(file.Clusters) == 0 || len(file.Users) == 0 {
		return Client{}, errors.New("the kubeconfig lacks a cluster or a user")
	}
	var errs []error
	load := func(fields Object, name string) (data []byte) {
		var err error
		if text, ok := fields[name+"-data"].(string); ok {
			data, err = base64.StdEncoding.DecodeString(text)
		} else if path, ok := fields[name].(string); ok {
			data, err = os.ReadFile(path)
		}
		errs = append(errs, err)
		return data
	}
	cluster, user := file.Clusters[0].Cluster, file.Users[0].User
	c := Client{
		URL:   fmt.Sprint(cluster["server"]),
		Roots: load(cluster, "certificate-authority"),
		Cert:  Pair{load(user, "client-certificate"), load(user, "client-key")},
	}
	if token, ok := user["token"].(string); ok {
		c = c.WithToken(token)
	}
	return c, errors.Join(errs...)
}
