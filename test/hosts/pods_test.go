package hosts_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/guest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

// newPodsHaveNewRoots is how long after a change of ca.crt sync takes a new pod to have the new file.
const newPodsHaveNewRoots = 31 * time.Second

// Two pods read ca.crt once. One is waited for, and the other shows what the wait prevents.
func TestARetirementWaitsForAPodThatReadItsRootsOnce(t *testing.T) {
	t.Parallel()
	store := t.TempDir()
	workspace := tf.New(t, tf.Tofu, "K3SPKI_STORE=file:"+store)
	workspace.Write(`
variable "roots" { default = 1 }
variable "retire_before" { default = 1 }
resource "k3spki_cluster_ca" "this" {
  cluster         = "prod"
  generation      = var.roots
  root_generation = var.roots
  retire_before   = var.retire_before
}
resource "k3spki_service_keys" "this" { cluster = "prod" }
resource "k3spki_server_token" "this" { cluster = "prod" }
resource "k3spki_agent_token" "this" { cluster = "prod" }`)
	workspace.Apply()

	g := guest.NewNetwork(t).Add("node", guest.Systemd)
	g.InstallK3s("server", guest.StandIn)
	g.InstallKubelet()
	g.Copy("/usr/bin/k3spki", rig.Build(t, rig.K3spki))
	g.Bind("/mnt/store", store)
	g.Boot()
	g.Must("k3spki install --store file:/mnt/store --cluster prod --role server; systemctl start k3s")
	startPod(t, g, "dns", nil)
	startPod(t, g, "given-up", kube.Object{"k3spki/ignore": "true"})

	t.Log("the roots change, and the pods go on with the old ones")
	const sync = "k3spki sync --grace 0s --pause 0s"
	workspace.Apply("-var=roots=2")
	g.Must(sync + " --wait 3m")
	rig.Eventually(t, "ca.crt to have the new roots", func() error {
		var published struct{ Data map[string]string }
		if err := mustAdmin(t, g).Get(t.Context(), kube.RootCAPath, &published); err != nil {
			return err
		}
		return contains(published.Data["ca.crt"], g.Read(k3sServerCA))
	})
	published := time.Now()
	awaitPod(g, "dns", "200 OK")

	t.Log("the retirement waits, and names the pod")
	started := g.AwaitService("k3s")
	workspace.Apply("-var=roots=2", "-var=retire_before=2")
	for _, command := range []string{sync + " --wait 0s", "k3spki status --grace 0s"} {
		result := g.Run(command)
		if result.Code != 3 || !strings.Contains(result.Stdout, "1 pod (default/dns) started before") {
			t.Fatalf("%s: %s", command, result)
		}
	}
	if g.AwaitService("k3s") != started {
		t.Fatal("k3s was restarted")
	}

	t.Log("it finishes once the pod has been replaced")
	time.Sleep(time.Until(published.Add(newPodsHaveNewRoots)))
	must(t, mustAdmin(t, g).Do(t.Context(), http.MethodDelete, kube.PodsPath+"/dns", nil, nil))
	startPod(t, g, "new-dns", nil)
	g.Must(sync + " --wait 3m")
	awaitPod(g, "given-up", "certificate signed by unknown authority")
	awaitPod(g, "new-dns", "200 OK")
	if log := g.Must("cat " + podLog("new-dns")); strings.Contains(log, "x509") {
		t.Errorf("the new pod refused the server:\n%s", log)
	}
}

func mustAdmin(t *testing.T, g *guest.Guest) kube.Client {
	t.Helper()
	client, err := admin(g)
	must(t, err)
	return client
}

// startPod returns once the pod has been answered by the API, and its status says that it runs.
func startPod(t *testing.T, g *guest.Guest, name string, annotations kube.Object) {
	t.Helper()
	container := kube.Object{"name": "main", "image": guest.PodImage, "imagePullPolicy": "Never", "args": []string{"https://127.0.0.1:6443/api"}}
	pod := kube.Object{
		"metadata": kube.Object{"name": name, "annotations": annotations},
		"spec":     kube.Object{"nodeName": g.Name, "hostNetwork": true, "containers": []kube.Object{container}},
	}
	client := mustAdmin(t, g)
	rig.Eventually(t, "the pod "+name+" to run", func() error {
		if err := client.Create(t.Context(), kube.PodsPath, pod); err != nil {
			return err
		}
		var shown []byte
		if err := client.Get(t.Context(), kube.PodsPath+"/"+name, &shown); err != nil {
			return err
		}
		return contains(string(shown), `"phase":"Running"`)
	})
	awaitPod(g, name, "200 OK")
}

func podLog(name string) string { return "/var/log/pods/default_" + name + "_*/main/0.log" }

// awaitPod waits until the latest call of a pod's first container has had an outcome.
func awaitPod(g *guest.Guest, name, outcome string) {
	g.Await(fmt.Sprintf("tail -n 1 %s | grep '%s'", podLog(name), outcome))
}
