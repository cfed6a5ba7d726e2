package acceptance

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

// dependents stands for launch templates, policies and whatever else refers to the identity.
const dependents = `
resource "terraform_data" "dependent" {
  input = [k3spki_cluster_ca.this.ca_hash, k3spki_cluster_ca.this.secret_arn, k3spki_cluster_ca.this.distribution,
    k3spki_server_token.this.secret_arn, k3spki_agent_token.this.secure_token, k3spki_service_keys.this.key_id]
  %s
}
`

var overrideWarning = regexp.MustCompile(`(?s)Warning: Provider development.*?releases\.\n`)

// humanPlan returns the part of a plan's text that describes changes.
func humanPlan(t *testing.T, plan tf.Plan) string {
	t.Helper()
	_, text, found := strings.Cut(plan.Text, "will perform the following actions:\n\n")
	text, _, ends := strings.Cut(text, " to destroy.\n")
	if !found || !ends {
		t.Fatalf("this is no plan with changes:\n%s", plan.Text)
	}
	return text + " to destroy.\n"
}

// The order comes from a dependent here, as it does from a launch template.
func TestPlainRotationShowsNoOtherDiff(t *testing.T) {
	eachOrder(t, onMoto, func(t *testing.T, s *stack, o order) {
		config := func(caGeneration, serverGeneration int) {
			s.Write(block(ca, generation(caGeneration)), block(keys, cheapKeys), block(server, pinned, generation(serverGeneration)),
				block(agent, pinned), fmt.Sprintf(dependents, o.lifecycle))
		}
		config(1, 1)
		s.Apply()
		before, others := s.State(), s.snapshot("service-keys", "agent-token")

		config(2, 1)
		plan := s.plans(map[string]string{ca: o.actions})
		// The rig's override of the provider adds a warning of its own.
		if lines := strings.Count(overrideWarning.ReplaceAllString(plan.Text, ""), "\n"); lines > 60 {
			t.Errorf("the plan has %d lines:\n%s", lines, plan.Text)
		}
		after := plan.Changes[ca].After
		equal(t, "impact", after.String("impact"), "rolling-restart")
		equal(t, "the planned hash", after.String("ca_hash"), before[ca].String("ca_hash"))
		tf.Says(t, humanPlan(t, plan), "the CA hash stays, and nothing is revoked")
		lacks(t, s.Apply(plan.File), "purge")
		equal(t, "the signing CA is new", s.State()[ca].String("fingerprints", "server") != before[ca].String("fingerprints", "server"), true)

		config(2, 2)
		plan = s.plans(map[string]string{server: o.actions})
		equal(t, "impact", plan.Changes[server].After.String("impact"), "tokens-change")
		s.Apply(plan.File)
		equal(t, "the token is new", s.State()[server].String("token") != before[server].String("token"), true)
		others()
		equal(t, "calls that delete", s.aws.Count("DeleteSecret"), 0)
		equal(t, "versions of the roots", s.aws.Versions(secretID("roots")), 2)
	})
}

func TestNewRootsThenRetirement(t *testing.T) {
	eachOrder(t, onDirectory, func(t *testing.T, s *stack, o order) {
		config := func(arguments ...string) string {
			arguments = append(arguments, o.lifecycle)
			return block(ca, append(arguments, "root_"+arguments[0])...) + block(keys, append(arguments, cheapKeys)...) + block(server, pinned)
		}
		s.apply(config(generation(1)))
		before := s.State()
		nextKey := fmt.Sprint(before[keys].Get("trusted_key_ids").([]any)[1])

		s.refusesEach(config(generation(2), "retire_before = 2"), map[string]string{ca: "at most 1 in this apply", keys: "at most 1 in this apply"})

		s.Write(config(generation(2)))
		plan := s.plans(map[string]string{ca: o.actions, keys: o.actions, server: "update"})
		equal(t, "impact", plan.Changes[ca].After.String("impact"), "tokens-change")
		equal(t, "the planned key_id", plan.Changes[keys].After.String("key_id"), nextKey)
		equal(t, "the password stays known", plan.Changes[server].After.String("token"), before[server].String("token"))
		s.Apply(plan.File)
		state := s.State()
		equal(t, "the hash is new", state[ca].String("ca_hash") != before[ca].String("ca_hash"), true)
		equal(t, "secure_token", state[server].String("secure_token"), "K10"+state[ca].String("ca_hash")+"::server:"+before[server].String("token"))
		tf.Says(t, state[keys].String("trusted_key_ids"), before[keys].String("key_id"))

		s.Write(config(generation(2), "retire_before = 2"))
		plan = s.plans(map[string]string{ca: "update", keys: "update"})
		equal(t, "impacts", plan.Changes[ca].After.String("impact")+" "+plan.Changes[keys].After.String("impact"), "drops-trust drops-trust")
		s.Apply(plan.File)
		s.Settled()
		state = s.State()
		equal(t, "certificates in the bundle", strings.Count(state[ca].String("files", "client-ca.crt"), "BEGIN"), 2)
		lacks(t, state[keys].String("trusted_key_ids"), before[keys].String("key_id"))

		s.refusesEach(config(generation(2)), map[string]string{ca: "Retirement cannot be undone", keys: "Retirement cannot be undone"})
	})
}

