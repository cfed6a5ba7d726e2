package acceptance

import (
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

func fileNames(resource tf.Values) string {
	files, _ := resource.Get("files").(map[string]any)
	return strings.Join(slices.Sorted(maps.Keys(files)), " ")
}

const k3sCAFiles = "client-ca.crt client-ca.key etcd/peer-ca.crt etcd/peer-ca.key etcd/server-ca.crt etcd/server-ca.key " +
	"request-header-ca.crt request-header-ca.key server-ca.crt server-ca.key"

func TestStateStoreAndNodeHoldOneIdentity(t *testing.T) {
	eachStore(t, func(t *testing.T, s *stack) {
		s.apply(block(ca), block(keys), block(server, pinned), block(agent, pinned), `
			data "k3spki_cluster" "this" {
			  cluster    = "prod"
			  depends_on = [k3spki_cluster_ca.this]
			}
			output "hash" { value = provider::k3spki::ca_hash(data.k3spki_cluster.this.bundles["server"]) }`)
		s.agrees(1)
		lacks(t, overrideWarning.ReplaceAllString(s.Settled(), ""), "Warning")

		state := s.State()
		hash := state[ca].String("ca_hash")
		equal(t, "the function's hash", s.Outputs().String("hash"), hash)
		equal(t, "the server's K10 token", state[server].String("secure_token"), "K10"+hash+"::server:"+s.record("server-token").String("token"))
		equal(t, "the agents' K10 token", state[agent].String("secure_token"), "K10"+hash+"::node:"+s.record("agent-token").String("token"))
		equal(t, "certificate_authority_data", state[ca].String("certificate_authority_data"),
			base64.StdEncoding.EncodeToString([]byte(s.record("ca").String("server_ca_crt"))))
		for _, name := range []string{"ca_hash", "certificate_authority_data", "fingerprints", "expires_at", "distribution", "generation"} {
			equal(t, "the data source's "+name, state["data.k3spki_cluster.this"].String(name), state[ca].String(name))
		}
		tf.Says(t, state[ca].String("secret_arn"), secretID("ca"))
		tf.Says(t, state[keys].String("jwks"), state[keys].String("key_id"), `"RS256"`)
		equal(t, "the CA's files", fileNames(state[ca]), k3sCAFiles)
		equal(t, "the service keys' files", fileNames(state[keys]), "client-kubelet.key service.key serving-kubelet.key")

		out := t.TempDir()
		s.k3spki("export", "--out", out)
		for _, address := range []string{ca, keys} {
			for name := range strings.FieldsSeq(fileNames(state[address])) {
				onNode, err := os.ReadFile(filepath.Join(out, "tls", name))
				must(t, err)
				equal(t, name+" is what the node program writes", state[address].String("files", name) == string(onNode), true)
			}
		}
	})
}

func TestEveryWayBackToStateKeepsTheIdentity(t *testing.T) {
	eachStore(t, func(t *testing.T, s *stack) {
		s.apply(four())
		unchanged, token := s.snapshot(), s.State()[server].String("secure_token")
		recovered := func() {
			t.Helper()
			s.Settled()
			unchanged()
			s.agrees(1)
			equal(t, "the token", s.State()[server].String("secure_token"), token)
		}

		s.loseState()
		tf.Says(t, s.Apply(), "Adopting the stored identity")
		recovered()

		tf.Says(t, s.Destroy(), "The secrets remain in the store", "k3spki purge --cluster prod")
		equal(t, "objects in state", len(s.State()), 0)
		tf.Says(t, s.Apply(), "Adopting the stored identity")
		recovered()

		s.loseState()
		s.Fails("import "+ca+" other", "does not exist", "check the cluster's name")
		s.Must("import", ca, "prod")
		equal(t, "an import's keys", s.State()[ca].String("record")+s.State()[ca].String("files"), "")
		config := []string{four()}
		for _, address := range []string{keys, server, agent} {
			config = append(config, fmt.Sprintf("import {\nto = %s\nid = \"prod\"\n}", address))
		}
		s.Write(config...)
		s.Apply(s.plans(allFour("update")).File)
		recovered()
	})
}

func TestDistributions(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		config := func(arguments string, names ...string) (all string) {
			for _, name := range names {
				all += block("k3spki_cluster_ca."+name, fmt.Sprintf("cluster = %q\ndistribution = %q", name, name), arguments)
			}
			return all
		}
		s.apply(config("", "k3s", "rke2", "k3os", "k0s", "etcd"))
		state := s.State()
		for name, files := range map[string]string{
			"k3s": k3sCAFiles, "rke2": k3sCAFiles, "k3os": k3sCAFiles, "etcd": "ca-key.pem ca.pem",
			"k0s": "ca.crt ca.key etcd/ca.crt etcd/ca.key front-proxy-ca.crt front-proxy-ca.key",
		} {
			equal(t, name+"'s files", fileNames(state["k3spki_cluster_ca."+name]), files)
		}

		newRoots := "generation = 2\nroot_generation = 2"
		s.refusesEach(config(generation(2), "k3os")+config(newRoots, "k0s")+
			block("k3spki_cluster_ca.rke2", `cluster = "rke2"`, `distribution = "k3s"`)+block("k3spki_cluster_ca.k3s", `cluster = "typo"`),
			map[string]string{
				"k3spki_cluster_ca.k3os": "k3os cannot take a rotation",
				"k3spki_cluster_ca.k0s":  "allow_outage = true",
				"k3spki_cluster_ca.rke2": `Set distribution = "rke2"`,
				"k3spki_cluster_ca.k3s":  "The cluster cannot change",
			})

		// Leaving distribution out keeps the stored one, through a replacement too.
		s.apply(config("", "k3s", "k3os"), config(generation(2), "k0s", "etcd"), block("k3spki_cluster_ca.rke2", `cluster = "rke2"`, generation(2)))
		s.Settled()
		rotated := s.State()
		equal(t, "the distribution", rotated["k3spki_cluster_ca.rke2"].String("distribution"), "rke2")
		equal(t, "k0s's key is kept", rotated["k3spki_cluster_ca.k0s"].String("files", "ca.key") == state["k3spki_cluster_ca.k0s"].String("files", "ca.key"), true)
	})
}

