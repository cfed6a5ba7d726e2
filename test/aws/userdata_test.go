package aws_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

var installInUserData = regexp.MustCompile(`k3spki (install --cluster=[^'\n]*)`)

// installFrom runs the install that user data holds in a new root, and returns the root.
// Package hosts boots the user data whole.
func installFrom(t *testing.T, userData string, env []string) (root string) {
	t.Helper()
	match := installInUserData.FindStringSubmatch(userData)
	if match == nil {
		t.Fatalf("the user data runs no install:\n%s", userData)
	}
	root = t.TempDir()
	rig.MustRun(t, k3spki(t, env, match[1]+" --root "+root))
	return root
}

func TestVersion1OfTheUserDataGivesAWarning(t *testing.T) {
	t.Parallel()
	const warning = "Version 1 of the user data has known faults"
	w := tf.New(t, tf.Tofu)
	configure := func(version string) {
		w.Write(`data "k3spki_node" "this" {`, `cluster = "prod"`, `role = "agent"`, "user_data_version = "+version, "}")
	}
	configure("null")
	tf.Says(t, w.Must("plan"), warning, "/etc/default/k3spki", "uninstall script", "Set user_data_version = 2")
	configure("2")
	if plan := w.Must("plan"); strings.Contains(plan, warning) {
		t.Errorf("version 2 gives a warning:\n%s", plan)
	}
	configure("3")
	w.Fails("plan", "user_data_version", "between 1 and 2")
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
