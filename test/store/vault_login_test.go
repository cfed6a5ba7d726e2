package store_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	kvstore "github.com/k3spki/terraform-provider-k3spki/internal/store/vault"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/vault"
)

// newFilledKV returns a mount with the value "one", and leaves no token in the variables.
func newFilledKV(t *testing.T) *vault.KV {
	kv := newKV(t)
	kv.Edit(fullName, "one")
	kv.Setenv(t, "")
	t.Setenv("HOME", t.TempDir())
	return kv
}

func save(t *testing.T, file, text string) {
	t.Helper()
	must(t, os.WriteFile(file, []byte(text), 0o600))
}

func TestATokenFileIsReadAtEachUse(t *testing.T) {
	kv := newFilledKV(t)
	file := filepath.Join(t.TempDir(), "token")
	s := openKV(t, kv.Mount+"?token_file="+file, kvstore.Config{})
	wantError(t, tryGet(t, s), store.ErrDenied, file)

	token := kv.Token(t, everything(kv.Mount))
	save(t, file, token+"\r\n")
	wantValue(t, s, "one")
	kv.Call(t, http.MethodPost, "auth/token/revoke", vault.Fields{"token": token}, nil)
	wantError(t, tryGet(t, s), store.ErrDenied, file, "has expired or was revoked")
	save(t, file, kv.Token(t, everything(kv.Mount)))
	wantValue(t, s, "one")
}

func TestTheTokenOfVaultLoginIsTheDefault(t *testing.T) {
	kv := newFilledKV(t)
	save(t, filepath.Join(os.Getenv("HOME"), ".vault-token"), kv.Token(t, everything(kv.Mount)))
	wantValue(t, openKV(t, kv.Mount, kvstore.Config{}), "one")
}

func TestAnAppRoleOutlivesItsTokens(t *testing.T) {
	kv := newFilledKV(t)
	proxy := kv.NewProxy(t)
	auth := vault.Name("approle")
	role := "auth/" + auth + "/role/node"
	kv.Call(t, http.MethodPost, "sys/auth/"+auth, vault.Fields{"type": "approle"}, nil)
	kv.Call(t, http.MethodPost, role, vault.Fields{"role_id": "node", "token_policies": kv.Policy(t, everything(kv.Mount+"/data"))}, nil)
	file := filepath.Join(t.TempDir(), "secret-id")
	s := openKV(t, kv.Mount+"?address="+proxy.URL+"&role_id=node&secret_id_file="+file+"&auth_mount="+auth, kvstore.Config{})
	logins := func() int { return proxy.Count("auth/" + auth + "/login") }
	revokeAll := func() { kv.Call(t, http.MethodPut, "sys/leases/revoke-prefix/auth/"+auth, nil, nil) }

	save(t, file, "sesame")
	err := tryGet(t, s)
	wantError(t, err, store.ErrDenied, "logging in", "credentials are current")
	if strings.Contains(err.Error(), "sesame") {
		t.Errorf("the error quotes the secret id: %v", err)
	}

	var secret struct {
		Data struct {
			ID string `json:"secret_id"`
		}
	}
	kv.Call(t, http.MethodPost, role+"/secret-id", nil, &secret)
	save(t, file, secret.Data.ID+"\n")
	for range 3 {
		wantValue(t, s, "one")
		wantError(t, s.Probe(t.Context(), name), store.ErrDenied, "needs a policy")
	}
	if logins() != 2 {
		t.Errorf("there were %d logins, want the wrong one and one more", logins())
	}

	// The next token is revoked, and those after it expire.
	kv.Call(t, http.MethodPost, role, vault.Fields{"token_ttl": "2s", "token_max_ttl": "2s"}, nil)
	revokeAll()
	rig.Eventually(t, "two more logins", func() error {
		wantValue(t, s, "one")
		if logins() < 4 {
			return errors.New("the token still works")
		}
		return nil
	})
}

// Vault passes the signed call on to moto, which names the caller and checks no signature.
func TestTheAWSLogin(t *testing.T) {
	kv := newFilledKV(t)
	aws := moto.New(t)
	for _, variable := range aws.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	auth := vault.Name("aws")
	kv.Call(t, http.MethodPost, "sys/auth/"+auth, vault.Fields{"type": "aws"}, nil)
	kv.Call(t, http.MethodPost, "auth/"+auth+"/config/client", vault.Fields{
		"endpoint": aws.URL, "iam_endpoint": aws.URL, "sts_endpoint": aws.URL, "sts_region": "eu-west-1",
		"access_key": "vault", "secret_key": "testing", "iam_server_id_header_value": "ours",
	}, nil)
	for role, account := range map[string]string{"node": aws.Account, "stranger": "999999999999"} {
		kv.Call(t, http.MethodPost, "auth/"+auth+"/role/"+role, vault.Fields{
			"bound_iam_principal_arn": "arn:aws:sts::" + account + ":user/moto,arn:aws:iam::" + account + ":user/moto", "resolve_aws_unique_ids": false,
			"token_policies": kv.Policy(t, everything(kv.Mount)),
		}, nil)
	}
	openAs := func(settings string) store.Store {
		return openKV(t, kv.Mount+"?auth_mount="+auth+"&aws_region=eu-west-1&"+settings, kvstore.Config{})
	}

	s := openAs("aws_role=node&aws_server_id=ours")
	wantValue(t, s, "one")
	aws.ResetCalls()
	kv.Call(t, http.MethodPut, "sys/leases/revoke-prefix/auth/"+auth, nil, nil)
	wantValue(t, s, "one")
	if aws.Count("GetCallerIdentity") == 0 {
		t.Error("there was no second login")
	}
	wantError(t, tryGet(t, openAs("aws_role=node")), store.ErrDenied, "X-Vault-AWS-IAM-Server-ID")
	wantError(t, tryGet(t, openAs("aws_role=stranger&aws_server_id=ours")), store.ErrDenied, "does not belong to the role")
}
