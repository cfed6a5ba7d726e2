package acceptance

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

const (
	keyless     = `provider "k3spki" { plan_reads_keys = false }` + "\n"
	planningKey = "planner"
)

// denyKeysToPlanner refuses the planner every write, and every value but two.
func (s *stack) denyKeysToPlanner() *moto.Injection {
	return s.aws.Inject(moto.Rule{AccessKey: planningKey, Fault: moto.Deny, When: func(c moto.Call) bool {
		public := strings.HasSuffix(c.Secret, "/trust") || strings.HasSuffix(c.Secret, "/status")
		return c.IsWrite() || c.Action == "GetSecretValue" && !public
	}})
}

// asPlanner returns the same workspace under the planner's access key.
func (s *stack) asPlanner() *stack {
	workspace := *s.Workspace
	workspace.Env = slices.Concat(s.Env, s.aws.EnvAs(planningKey))
	planner := *s
	planner.Workspace = &workspace
	return &planner
}

// plansCheaply is plans, in at most 8 calls.
func (s *stack) plansCheaply(want map[string]string) tf.Plan {
	s.t.Helper()
	s.aws.ResetCalls()
	plan := s.plans(want)
	if calls := s.aws.Calls(); len(calls) > 8 {
		s.t.Errorf("the plan made %d calls: %v", len(calls), calls)
	}
	return plan
}

func TestAPlanNeedsNoKey(t *testing.T) {
	t.Parallel()
	for cli, o := range map[tf.CLI]order{tf.Tofu: createFirst, tf.Terraform: destroyFirst} {
		t.Run(string(cli), func(t *testing.T) {
			t.Parallel()
			s := onMoto(t, cli)
			denied := s.denyKeysToPlanner()
			planner := s.asPlanner()
			config := func(n int, ofCA, ofKeys string) string {
				with := func(more ...string) []string { return append(more, noKeys, o.lifecycle, generation(n)) }
				return keyless + block(ca, with(ofCA)...) + block(keys, with(cheapKeys, ofKeys)...) +
					block(server, with(pinned)...) + block(agent, with(pinned)...)
			}
			s.Write(config(1, "", ""))
			s.Apply(planner.plans(allFour("create")).File)
			lacks(t, planner.plansCheaply(nil).Text, "with k3spki_")

			before := s.State()
			s.Write(config(2, "", ""))
			plan := planner.plansCheaply(allFour(o.actions))
			equal(t, "the planned hash", plan.Changes[ca].After.String("ca_hash"), before[ca].String("ca_hash"))
			equal(t, "the planned impact", plan.Changes[ca].After.String("impact"), "rolling-restart")
			equal(t, "the planned key", any(plan.Changes[keys].After.String("key_id")), before[keys].Get("trusted_key_ids").([]any)[1])
			s.Apply(plan.File)
			s.agrees(2)

			planner.refusesEach(keyless+block(ca, noKeys, generation(2), "retire_before = 2")+block(keys, noKeys, generation(4))+
				block(server, noKeys, generation(3), `owner = "other"`)+block(agent, noKeys), map[string]string{
				ca: "Retirement would cut off", keys: "Generation does not follow", server: "Another configuration owns", agent: "Generation does not follow",
			})

			// Another workspace makes the same rotation between the plan and its apply.
			newRoots := config(3, "root_generation = 3", "")
			s.Write(newRoots)
			plan = planner.plansCheaply(allFour(o.actions))
			equal(t, "the impact of new roots", plan.Changes[ca].After.String("impact"), "tokens-change")
			other := s.another()
			other.apply(strings.TrimPrefix(newRoots, keyless))
			s.Apply(plan.File)
			s.agrees(3)

			s.Write(config(3, "root_generation = 3\nretire_before = 3", "retire_before = 3"))
			plan = planner.plansCheaply(map[string]string{ca: "update", keys: "update"})
			equal(t, "the impact of retirement", plan.Changes[keys].After.String("impact"), "drops-trust")
			s.Apply(plan.File)
			equal(t, "the planned JWKS", plan.Changes[keys].After.String("jwks"), s.State()[keys].String("jwks"))

			lacks(t, s.ReadFile(tf.StateFile), "PRIVATE KEY")
			s.Apply(planner.plans(allFour("delete"), "-destroy").File)
			equal(t, "denied calls", denied.Hits(), 0)
		})
	}
}

func TestTheReportNeedsNoKey(t *testing.T) {
	t.Parallel()
	const status = `data "k3spki_status" "this" { cluster = "prod" }` + "\n"
	s := onMoto(t, tf.Tofu)
	denied := s.denyKeysToPlanner()
	planner := s.asPlanner()
	s.apply(keyless, four(noKeys), status)
	s.Write(keyless, four(noKeys, generation(2)), status)
	planner.plansCheaply(allFour("delete,create"))

	s.aws.Do("CreateSecret", map[string]any{"Name": secretID("status"), "SecretString": "{}"})
	s.writeReport(nil)
	wait := block(rollout, "generations = { server_token = "+server+".generation }", `timeouts { create = "1m" }`)
	planner.apply(keyless, four(noKeys), status, wait)
	equal(t, "the state", s.State()["data.k3spki_status.this"].String("state"), "settled")
	planner.plansCheaply(nil)
	s.Write(keyless, four(noKeys, generation(2)), status, wait)
	rotation := allFour("delete,create")
	rotation[rollout] = "update"
	planner.plansCheaply(rotation)
	equal(t, "denied calls", denied.Hits(), 0)

	// Without the setting, a reader tries the keys, and does without them.
	reader := s.another().asPlanner()
	reader.apply(status)
	equal(t, "the state for a reader who is denied the keys", reader.State()["data.k3spki_status.this"].String("state"), "settled")
	equal(t, "that reader's denied calls", denied.Hits(), 3)
}

