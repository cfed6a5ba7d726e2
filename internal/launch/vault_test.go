package launch

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// Vault enforces these policies in test/acceptance.

func vaultServer() Node {
	node := server()
	node.UserDataVersion = 2
	node.Store = "vault:kv?address=https://vault:8200&namespace=team&ca_cert=/home/me/ca.crt&token_file=/home/me/token"
	node.Vault.AWSRole = "server"
	return node
}

func TestANodeGetsItsOwnLoginAndNotTerraforms(t *testing.T) {
	node := vaultServer()
	want := "'--store=vault:kv?address=https://vault:8200&aws_role=server&namespace=team'"
	if got := pkitest.Must(node.UserData()); !strings.Contains(got, want) || strings.Contains(got, "/home/me") {
		t.Errorf("want %s, and nothing of Terraform's, in:\n%s", want, got)
	}
	if notices := node.Warnings(); len(notices) > 0 {
		t.Errorf("got the warnings %v", notices)
	}

	node.Vault.Address = "https://inside:8200"
	if got := node.storeFlag(); !strings.Contains(got, "address=https://inside:8200&") {
		t.Errorf("the node's own address is not in %s", got)
	}

	node.Store = "vault:kv?token_file=/home/me/token"
	node.Vault = Vault{}
	got := fmt.Sprint(node.Warnings())
	if !strings.Contains(got, "where Vault is") || !strings.Contains(got, "how to log in") {
		t.Errorf("got the warnings %s", got)
	}
}

func TestVaultRefusals(t *testing.T) {
	ca := pkitest.Root("vault")
	certificate := pkitest.Bundle(ca)
	for phrase, change := range map[string]func(*Node){
		"is not a Vault":        func(n *Node) { n.Store = "" },
		"has a user":            func(n *Node) { n.Vault.Address = "https://me:sesame@vault" },
		"are each a login":      func(n *Node) { n.Vault.TokenFile = "/token" },
		"a full path":           func(n *Node) { n.Vault.CACert = "sesame" },
		"control character":     func(n *Node) { n.Vault.AWSRole = "a\nEND" },
		"each give Vault's CA":  func(n *Node) { n.Vault = Vault{CACertPEM: certificate}; n.Vault.CACert = "/ca.crt" },
		"user_data_version = 2": func(n *Node) { n.Vault.CACertPEM = certificate; n.UserDataVersion = 0 },
		"holds a private key":   func(n *Node) { n.Vault.CACertPEM = certificate + pkitest.SEC1(ca.Key) },
		"ca_cert_pem: ":         func(n *Node) { n.Vault.CACertPEM = "sesame" },
		"give only the CA":      func(n *Node) { n.Vault.CACertPEM = strings.Repeat(certificate, 30) },
	} {
		node := vaultServer()
		change(&node)
		_, err := node.UserData()
		refusal, _ := errors.AsType[FieldError](err)
		if refusal.Field != "vault" || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("got %v, want a refusal that says %q and quotes no value", err, phrase)
		}
	}

	node := vaultServer()
	node.NamePrefix = "team/+"
	_, err := node.VaultPolicy()
	pkitest.WantError(t, err, "name_prefix", "any name")
}

func TestTheUserDataWritesVaultsCA(t *testing.T) {
	certificate := pkitest.Bundle(pkitest.Root("vault"))
	path := standIns(t)
	for _, format := range Formats() {
		node := vaultServer()
		node.Format = format
		if format == K3os {
			node.Distribution = identity.K3os
		}
		node.Vault.CACertPEM = "\ufeffsubject=vault\r\nEND\r\n" + strings.ReplaceAll(certificate, "\n", "\r\n")
		root := t.TempDir()
		for _, script := range commands(t, root, pkitest.Must(node.UserData())) {
			cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
			cmd.Env = []string{"PATH=" + path, "K3SPKI_ROOT=" + root}
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%s: %v\n%s", format, err, out)
			}
		}
		written, _ := os.ReadFile(filepath.Join(root, vaultCAFile))
		args, _ := os.ReadFile(filepath.Join(root, "args"))
		if string(written) != certificate || !strings.Contains(string(args), "&ca_cert="+vaultCAFile+"&") {
			t.Errorf("%s: install got %q, and the file has %q", format, args, written)
		}
	}
}
