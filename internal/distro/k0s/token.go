package k0s

import (
	"bytes"
	"compress/gzip"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/url"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// The ports that workers and controllers join at, unless k0s.yaml moves them.
const (
	workerJoinPort     = "6443"
	controllerJoinPort = "9443"
)

type object = map[string]any

// Token is a bootstrap token with which nodes of one role join.
type Token struct {
	Role identity.Role
	// ID is public: it names the token's Secret, and a worker in audit logs.
	ID     string
	secret pki.Secret
}

// DeriveToken returns the token that a password stands for. Running clusters
// hold the results, so the derivation can never change.
func DeriveToken(role identity.Role, password pki.Secret) Token {
	mac := hmac.New(sha256.New, []byte(password.Reveal()))
	mac.Write([]byte("k3spki k0s " + string(role)))
	digits := strings.Repeat("0", 22) + new(big.Int).SetBytes(mac.Sum(nil)).Text(36)
	digits = digits[len(digits)-22:]
	return Token{Role: role, ID: digits[:6], secret: pki.NewSecret(digits[6:])}
}

// Bearer is the token as it is sent.
func (t Token) Bearer() pki.Secret { return pki.NewSecret(t.ID + "." + t.secret.Reveal()) }

func (t Token) isController() bool { return t.Role == identity.RoleServer }

// Manifest returns the Secret without which the cluster does not know the token.
func (t Token) Manifest() pki.Secret {
	who, usages := "workers", []string{"usage-bootstrap-authentication"}
	if t.isController() {
		// k0s 1.31 and older know only the second.
		who, usages = "controllers", []string{"usage-bootstrap-controller-join", "usage-controller-join"}
	}
	var text strings.Builder
	fmt.Fprintf(&text, "apiVersion: v1\nkind: Secret\ntype: bootstrap.kubernetes.io/token\nmetadata:\n  name: bootstrap-token-%s\n  namespace: kube-system\ndata:\n", t.ID)
	set := func(key, value string) { fmt.Fprintf(&text, "  %s: %q\n", key, encode([]byte(value))) }
	set("description", "Join token for "+who+", from k3spki")
	set("token-id", t.ID)
	set("token-secret", t.secret.Reveal())
	for _, usage := range usages {
		set(usage, "true")
	}
	return pki.NewSecret(text.String())
}

// Kubeconfig returns what a join token unpacks to. k0s tells the roles apart by
// the user's name.
func (t Token) Kubeconfig(server, ca string) (pki.Secret, error) {
	user := "kubelet-bootstrap"
	if t.isController() {
		user = "controller-bootstrap"
	}
	text, err := yaml.Marshal(object{
		"apiVersion":      "v1",
		"kind":            "Config",
		"current-context": "k0s",
		"clusters":        []object{{"name": "k0s", "cluster": object{"server": server, "certificate-authority-data": encode([]byte(ca))}}},
		"contexts":        []object{{"name": "k0s", "context": object{"cluster": "k0s", "user": user}}},
		"users":           []object{{"name": user, "user": object{"token": t.Bearer().Reveal()}}},
	})
	return pki.NewSecret(string(text)), err
}

// JoinToken returns the text that k0s's --token-file takes.
func (t Token) JoinToken(server, ca string) (pki.Secret, error) {
	config, err := t.Kubeconfig(server, ca)
	if err != nil {
		return pki.Secret{}, err
	}
	// Compressors change between Go releases, which would show as a diff in plans.
	var packed bytes.Buffer
	writer, err := gzip.NewWriterLevel(&packed, gzip.NoCompression)
	if err != nil {
		return pki.Secret{}, err
	}
	_, err = io.WriteString(writer, config.Reveal())
	err = errors.Join(err, writer.Close())
	return pki.NewSecret(encode(packed.Bytes())), err
}

// JoinURL returns the address at which a role joins, given either role's or one
// with no port. Any port but k0s's own two is kept.
func JoinURL(role identity.Role, given string) (string, error) {
	parsed, err := url.Parse(given)
	if err != nil || !distro.IsServerURL(parsed) {
		return "", errors.New("the address to join must look like https://HOST or https://HOST:PORT, with no password, path or query")
	}
	port := parsed.Port()
	if port == "" || port == workerJoinPort || port == controllerJoinPort {
		if port = workerJoinPort; role == identity.RoleServer {
			port = controllerJoinPort
		}
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return "", errors.New("the port of the address to join must be from 1 to 65535")
	}
	return (&url.URL{Scheme: "https", Host: net.JoinHostPort(parsed.Hostname(), port)}).String(), nil
}

func encode(data []byte) string { return base64.StdEncoding.EncodeToString(data) }
