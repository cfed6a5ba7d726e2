package aws_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

const inModule = "module.cluster."

// misread has, by module, what moto or the stand-in does not give back as it was written.
var misread = map[string]string{
	"aws-cluster": `
resource "aws_vpc_security_group_ingress_rule" "cluster" {
  lifecycle { ignore_changes = [description] }
}
resource "aws_launch_template" "node" {
  lifecycle { ignore_changes = [tag_specifications] }
}
resource "aws_autoscaling_lifecycle_hook" "leave" {
  lifecycle { ignore_changes = [notification_target_arn, role_arn] }
}
resource "aws_cloudwatch_metric_alarm" "server_down" {
  lifecycle { ignore_changes = all }
}
resource "aws_s3_bucket" "snapshots" {
  lifecycle { ignore_changes = [tags, tags_all] }
}`,
	"aws-oidc": `
resource "aws_s3_bucket" "this" {
  lifecycle { ignore_changes = [tags, tags_all] }
}`,
}

// A cloud is an account on moto, with the images and subnets that moto gives it.
type cloud struct {
	t               *testing.T
	aws             *moto.Proxy
	gaps            *gaps
	env             []string
	images, subnets []string
}

func newCloud(t *testing.T) cloud {
	t.Helper()
	aws := moto.New(t)
	gaps, env := fillGaps(t, aws)
	// S3 Control puts the account before the endpoint's host, which only a proxy can take.
	env = append(env, "HTTP_PROXY="+aws.URL)
	return cloud{
		t: t, aws: aws, gaps: gaps, env: append(aws.Env(), env...),
		images: aws.EC2("Action=DescribeImages", "ami"), subnets: aws.EC2("Action=DescribeSubnets", "subnet"),
	}
}

// workspace returns an empty one, from which "../../modules" is a copy of the modules.
func (c cloud) workspace(cli tf.CLI) *tf.Workspace {
	c.t.Helper()
	w := tf.New(c.t, cli, c.env...)
	top := w.Dir
	w.Dir = filepath.Join(top, "modules")
	w.Copy("modules")
	for module, overrides := range misread {
		w.WriteFile(module+"/moto_override.tf", overrides)
	}
	w.Dir = filepath.Join(top, "examples", "cluster")
	return w
}

// wantRefreshes fails unless these are all the instance refreshes so far.
func (c cloud) wantRefreshes(groups ...string) {
	c.t.Helper()
	slices.Sort(groups)
	if got := c.gaps.refreshes(); !slices.Equal(got, groups) {
		c.t.Errorf("these groups were refreshed: %v; want %v", got, groups)
	}
}

func hclList(items []string) string { return string(pkitest.Must(json.Marshal(items))) }

func userDataOf(w *tf.Workspace, group string) string {
	template := w.State()[inModule+`aws_launch_template.node["`+group+`"]`]
	return string(pkitest.Must(base64.StdEncoding.DecodeString(template.String("user_data"))))
}

// wantChanges fails unless these are all in the module that a plan does an action to, or with "" any action.
func wantChanges(t *testing.T, plan tf.Plan, action string, addresses ...string) {
	t.Helper()
	var got []string
	for address, change := range plan.Changes {
		if action == "" || change.Does() == action {
			got = append(got, strings.TrimPrefix(address, inModule))
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(addresses))) {
		t.Fatalf("the plan changes %v, want %v:\n%s", got, addresses, plan.Text)
	}
}

// wantNothingDestroyed allows it for the addresses that contain one of except.
func wantNothingDestroyed(t *testing.T, plan tf.Plan, except ...string) {
	t.Helper()
	for address, change := range plan.Changes {
		allowed := slices.ContainsFunc(except, func(part string) bool { return strings.Contains(address, part) })
		if slices.Contains(change.Actions, "delete") && !allowed {
			t.Fatalf("the plan destroys %s:\n%s", address, plan.Text)
		}
	}
}

const firstSettings = `
  wait = true
  oidc = {}
  tags = { Team = "a" }
  agent_groups = {
    default = {}
    gpu     = { min_size = 0, labels = { "example.com/gpu" = "yes" }, taints = ["gpu:NoSchedule"] }
  }`

