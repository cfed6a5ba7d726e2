package modules_test

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/vault"
)

const (
	inDirectory = "K3SPKI_STORE=file:store"
	serviceKeys = "module.identity.k3spki_service_keys.this"
)

// call returns a call of modules/identity. Its path is relative, so that init copies nothing.
func call(t *testing.T, w *tf.Workspace, name string, arguments ...string) string {
	t.Helper()
	source := pkitest.Must(filepath.Rel(w.Dir, filepath.Join(modulesDir(t), "identity")))
	return fmt.Sprintf("module %q {\nsource = %q\n%s\n}\n", name, source, strings.Join(arguments, "\n"))
}

func TestAFleetsPlanGrowsLinearly(t *testing.T) {
	t.Parallel()
	const small, factor = 2, 4
	type cost struct{ calls, planBytes, stateBytes int }
	tf.Each(t, func(t *testing.T, cli tf.CLI) {
		aws := moto.New(t)
		w := tf.New(t, cli, aws.Env()...)
		costAt := func(clusters int) cost {
			w.Write(call(t, w, "fleet",
				fmt.Sprintf(`for_each = toset(formatlist("edge-%%d", range(%d)))`, clusters),
				"cluster = each.key", "wait = true", `algorithms = { service_keys = "ecdsa-p256" }`,
				`rotate_every = { ca = "180d", roots = "2y", service_keys = "90d", server_token = "1y", agent_token = "1y" }`,
				`retire_after = { ca = "7d", service_keys = "7d" }`,
			), `output "hashes" { value = { for name, cluster in module.fleet : name => cluster.ca_hash } }`)
			w.Must("get")
			w.Apply()
			aws.ResetCalls()
			plan := w.Plan()
			if len(plan.Changes) != 0 {
				t.Fatalf("the plan is not empty:\n%s", plan.Text)
			}
			return cost{len(aws.Calls()), len(plan.JSON), len(w.ReadFile(tf.StateFile))}
		}
		few := costAt(small)
		many := costAt(small * factor)
		t.Logf("%d clusters: %+v; %d clusters: %+v", small, few, small*factor, many)
		const slack = 1.01 // for signatures, whose length varies
		linear := func(few, many int) bool { return few < many && float64(many) <= slack*factor*float64(few) }
		if !linear(few.calls, many.calls) || !linear(few.planBytes, many.planBytes) || !linear(few.stateBytes, many.stateBytes) {
			t.Errorf("%d times the clusters cost %+v, up from %+v", factor, many, few)
		}
	})
}

func unzip(t *testing.T, path string) string {
	t.Helper()
	archive, err := zip.OpenReader(path)
	must(t, err)
	defer archive.Close()
	var all strings.Builder
	for _, file := range archive.File {
		all.Write(pkitest.Must(fs.ReadFile(archive, file.Name)))
	}
	return all.String()
}

const ephemeralInputs = `
variable "key" {
  type      = string
  ephemeral = true
}
variable "password" {
  type      = string
  ephemeral = true
}`

func TestEachKindOfIssuerSignsAndNoSecretIsKept(t *testing.T) {
	t.Parallel()
	server := vault.Start(t, vault.Options{})
	tf.Each(t, func(t *testing.T, cli tf.CLI) {
		const password = "a-password-of-our-own"
		aws := moto.New(t)
		root := pkitest.Root("company")
		issuing := root.Sub("issuing")
		key := pkitest.SEC1(issuing.Key)
		arn, inKMS := aws.SigningKey(moto.Region, "ECC_NIST_P256")
		mount, vaultChain := server.MountPKI(t)
		w := tf.New(t, cli, slices.Concat(aws.Env(), server.Env(server.Token(t, vault.SigningPolicy(mount))),
			[]string{inDirectory, "TF_VAR_key=" + key, "TF_VAR_password=" + password})...)

		chains := map[string]string{
			"key":   pkitest.Bundle(issuing, root),
			"kms":   root.Certify("issuing", inKMS) + pkitest.Bundle(root),
			"vault": vaultChain,
		}
		under := func(name, signer string, more ...string) string {
			return call(t, w, name, append(more, fmt.Sprintf("cluster = %q", name), "keep_keys_in_state = false",
				`algorithms = { service_keys = "ecdsa-p256" }`, fmt.Sprintf("issuer = { certificate_pem = %q, %s }", chains[name], signer))...)
		}
		w.Write(ephemeralInputs,
			under("key", `purposes = ["server"]`, "issuer_private_key_pem_wo = var.key", "server_token_wo = var.password"),
			under("kms", fmt.Sprintf("kms_key_id = %q", arn)),
			under("vault", fmt.Sprintf("vault_mount = %q", mount)))
		w.Must("get")
		plan := w.Plan()
		kept := plan.Text + plan.JSON + unzip(t, plan.File) + w.Apply(plan.File) + w.ReadFile(tf.StateFile)

		lineOfKey := strings.Split(key, "\n")[1]
		if strings.Contains(kept, lineOfKey) || strings.Contains(kept, password) {
			t.Error("the plan, the log or the state holds the issuer's key or the password")
		}
		tf.Says(t, w.ReadFile("store/k3spki/key/server-token.json"), password)
		for name, chain := range chains {
			lineOfChain := strings.Split(chain, "\n")[1]
			tf.Says(t, w.ReadFile("store/k3spki/"+name+"/trust.json"), lineOfChain)
		}
	})
}

