package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

func TestAReleasedServerInstallsAnImportThatGainedANextKey(t *testing.T) {
	apply := func(store, keyArguments string) {
		var blocks strings.Builder
		for kind, arguments := range map[string]string{"cluster_ca": "", "service_keys": keyArguments, "server_token": "", "agent_token": ""} {
			fmt.Fprintf(&blocks, "resource \"k3spki_%s\" \"this\" {\ncluster = \"prod\"\n%s\n}\n", kind, arguments)
		}
		w := tf.New(t, tf.Tofu, "K3SPKI_STORE=file:"+store)
		w.Write(blocks.String())
		w.Apply()
	}
	released := func(store, root string, args ...string) {
		args = append(args, "--cluster=prod", "--store=file:"+store, "--root="+root)
		rig.MustRun(t, rig.Command{Path: rig.Released(t, rig.K3spki), Args: args})
	}
	const serverDir = "var/lib/rancher/k3s/server"
	install := func(store string) (root string, keys int) {
		root = t.TempDir()
		released(store, root, "install", "--role=server")
		file := pkitest.Must(os.ReadFile(filepath.Join(root, serverDir, "tls/service.key")))
		return root, strings.Count(string(file), "-----BEGIN")
	}

	origin := t.TempDir()
	apply(origin, "")
	server, before := install(origin)
	if err := os.WriteFile(filepath.Join(server, serverDir, "token"), []byte("a-long-enough-password\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	imported := t.TempDir()
	released(imported, server, "import")

	apply(imported, "published_jwks_wo = jsonencode({ keys = [] })")
	if _, after := install(imported); after != before+1 {
		t.Errorf("service.key has %d keys, want the imported %d and the next one", after, before)
	}
}
