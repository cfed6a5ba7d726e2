package main

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

// An identity is what Terraform's state says that the nodes should run.
type identity struct {
	serverCA       *x509.Certificate
	keyID          string
	serverPassword string
	agentPassword  string
}

func (d *demo) storedIdentity() identity {
	state := d.workspace.State()
	block, _ := pem.Decode([]byte(state["module.identity.k3spki_cluster_ca.this"].String("files", "server-ca.crt")))
	if block == nil {
		d.t.Fatal("the state has no server CA")
	}
	ca, err := x509.ParseCertificate(block.Bytes)
	d.must(err)
	return identity{
		serverCA:       ca,
		keyID:          state["module.identity.k3spki_service_keys.this"].String("key_id"),
		serverPassword: state["module.identity.k3spki_server_token.this"].String("token"),
		agentPassword:  state["module.identity.k3spki_agent_token.this"].String("token"),
	}
}

// check asks the nodes' own ports, once, whether the apply was right to end.
func (d *demo) check(before, after identity) {
	heading("Checked on the nodes' own ports, without k3spki")
	for _, n := range d.Nodes() {
		chain, err := kube.Client{URL: "https://" + n.Address(cluster.KubeletPort)}.Served(d.t.Context())
		d.must(err)
		if chain[0].CheckSignatureFrom(after.serverCA) != nil || chain[0].CheckSignatureFrom(before.serverCA) == nil {
			d.t.Fatalf("%s does not serve a certificate from the new CA", n.Name)
		}
	}
	fmt.Println("Every node serves a certificate from the new CA.")

	for _, n := range d.Servers() {
		if id := d.signingKeyID(n); id != after.keyID || id == before.keyID {
			d.t.Fatalf("%s does not sign with the new service key", n.Name)
		}
		d.wantAnswer(n, "node", after.agentPassword, http.StatusOK)
		d.wantAnswer(n, "node", before.agentPassword, http.StatusUnauthorized)
		// This password is let in, and is then told that the route is for agents.
		d.wantAnswer(n, "server", after.serverPassword, http.StatusForbidden)
		d.wantAnswer(n, "server", before.serverPassword, http.StatusUnauthorized)
	}
	fmt.Println("Every server signs with the new service key, takes the new tokens and refuses the old.")
}

// signingKeyID has a server sign a pod's token, and returns the key that the token names.
func (d *demo) signingKeyID(n *cluster.Node) string {
	token, err := n.Admin().RequestToken(d.t.Context(), "demo")
	d.must(err)
	encoded, _, _ := strings.Cut(token, ".")
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	d.must(err)
	var header struct{ Kid string }
	d.must(json.Unmarshal(text, &header))
	return header.Kid
}

func (d *demo) wantAnswer(n *cluster.Node, user, password string, want int) {
	err := n.Supervisor().WithPassword(user, password).Get(d.t.Context(), "/v1-k3s/readyz", nil)
	if got := kube.Code(err); got != want {
		d.t.Fatalf("%s answers a password of user %s with %d, not %d (%v)", n.Name, user, got, want, err)
	}
}