// editedSettings changes every input that reaches AWS and may change at all. Its verb is a subnet.
const editedSettings = `
  api_cidrs                = ["10.1.0.0/16"]
  tags                     = { Team = "b" }
  report                   = false
  alarm_actions            = ["arn:aws:sns:us-east-1:111122223333:pages"]
  permissions_boundary_arn = "arn:aws:iam::111122223333:policy/boundary"
  other_kms_key_ids        = ["alias/old"]
  etcd_snapshots           = { bucket = { name = "our-own", region = "eu-west-1" }, schedule = "@hourly", retention = 3 }
  servers = {
    count              = 5
    instance_type      = "m6i.xlarge"
    volume_size        = 80
    labels             = { a = "b" }
    taints             = []
    config             = yamlencode({ disable = ["traefik"] })
    policy_arns        = { ssm = "arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore" }
    security_group_ids = ["sg-0123456789abcdef0"]
    tags               = { Name = "brain" }
    ping_health_check  = true
  }
  agent_groups = {
    default = { min_size = 1, max_size = 3, instance_type = "c6i.large", subnet_ids = [%q] }
  }`

func TestTheClusterModule(t *testing.T) {
	t.Parallel()
	c := newCloud(t)
	w := c.workspace(tf.Terraform)
	configure := func(image string, subnets []string, settings string) {
		w.Write(fmt.Sprintf("module \"cluster\" {\n source = \"../../modules/aws-cluster\"\n cluster = \"prod\"\n ami_id = %q\n subnet_ids = %s\n%s\n}",
			image, hclList(subnets), settings))
	}
	configure(c.images[0], c.subnets[:3], firstSettings)
	w.Init()

	t.Log("the first apply waits for no cluster, and launches nothing before the keys are stored and published")
	w.Apply()
	needs := dependenciesOfServers(t, w)
	tf.Says(t, needs, "k3spki_cluster_ca.this", "k3spki_service_keys.this", "k3spki_server_token.this", "k3spki_agent_token.this",
		"aws_s3_object.jwks", "aws_iam_role_policy.k3spki", "aws_lb_listener.api")
	if strings.Contains(needs, "k3spki_rollout") {
		t.Errorf("the servers wait for a wait that needs them: %s", needs)
	}
	wantWhatNodesRelyOn(t, c, w)

	t.Log("the next plan is empty, although an autoscaler has added agents")
	c.aws.Query("autoscaling", "Version=2011-01-01&Action=SetDesiredCapacity&AutoScalingGroupName=prod-agent&DesiredCapacity=3")
	w.Settled()

	t.Log("a rotation publishes new keys, and changes no launch template")
	configure(c.images[0], c.subnets[:3], firstSettings+"\n generations = { service_keys = 2 }")
	wantChanges(t, w.Plan(), "", "module.identity.k3spki_service_keys.this", "module.identity.k3spki_rollout.this[0]", "module.oidc[0].aws_s3_object.jwks")

	t.Log("edits that would break the cluster are refused")
	vpc := c.aws.EC2("Action=CreateVpc&CidrBlock=10.9.0.0/16", "vpc")[0]
	elsewhere := c.aws.EC2("Action=CreateSubnet&CidrBlock=10.9.1.0/24&VpcId="+vpc, "subnet")
	configure(c.images[0], elsewhere, firstSettings)
	w.Fails("plan -refresh=false", "cannot move, as new servers could not reach the old ones")
	configure(c.images[0], c.subnets[1:4], firstSettings)
	balancer := w.State()[inModule+"aws_lb.api"].String("arn")
	w.Fails("plan -refresh=false", "aws elbv2 set-subnets --load-balancer-arn", "--subnets "+strings.Join(c.subnets[1:4], " "))

	t.Log("every other edit keeps the servers' group, the balancer and the security groups")
	form := url.Values{"Version": {"2015-12-01"}, "Action": {"SetSubnets"}, "LoadBalancerArn": {balancer}}
	for i, subnet := range c.subnets[1:4] {
		form.Set(fmt.Sprint("Subnets.member.", i+1), subnet)
	}
	c.aws.Query("elasticloadbalancing", form.Encode())
	configure(c.images[1], c.subnets[1:4], fmt.Sprintf(editedSettings, c.subnets[4]))
	plan := w.Plan()
	wantNothingDestroyed(t, plan, "agent-gpu", "module.oidc", ".aws_s3_bucket", "k3spki_rollout")
	if does := plan.Changes[inModule+"aws_autoscaling_group.server"].Does(); does != "update" {
		t.Errorf("the plan does %q to the servers' group", does)
	}

	t.Log("a destroy is refused until the servers' group has been deleted on purpose")
	w.Fails("plan -destroy -refresh=false", "aws_autoscaling_group.server has lifecycle.prevent_destroy set")
	c.aws.Query("autoscaling", "Version=2011-01-01&Action=DeleteAutoScalingGroup&AutoScalingGroupName=prod-server&ForceDelete=true")
	tf.Says(t, w.Must("plan", "-destroy"), "aws_lb.api will be destroyed")
}

