// Package aws_test follows the way from an image to a running group: the
// examples, user data, IAM policies and the election of a founder.
package aws_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/open"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/vault"
)

func TestMain(m *testing.M) {
	defer vault.Stop()
	moto.Main(m)
}

// newIdentity applies cluster "prod" to the store that env names.
func newIdentity(t *testing.T, distribution string, env ...string) *tf.Workspace {
	t.Helper()
	w := tf.New(t, tf.Tofu, env...)
	w.Write(`
variable "generation" { default = 1 }
resource "k3spki_cluster_ca" "this" {
  cluster      = "prod"
  distribution = "` + distribution + `"
}
resource "k3spki_service_keys" "this" {
  cluster   = "prod"
  algorithm = "ecdsa-p256"
}
resource "k3spki_server_token" "this" { cluster = "prod" }
resource "k3spki_agent_token" "this" {
  cluster    = "prod"
  generation = var.generation
}`)
	w.Apply()
	return w
}

// directoryIdentity is newIdentity without a CLI. It returns the store's name.
func directoryIdentity(t *testing.T, d identity.Distribution) string {
	t.Helper()
	spec := "file:" + t.TempDir()
	l := pkitest.Must(ledger.New(pkitest.Must(open.Store(t.Context(), open.Config{Spec: spec})), "prod"))
	for _, request := range []identity.Request{
		identity.NewCARequest("prod", d),
		identity.ServiceKeysRequest{Cluster: "prod", Generation: 1, RetireBefore: 1, Algorithm: pki.ECDSAP256},
		identity.TokenRequest{Kind: identity.KindServerToken, Cluster: "prod", Generation: 1},
		identity.TokenRequest{Kind: identity.KindAgentToken, Cluster: "prod", Generation: 1},
	} {
		pkitest.Must(l.Apply(t.Context(), request, nil))
	}
	return spec
}

func k3spki(t *testing.T, env []string, args string) rig.Command {
	t.Helper()
	return rig.Command{Path: rig.Build(t, rig.K3spki), Args: strings.Fields(args), Env: rig.Env(t, env...)}
}

// want runs a command, and checks its exit status and what it says.
func want(t *testing.T, c rig.Command, code int, phrases ...string) rig.Result {
	t.Helper()
	r := rig.Run(t, c)
	if r.Code != code {
		t.Fatalf("%s %v should exit %d, and ended with %s", filepath.Base(c.Path), c.Args, code, r)
	}
	tf.Says(t, r.Stdout+r.Stderr, phrases...)
	return r
}

func contains(text string, phrases ...string) error {
	if slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(text, phrase) }) {
		return fmt.Errorf("not all of %q are in:\n%s", phrases, text)
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// read returns "" for a file that is absent.
func read(path ...string) string {
	data, _ := os.ReadFile(filepath.Join(path...))
	return string(data)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o700))
}
