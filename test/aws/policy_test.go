package aws_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
)

// A policy is as much of IAM's evaluation as ours need, since moto ignores resources.
type policy struct {
	Statement []struct {
		Effect           string
		Action, Resource []string
		Condition        map[string]map[string][]string
	}
}

type request struct {
	action, resource string
	context          map[string]string
}

func like(pattern, text string) bool {
	return regexp.MustCompile("^" + strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern)) + "$").MatchString(text)
}

// grants returns, for each thing that the policy allows, whether it covers r.
func (p policy) grants(t *testing.T, r request) map[string]bool {
	grants := map[string]bool{}
	for _, s := range p.Statement {
		if s.Effect != "Allow" || len(s.Condition) > 1 || len(s.Condition) == 1 && s.Condition["StringLike"] == nil {
			t.Fatalf("this matcher does not know %+v", s)
		}
		met := true
		for key, patterns := range s.Condition["StringLike"] {
			met = met && slices.ContainsFunc(patterns, func(pattern string) bool { return like(pattern, r.context[key]) })
		}
		for _, action := range s.Action {
			for _, resource := range s.Resource {
				grants[action+" on "+resource] = met && like(action, r.action) && like(resource, r.resource)
			}
		}
	}
	return grants
}

func (p policy) allows(t *testing.T, r request) bool {
	for _, covers := range p.grants(t, r) {
		if covers {
			return true
		}
	}
	return false
}

const keyID = "1234abcd-12ab-34cd-56ef-1234567890ab"

// requests returns what AWS would authorise for a call: the call, and for a
// value that the provider wrote, Secrets Manager's use of the key.
func requests(aws *moto.Proxy, action, secret string) []request {
	arn := fmt.Sprintf("arn:aws:secretsmanager:%s:%s:secret:%s-AbC123", moto.Region, aws.Account, secret)
	all := []request{{action: action, resource: arn}}
	createdByANode := strings.HasSuffix(secret, "/founder") || strings.HasSuffix(secret, "/status")
	if action == "secretsmanager:GetSecretValue" && !createdByANode {
		all = append(all, request{"kms:Decrypt", fmt.Sprintf("arn:aws:kms:%s:%s:key/%s", moto.Region, aws.Account, keyID), map[string]string{
			"kms:ViaService": "secretsmanager." + moto.Region + ".amazonaws.com", "kms:EncryptionContext:SecretARN": arn,
		}})
	}
	return all
}

// matches holds the calls of an access key against a policy: none may be denied,
// nothing that is allowed may go unused, and no other secret may be in reach.
func matches(t *testing.T, aws *moto.Proxy, accessKey, text string) {
	t.Helper()
	var p policy
	must(t, json.Unmarshal([]byte(text), &p))
	used, touched := p.grants(t, request{}), map[string]bool{}
	for _, call := range aws.Calls() {
		if call.AccessKey != accessKey {
			continue
		}
		touched[call.Secret] = true
		for _, r := range requests(aws, call.Service+":"+call.Action, call.Secret) {
			if !p.allows(t, r) {
				t.Errorf("%s would be denied %v", accessKey, r)
			}
			for grant, covers := range p.grants(t, r) {
				used[grant] = used[grant] || covers
			}
		}
	}
	for grant := range used {
		if !used[grant] {
			t.Errorf("%s never needs %s", accessKey, grant)
		}
	}
	for _, name := range []string{"prod/roots", "prod/ca", "prod/server-token", "prod/founder", "prod/status", "prod/certificates/app-admin", "prod-2/trust", "prod-2/ca"} {
		for _, r := range requests(aws, "secretsmanager:GetSecretValue", "k3spki/"+name) {
			if !touched["k3spki/"+name] && p.allows(t, r) {
				t.Errorf("%s is allowed %v", accessKey, r)
			}
		}
	}
}

// lagOnce makes the first read of each secret by an access key find nothing, as may happen on AWS.
func lagOnce(aws *moto.Proxy, accessKey string) {
	seen := map[string]bool{}
	aws.Inject(moto.Rule{Action: "GetSecretValue", AccessKey: accessKey, Fault: moto.NotFound, When: func(c moto.Call) bool {
		defer func() { seen[c.Secret] = true }()
		return !seen[c.Secret]
	}})
}

// A server that elects a founder is checked where one is running.
func TestEachRoleCallsWhatItsPolicyAllows(t *testing.T) {
	t.Parallel()
	for distribution, roles := range map[string][]string{"rke2": {"server", "agent"}, "etcd": {"etcd", "etcd-client"}} {
		t.Run(distribution, func(t *testing.T) {
			t.Parallel()
			aws := moto.New(t)
			w := newIdentity(t, distribution, aws.Env()...)
			w.WriteFile("nodes.tf", fmt.Sprintf(`
resource "k3spki_certificate" "app" {
  cluster     = k3spki_cluster_ca.this.cluster
  name        = "app"
  ca          = "etcd-server"
  common_name = "app"
  usages      = ["client"]
}
data "k3spki_node" "this" {
  for_each     = toset([%q, %q])
  cluster      = "prod"
  distribution = %q
  role         = each.key
  certificates = each.key == "etcd-client" ? ["app"] : null
  kms_key_id   = %q
}`, roles[0], roles[1], distribution, keyID))
			w.Apply()
			for _, role := range roles {
				node := w.State()[`data.k3spki_node.this["`+role+`"]`]
				lagOnce(aws, role)
				root := installFrom(t, node.String("user_data"), aws.EnvAs(role))
				// On a node that has not run this ends unhappily, but only after it has read the store.
				rig.Run(t, k3spki(t, aws.EnvAs(role), "sync --dry-run --root "+root))
				matches(t, aws, role, node.String("iam_policy"))
			}
		})
	}
}
