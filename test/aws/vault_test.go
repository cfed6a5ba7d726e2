package aws_test

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/launch"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/vault"
)

// racingOnVault returns the variables of six servers that have the generated
// policy. No claim reaches Vault until each has made its own, and two replies are lost.
func racingOnVault(t *testing.T) []string {
	kv := vault.Shared(t).NewKV(t)
	store := "vault:" + kv.Mount
	newIdentity(t, "k3s", append(kv.Env(kv.RootToken), "K3SPKI_STORE="+store)...)

	proxy := kv.NewProxy(t)
	claim := vault.Call{Method: http.MethodPost, Path: kv.Path("data", "k3spki/prod/founder")}
	all := make(chan struct{})
	var claims atomic.Int32
	proxy.Inject(vault.Rule{Call: claim, Before: func() {
		if claims.Add(1) == 6 {
			close(all)
		}
		select {
		case <-all:
		case <-t.Context().Done():
		}
	}})
	proxy.Inject(vault.Rule{Call: claim, Times: 2, LoseReply: true})

	server := launch.Node{Cluster: "prod", Role: identity.RoleServer, Distribution: identity.K3s, JoinURL: "https://lb:6443", ElectFounder: true, Store: store}
	return []string{"K3SPKI_STORE=" + store, "VAULT_ADDR=" + proxy.URL, "VAULT_TOKEN=" + kv.Token(t, pkitest.Must(server.VaultPolicy()))}
}
