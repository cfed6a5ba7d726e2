package etcd

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

// kubeconfigs hands the ephemeral values to a provisioner, which may see them.
const kubeconfigs = `
resource "k3spki_cluster_ca" "this" {
  cluster         = "prod"
  generation      = %[1]d
  root_generation = %[1]d
}
resource "k3spki_service_keys" "this" { cluster = "prod" }

ephemeral "k3spki_kubeconfig" "this" {
  cluster  = "prod"
  user     = "jo"
  groups   = ["viewers", "system:masters"]
  wait_for = [k3spki_cluster_ca.this.stored.checksum]
}

resource "terraform_data" "use" {
  triggers_replace = %[1]d
  provisioner "local-exec" {
    command = "for name in kubeconfig host ca cert key; do printenv $name >$name; done"
    environment = {
      kubeconfig = ephemeral.k3spki_kubeconfig.this.kubeconfig
      host       = ephemeral.k3spki_kubeconfig.this.host
      ca         = ephemeral.k3spki_kubeconfig.this.cluster_ca_certificate
      cert       = ephemeral.k3spki_kubeconfig.this.client_certificate
      key        = ephemeral.k3spki_kubeconfig.this.client_key
    }
  }
}`

func TestAKubeconfigWorksOnBothSidesOfARootRotation(t *testing.T) {
	s := newSite(t, tf.Terraform)
	configs := map[string]*rest.Config{}
	var trees []string
	for generation := 1; generation <= 2; generation++ {
		s.Write(fmt.Sprintf(kubeconfigs, generation))
		s.Apply()
		name := fmt.Sprint(" of generation ", generation)
		configs["the kubeconfig"+name] = must(clientcmd.RESTConfigFromKubeConfig(read(s.Dir, "kubeconfig")))
		configs["the fields"+name] = &rest.Config{
			Host:            strings.TrimSpace(s.ReadFile("host")),
			TLSClientConfig: rest.TLSClientConfig{CAData: read(s.Dir, "ca"), CertData: read(s.Dir, "cert"), KeyData: read(s.Dir, "key")},
		}
		printed := s.run(t.TempDir(), "kubeconfig", "--user", "jo", "--group", "viewers")
		configs["the command's kubeconfig"+name] = must(clientcmd.RESTConfigFromKubeConfig([]byte(printed)))
		if strings.Contains(s.ReadFile(tf.StateFile), strings.Fields(s.ReadFile("key"))[4]) {
			t.Error("the state holds the client's key")
		}

		out := t.TempDir()
		s.run(out, "export", "--out", out)
		trees = append(trees, filepath.Join(out, "tls"))
		kube.Prepare(t, trees[generation-1])
	}

	for i, server := range kube.StartAPIServers(t, kube.StartEtcd(t, trees[0]), trees...) {
		for name, config := range configs {
			if config.Host != "https://127.0.0.1:6443" {
				t.Fatalf("%s names the server %q", name, config.Host)
			}
			if user, err := whoAmI(config, server.URL); err != nil || user.Username != "jo" || !slices.Contains(user.Groups, "viewers") {
				t.Errorf("%s on a server of generation %d: %+v, %v", name, i+1, user, err)
			}
		}
	}
}

// whoAmI asks through client-go, as kubectl and the providers do.
func whoAmI(config *rest.Config, server string) (kube.User, error) {
	response, err := must(rest.HTTPClientFor(config)).Post(server+"/apis/authentication.k8s.io/v1/selfsubjectreviews", "application/json", strings.NewReader("{}"))
	if err != nil {
		return kube.User{}, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusCreated {
		return kube.User{}, fmt.Errorf("the server answers %s", response.Status)
	}
	var review struct{ Status struct{ UserInfo kube.User } }
	err = json.NewDecoder(response.Body).Decode(&review)
	return review.Status.UserInfo, err
}

func TestTheKubeconfigExampleAppliesBeforeTheClusterExists(t *testing.T) {
	tf.Each(t, func(t *testing.T, cli tf.CLI) {
		s := newSite(t, cli)
		s.Write(`ephemeral "k3spki_kubeconfig" "early" { cluster = "prod" }`)
		s.Fails("plan", "No such cluster", "wait_for")
		s.Write()
		s.Copy("examples/ephemeral-resources/k3spki_kubeconfig")
		tf.Says(t, s.Apply(), "k3spki_kubeconfig.deployer: Open")
	})
}
