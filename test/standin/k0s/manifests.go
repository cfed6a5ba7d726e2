package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

const stackLabel = "k0s.k0sproject.io/stack"

// applyManifests makes the cluster's Secrets agree with the leader's disk.
func (c *controller) applyManifests(ctx context.Context) error {
	if leads, err := c.leads(ctx); !leads {
		return err
	}
	wanted, err := readSecrets(filepath.Join(c.data, "manifests"))
	if err != nil {
		return err
	}
	var applied struct {
		Items []struct {
			Metadata struct{ Name, Namespace string }
		}
	}
	errs := []error{c.api.Get(ctx, "/api/v1/secrets?labelSelector="+stackLabel, &applied)}
	for _, item := range applied.Items {
		if path := secretPath(item.Metadata.Namespace, item.Metadata.Name); wanted[path] == nil {
			errs = append(errs, c.api.Do(ctx, http.MethodDelete, path, nil, nil))
		}
	}
	for path, secret := range wanted {
		err := c.api.Do(ctx, http.MethodPut, path, secret, nil)
		if kube.Code(err) == http.StatusNotFound {
			err = c.api.Create(ctx, filepath.Dir(path), secret)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func secretPath(namespace, name any) string {
	return fmt.Sprintf("/api/v1/namespaces/%v/secrets/%v", namespace, name)
}

// readSecrets returns, by API path, the Secrets in the ".yaml" files that are
// exactly one directory deep and name their namespace.
func readSecrets(dir string) (map[string]kube.Object, error) {
	files, _ := filepath.Glob(filepath.Join(dir, "*", "*.yaml"))
	secrets := map[string]kube.Object{}
	for _, file := range files {
		data, err := os.ReadFile(file)
		for decoder := yaml.NewDecoder(bytes.NewReader(data)); err == nil; {
			var object kube.Object
			err = decoder.Decode(&object)
			if metadata, ok := object["metadata"].(kube.Object); ok && object["kind"] == "Secret" && metadata["namespace"] != nil {
				labels, ok := metadata["labels"].(kube.Object)
				if !ok {
					labels = kube.Object{}
				}
				labels[stackLabel] = filepath.Base(filepath.Dir(file))
				metadata["labels"] = labels
				secrets[secretPath(metadata["namespace"], metadata["name"])] = object
			}
		}
		if !errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("reading %s: %w", file, err)
		}
	}
	return secrets, nil
}
