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
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// The lengths of a bootstrap token's two parts, in digits of base 36.
const (
	idLength     = 6
	secretLength = 16
)

type object = map[string]any

// Token is a bootstrap token with which nodes of one role join.
type Token struct {
	Role identity.Role
	// ID is public: it names the token's Secret, and a worker in audit logs.
	ID     string
	secret pki.Secret
}

// DeriveToken returns the token that a password stands for: the last 22 base-36
// digits of an HMAC over the role, of which the first six are its id. Running
// clusters hold the results, so the derivation can never change.
func DeriveToken(role identity.Role, password pki.Secret) Token {
	const length = idLength + secretLength
	mac := hmac.New(sha256.New, []byte(password.Reveal()))
	mac.Write([]byte("k3spki k0s " + string(role)))
	number := new(big.Int).SetBytes(mac.Sum(nil))
	padded := strings.Repeat("0", length) + number.Text(36)
	digits := padded[len(padded)-length:]
	return Token{Role: role, ID: digits[:idLength], secret: pki.NewSecret(digits[idLength:])}
}

// Bearer is the token as it is sent.
func (t Token) Bearer() pki.Secret { return pki.NewSecret(t.ID + "." + t.secret.Reveal()) }

func (t Token) isController() bool { return t.Role == identity.RoleServer }

const manifestHead = `apiVersion: v1
kind: Secret
type: bootstrap.kubernetes.io/token
metadata:
  name: bootstrap-token-%s
  namespace: kube-system
data:
`

// Manifest returns the Secret without which the cluster does not know the token.
// Controllers compare its text, so that can never change either.
func (t Token) Manifest() pki.Secret {
	holders := "workers"
	usages := []string{"usage-bootstrap-authentication"}
	if t.isController() {
		holders = "controllers"
		// The second is the form that older releases want.
		// See isValidToken in k0sproject/k0s, cmd/api/api.go.
		usages = []string{"usage-bootstrap-controller-join", "usage-controller-join"}
	}
	var text strings.Builder
	set := func(key, value string) { fmt.Fprintf(&text, "  %s: %q\n", key, encode([]byte(value))) }
	fmt.Fprintf(&text, manifestHead, t.ID)
	set("description", "Join token for "+holders+", from k3spki")
	set("token-id", t.ID)
	set("token-secret", t.secret.Reveal())
	for _, usage := range usages {
		set(usage, "true")
	}
	return pki.NewSecret(text.String())
}

// Kubeconfig returns what a join token unpacks to. k0s tells the roles apart by
// the user's name. See GetTokenType in k0sproject/k0s, pkg/token/joindecode.go.
func (t Token) Kubeconfig(server, ca string) (pki.Secret, error) {
	user := "kubelet-bootstrap"
	if t.isController() {
		user = "controller-bootstrap"
	}
	text, err := yaml.Marshal(object{
		"apiVersion":      "v1",
		"kind":            "Config",
		"current-context": "k0s",
		"clusters":        []object{{"name": "k0s", "cluster": object{"server": server, embeddedCA: encode([]byte(ca))}}},
		"contexts":        []object{{"name": "k0s", "context": object{"cluster": "k0s", "user": user}}},
		"users":           []object{{"name": user, "user": object{"token": t.Bearer().Reveal()}}},
	})
	return pki.NewSecret(string(text)), err
}

// JoinToken returns the text that k0s's --token-file takes: the kubeconfig, in
// gzip and then base64. See DecodeJoinToken in k0sproject/k0s, pkg/token/joindecode.go.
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
	_, writeErr := io.WriteString(writer, config.Reveal())
	closeErr := writer.Close()
	return pki.NewSecret(encode(packed.Bytes())), errors.Join(writeErr, closeErr)
}

func encode(data []byte) string { return base64.StdEncoding.EncodeToString(data) }
