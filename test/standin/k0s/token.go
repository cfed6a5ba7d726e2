package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

const (
	systemSecrets = "/api/v1/namespaces/kube-system/secrets"
	tokenType     = "bootstrap.kubernetes.io/token"
	joinUsage     = "usage-bootstrap-controller-join"
	oldJoinUsage  = "usage-controller-join"
)

// readToken returns the one token given. A file is not trimmed.
func (n *node) readToken(argument, variable, file string) (string, error) {
	if len(slices.DeleteFunc([]string{argument, variable, file}, func(s string) bool { return s == "" })) > 1 {
		return "", errors.New("you can only pass one token source")
	}
	if file == "" {
		return argument + variable, nil
	}
	data, err := os.ReadFile(n.root.Path(file))
	return string(data), err
}

// decodeToken returns a client of the join API from a controller's token.
func decodeToken(token string) (kube.Client, error) {
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(token)))
	var text []byte
	if err == nil {
		text, err = io.ReadAll(reader)
	}
	var file struct {
		Contexts []struct{ Context struct{ User string } }
	}
	if err := cmp.Or(err, yaml.Unmarshal(text, &file)); err != nil {
		return kube.Client{}, fmt.Errorf("failed to decode token: %w", err)
	}
	if len(file.Contexts) != 1 || file.Contexts[0].Context.User != "controller-bootstrap" {
		return kube.Client{}, errors.New("wrong token type, expected type: controller-bootstrap")
	}
	return kube.ParseKubeconfig(text)
}

func encodeToken(url string, ca []byte, user, bearer string) string {
	text, _ := yaml.Marshal(kube.Object{
		"apiVersion": "v1", "kind": "Config", "current-context": "k0s",
		"clusters": []kube.Object{{"name": "k0s", "cluster": kube.Object{
			"server": url, "certificate-authority-data": base64.StdEncoding.EncodeToString(ca),
		}}},
		"contexts": []kube.Object{{"name": "k0s", "context": kube.Object{"cluster": "k0s", "user": user}}},
		"users":    []kube.Object{{"name": user, "user": kube.Object{"token": bearer}}},
	})
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(text)
	_ = writer.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}

func (n *node) createToken(ctx context.Context, role string) error {
	admin, err := kube.ReadKubeconfig(n.pki("admin.conf"))
	if err != nil {
		return err
	}
	random := strings.ToLower(rand.Text())
	id := random[:6]
	secret := random[6:22]
	data := kube.Object{"token-id": id, "token-secret": secret}
	user := "kubelet-bootstrap"
	port := apiPort
	if role == "controller" {
		user = "controller-bootstrap"
		port = joinPort
		data[joinUsage] = "true"
		data[oldJoinUsage] = "true"
	} else {
		data["usage-bootstrap-authentication"] = "true"
	}
	object := kube.Object{"metadata": kube.Object{"name": "bootstrap-token-" + id}, "type": tokenType, "stringData": data}
	if err := admin.Create(ctx, systemSecrets, object); err != nil {
		return err
	}
	url := fmt.Sprintf("https://%s:%d", cmp.Or(n.Spec.API.ExternalAddress, n.Spec.API.Address), port)
	_, err = fmt.Println(encodeToken(url, admin.Roots, user, id+"."+secret))
	return err
}

// mayJoin reports whether a request carries a live controller token.
func (c *controller) mayJoin(r *http.Request) bool {
	id, secret, _ := strings.Cut(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), ".")
	var stored struct {
		Type string
		Data map[string][]byte
	}
	if c.api.Get(r.Context(), systemSecrets+"/bootstrap-token-"+id, &stored) != nil || stored.Type != tokenType {
		return false
	}
	field := func(name string) string { return string(stored.Data[name]) }
	if end, err := time.Parse(time.RFC3339, field("expiration")); field("expiration") != "" && (err != nil || time.Now().After(end)) {
		return false
	}
	matches := field("token-id") == id && field("token-secret") == secret
	hasNewUsage := field(joinUsage) == "true" && c.since(32, 0)
	return matches && (field(oldJoinUsage) == "true" || hasNewUsage)
}
