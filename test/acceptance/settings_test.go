package acceptance

import (
	"crypto/rand"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

const leaf = "k3spki_certificate.this"

func leafBlock(arguments ...string) string {
	return block(leaf, append(arguments, `name = "app"`, `ca = "client"`, `usages = ["client"]`, "depends_on = ["+ca+"]")...)
}

func TestDriftOfSettingsIsSeenAndRepaired(t *testing.T) {
	t.Parallel()
	for _, readsKeys := range []bool{true, false} {
		t.Run(fmt.Sprint(readsKeys), func(t *testing.T) {
			t.Parallel()
			s := onMoto(t, tf.Tofu)
			s.apply(fmt.Sprintf(`provider "k3spki" {
				  plan_reads_keys = %t
				  kms_key_id      = "alias/one"
				  tags            = { team = "a" }
				  replica_regions = ["eu-west-1"]
				}`, readsKeys), block(ca, noKeys), block(server, noKeys), block(agent, noKeys), leafBlock(noKeys))
			unchanged := s.snapshot("trust", "server-token", "certificates/app")
			s.aws.Do("RemoveRegionsFromReplication", map[string]any{"SecretId": secretID("trust"), "RemoveReplicaRegions": []string{"eu-west-1"}})
			s.aws.Do("UpdateSecret", map[string]any{"SecretId": secretID("server-token"), "KmsKeyId": "alias/other", "ClientRequestToken": rand.Text() + rand.Text()})
			s.aws.Do("UntagResource", map[string]any{"SecretId": secretID("certificates/app"), "TagKeys": []string{"team"}})
			s.aws.Do("TagResource", map[string]any{"SecretId": secretID("agent-token"), "Tags": []map[string]string{{"Key": "theirs", "Value": "x"}}})

			plan := s.plans(map[string]string{ca: "update", server: "update", leaf: "update"})
			tf.Says(t, s.Must("plan", "-json"), "a working replica in eu-west-1", "the KMS key", "the tag team")
			s.Apply(plan.File)
			for _, name := range []string{"trust", "server-token", "certificates/app"} {
				equal(t, name+"'s settings", s.settings(name), "alias/one [eu-west-1 team=a]")
			}
			equal(t, "versions of the secret whose key changed", s.aws.Versions(secretID("server-token")), 2)
			equal(t, "versions of a secret whose key stayed", s.aws.Versions(secretID("trust")), 1)
			unchanged()
			s.Settled()
		})
	}
}

// killKey makes the secrets unreadable until they have a new key and a new
// version, and unwritable until they have the new key.
func (s *stack) killKey(names ...string) {
	for _, name := range names {
		var rekeyed, rewritten atomic.Bool
		id := secretID(name)
		s.aws.Inject(moto.Rule{Secret: id, Action: "UpdateSecret", After: func(moto.Call) { rekeyed.Store(true) }})
		s.aws.Inject(moto.Rule{Secret: id, Action: "PutSecretValue", After: func(moto.Call) { rewritten.Store(rekeyed.Load()) }})
		s.aws.Inject(moto.Rule{Secret: id, Fault: moto.KMSFailure, When: func(c moto.Call) bool {
			return c.Action == "GetSecretValue" && !rewritten.Load() || c.IsWrite() && !rekeyed.Load()
		}})
	}
}

func TestANewKeyRepairsWhatADeadOneLocked(t *testing.T) {
	t.Parallel()
	s := onMoto(t, tf.Tofu)
	under := func(key string) string { return fmt.Sprintf("provider \"k3spki\" { kms_key_id = %q }\n", key) }
	repairable := block(ca) + leafBlock()
	s.apply(under("alias/dead"), repairable, block(server))
	unchanged := s.snapshot("roots", "ca", "trust", "certificates/app")
	s.overwrite("server-token", s.secret("server-token"))
	s.killKey("roots", "ca", "trust", "certificates/app", "server-token")

	s.refusesEach(under("alias/dead")+repairable+block(server), map[string]string{ca: "set another kms_key_id", server: "may hold a newer record"})
	s.refusesEach(under("alias/new")+repairable+block(server), map[string]string{server: "may hold a newer record"})

	s.Must("state", "rm", server)
	tf.Says(t, s.apply(under("alias/new"), repairable), "The secrets get another KMS key")
	unchanged()
	equal(t, "the key", s.settings("ca"), "alias/new []")
	s.Settled()
}

func TestTheAccountIsGuardedAndShown(t *testing.T) {
	t.Parallel()
	s := onMoto(t, tf.Tofu)
	only := func(account string) string {
		return fmt.Sprintf("provider \"k3spki\" { allowed_account_ids = [%q] }\n", account)
	}
	const stranger = "999999999999"
	s.refuses(only("12345")+block(agent), "twelve digits")
	s.refuses(only(stranger)+block(agent), "the credentials are of AWS account "+s.aws.Account)

	s.Write(only(s.aws.Account), block(agent))
	plan := s.plans(map[string]string{agent: "create"})
	equal(t, "the planned location", plan.Changes[agent].After.String("stored", "location"), "secretsmanager:"+s.aws.Account+":"+moto.Region+":k3spki")
	s.Apply(plan.File)

	s.aws.ResetCalls()
	s.Settled()
	equal(t, "calls of a quiet plan", len(s.aws.Calls()), 1)
	s.refuses(only(stranger)+block(agent), "allowed_account_ids has only "+stranger)
}

// A network may reach Secrets Manager and not STS. A plan then learns the account
// from its refresh, and the apply of that plan, which has none, does not.
func TestANewIdentityNeedsNoSTS(t *testing.T) {
	t.Parallel()
	s := onMoto(t, tf.Tofu)
	s.aws.Inject(moto.Rule{Action: "GetCallerIdentity", Fault: moto.Deny})
	s.apply(block(agent))
	const second = "k3spki_agent_token.second"
	s.Write(block(agent), block(second, `cluster = "second"`, "depends_on = ["+agent+"]"))
	s.Apply(s.plans(map[string]string{second: "create"}).File)
	equal(t, "the location", s.State()[second].String("stored", "location"), s.State()[agent].String("stored", "location"))
}
