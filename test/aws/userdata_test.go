package aws_test

import (
	"os"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/launch"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

var k3sServices = []string{"k3s", "k3s-agent"}

func TestServiceStartsOnlyAfterInstall(t *testing.T) {
	t.Parallel()
	rke2Services := []string{"rke2-server", "rke2-agent"}
	for name, c := range map[string]struct {
		distribution identity.Distribution
		role         identity.Role
		format       launch.Format
		system       initSystem
		services     []string
		// enabled are the services that the image has enabled.
		enabled []string
		service string
	}{
		"cloud-init":             {identity.K3s, "server", "", systemd, k3sServices, nil, "k3s"},
		"cloud-init, enabled":    {identity.K3s, "server", "", systemd, k3sServices, k3sServices, "k3s"},
		"cloud-init, RKE2 agent": {identity.RKE2, "agent", "", systemd, rke2Services, rke2Services, "rke2-agent"},
		"cloud-init, OpenRC":     {identity.K3s, "agent", "", openRC, k3sServices, k3sServices, "k3s-agent"},
		"shell":                  {identity.K3s, "agent", launch.Shell, systemd, []string{"k3s-agent"}, nil, "k3s-agent"},
		"shell, OpenRC":          {identity.K3s, "server", launch.Shell, openRC, []string{"k3s"}, nil, "k3s"},
		"k3os":                   {identity.K3os, "server", "", k3os, []string{"k3s-service"}, nil, "k3s-service"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			spec := directoryIdentity(t, c.distribution)
			userData := pkitest.Must(launch.Node{
				Cluster: "prod", Role: c.role, Distribution: c.distribution, Format: c.format, Store: spec,
				Config: "node-label: [\"a=it's\"]\n", InstallArgs: []string{"--timeout=1s"},
			}.UserData())
			m := newMachine(t, c.system, c.services)
			for _, service := range c.enabled {
				m.enable(service)
			}

			dir := strings.TrimPrefix(spec, "file:")
			must(t, os.Rename(dir, dir+".away"))
			if r := m.boot(userData); r.Code == 0 || !strings.Contains(r.Stderr, "does not exist") {
				t.Fatalf("without a store, the user data ended with %s", r)
			}
			m.ran()
			m.boot("") // A reboot on which not even the user data can be fetched.
			if c.system == k3os {
				m.ran()
			} else {
				m.ran("k3spki-sync")
			}

			must(t, os.Rename(dir+".away", dir))
			m.boot(userData)
			m.ran(c.service, "k3spki-sync")
			etc := "etc/rancher/" + strings.Split(c.service, "-")[0]
			if !strings.HasPrefix(read(m.root, etc, "k3spki/token")+read(m.root, "var/lib/k3spki/token"), "K10") || !strings.Contains(read(m.root, etc, "config.yaml.d/50-user-data.yaml"), "a=it's") {
				t.Error("the service started without its token or its settings")
			}
		})
	}
}

func TestImageWithoutK3spkiStartsNothing(t *testing.T) {
	t.Parallel()
	m := newMachine(t, systemd, k3sServices)
	m.enable("k3s")
	m.sh(`rm "$(command -v k3spki)"`)
	if r := m.boot(pkitest.Must(launch.Node{Cluster: "prod", Role: "server", Distribution: identity.K3s}.UserData())); r.Code == 0 {
		t.Errorf("the user data ended with %s", r)
	}
	m.ran()
}

func TestShellFormStopsAServiceThatCameFirst(t *testing.T) {
	t.Parallel()
	m := newMachine(t, systemd, k3sServices)
	m.enable("k3s")
	m.boot(pkitest.Must(launch.Node{
		Cluster: "prod", Role: "server", Distribution: identity.K3s, Format: launch.Shell, Store: "file:" + t.TempDir(), InstallArgs: []string{"--timeout=1s"},
	}.UserData()))
	if running := m.list("run/running"); len(running) > 0 {
		t.Errorf("%v still run", running)
	}
}

func TestDataSource(t *testing.T) {
	t.Parallel()
	tf.Each(t, func(t *testing.T, cli tf.CLI) {
		aws := moto.New(t)
		w := tf.New(t, cli, aws.Env()...)
		w.Copy("examples/data-sources/k3spki_node")
		provider := `
resource "terraform_data" "key" { input = "alias/pki" }
provider "k3spki" {
  region      = "eu-west-1"
  name_prefix = "team/pki"
  kms_key_id  = terraform_data.key.output
  assume_role { role_arn = "arn:aws:iam::111122223333:role/terraform" }
}`
		w.Write(provider)
		tf.Says(t, w.Apply(), "The KMS key is not known yet")
		w.Apply()
		node := w.State()["data.k3spki_node.server"]
		tf.Says(t, node.String("user_data"), "--name-prefix=team/pki --region=eu-west-1 --join=https://k3s.example.com:6443 --elect-founder")
		tf.Says(t, node.String("iam_policy"), "arn:aws:secretsmanager:eu-west-1:111122223333:secret:team/pki/prod/ca-??????", "alias/pki")
		if strings.Contains(node.String("user_data"), "role/terraform") || len(aws.Calls()) > 0 {
			t.Errorf("the user data names Terraform's role, or AWS was called: %v", aws.Calls())
		}

		w.Write(provider, `
data "k3spki_node" "doubtful" {
  cluster      = "prod"
  role         = "agent"
  distribution = "rke2"
  join_url     = "https://lb:6443"
  install_args = ["--token=sesame"]
}`)
		out := w.Apply()
		if tf.Says(t, out, "RKE2 is joined on port 9345", `"--token"`); strings.Contains(out, "sesame") {
			t.Errorf("the warning quotes the value:\n%s", out)
		}

		w.Write(provider, `
data "k3spki_node" "leak" {
  cluster = "prod"
  role    = "agent"
  config  = "token: sesame"
}
data "k3spki_node" "replica" {
  cluster       = "prod"
  role          = "server"
  region        = "us-east-2"
  join_url      = "https://lb:6443"
  elect_founder = true
}`)
		if out := w.Fails("plan", "k3spki configures the tokens", "could found a second cluster"); strings.Contains(out, "sesame") {
			t.Errorf("the error quotes the token:\n%s", out)
		}
	})
}
