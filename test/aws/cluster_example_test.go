package aws_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

// ec2 makes a call, and returns the ids with a prefix in its reply.
func ec2(t *testing.T, aws *moto.Proxy, query, prefix string) []string {
	t.Helper()
	request := pkitest.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, aws.URL, strings.NewReader("Version=2016-11-15&"+query)))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=testing/20200101/"+moto.Region+"/ec2/aws4_request, SignedHeaders=host, Signature=0")
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	ids := regexp.MustCompile(prefix+`-[0-9a-f]{8,}`).FindAllString(string(pkitest.Must(io.ReadAll(response.Body))), -1)
	slices.Sort(ids)
	if ids = slices.Compact(ids); len(ids) < 3 {
		t.Fatalf("%s gave %v", query, ids)
	}
	return ids
}

// misread has what moto, or the stand-in, does not give back as it was written.
const misread = `
resource "aws_vpc_security_group_ingress_rule" "cluster" {
  lifecycle { ignore_changes = [description] }
}
resource "aws_launch_template" "node" {
  lifecycle { ignore_changes = [tag_specifications] }
}
resource "aws_cloudwatch_metric_alarm" "server_down" {
  lifecycle { ignore_changes = all }
}
provider "aws" {
  ignore_tags { keys = ["Cluster"] }
}`

func TestHAClusterExample(t *testing.T) {
	t.Parallel()
	aws := moto.New(t)
	images, subnets := ec2(t, aws, "Action=DescribeImages", "ami"), ec2(t, aws, "Action=DescribeSubnets", "subnet")
	gaps, env := fillGaps(t, aws)
	w := tf.New(t, tf.Tofu, append(aws.Env(), env...)...)
	w.Copy("examples/ha-cluster")
	w.WriteFile("moto_override.tf", misread)
	settings := func(image, generations string) {
		w.WriteFile("terraform.tfvars", fmt.Sprintf("region = %q\nsubnet_ids = [%q, %q, %q]\napi_cidrs = [\"10.0.0.0/8\"]\nami_id = %q\ngenerations = { %s }\n",
			moto.Region, subnets[0], subnets[1], subnets[2], image, generations))
	}
	changes := func(plan tf.Plan, addresses ...string) {
		t.Helper()
		if got := slices.Sorted(maps.Keys(plan.Changes)); !slices.Equal(got, addresses) {
			t.Fatalf("the plan changes %v, want %v:\n%s", got, addresses, plan.Text)
		}
	}
	settings(images[0], "")
	w.Init()
	w.Apply()
	first := w.State()
	userData := func(role string) string {
		return string(pkitest.Must(base64.StdEncoding.DecodeString(w.State()[`aws_launch_template.node["`+role+`"]`].String("user_data"))))
	}
	boot := func() (root string) {
		// The balancer's name is moto's invention, so the node gets a local address in its place.
		server := strings.ReplaceAll(userData("server"), w.Outputs().String("api_url"), "https://"+rig.Loopback(rig.FreePort(t)))
		if !strings.Contains(server, "--join=https://127.") {
			t.Fatalf("the address was not replaced:\n%s", server)
		}
		root = installFrom(t, server, aws.Env())
		must(t, contains(read(root, k3sDropIn), "cluster-init: true"))
		return root
	}
	old := boot()
	if read(old, k3sServer, "tls/server-ca.key") != first["k3spki_cluster_ca.this"].String("files", "server-ca.key") {
		t.Error("the server has another CA than the state")
	}
	for _, role := range []string{"server", "agent"} {
		text := userData(role)
		if len(text) > 16<<10 || strings.Contains(text, "-----BEGIN") || strings.Contains(text, first["k3spki_"+role+"_token.this"].String("token")) {
			t.Errorf("the %s's user data is too large, or holds a secret:\n%s", role, text)
		}
		tf.Says(t, first[`aws_iam_role_policy.k3spki["`+role+`"]`].String("policy"), moto.Region+":"+aws.Account+":secret:k3spki/prod/agent-token-??????")
	}

	// A new image rolls the machines and keeps the identity.
	settings(images[1], "")
	plan := w.Plan()
	changes(plan, `aws_autoscaling_group.node["agent"]`, `aws_autoscaling_group.node["server"]`, `aws_launch_template.node["agent"]`, `aws_launch_template.node["server"]`)
	w.Apply(plan.File)
	want(t, k3spki(t, aws.Env(), "founder reset --cluster prod --yes"), 0)
	fresh := boot()
	for _, name := range []string{k3sServer + "/tls/server-ca.key", k3sServer + "/tls/etcd/peer-ca.crt", k3sServer + "/tls/service.key", k3sToken} {
		if was := read(old, name); was == "" || was != read(fresh, name) {
			t.Errorf("%s differs on the new image", name)
		}
	}

	// A rotation changes the identity and keeps the machines.
	settings(images[1], "ca = 2, roots = 2, service_keys = 2, server_token = 2, agent_token = 2")
	plan = w.Plan()
	changes(plan, "k3spki_agent_token.this", "k3spki_cluster_ca.this", "k3spki_server_token.this", "k3spki_service_keys.this")
	w.Apply(plan.File)
	changes(w.Plan())
	if got := gaps.refreshes(); !slices.Equal(got, []string{"prod-agent", "prod-server"}) || w.Outputs().String("ca_hash") == first["k3spki_cluster_ca.this"].String("ca_hash") {
		t.Errorf("these groups were refreshed: %v; want each once, and new roots", got)
	}

	// So does a retirement.
	w.WriteFile("retire.auto.tfvars", "retire_before = { ca = 2, service_keys = 2 }\n")
	changes(w.Plan(), "k3spki_cluster_ca.this", "k3spki_service_keys.this")
}
