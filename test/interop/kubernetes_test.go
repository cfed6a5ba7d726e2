package interop

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

// deployment is the kubeconfig's example, with a ConfigMap that every apply
// changes, and an API server that follows the store only when it is told to.
type deployment struct {
	site
	*tf.Workspace

	t       *testing.T
	port    int
	etcd    kube.EtcdClient
	server  *kube.APIServer
	applies int
}

// deployed is what follows the example. The server boots during the first apply, as a machine would.
const deployed = `
resource "k3spki_service_keys" "this" {
  cluster   = "prod"
  algorithm = "ecdsa-p256"
  %s
}
resource "k3spki_server_token" "this" { cluster = "prod" }
resource "k3spki_agent_token" "this" { cluster = "prod" }

resource "terraform_data" "server" {
  depends_on = [k3spki_cluster_ca.this, k3spki_service_keys.this, k3spki_server_token.this, k3spki_agent_token.this]
  provisioner "local-exec" { command = "touch stored; until [ -e booted ]; do sleep 0.1; done" }
}

resource "kubernetes_config_map_v1" "app" {
  depends_on = [terraform_data.server]
  metadata { name = "app" }
  data = { apply = "%d" }
}

data "k3spki_cluster" "this" {
  depends_on = [k3spki_cluster_ca.this]
  cluster    = "prod"
  %s
}
output "bundle" { value = data.k3spki_cluster.this.bundles["server"] }
`

const fallback = `
clusters: [{name: test, cluster: {server: "https://%s"}}]
contexts: [{name: test, context: {cluster: test}}]
current-context: test
`

var commentedProvider = regexp.MustCompile(`(?m)^# (provider |  |})`)

// configure gives both the CA and the service keys a generation and a retire_before.
func (d *deployment) configure(g generation, retired string) {
	d.applies++
	example := string(pkitest.Must(os.ReadFile(filepath.Join(rig.Repository(d.t), "examples/ephemeral-resources/k3spki_kubeconfig/ephemeral-resource.tf"))))
	shared := fmt.Sprintf("generation = %d\nretire_before = %d\n", g.number, g.retireBefore)
	example = strings.NewReplacer(
		"k8s.example.com:6443", rig.Loopback(d.port),
		`"k3spki_cluster_ca" "this" {`, fmt.Sprintf("\"k3spki_cluster_ca\" \"this\" {\n%sroot_generation = %d", shared, g.roots),
		`"deployer" {`, "\"deployer\" {\n"+retired,
	).Replace(commentedProvider.ReplaceAllString(example, "$1"))
	d.Write(example, fmt.Sprintf(deployed, shared+retired, d.applies, retired))
}

// follow starts the API server on what the store holds.
func (d *deployment) follow() {
	if d.server != nil {
		d.server.Kill()
	}
	dir := d.install(d.t)
	if d.server == nil {
		d.etcd = kube.StartEtcd(d.t, dir).Client(dir)
	}
	command := kube.APIServerCommand("127.0.0.1", d.port, d.etcd, kube.K3sFlags(dir, ""))
	command.Path = rig.Tool(d.t, command.Path)
	d.server = &kube.APIServer{Process: rig.Start(d.t, command), URL: "https://" + rig.Loopback(d.port), TLSDir: dir}
	admin := d.server.Admin(d.t)
	d.server.Await(d.t, "kube-apiserver to be ready", func() error { return admin.Ready(d.t.Context()) })
}

func (d *deployment) firstApply() {
	d.configure(generation{number: 1, roots: 1, retireBefore: 1}, "")
	d.Init()
	apply := rig.Start(d.t, d.Command("apply", "-auto-approve"))
	apply.Await(d.t, "the identity to be stored", func() error {
		_, err := os.Stat(filepath.Join(d.Dir, "stored"))
		return err
	})
	d.follow()
	d.WriteFile("booted", "")
	if err := apply.Wait(); err != nil {
		d.t.Fatalf("the first apply: %v\n%s", err, apply.Log())
	}
	d.wantInStep()
}

// change plans and applies. Each of the two reaches the cluster with a kubeconfig of its own.
func (d *deployment) change(g generation, retired string) (output string) {
	d.t.Helper()
	d.configure(g, retired)
	output = d.Apply()
	d.wantInStep()
	return output
}

