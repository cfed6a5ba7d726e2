// Package release_test installs the programs as a user would, from a release
// and from source, and runs the main job with them outside the checkout.
package release_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

var registries = map[string]string{"tofu": "registry.opentofu.org", "terraform": "registry.terraform.io"}

func TestInstallFromGit(t *testing.T) {
	u := newUser(t)
	clone := filepath.Join(t.TempDir(), "with space")
	u.run(u.home, "git", "clone", "--quiet", "file://"+rig.Repository(t), clone)
	u.run(clone, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--allow-empty", "--message=Release")
	u.run(clone, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "tag", "--annotate", "--message=Release", "v99.1.2")
	u.run(clone, "make", "install")
	callModule(u, clone)
	must(t, os.RemoveAll(clone))
	mainJob(u, filepath.Join(u.home, ".local", "bin", "k3spki"), "99.1.2", "~> 99.1")
}

// callModule applies the shortest configuration there is, with the provider that make installed.
func callModule(u user, clone string) {
	source := url.URL{Scheme: "file", Path: clone}
	call := fmt.Sprintf("module \"identity\" {\nsource = \"git::%s//modules/identity?ref=v99.1.2\"\ncluster = \"prod\"\n}\n", source.String())
	u.env = append(slices.Clone(u.env), "K3SPKI_STORE=file:pki")
	for cli := range registries {
		dir := u.t.TempDir()
		must(u.t, os.WriteFile(filepath.Join(dir, "main.tf"), []byte(call), 0o600))
		u.run(dir, cli, "init", "-input=false")
		u.run(dir, cli, "apply", "-input=false", "-auto-approve")
		read(u.t, dir, "pki/k3spki/prod/ca.json")
	}
}

const configuration = `
terraform {
  required_providers {
    k3spki = { source = "k3spki/k3spki", version = "CONSTRAINT" }
  }
}

provider "k3spki" { store = "file:pki" }

resource "k3spki_cluster_ca" "this" { cluster = "prod" }
resource "k3spki_service_keys" "this" { cluster = "prod" }
resource "k3spki_server_token" "this" { cluster = "prod" }
resource "k3spki_agent_token" "this" { cluster = "prod" }

output "server_ca" { value = base64decode(k3spki_cluster_ca.this.certificate_authority_data) }
`

// mainJob makes an identity with each CLI and installs a server from it. The
// user has no CLI configuration, and no way to reach a registry.
func mainJob(u user, k3spki, version, constraint string) {
	t := u.t
	if got := u.run(u.home, k3spki, "--version"); !strings.Contains(got, version) {
		t.Errorf("--version says %q, want %s", got, version)
	}
	for cli := range registries {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, "main.tf"), []byte(strings.Replace(configuration, "CONSTRAINT", constraint, 1)), 0o600))
		u.run(dir, cli, "init", "-input=false")
		u.run(dir, cli, "apply", "-input=false", "-auto-approve")
		u.run(dir, cli, "plan", "-input=false", "-detailed-exitcode")
		u.run(dir, k3spki, "install", "--role", "server", "--cluster", "prod", "--store", "file:"+filepath.Join(dir, "pki"), "--root", filepath.Join(dir, "node"))
		want := u.run(dir, cli, "output", "-raw", "server_ca")
		if got := string(read(t, dir, "node/var/lib/rancher/k3s/server/tls/server-ca.crt")); got != want || !strings.Contains(got, "BEGIN CERTIFICATE") {
			t.Errorf("the node's CA is not the one that %s made:\n%s\n%s", cli, got, want)
		}
	}
}

// A user has an empty home, and nothing of the real one but Go's caches.
type user struct {
	t    *testing.T
	home string
	env  []string
}

func newUser(t *testing.T) user {
	t.Helper()
	var settings map[string]string
	must(t, json.Unmarshal([]byte(rig.MustRun(t, rig.Command{
		Path: rig.Tool(t, "go"), Args: []string{"env", "-json", "GOCACHE", "GOMODCACHE", "GOFLAGS"}, Env: os.Environ(),
	})), &settings))
	u := user{t: t, home: t.TempDir()}
	u.env = rig.EnvAt(u.home, "GOPROXY=off")
	for key, value := range settings {
		u.env = append(u.env, key+"="+value)
	}
	u.run(u.home, "go", "telemetry", "off")
	return u
}

func (u user) run(dir, program string, args ...string) string {
	u.t.Helper()
	return rig.MustRun(u.t, rig.Command{Path: rig.Tool(u.t, program), Args: args, Dir: dir, Env: u.env})
}

func read(t *testing.T, dir, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	must(t, err)
	return data
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
