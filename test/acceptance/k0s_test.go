package acceptance

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

func TestK0sGetsFromTerraformWhatInstallWrites(t *testing.T) {
	tf.Each(t, func(t *testing.T, cli tf.CLI) {
		// It speaks no TLS, so install finds no cluster to ask.
		silent := httptest.NewServer(nil)
		defer silent.Close()
		url, store, root := "https://"+silent.Listener.Addr().String(), "K3SPKI_STORE=file:"+t.TempDir(), t.TempDir()
		w := tf.New(t, cli, store)
		write := func(distribution, arguments string) {
			w.Write(example(t, "functions/k0s_join_token/function.tf"), example(t, "functions/k0s_token_manifest/function.tf"),
				block("k3spki_server_token.edge", `cluster = "edge"`), block("k3spki_service_keys.edge", `cluster = "edge"`, distribution),
				"output \"controller_token\" {\nsensitive = true\nvalue = provider::k3spki::k0s_join_token("+arguments+")\n}")
		}
		const k0s, token, pem = "distribution = k3spki_cluster_ca.edge.distribution", "k3spki_server_token.edge.token", `k3spki_cluster_ca.edge.files["ca.crt"]`
		good := `"server", ` + token + `, "` + url + `", ` + pem
		write(k0s, good)
		w.Apply()
		w.Settled()

		rig.MustRun(t, rig.Command{Path: rig.Build(t, rig.K3spki), Env: rig.Env(t, store), Args: []string{"install", "--cluster=edge", "--role=server", "--join=" + url, "--root=" + root}})
		keys, outputs := w.State()["k3spki_service_keys.edge"], w.Outputs()
		for name, want := range map[string]string{
			"etc/k0s/k3spki/token":                           outputs.String("controller_token") + "\n",
			"var/lib/k0s/manifests/k3spki/worker-token.yaml": outputs.String("worker_token_manifest"),
			"var/lib/k0s/pki/sa.key":                         keys.String("files", "sa.key"),
			"var/lib/k0s/pki/sa.pub":                         keys.String("files", "sa.pub"),
		} {
			data, err := os.ReadFile(filepath.Join(root, name))
			must(t, err)
			equal(t, name+" is what Terraform shows", string(data) == want, true)
		}

		write("", good)
		w.Apply()
		equal(t, "the record under other file names", w.State()["k3spki_service_keys.edge"].String("stored", "checksum"), keys.String("stored", "checksum"))
		write(k0s, `"server", `+token+`, "edge.example.com", `+pem)
		w.Fails("plan", "https://HOST")
		write(k0s, `"server", `+token+`, "`+url+`", k3spki_cluster_ca.edge.files["ca.key"]`)
		w.Fails("plan", "not one CA certificate")
	})
}
