package aws_test

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/compat/recording"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

const haExample = "examples/ha-cluster"

func TestTheHAClusterExampleIsShort(t *testing.T) {
	t.Parallel()
	lines := 0
	for _, file := range pkitest.Must(filepath.Glob(filepath.Join(rig.Repository(t), haExample, "*.tf"))) {
		lines += strings.Count(read(file), "\n")
	}
	if lines == 0 || lines >= 150 {
		t.Errorf("the example has %d lines, want under 150", lines)
	}
}

// applyReleasedExample applies the example of the last release with that release's
// provider. It borrows the providers that today's workspace has installed.
func applyReleasedExample(t *testing.T, c cloud, today *tf.Workspace) *tf.Workspace {
	t.Helper()
	git := func(args ...string) string {
		return rig.MustRun(t, rig.Command{Path: rig.Tool(t, "git"), Args: args, Dir: rig.Repository(t), Env: os.Environ()})
	}
	released := recording.ReleasedWorkspace(t, c.env...)
	for file := range strings.FieldsSeq(git("ls-tree", "--name-only", rig.ReleasedCommit, haExample+"/")) {
		released.WriteFile(path.Base(file), git("show", rig.ReleasedCommit+":"+file))
	}
	for _, file := range []string{"terraform.tfvars", ".terraform.lock.hcl"} {
		released.WriteFile(file, today.ReadFile(file))
	}
	released.Env = append(released.Env, "TF_DATA_DIR="+filepath.Join(today.Dir, ".terraform"))
	released.Apply()
	return released
}

// notUpdated has what moto does not change in a group. It takes the place of the
// module's own ignore_changes, so the move is planned without it.
const notUpdated = `
resource "aws_autoscaling_group" "server" {
  lifecycle { ignore_changes = [initial_lifecycle_hook, termination_policies] }
}`

// Applies are the cost, so the steps follow one another on one cluster.
func TestHAClusterExample(t *testing.T) {
	t.Parallel()
	c := newCloud(t)
	w := c.workspace(tf.Tofu)
	w.Copy(haExample)
	settings := func(image string, more ...string) {
		w.WriteFile("terraform.tfvars", fmt.Sprintf("region = %q\nsubnet_ids = %s\nami_id = %q\n", moto.Region, hclList(c.subnets[:3]), image)+
			"api_cidrs = [\"10.0.0.0/8\"]\nagents = { min = 1, max = 4 }\n"+strings.Join(more, "\n"))
	}
	settings(c.images[0])
	w.Init()
	released := applyReleasedExample(t, c, w)
	first := released.State()

	t.Log("the released example's state moves into the module, with nothing destroyed")
	w.WriteFile(tf.StateFile, released.ReadFile(tf.StateFile))
	settings(c.images[0], "servers = { ping_health_check = true }")
	plan := w.Plan()
	wantNothingDestroyed(t, plan)
	wantChanges(t, plan, "create",
		`aws_autoscaling_lifecycle_hook.leave["agent"]`, `aws_autoscaling_lifecycle_hook.leave["server"]`,
		"aws_iam_role_policy.snapshots[0]", "aws_s3_bucket.snapshots[0]", "aws_s3_bucket_lifecycle_configuration.snapshots[0]",
		"aws_s3_bucket_policy.snapshots[0]", "aws_s3_bucket_public_access_block.snapshots[0]",
		"aws_s3_bucket_server_side_encryption_configuration.snapshots[0]", "aws_s3_bucket_versioning.snapshots[0]",
		`aws_vpc_security_group_ingress_rule.cluster["Health check"]`, "terraform_data.vpc")
	for address := range plan.Changes {
		if strings.Contains(address, ".k3spki_") || strings.Contains(address, ".aws_lb") {
			t.Errorf("the move changes %s:\n%s", address, plan.Text)
		}
	}
	w.Apply(plan.File)
	for name, was := range released.Outputs() {
		if is := w.Outputs()[name]; is != was {
			t.Errorf("the output %s was %v, and is %v", name, was, is)
		}
	}
	c.wantRefreshes("prod-agent", "prod-server")
	w.WriteFile("../../modules/aws-cluster/moved_override.tf", notUpdated)

	boot := func() (root string) {
		// The balancer's name is moto's invention, so the node gets a local address in its place.
		server := strings.ReplaceAll(userDataOf(w, "server"), w.Outputs().String("api_url"), "https://"+rig.Loopback(rig.FreePort(t)))
		if !strings.Contains(server, "--join=https://127.") {
			t.Fatalf("the address was not replaced:\n%s", server)
		}
		root = installFrom(t, server, c.aws.Env())
		must(t, contains(read(root, k3sDropIn), "cluster-init: true"))
		return root
	}
	old := boot()
	if read(old, k3sServer, "tls/server-ca.key") != first["k3spki_cluster_ca.this"].String("files", "server-ca.key") {
		t.Error("the server has another CA than the released state")
	}

	t.Log("a new image rolls the machines and keeps the identity, and the true health check needs no new target group")
	settings(c.images[1])
	plan = w.Plan()
	wantNothingDestroyed(t, plan)
	wantChanges(t, plan, "", `aws_autoscaling_group.agent["agent"]`, "aws_autoscaling_group.server",
		`aws_launch_template.node["agent"]`, `aws_launch_template.node["server"]`, "aws_lb_target_group.api")
	w.Apply(plan.File)
	want(t, k3spki(t, c.aws.Env(), "founder reset --cluster prod --yes"), 0)
	fresh := boot()
	for _, name := range []string{k3sServer + "/tls/server-ca.key", k3sServer + "/tls/etcd/peer-ca.crt", k3sServer + "/tls/service.key", k3sToken} {
		if was := read(old, name); was == "" || was != read(fresh, name) {
			t.Errorf("%s differs on the new image", name)
		}
	}

	t.Log("a rotation changes the identity and keeps the machines")
	const rotated = "generations = { ca = 2, roots = 2, service_keys = 2, server_token = 2, agent_token = 2 }"
	identity := []string{
		"module.identity.k3spki_cluster_ca.this", "module.identity.k3spki_service_keys.this",
		"module.identity.k3spki_agent_token.this", "module.identity.k3spki_server_token.this",
	}
	settings(c.images[1], rotated)
	plan = w.Plan()
	wantChanges(t, plan, "", identity...)
	w.Apply(plan.File)
	c.wantRefreshes(slices.Repeat([]string{"prod-agent", "prod-server"}, 2)...)
	if w.Outputs().String("ca_hash") == released.Outputs().String("ca_hash") {
		t.Error("the roots are the old ones")
	}

	t.Log("so does a retirement")
	settings(c.images[1], rotated, "retire_before = { ca = 2, service_keys = 2 }")
	wantChanges(t, w.Plan(), "", identity[:2]...)
}