func TestOnlyTheNextGenerationRotates(t *testing.T) {
	eachOrder(t, onDirectory, func(t *testing.T, s *stack, o order) {
		s.refuses(four(generation(2), o.lifecycle), "Nothing to rotate")
		s.apply(four(o.lifecycle))
		oldState := s.ReadFile(tf.StateFile)
		s.refuses(four(generation(3), o.lifecycle), "Set generation = 1 to keep it, or 2 to rotate")
		s.apply(four(generation(2), o.lifecycle))
		s.agrees(2)
		unchanged := s.snapshot()

		s.refuses(four(o.lifecycle), "Set generation = 2 to keep it")
		s.WriteFile(tf.StateFile, oldState)
		s.Fails("plan", "Set generation = 2 to keep it")

		// An old state follows the store, with or without a refresh.
		s.Write(four(generation(2), o.lifecycle))
		s.Settled()
		s.Apply("-refresh=false")
		s.agrees(2)
		unchanged()
	})
}

func TestReplacingWithoutAGenerationIsRefused(t *testing.T) {
	eachOrder(t, onDirectory, func(t *testing.T, s *stack, o order) {
		config := func(trigger, n int) {
			s.Write(fmt.Sprintf(`resource "terraform_data" "trigger" { input = %d }`, trigger),
				block(ca, generation(n), o.lifecycle), block(keys, generation(n), cheapKeys), block(agent, generation(n)),
				block(server, generation(n), fmt.Sprintf("lifecycle {\nreplace_triggered_by = [terraform_data.trigger]\ncreate_before_destroy = %t\n}", o == createFirst)))
		}
		config(1, 1)
		s.Apply()
		s.Fails("apply -auto-approve -replace="+ca, "Replacing does not rotate", "set generation = 2")
		config(2, 1)
		s.Fails("apply -auto-approve", "Replacing does not rotate", server)
		s.agrees(1)

		config(2, 2)
		s.Apply("-replace=" + ca)
		s.agrees(2)
	})
}

func TestTaintAndRenameAdopt(t *testing.T) {
	eachOrder(t, onDirectory, func(t *testing.T, s *stack, o order) {
		s.apply(four(o.lifecycle))
		unchanged := s.snapshot()

		s.Must("taint", ca)
		plan := s.plans(map[string]string{ca: o.actions})
		tf.Says(t, plan.Text, "Adopting the stored identity")
		s.Apply(plan.File)
		s.agrees(1)

		renamed := strings.NewReplacer(`"this"`, `"renamed"`, ".this.", ".renamed.").Replace(four(o.lifecycle))
		tf.Says(t, s.apply(renamed), "4 added, 0 changed, 4 destroyed")
		s.Settled()

		s.loseState()
		s.apply(block(ca, `algorithm = "rsa-2048"`, `validity = "1y1d"`, o.lifecycle), block(keys), block(server), block(agent))
		s.agrees(1)
		unchanged()
	})
}

func TestTwoWorkspacesOneName(t *testing.T) {
	eachOrder(t, onDirectory, func(t *testing.T, a *stack, o order) {
		const mine = `owner = "a"`
		a.apply(four(mine, o.lifecycle))
		b := a.another()
		b.refuses(four(`owner = "b"`, o.lifecycle), `has owner "a", not "b"`)
		b.refuses(four(generation(2), o.lifecycle), `set owner = "a"`)

		a.Write(four(mine, o.lifecycle))
		a.Must("taint", agent)
		adoption := a.Plan()
		a.Write(four(mine, generation(2), o.lifecycle))
		rotation := a.Plan()

		// The same owner looks like lost state, and may rotate.
		b.apply(four(mine, generation(2), o.lifecycle))
		unchanged := b.snapshot()
		a.refuses(four(mine, o.lifecycle), "is at generation 2")

		state := a.ReadFile(tf.StateFile)
		a.Fails("apply "+adoption.File, "is at generation 2")
		unchanged()
		a.WriteFile(tf.StateFile, state)

		a.Write(four(mine, generation(2), o.lifecycle))
		tf.Says(t, a.Apply(rotation.File), "Adopting the stored identity")
		a.agrees(2)
		unchanged()

		// The state of the current owner can hand the identity on.
		a.apply(four(`owner = "c"`, generation(2), o.lifecycle))
		b.Fails("plan", `has owner "c", not "a"`)
	})
}

func TestARecordTooLargeIsRefusedAtPlan(t *testing.T) {
	t.Parallel()
	s := onDirectory(t, tf.Tofu)
	// Large certificates reach the limit in a few generations, with no slow keys.
	company := newCompany(t, func(c *certificate) { c.Subject.Organization = []string{strings.Repeat("Example ", 125)} }, nil)
	company.save(s)
	const all = `purposes = ["server", "client", "request-header", "etcd-server", "etcd-peer"]`
	for n := 1; n <= 12; n++ {
		s.Write(block(ca, generation(n), issuer(all)))
		r := s.Run("plan", "-out", "plan")
		if r.Code != 0 {
			tf.Says(t, r.Stderr, "would be too large", fmt.Sprintf("root_generation = %d", n))
			equal(t, "the stored generation", s.record("roots").String("generation"), fmt.Sprint(n-1))
			return
		}
		s.Apply("plan")
	}
	t.Fatal("twelve generations fit, so the test needs larger certificates")
}
