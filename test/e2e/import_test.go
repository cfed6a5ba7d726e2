package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

// importInto runs an import into a new store, which it returns, and checks the exit status.
func importInto(t *testing.T, code int, says string, args ...string) string {
	t.Helper()
	store := t.TempDir()
	args = append([]string{"import", "--cluster=prod", "--store=file:" + store}, args...)
	result := rig.Run(t, rig.Command{Path: rig.Build(t, rig.K3spki), Args: args})
	if result.Code != code {
		t.Fatalf("want exit status %d\n%s", code, result)
	}
	tf.Says(t, result.Stdout+result.Stderr, says)
	return store
}

// importedRecord returns a record without the fields that are new in every import.
func importedRecord(t *testing.T, store, name string) map[string]any {
	t.Helper()
	var record map[string]any
	if err := json.Unmarshal(pkitest.Must(os.ReadFile(filepath.Join(store, "k3spki/prod", name+".json"))), &record); err != nil {
		t.Fatal(err)
	}
	// The kubelet keys are each server's own, and no part of the cluster's identity.
	for _, field := range []string{"lineage", "salt", "updated_at", "rotated_at", "since", "checksum", "serving_kubelet_key", "client_kubelet_key"} {
		delete(record, field)
	}
	if record["pending"] == true {
		delete(record, "token")
	}
	return record
}

func TestAnImportOverTheAPIEqualsOneFromDisk(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		options cluster.Options
		shape   pkitest.Shape
	}{
		"k3s":                        {options: cluster.Options{Distribution: "k3s"}},
		"rke2, agent token, own CAs": {options: cluster.Options{Distribution: "rke2", AgentToken: "for-agents"}, shape: pkitest.CrossSigned},
	} {
		t.Run(name, func(t *testing.T) {
			c.options.Token = "for-servers"
			running := cluster.New(t, c.options)
			running.Up(1, 0, func(n *cluster.Node) {
				n.Configure(kube.Object{"kube-apiserver-arg": []string{"anonymous-auth=true"}})
				if c.shape == "" {
					return
				}
				for file, text := range pkitest.K3sTree(c.shape) {
					if err := kube.WriteFile(n.DataPath("server/tls/"+file), []byte(text), 0o600); err != nil {
						t.Fatal(err)
					}
				}
			})
			server := running.Servers()[0]
			remote := func(url, tokenFile string, more ...string) []string {
				return append([]string{"--root", t.TempDir(), "--server", url, "--token-file", tokenFile}, more...)
			}
			says := "running " + c.options.Distribution + " cluster"
			fromDisk := importInto(t, 0, says, "--root", server.Root)
			overAPI := importInto(t, 0, says, remote(server.JoinURL(), server.DataPath("server/token"))...)
			for _, record := range []string{"roots", "ca", "trust", "service-keys", "server-token", "agent-token"} {
				got := importedRecord(t, overAPI, record)
				want := importedRecord(t, fromDisk, record)
				if !reflect.DeepEqual(got, want) {
					t.Errorf("%s over the API:\n%v\nfrom disk:\n%v", record, got, want)
				}
			}

			wrong := filepath.Join(t.TempDir(), "token")
			if err := os.WriteFile(wrong, []byte("wrong\n"), 0o600); err != nil {
				t.Fatal(err)
			}
			importInto(t, 1, "refuses the token's password", remote(server.JoinURL(), wrong, "--ca-file", server.DataPath("server/tls/server-ca.crt"))...)
			if c.options.AgentToken != "" {
				importInto(t, 1, "agents' token", remote(server.JoinURL(), server.DataPath("server/agent-token"))...)
			}
			if c.options.Distribution == "rke2" {
				importInto(t, 1, "9345", remote("https://"+server.Address(cluster.APIPort), server.DataPath("server/token"))...)
			}
		})
	}
}
