package vault

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

// Fields is the body of a call.
type Fields map[string]any

// Try calls "/v1/"+path with the root token, and decodes the reply unless reply is nil.
func (s *Server) Try(method, path string, body Fields, reply any) error {
	var encoded []byte
	if body != nil {
		var err error
		encoded, err = json.Marshal(body)
		if err != nil {
			return err
		}
	}
	request, err := http.NewRequest(method, s.URL+"/v1/"+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	request.Header.Set("X-Vault-Token", s.RootToken)
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: status %d: %s", method, path, response.StatusCode, text)
	case reply == nil:
		return nil
	}
	return json.Unmarshal(text, reply)
}

// Call is [Server.Try] for a call that has to succeed.
func (s *Server) Call(t testing.TB, method, path string, body Fields, reply any) {
	t.Helper()
	if err := s.Try(method, path, body, reply); err != nil {
		t.Fatal(err)
	}
}

// Name returns a name that no other test has, for a mount, a policy or a role.
func Name(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:10]) }

// MountKV makes an empty KV version 2 mount, and returns its path.
func (s *Server) MountKV(t testing.TB) string {
	t.Helper()
	mount := Name("kv")
	s.Call(t, http.MethodPost, "sys/mounts/"+mount, Fields{"type": "kv", "options": Fields{"version": "2"}}, nil)
	// A new mount refuses calls while it upgrades its storage.
	rig.Eventually(t, "the mount to be ready", func() error { return s.Try(http.MethodGet, mount+"/config", nil, nil) })
	return mount
}

// Policy stores a policy, and returns its name.
func (s *Server) Policy(t testing.TB, text string) string {
	t.Helper()
	name := Name("policy")
	s.Call(t, http.MethodPut, "sys/policies/acl/"+name, Fields{"policy": text}, nil)
	return name
}

// Token returns a new token that has the given policy and Vault's default one.
func (s *Server) Token(t testing.TB, policy string) string {
	t.Helper()
	var reply struct {
		Auth struct {
			ClientToken string `json:"client_token"`
		}
	}
	s.Call(t, http.MethodPost, "auth/token/create", Fields{"policies": []string{s.Policy(t, policy)}}, &reply)
	return reply.Auth.ClientToken
}

// Env returns the variables that lead to this server with the given token.
func (s *Server) Env(token string) []string {
	return []string{"VAULT_ADDR=" + s.URL, "VAULT_CACERT=" + s.CAFile, "VAULT_NAMESPACE=", "VAULT_TOKEN=" + token}
}

// Setenv puts [Server.Env] in the test's own environment.
func (s *Server) Setenv(t testing.TB, token string) {
	for _, variable := range s.Env(token) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// CLI runs Vault's own command line with the root token, and returns its output.
func (s *Server) CLI(t testing.TB, args ...string) string {
	t.Helper()
	return rig.MustRun(t, rig.Command{Path: rig.Tool(t, "vault"), Args: args, Env: rig.Env(t, s.Env(s.RootToken)...)})
}