// dependenciesOfServers returns what the state says that the servers' group comes after.
func dependenciesOfServers(t *testing.T, w *tf.Workspace) string {
	t.Helper()
	var state struct {
		Resources []struct {
			Type, Name string
			Instances  []struct{ Dependencies []string }
		}
	}
	must(t, json.Unmarshal([]byte(w.ReadFile(tf.StateFile)), &state))
	for _, resource := range state.Resources {
		if resource.Type == "aws_autoscaling_group" && resource.Name == "server" {
			return strings.Join(resource.Instances[0].Dependencies, " ")
		}
	}
	return ""
}

// wantWhatNodesRelyOn reads the hooks and the health check back from moto, and the rest from the state.
func wantWhatNodesRelyOn(t *testing.T, c cloud, w *tf.Workspace) {
	t.Helper()
	state := w.State()
	for _, group := range []string{"server", "agent", "agent-gpu"} {
		hooks := c.aws.Query("autoscaling", "Version=2011-01-01&Action=DescribeLifecycleHooks&AutoScalingGroupName=prod-"+group)
		tf.Says(t, hooks, ">leave-cluster<", ">autoscaling:EC2_INSTANCE_TERMINATING<", ">300<", ">CONTINUE<")

		text := userDataOf(w, group)
		if len(text) > 16<<10 || strings.Contains(text, "-----BEGIN") {
			t.Errorf("the user data of %s is too large, or holds a key:\n%s", group, text)
		}
		for _, role := range []string{"server", "agent"} {
			if strings.Contains(text, state[inModule+"module.identity.k3spki_"+role+"_token.this"].String("token")) {
				t.Errorf("the user data of %s holds the %s token", group, role)
			}
		}

		policy := state[inModule+`aws_iam_role_policy.k3spki["`+group+`"]`].String("policy")
		tf.Says(t, policy, moto.Region+":"+c.aws.Account+":secret:k3spki/prod/agent-token-??????", "autoscaling:CompleteLifecycleAction")
		if readsKeys := strings.Contains(policy, "k3spki/prod/ca-"); readsKeys != (group == "server") {
			t.Errorf("the policy of %s is not its role's:\n%s", group, policy)
		}
	}
	tf.Says(t, c.aws.Query("elasticloadbalancing", "Version=2015-12-01&Action=DescribeTargetGroups"), ">9479<", ">/healthz<")

	bucket := state[inModule+"aws_s3_bucket.snapshots[0]"].String("bucket")
	issuer := state[inModule+"module.oidc[0].aws_iam_openid_connect_provider.this"].String("url")
	tf.Says(t, userDataOf(w, "server"), bucket, "service-account-issuer=https://"+strings.TrimPrefix(issuer, "https://"), "K3SPKI_REPORT=true", ":9479")
	tf.Says(t, state[inModule+"aws_iam_role_policy.snapshots[0]"].String("policy"), "arn:aws:s3:::"+bucket+"/prod/etcd/*")
	tf.Says(t, userDataOf(w, "agent-gpu"), "example.com/gpu=yes", "gpu:NoSchedule")
}