// storeImportedKeys stores service keys as `k3spki import` did, a year ago.
func storeImportedKeys(w *tf.Workspace) {
	file := pki.NewSecret(pkitest.SEC1(pkitest.NewKey()))
	keys := pkitest.Must(identity.ImportServiceKeys("prod", file, pki.Secret{}, pki.Secret{}, time.Now().AddDate(-1, 0, 0)))
	w.WriteFile("store/k3spki/prod/service-keys.json", string(pkitest.Must(identity.Encode(keys))))
}

// One CLI plans without keys, so that the two cover both ways.
func TestNoChangeGetsAheadOfTheIssuerOrTheCluster(t *testing.T) {
	t.Parallel()
	tf.Each(t, func(t *testing.T, cli tf.CLI) {
		const schedule = `rotate_every = { service_keys = "200d" }`
		w := tf.New(t, cli, inDirectory)
		readsKeys := true // An adoption needs them.
		configure := func(published string, arguments ...string) {
			w.Write(
				fmt.Sprintf("provider \"k3spki\" {\nplan_reads_keys = %t\nassume_nodes_upgraded = true\n}", readsKeys),
				call(t, w, "identity", append(arguments, `cluster = "prod"`, "keep_keys_in_state = false", "published_jwks = "+published)...))
		}
		keys := func() tf.Values { return w.State()[serviceKeys] }
		jwks := func() string { return fmt.Sprintf("%q", keys().String("jwks")) }
		const wait = "wait = true\nwait_timeout = \"1s\""

		storeImportedKeys(w)
		configure("null", wait)
		w.Must("get")
		w.Apply()
		imported := keys()
		onlySigner := jwks()
		readsKeys = cli == tf.Terraform

		t.Log("an imported cluster gets a next key, and its schedule waits for that")
		configure(onlySigner, wait, schedule)
		plan := w.Plan()
		tf.Says(t, plan.Text, "waits for its key to be published", "a next one that can be published")
		w.Apply(plan.File)
		trusted, _ := keys().Get("trusted_key_ids").([]any)
		if len(trusted) != 2 || keys().String("key_id") != imported.String("key_id") {
			t.Fatalf("the keys are %v, want %s and a next one", trusted, imported.String("key_id"))
		}

		t.Log("nothing rotates while the issuer lacks that key, or serves something else")
		configure(`"<html>"`, wait, schedule)
		tf.Says(t, w.Settled(), "waits for its key to be published")
		configure(onlySigner, wait, "generations = { service_keys = 2 }")
		w.Fails("plan", "The next signing key is not published yet")

		t.Log("once it is published the schedule rotates, and waits for a cluster that is not there")
		configure(jwks(), wait, schedule)
		w.Fails("apply -auto-approve", "Timed out after 1s")
		if got := keys().String("key_id"); got != trusted[1] {
			t.Fatalf("%s signs, and not the published %s", got, trusted[1])
		}

		t.Log("with no report, a retirement has to leave the keys published")
		configure(jwks(), schedule, "retire_before = { service_keys = 2 }")
		w.Fails("plan", "A server may still sign with a key that would be withdrawn", "set include_retired = true")
		configure(jwks(), schedule, "retire_before = { service_keys = 2 }", "include_retired = true")
		tf.Says(t, w.Plan().Changes[serviceKeys].After.String("jwks"), imported.String("key_id"))

		t.Log("an incident waits for nothing, not even for a value that is unknown")
		configure("timestamp()", schedule, `incident = "leak"`, "generations = { ca = 2, roots = 2, server_token = 2, agent_token = 2 }")
		w.Apply()
		for address, resource := range w.State() {
			if !strings.Contains(resource.String("summary"), `for incident "leak"`) {
				t.Errorf("%s: %s", address, resource.String("summary"))
			}
		}
		if strings.Contains(jwks(), keys().String("key_id")) == strings.Contains(jwks(), imported.String("key_id")) {
			t.Errorf("jwks should have the new key and not the leaked one: %s", jwks())
		}
	})
}

func TestResourcesMoveIntoTheModuleUnchanged(t *testing.T) {
	t.Parallel()
	w := tf.New(t, tf.Tofu, inDirectory)
	arguments := map[string]string{
		"k3spki_cluster_ca":   "",
		"k3spki_service_keys": "",
		"k3spki_server_token": "ca_hash = k3spki_cluster_ca.this.ca_hash",
		"k3spki_agent_token":  "ca_hash = k3spki_cluster_ca.this.ca_hash",
	}
	var resources, moves []string
	for kind, argument := range arguments {
		resources = append(resources, fmt.Sprintf("resource %q \"this\" {\ncluster = \"prod\"\n%s\n}", kind, argument))
		moves = append(moves, fmt.Sprintf("moved {\nfrom = %[1]s.this\nto = module.identity.%[1]s.this\n}", kind))
	}
	w.Write(resources...)
	w.Apply()
	w.Write(append(moves, call(t, w, "identity", `cluster = "prod"`))...)
	w.Must("get")
	if plan := w.Plan(); len(plan.Changes) != 0 {
		t.Errorf("the plan changes %v:\n%s", slices.Sorted(maps.Keys(plan.Changes)), plan.Text)
	}
}