// wantInStep checks that the last apply reached the server, and that the outputs fit it.
func (d *deployment) wantInStep() {
	d.t.Helper()
	client := d.server.Admin(d.t)
	client.Roots = []byte(d.Outputs().String("bundle"))
	var configMap struct{ Data map[string]string }
	err := client.Get(d.t.Context(), "/api/v1/namespaces/default/configmaps/app", &configMap)
	if err != nil || configMap.Data["apply"] != fmt.Sprint(d.applies) {
		d.t.Fatalf("after apply %d, the ConfigMap has %v (%v)", d.applies, configMap.Data, err)
	}
	if !d.publishesSigningKey() {
		d.t.Fatalf("after apply %d, jwks lacks the key that the server signs with", d.applies)
	}
}

func (d *deployment) publishesSigningKey() bool {
	encoded, _, _ := strings.Cut(d.server.Admin(d.t).PodToken(d.t, "web"), ".")
	var header struct{ Kid string }
	pkitest.Must(0, json.Unmarshal(pkitest.Must(base64.RawURLEncoding.DecodeString(encoded)), &header))
	return strings.Contains(d.State()["k3spki_service_keys.this"].String("jwks"), `"kid":"`+header.Kid+`"`)
}

// report stores a report that every node runs generation, or a later one.
func (d *deployment) report(generation int) {
	cluster := report.Cluster{
		Cluster: "prod", State: report.Rolling, ReportedAt: time.Now(), Items: map[report.Subject]report.Progress{},
		Laggards: []report.Laggard{{Name: "server-2", Reason: "it is behind"}},
	}
	for _, kind := range []identity.Kind{identity.KindTrust, identity.KindServiceKeys} {
		head := pkitest.Must(ledger.Read[identity.Record](d.t.Context(), d.ledger, kind)).Head()
		cluster.Items[report.SubjectOf(kind)] = report.Progress{Lineage: head.Lineage, Serial: head.Serial, Stored: head.Generation, Generation: generation}
	}
	name := d.ledger.Name(identity.KindStatus)
	pkitest.Must(d.ledger.Store.Put(d.t.Context(), name, store.Write{Value: pkitest.Must(report.Encode(report.Record{Cluster: cluster}))}))
}

func TestTheKubernetesProviderWorksThroughEveryRotation(t *testing.T) {
	t.Parallel()
	tf.Each(t, func(t *testing.T, cli tf.CLI) {
		d := &deployment{site: newSite(t), t: t, port: rig.FreePort(t)}
		d.Workspace = tf.New(t, cli, "K3SPKI_STORE="+d.store)
		// A provider that gets no kubeconfig would call localhost. This sends it to our server, which refuses it.
		d.WriteFile("fallback.yaml", fmt.Sprintf(fallback, rig.Loopback(d.port)))
		d.Env = append(d.Env, "KUBE_CONFIG_PATH="+filepath.Join(d.Dir, "fallback.yaml"))
		d.firstApply()

		// The server stays on generation 1 through a plain rotation and two of the roots.
		d.change(generation{number: 2, roots: 1, retireBefore: 1}, "")
		d.change(generation{number: 3, roots: 3, retireBefore: 1}, "")
		d.change(generation{number: 4, roots: 4, retireBefore: 1}, "")

		// A retirement that comes too early is warned of, and breaks both outputs.
		d.report(1)
		d.configure(generation{number: 4, roots: 4, retireBefore: 3}, "")
		d.Fails("apply -auto-approve", "The cluster still runs cluster_ca generation 1", "The cluster still runs service_keys generation 1",
			"server-2", "include_retired", "certificate signed by unknown authority")
		if d.publishesSigningKey() {
			t.Error("jwks has a retired key that nobody asked for")
		}
		d.change(generation{number: 4, roots: 4, retireBefore: 3}, "include_retired = true")

		d.follow()
		pkitest.Must(0, os.Remove(filepath.Join(strings.TrimPrefix(d.store, "file:"), "k3spki/prod/status.json")))
		output := d.change(generation{number: 4, roots: 4, retireBefore: 4}, "")
		tf.Says(t, output, "No report shows what", "every kubeconfig and certificate from them", "every token that they signed")
		d.Settled()
	})
}