func TestBadInputIsRefusedAtPlan(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		config, want := "", map[string]string{}
		for i, c := range []struct{ kind, argument, phrase string }{
			{"cluster_ca", `cluster = "../prod"`, "cannot be part of a path"},
			{"cluster_ca", `cluster = ""`, "cannot be part of a path"},
			{"cluster_ca", `distribution = "K3s"`, `"rke2"`},
			{"cluster_ca", `validity = "ten years"`, `such as "10y"`},
			{"cluster_ca", `root_validity = "0d"`, "above zero"},
			{"cluster_ca", `generation = 0`, "between 1 and"},
			{"service_keys", `algorithm = "ed25519"`, `"rsa-2048"`},
			{"server_token", `ca_hash = "K10abc"`, "64 lower-case hex digits"},
			{"server_token", `token_wo = "abcdef.0123456789abcdef"`, "shape of a bootstrap token"},
			{"server_token", `token_wo = "K10secret"`, "starts with K10"},
			{"agent_token", `token_wo = ""`, "is empty"},
			{"agent_token", `token_wo = "from a file\n"`, "trimspace()"},
		} {
			address := fmt.Sprintf("k3spki_%s.case%d", c.kind, i)
			config, want[address] = config+block(address, c.argument), c.phrase
		}
		s.refusesEach(config, want)
		const shared = `token_wo = "one password for both"`
		s.refuses(block(server, shared)+block(agent, shared), "would share a password")
		s.refuses(`provider "k3spki" { store = "s3://bucket" }`+"\n"+block(agent), `use "secretsmanager", or "file:PATH"`)
		s.refuses(`data "k3spki_cluster" "this" { cluster = "prod" }`, "does not exist", "check the cluster's name")
		s.refuses(`ephemeral "k3spki_secrets" "this" { cluster = "prod" }`, "No such cluster", "wait_for")
		s.refuses(`output "hash" { value = provider::k3spki::ca_hash("server-ca.crt") }`, "not its path")
		entries, err := os.ReadDir(s.dir)
		must(t, err)
		equal(t, "entries in the store", len(entries), 0)
	})
}

func TestExpiryWarnsAndNeverReplaces(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		s.apply(block(ca, `validity = "200d"`), block("k3spki_cluster_ca.bare", `cluster = "bare"`, `validity = "1s"`, noKeys))
		tf.Says(t, s.Settled("-target", "k3spki_cluster_ca.bare"), "CAs expire within a year", `cluster "bare"`)
		tf.Says(t, s.Settled("-refresh=false"), "CAs expire within a year", s.State()[ca].String("expires_at")[:10])
	})
}

func TestSettingsChangeInPlaceAndKeepTheKeys(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		s.apply(four())
		unchanged := s.snapshot()

		// Spelling out a default is no change.
		s.Write(block(ca, generation(1), `distribution = "k3s"`, `validity = "10y"`, "issuer = null"),
			block(keys, cheapKeys, "retire_before = 1"), block(server, pinned), block(agent, pinned))
		s.Settled()

		s.Write(block(ca, `algorithm = "ecdsa-p384"`, `validity = "5y"`, `owner = ""`), block(keys), block(server, pinned, `token_wo = "mine"`), block(agent))
		plan := s.plans(map[string]string{ca: "update", keys: "update", agent: "update"})
		lacks(t, plan.Text, "known after apply")
		tf.Says(t, plan.Text, "token_wo is not the stored token", "generation = 2")
		s.Apply(plan.File)
		s.Settled()
		unchanged()
		equal(t, "secure_token without ca_hash", s.State()[agent].Get("secure_token"), nil)
	})
}
