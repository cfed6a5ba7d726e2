// Package k3os runs the provider and the node program against the stand-in for
// k3s, acting as the last release that k3os shipped.
package k3os

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

const config = `
resource "k3spki_cluster_ca" "this" {
  cluster      = "prod"
  distribution = "k3os"
}
resource "k3spki_service_keys" "this" { cluster = "prod" }
resource "k3spki_agent_token" "this" { cluster = "prod" }
resource "k3spki_server_token" "this" {
  cluster    = "prod"
  generation = %d
}`

func TestK3os(t *testing.T) {
	store, program := t.TempDir(), rig.Build(t, rig.K3spki)
	env := []string{"K3SPKI_STORE=file:" + store, "K3SPKI_CLUSTER=prod"}
	w := tf.New(t, tf.Tofu, env...)
	w.Write(fmt.Sprintf(config, 1))
	w.Apply()

	// This release renews its listener only inside the window, which here is its whole life.
	c := cluster.New(t, cluster.Options{Env: []string{"STANDIN_VERSION=v1.22.2+k3s2", "STANDIN_LEAF_LIFETIME=20m", "STANDIN_RENEWAL_WINDOW=25m"}})
	c.Up(1, 1, func(n *cluster.Node) {
		n.PreStart, n.ServiceEnv = []string{program, "install", "--root", n.Root, "--role", "server"}, env
		if !n.IsServer {
			n.Configure(kube.Object{"server": nil})
			n.PreStart = append(n.PreStart[:5], "agent", "--join", c.JoinURL)
		}
	})
	server := c.Servers()[0]
	k3spki := func(args ...string) rig.Command {
		return rig.Command{Path: program, Args: append(args, "--root", server.Root, "--restart-command", server.RestartCommand()), Env: server.Env(env...)}
	}

	t.Log("a reboot loses /etc, and the store is away")
	pkitest.Must(0, os.Rename(filepath.Join(store, "k3spki"), filepath.Join(store, "away")))
	for _, n := range c.Nodes() {
		n.Stop()
		pkitest.Must(0, os.RemoveAll(n.Path("/etc/rancher/k3s")))
		n.Configure(nil)
		n.Start()
	}
	pkitest.Must(0, os.Rename(filepath.Join(store, "away"), filepath.Join(store, "k3spki")))
	for name, content := range w.State()["k3spki_cluster_ca.this"].Get("files").(map[string]any) {
		if have := string(pkitest.Must(os.ReadFile(server.DataPath("server/tls/" + name)))); have != content || strings.Count(have, "-----BEGIN") != 1 {
			t.Errorf("%s is not the one certificate or key in Terraform's state", name)
		}
	}
	tf.Says(t, rig.MustRun(t, k3spki("status")), "k3os server", "settled")

	t.Log("the plan refuses a rotation, and so does the node if the plan could not see the CAs")
	w.Write(fmt.Sprintf(config, 2))
	w.Fails("plan", "k3os cannot take a rotation")
	pkitest.Must(0, os.Remove(filepath.Join(store, "k3spki/prod/trust.json")))
	w.Apply("-target=k3spki_server_token.this")
	for _, command := range []string{"status", "sync"} {
		result := rig.Run(t, k3spki(command))
		if tf.Says(t, result.Stdout, "k3os has neither"); result.Code != 1 || server.Starts() != 2 {
			t.Errorf("after %d starts:\n%s", server.Starts(), result)
		}
	}

	t.Log("leaves are renewed all the same")
	before := pkitest.Must(server.Supervisor().Served(t.Context()))[0]
	passwd := pkitest.Must(os.Stat(server.DataPath("server/cred/passwd")))
	sync := rig.Start(t, k3spki("sync", "--watch", "--interval=2s", "--renew-between=5,6"))
	rig.Eventually(t, "a new certificate", func() error {
		chain, err := server.Supervisor().Served(t.Context())
		if err == nil && (server.Starts() == 2 || !chain[0].NotAfter.After(before.NotAfter)) {
			err = fmt.Errorf("it still ends at %s", chain[0].NotAfter)
		}
		return err
	})
	rig.Eventually(t, "the restart to be seen to end", func() error {
		if !strings.Contains(sync.Log(), "give the lease back") {
			return errors.New("sync still holds the Lease")
		}
		return nil
	})
	if now := pkitest.Must(os.Stat(server.DataPath("server/cred/passwd"))); !now.ModTime().Equal(passwd.ModTime()) {
		t.Error("cred/passwd was made anew, as this release does not restore it")
	}
}
