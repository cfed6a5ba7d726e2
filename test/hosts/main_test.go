// Package hosts_test boots guests with real systemd, OpenRC and cloud-init, from
// the provider's user data and the built packages. It needs root: run `make hosts`.
package hosts_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/guest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

func TestMain(m *testing.M) {
	guest.Isolate()
	moto.Main(m)
}

const (
	settingsFile = "/etc/default/k3spki"
	k3sServerCA  = "/var/lib/rancher/k3s/server/tls/server-ca.crt"
)

// An account is an AWS account on moto, with the identity of cluster "prod" in it.
type account struct {
	aws       *moto.Proxy
	workspace *tf.Workspace
}

func newAccount(t *testing.T, distribution string) account {
	t.Helper()
	aws := moto.New(t)
	a := account{aws: aws, workspace: tf.New(t, tf.Tofu, aws.Env()...)}
	a.workspace.Write(`
variable "ca" { default = 1 }
variable "server_token" { default = 1 }
variable "agent_token" { default = 1 }
resource "k3spki_cluster_ca" "this" {
  cluster      = "prod"
  distribution = "` + distribution + `"
  generation   = var.ca
}
resource "k3spki_service_keys" "this" {
  cluster   = "prod"
  algorithm = "ecdsa-p256"
}
resource "k3spki_server_token" "this" {
  cluster    = "prod"
  generation = var.server_token
}
resource "k3spki_agent_token" "this" {
  cluster    = "prod"
  generation = var.agent_token
}`)
	a.workspace.Apply()
	return a
}

// guest returns a guest on a network of its own, which reaches the account.
func (a account) guest(t *testing.T, system guest.Init) *guest.Guest {
	t.Helper()
	network := guest.NewNetwork(t)
	network.ServeAWS(a.aws.URL)
	return network.Add("node", system)
}

// wantStoredCA fails unless a k3s server has the CA that is in Terraform's state.
func (a account) wantStoredCA(t *testing.T, g *guest.Guest) {
	t.Helper()
	want := a.workspace.State()["k3spki_cluster_ca.this"].String("files", "server-ca.crt")
	if got := g.Read(k3sServerCA); got != want || want == "" {
		t.Errorf("%s does not have the stored CA, but %q", g.Name, got)
	}
}

// userData returns what k3spki_node gives for cluster "prod" and further arguments, each a line of HCL.
func userData(t *testing.T, version int, arguments ...string) string {
	t.Helper()
	if version > 1 {
		arguments = append(arguments, fmt.Sprint("user_data_version = ", version))
	}
	w := tf.New(t, tf.Tofu)
	w.Write(`data "k3spki_node" "this" {`, `cluster = "prod"`, strings.Join(arguments, "\n"), "}")
	w.Apply()
	return w.State()["data.k3spki_node.this"].String("user_data")
}

const (
	asServer = `role = "server"`
	asAgent  = `role = "agent"`
	asShell  = `format = "shell"`
	// impatient spares a test the wait for a store that is away.
	impatient = `install_args = ["--timeout=2s"]`
)

// awaitStarts waits until the guest's Sleepers have started so often.
func awaitStarts(t *testing.T, g *guest.Guest, count int) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint("start number ", count), func() error {
		if starts := g.Sleepers(); len(starts) < count {
			return fmt.Errorf("so far: %q", starts)
		}
		return nil
	})
}

// wantStarts fails unless these are all the starts of the guest's Sleepers.
func wantStarts(t *testing.T, g *guest.Guest, want ...string) {
	t.Helper()
	if got := g.Sleepers(); !slices.Equal(got, want) {
		t.Fatalf("the guest started %q, want %q", got, want)
	}
}

// control starts or stops a service. A start does not wait for the gate.
func control(g *guest.Guest, verb, service string) {
	switch {
	case g.Init == guest.OpenRC:
		g.Must("rc-service " + service + " " + verb)
	case verb == "start":
		g.Must("systemctl --no-block start " + service)
	default:
		g.Must("systemctl " + verb + " " + service)
	}
}

// wantEnabled fails unless a service starts at boot, or does not.
func wantEnabled(t *testing.T, g *guest.Guest, service string, want bool) {
	t.Helper()
	link := "/etc/systemd/system/multi-user.target.wants/" + service + ".service"
	if g.Init == guest.OpenRC {
		link = "/etc/runlevels/default/" + service
	}
	test := "test -e " + link
	if !want {
		test = "test ! -L " + link
	}
	if g.Run(test).Code != 0 {
		t.Errorf("%q fails", test)
	}
}

// awaitSync waits until sync runs, and returns its process's id.
func awaitSync(g *guest.Guest) string {
	return g.Await(`pgrep --full '^k3spki sync --watch'`)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(text, phrase string) error {
	if !strings.Contains(text, phrase) {
		return fmt.Errorf("%q is not in:\n%s", phrase, text)
	}
	return nil
}
