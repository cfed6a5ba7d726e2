package aws_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

const otherKeyID = "0987dcba-09fe-87dc-65ba-ab0987654321"

func parsePolicy(t *testing.T, text string) policy {
	t.Helper()
	var p policy
	must(t, json.Unmarshal([]byte(text), &p))
	return p
}

func arnIn(aws *moto.Proxy, region, secret string) string {
	return fmt.Sprintf("arn:aws:secretsmanager:%s:%s:secret:%s-AbC123", region, aws.Account, secret)
}

// operatorRequests returns what AWS would authorise for a call of Terraform's,
// with the secrets under either of two keys.
func operatorRequests(aws *moto.Proxy, call moto.Call) []request {
	if call.Action == "GetCallerIdentity" {
		return nil // It needs no permission.
	}
	if call.Service == "kms" {
		return []request{{action: "kms:" + call.Action, resource: fmt.Sprint(call.Params["KeyId"])}}
	}
	arn := arnIn(aws, call.Region, call.Secret)
	all := []request{{action: "secretsmanager:" + call.Action, resource: arn}}
	for parameter, implied := range map[string]string{"Tags": "TagResource", "AddReplicaRegions": "ReplicateSecretToRegions"} {
		if call.Params[parameter] != nil {
			all = append(all, request{action: "secretsmanager:" + implied, resource: arn})
		}
	}
	if strings.HasSuffix(call.Secret, "/status") || strings.HasSuffix(call.Secret, "/founder") {
		return all
	}
	usesOfKey := map[string][]string{
		"GetSecretValue": {"kms:Decrypt"},
		"CreateSecret":   {"kms:Decrypt", "kms:GenerateDataKey"},
		"PutSecretValue": {"kms:Decrypt", "kms:GenerateDataKey"},
		"UpdateSecret":   {"kms:Decrypt", "kms:Encrypt", "kms:GenerateDataKey"},
	}
	for _, action := range usesOfKey[call.Action] {
		for _, key := range []string{keyID, otherKeyID} {
			all = append(all, request{
				action:   action,
				resource: fmt.Sprintf("arn:aws:kms:%s:%s:key/%s", moto.Region, aws.Account, key),
				context:  map[string]string{"kms:ViaService": "secretsmanager." + moto.Region + ".amazonaws.com", "kms:EncryptionContext:SecretARN": arn},
			})
		}
	}
	return all
}

// operates holds the calls of an access key against a policy: none may be denied,
// no action may go unused, and no other cluster may be in reach.
func operates(t *testing.T, aws *moto.Proxy, accessKey string, p policy) {
	t.Helper()
	used := map[string]bool{}
	for _, call := range aws.Calls() {
		if call.AccessKey != accessKey {
			continue
		}
		for _, r := range operatorRequests(aws, call) {
			used[r.action] = true
			if !p.allows(t, r) {
				t.Errorf("%s would be denied %v", accessKey, r)
			}
		}
	}
	for _, s := range p.Statement {
		for _, action := range s.Action {
			if !used[action] {
				t.Errorf("%s never needs %s", accessKey, action)
			}
			if p.allows(t, request{action: action, resource: arnIn(aws, moto.Region, "k3spki/prod-2/trust")}) && action != "secretsmanager:ListSecrets" {
				t.Errorf("%s is allowed %s on another cluster", accessKey, action)
			}
		}
	}
}

func TestPlanAndApplyCallWhatTheirPoliciesAllow(t *testing.T) {
	t.Parallel()
	aws := moto.New(t)
	w := tf.New(t, tf.Tofu, aws.Env()...)
	environment := w.Env
	issuerKey, public := aws.SigningKey(moto.Region, "ECC_NIST_P256")
	root := pkitest.Root("company")
	w.WriteFile("chain.pem", root.Certify("issuing", public)+pkitest.Bundle(root))
	run := func(settings string, generation, retireBefore int) {
		t.Helper()
		w.Write(fmt.Sprintf(`
provider "k3spki" {
  plan_reads_keys = false
  region          = %[4]q
  %[1]s
}
resource "k3spki_cluster_ca" "this" {
  cluster            = "prod"
  generation         = %[2]d
  keep_keys_in_state = false
  issuer             = { certificate_pem = file("chain.pem"), kms_key_id = %[6]q }
}
resource "k3spki_service_keys" "this" {
  cluster            = "prod"
  generation         = %[2]d
  retire_before      = %[3]d
  algorithm          = "ecdsa-p256"
  keep_keys_in_state = false
}
resource "k3spki_server_token" "this" {
  cluster            = "prod"
  generation         = %[2]d
  keep_keys_in_state = false
}
resource "k3spki_agent_token" "this" {
  cluster            = "prod"
  generation         = %[2]d
  keep_keys_in_state = false
}
resource "k3spki_certificate" "app" {
  cluster            = "prod"
  ca_generation      = k3spki_cluster_ca.this.generation
  name               = "app"
  ca                 = "client"
  usages             = ["client"]
  keep_keys_in_state = false
}
data "k3spki_cluster" "this" { cluster = k3spki_cluster_ca.this.cluster }
data "k3spki_status" "this" { cluster = "prod" }
data "k3spki_policy" "this" {
  for_each          = { plan = "plan", apply = "apply", purge = "apply" }
  cluster           = "prod"
  access            = each.value
  purge             = each.key == "purge"
  other_kms_key_ids = [%[5]q]
  issuer_kms_key_id = %[6]q
}`, settings, generation, retireBefore, moto.Region, keyID, issuerKey))
		w.Env = slices.Concat(environment, aws.EnvAs("plan"))
		plan := w.Plan()
		w.Env = slices.Concat(environment, aws.EnvAs("apply"))
		w.Apply(plan.File)
	}
	settings := func(key, tag, replica string) string {
		return fmt.Sprintf("kms_key_id = %q\ntags = { %s = \"yes\" }\nreplica_regions = [%q]", key, tag, replica)
	}
	run(settings(keyID, "old", "eu-west-1"), 1, 1)
	run(settings(keyID, "old", "eu-west-1"), 2, 1)
	run(settings(otherKeyID, "new", "eu-west-2"), 2, 2)
	w.Env = slices.Concat(environment, aws.EnvAs("plan"))
	w.Settled()

	policyOf := func(name string) policy {
		return parsePolicy(t, w.State()[`data.k3spki_policy.this["`+name+`"]`].String("iam_policy"))
	}
	operates(t, aws, "plan", policyOf("plan"))
	operates(t, aws, "apply", policyOf("apply"))
	for _, name := range []string{"roots", "ca", "service-keys", "server-token", "agent-token", "certificates/app", "certificates/trust"} {
		if policyOf("plan").allows(t, request{action: "secretsmanager:GetSecretValue", resource: arnIn(aws, moto.Region, "k3spki/prod/"+name)}) {
			t.Errorf("a plan may read %s", name)
		}
	}

	want(t, k3spki(t, aws.EnvAs("apply"), "purge --cluster prod --yes"), 0)
	want(t, k3spki(t, aws.EnvAs("apply"), "purge --cluster prod --yes --undo"), 0)
	operates(t, aws, "apply", policyOf("purge"))
}
