package aws_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

func TestFailingOverToAReplica(t *testing.T) {
	t.Parallel()
	const replica = "eu-west-1"
	aws := moto.New(t)
	w := tf.New(t, tf.Tofu, aws.Env()...)
	identity := `
resource "k3spki_cluster_ca" "this" { cluster = "prod" }
resource "k3spki_service_keys" "this" {
  cluster   = "prod"
  algorithm = "ecdsa-p256"
}
resource "k3spki_server_token" "this" { cluster = "prod" }
resource "k3spki_agent_token" "this" { cluster = "prod" }
`
	w.Write(identity, fmt.Sprintf(`
provider "k3spki" {
  region          = %q
  replica_regions = [%q]
}
data "k3spki_node" "this" {
  for_each          = toset(["plain", "wide"])
  cluster           = "prod"
  role              = "server"
  join_url          = "https://lb.example.com:6443"
  elect_founder     = true
  user_data_version = 2
  read_replicas     = each.key == "wide"
}`, moto.Region, replica))
	w.Apply()
	plain := w.State()[`data.k3spki_node.this["plain"]`]
	wide := w.State()[`data.k3spki_node.this["wide"]`]
	if strings.Contains(plain.String("iam_policy"), replica) || plain.String("user_data") != wide.String("user_data") {
		t.Error("replicas show where they were not asked for")
	}

	g := newGroup(t, aws.EnvAs("server")...)
	g.waits(g.install(g.server(), "--region "+replica), "is read from a replica of "+moto.Region)
	member := g.server()
	started(t, member)
	want(t, g.install(member, "--region "+replica), 0)
	p := parsePolicy(t, wide.String("iam_policy"))
	for _, call := range aws.Calls() {
		r := request{action: "secretsmanager:" + call.Action, resource: arnIn(aws, call.Region, call.Secret)}
		if call.AccessKey == "server" && (call.IsWrite() || !p.allows(t, r)) {
			t.Errorf("a server that reads a replica made the call %v", r)
		}
	}

	from := w.State()["k3spki_cluster_ca.this"].String("stored", "location")
	for _, setting := range []string{"", "plan_reads_keys = false"} {
		w.Write(identity, fmt.Sprintf("provider \"k3spki\" {\nregion = %q\nmove_from = %q\n%s\n}", replica, from, setting))
		w.Fails("plan", "The secrets here are replicas", "aws secretsmanager stop-replication-to-replica")
	}
}

func TestTheFounderMovesWithTheIdentity(t *testing.T) {
	t.Parallel()
	aws := moto.New(t)
	w := tf.New(t, tf.Tofu, aws.Env()...)
	moveTo := func(place string) string {
		t.Helper()
		from := w.State()["k3spki_cluster_ca.this"].String("stored", "location")
		w.Write(fmt.Sprintf("provider \"k3spki\" {\n%s\nmove_from = %q\n}", place, from),
			`resource "k3spki_cluster_ca" "this" { cluster = "prod" }`, `resource "k3spki_agent_token" "this" { cluster = "prod" }`)
		return w.Apply()
	}
	founder := func(args string, phrase string) {
		t.Helper()
		want(t, k3spki(t, aws.Env(), "founder --cluster prod "+args), 0, phrase)
	}
	first := "file:" + t.TempDir()
	second := "file:" + t.TempDir()
	moveTo(fmt.Sprintf("store = %q", first))
	moveTo(fmt.Sprintf("store = %q", second))
	founder("--store "+second, "has no founder on record")

	founder("mark --store "+second, "marked founded")
	moveTo(`kms_key_id = "alias/pki"`)
	founder("", "marked founded")
	if got := aws.Value("k3spki/prod/founder"); got != read(strings.TrimPrefix(second, "file:"), "k3spki/prod/founder.json") {
		t.Errorf("the founder secret became %s", got)
	}
	if key := aws.Do("DescribeSecret", map[string]any{"SecretId": "k3spki/prod/founder"})["KmsKeyId"]; key != nil && key != "" {
		t.Errorf("the founder secret is under %v, which nodes may not use for it", key)
	}

	aws.Inject(moto.Rule{Fault: moto.Deny, When: func(c moto.Call) bool { return c.Region == moto.Region }})
	tf.Says(t, moveTo(`region = "eu-west-1"`), "The cluster is marked founded")
	founder("--region eu-west-1", `was marked founded by "terraform"`)
}