func TestAScheduledPlanIsAsCheap(t *testing.T) {
	t.Parallel()
	s := onMoto(t, tf.Tofu)
	denied := s.denyKeysToPlanner()
	planner := s.asPlanner()
	s.apply(scheduled(noKeys))
	s.age(3 * pki.Year)
	s.Apply("-refresh-only")

	s.Write(keyless, scheduled(noKeys))
	s.Apply(planner.plansCheaply(allFour("delete,create")).File)
	s.atGeneration(2)
	planner.plansCheaply(nil)
	equal(t, "denied calls", denied.Hits(), 0)
}

func TestAPlanWithoutKeysSeesDrift(t *testing.T) {
	t.Parallel()
	s := onMoto(t, tf.Tofu)
	denied := s.denyKeysToPlanner()
	planner := s.asPlanner()
	config := func(n int) string {
		return block(ca, noKeys, generation(n)) + block(server, noKeys, generation(n)) + block(agent) +
			leafBlock(noKeys) +
			`data "k3spki_cluster" "this" {
			   cluster    = "prod"
			   depends_on = [` + ca + `]
			 }`
	}
	s.apply(keyless, config(1))
	tf.Says(t, planner.Settled(), "Whoever plans can still read keys")

	unchanged := s.snapshot("roots", "ca", "agent-token")
	s.overwrite("ca", "{}")
	s.overwrite("certificates/app", "{}")
	s.remove("agent-token")
	plan := planner.plans(map[string]string{ca: "update", agent: "update", leaf: "delete,create"})
	tf.Says(t, plan.Text, "The store differs from the state")
	equal(t, "the hash during a repair", plan.Changes[ca].After.String("ca_hash"), s.State()[ca].String("ca_hash"))
	s.Apply(plan.File)
	unchanged()
	planner.Settled()

	// Another workspace rotates first. Of the CAs, trust says so.
	s.another().apply(block(ca, generation(2)), block(server, generation(2)))
	planner.refusesEach(keyless+config(1), map[string]string{ca: "is at generation 2"})
	unchanged = s.snapshot("roots", "server-token")
	s.Write(keyless, config(2))
	plan = planner.plans(map[string]string{ca: "update", server: "update", leaf: "delete,create"})
	tf.Says(t, plan.Text, "checked only during the apply")
	s.Apply(plan.File)
	unchanged()
	planner.Settled()

	planner.refuses(keyless+config(2)+"\n"+`ephemeral "k3spki_secrets" "this" { cluster = "prod" }`, "This needs to read keys")
	s.loseState()
	s.Write(keyless, block(server, noKeys, generation(2)))
	planner.Fails("import "+server+" prod", "This needs to read keys")
	equal(t, "denied calls", denied.Hits(), 0)
	planner.Fails("plan", "Adopting an identity needs its keys")
	s.Apply()
	planner.Settled()
	unchanged()
}

func TestARefusalAtApplyLosesNothing(t *testing.T) {
	eachOrder(t, onDirectory, func(t *testing.T, s *stack, o order) {
		config := func(n int, password string) string {
			return keyless + block(server, noKeys, o.lifecycle, generation(n), `token_wo = "`+password+`"`)
		}
		s.apply(config(1, "the-first-long-password"))
		unchanged := s.snapshot("server-token")
		checksum := s.State()[server].String("stored", "checksum")

		// Only the apply can know that this password was used before.
		s.Write(config(2, "the-first-long-password"))
		s.Fails("apply -auto-approve", "The rotation would reuse a token")
		unchanged()
		equal(t, "the checksum in state", s.State()[server].String("stored", "checksum"), checksum)

		s.Write(config(2, "the-second-long-password"))
		s.Apply(s.Plan("-refresh=false").File)
		equal(t, "the token", s.record("server-token").String("token"), "the-second-long-password")
		equal(t, "objects in state", len(s.State()), 1)
	})
}

func TestAReleasedStateWithoutKeys(t *testing.T) {
	t.Parallel()
	s := onDirectory(t, tf.Tofu)
	s.apply(block(ca, noKeys), block(agent, noKeys))
	// The first release wrote neither attribute.
	added := regexp.MustCompile(`"outline": ?\{[^}]*\},|,\s*"versions": ?\{[^}]*\}`)
	s.WriteFile(tf.StateFile, added.ReplaceAllString(s.ReadFile(tf.StateFile), ""))

	s.Write(keyless, block(ca, noKeys), block(agent, noKeys))
	tf.Says(t, s.Settled(), "Drift cannot be seen yet")
	rotation := keyless + block(ca, noKeys, generation(2)) + block(agent, noKeys)
	s.refuses(rotation, "The state does not describe the record yet", "apply -refresh-only")

	s.Write(block(ca, noKeys), block(agent, noKeys))
	s.Apply("-refresh-only")
	s.Write(rotation)
	lacks(t, s.plans(map[string]string{ca: "delete,create"}).Text, "with k3spki_")
}
