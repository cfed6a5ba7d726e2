package acceptance

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

func TestAQuietPlanReadsEachSecretOnce(t *testing.T) {
	eachCLI(t, onMoto, func(t *testing.T, s *stack) {
		s.apply(`provider "k3spki" { tags = { team = "platform" } }`,
			block(ca), block(keys, cheapKeys), block(server, pinned, noKeys, `token_wo = "mine"`), block(agent, pinned))
		s.aws.ResetCalls()
		s.Settled()
		equal(t, "calls, of which six check the tag", len(s.aws.Calls()), 12)
		equal(t, "reads", s.aws.Count("GetSecretValue"), 6)

		s.aws.ResetCalls()
		s.Settled("-refresh=false")
		equal(t, "calls without a refresh", len(s.aws.Calls()), 0)
	})
}

// settings describes a secret's key, tags and replicas.
func (s *stack) settings(name string) string {
	described := tf.Values(s.aws.Do("DescribeSecret", map[string]any{"SecretId": secretID(name)}))
	var parts []string
	for list, fields := range map[string][]string{"Tags": {"Key", "Value"}, "ReplicationStatus": {"Region", ""}} {
		items, _ := described[list].([]any)
		for _, item := range items {
			object := tf.Values(item.(map[string]any))
			parts = append(parts, strings.TrimSuffix(object.String(fields[0])+"="+object.String(fields[1]), "="))
		}
	}
	slices.Sort(parts)
	return fmt.Sprint(described.String("KmsKeyId"), " ", parts)
}

func TestTagsKeyAndReplicasFollowTheProvider(t *testing.T) {
	eachCLI(t, onMoto, func(t *testing.T, s *stack) {
		provider := func(key, tags, replicas string) string {
			return fmt.Sprintf("provider \"k3spki\" {\nkms_key_id = %q\ntags = {%s}\nreplica_regions = [%s]\n}\n", key, tags, replicas)
		}
		expect := func(want string) {
			t.Helper()
			for _, name := range secretNames {
				equal(t, name+"'s settings", s.settings(name), want)
			}
		}
		s.apply(provider("alias/one", `team = "a", old = "x"`, `"eu-west-1"`), four())
		expect("alias/one [eu-west-1 old=x team=a]")
		unchanged := s.snapshot()

		changed := provider("alias/two", `team = "b"`, "")
		s.refuses(changed+four(generation(2)), "Change the provider's settings before rotating")
		s.Write(changed, four())
		s.Apply(s.plans(allFour("update")).File)
		expect("alias/two [team=b]")
		s.Settled()

		s.loseState()
		s.apply(provider("alias/two", `adopted = "yes"`, ""), four())
		expect("alias/two [adopted=yes team=b]")
		unchanged()
	})
}

func TestProfileRegionPrefixAndRole(t *testing.T) {
	eachCLI(t, onMoto, func(t *testing.T, s *stack) {
		s.WriteFile("credentials", "[ops]\naws_access_key_id = operator\naws_secret_access_key = testing\n")
		s.Env = append(s.Env, "AWS_SHARED_CREDENTIALS_FILE=credentials")
		role := "arn:aws:iam::" + s.aws.Account + ":role/pki"
		s.apply(fmt.Sprintf(`provider "k3spki" {
			  profile     = "ops"
			  region      = "eu-west-1"
			  name_prefix = "platform/pki"
			  assume_role {
			    role_arn     = %q
			    session_name = "pipeline"
			    external_id  = "shared"
			    duration     = "1h"
			  }
			}`, role), block(agent))
		first := s.aws.Calls()[0]
		equal(t, "the first call", fmt.Sprintln(first.Action, first.AccessKey, first.Params["RoleArn"], first.Params["RoleSessionName"], first.Params["ExternalId"], first.Params["DurationSeconds"]),
			fmt.Sprintln("AssumeRole operator", role, "pipeline shared 3600"))
		for _, call := range s.aws.Calls() {
			if call.Service == "secretsmanager" && (call.AccessKey == "operator" || call.AccessKey == "testing") {
				t.Errorf("%s was not made in the role", call.Action)
			}
		}
		tf.Says(t, s.State()[agent].String("secret_arn"), ":eu-west-1:"+s.aws.Account+":secret:platform/pki/prod/agent-token")
	})
}

func TestAnUnreadableSecretIsNotAnAbsentOne(t *testing.T) {
	eachCLI(t, onMoto, func(t *testing.T, s *stack) {
		config := block(server) + block(agent)
		s.apply(config)
		s.aws.Inject(moto.Rule{Secret: secretID("server-token"), Action: "GetSecretValue", Fault: moto.Deny})
		s.aws.Inject(moto.Rule{Secret: secretID("agent-token"), Fault: moto.KMSFailure})
		want := map[string]string{server: "secretsmanager:GetSecretValue", agent: "kms:Decrypt"}
		s.refusesEach(config, want)
		s.loseState()
		s.refusesEach(config, want)
		s.aws.Inject(moto.Rule{Secret: secretID("server-token"), Action: "DescribeSecret", Fault: moto.Deny})
		want[server] = "secretsmanager:DescribeSecret"
		s.refusesEach(config, want)
	})
}
