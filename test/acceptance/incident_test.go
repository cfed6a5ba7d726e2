package acceptance

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

const (
	leak          = `incident = "leak 1"`
	assumeUpgrade = "provider \"k3spki\" {\nassume_nodes_upgraded = true\n}\n"
)

// answered checks that generation n is the incident's, and that nothing older is trusted.
func (s *stack) answered(n string) {
	s.t.Helper()
	for _, name := range secretNames {
		record := s.record(name)
		equal(s.t, name, record.String("generation")+" "+record.String("incident_generation"), n+" "+n)
	}
	state := s.State()
	equal(s.t, "the roots", state[ca].String("root_generation")+" "+state[ca].String("retire_before"), n+" "+n)
	equal(s.t, "the keys", state[keys].String("retire_before"), n)
}

func TestAnIncidentIsOneApply(t *testing.T) {
	eachOrder(t, onDirectory, func(t *testing.T, s *stack, o order) {
		s.apply(four(o.lifecycle, `incident = "at creation"`))
		s.agrees(1)
		exposed := s.State()[keys].Get("trusted_key_ids").([]any)

		unchanged := s.snapshot()
		s.refuses(four(o.lifecycle, leak), "Set generation = 2 as well")
		config := four(o.lifecycle, leak, generation(2))
		s.refuses(config, "may not support incidents", "has not reported", "Rotating everything in stages")
		s.writeReport(func(c *report.Cluster) { c.SupportsIncidents = false })
		s.refuses(config, "an earlier release of k3spki, or none", "assume_nodes_upgraded")
		unchanged()

		s.writeReport(nil)
		plan := s.plans(allFour(o.actions))
		tf.Says(t, plan.Text, `for incident \"leak 1\"`, "Every existing kubeconfig", "until they restart", "drops-trust")
		s.Apply()
		s.agrees(2)
		s.answered("2")
		for _, id := range s.State()[keys].Get("trusted_key_ids").([]any) {
			if slices.Contains(exposed, id) {
				t.Errorf("the exposed key %s is still trusted", id)
			}
		}
		s.Settled()

		t.Log("neither an earlier label nor none rotates, even without state")
		unchanged = s.snapshot()
		tf.Says(t, s.apply(four(o.lifecycle, generation(2), `incident = "at creation"`)), "This label rotates nothing")
		s.apply(four(o.lifecycle, generation(2)))
		s.loseState()
		s.Apply()
		unchanged()

		t.Log("a later rotation is an ordinary one")
		tf.Says(t, s.apply(four(o.lifecycle, generation(3), `incident = "at creation"`)), "is no incident")
		s.agrees(3)
		equal(t, "the roots", s.State()[ca].String("root_generation"), "2")
	})
}

// A target leaves the store as an apply does that dies after that write.
func TestAnIncidentThatDiesIsFinishedByTheNextApply(t *testing.T) {
	eachCLI(t, onDirectory, func(_ *testing.T, s *stack) {
		const every = `rotate_every = "1y"`
		config := func(arguments ...string) string {
			return block(ca, arguments...) + block(keys, append(arguments, cheapKeys)...) + block(server, arguments...) + block(agent, arguments...)
		}
		s.apply(assumeUpgrade, config(every))
		s.Write(assumeUpgrade, config(every, leak))
		for _, address := range []string{agent, ca, keys} {
			s.Apply("-target", address)
			s.loseState()
		}
		s.Apply()
		s.agrees(2)
		s.answered("2")
		s.Settled()
	})
}

func TestAnIncidentInAPlanWithoutKeys(t *testing.T) {
	eachCLI(t, onDirectory, func(_ *testing.T, s *stack) {
		const keyless = "provider \"k3spki\" {\nplan_reads_keys = false\n}\n"
		s.apply(keyless, four(noKeys))
		s.writeReport(nil)
		s.apply(keyless, four(noKeys, leak, generation(2)))
		s.answered("2")
		s.apply(keyless, four(noKeys, generation(3)))
		s.agrees(3)
		s.Settled()
	})
}

func TestTheStateRemembersALabel(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		const every = `rotate_every = "90d"`
		s.apply(assumeUpgrade, block(agent, every))
		s.apply(assumeUpgrade, block(agent, every, leak))
		password := s.record("agent-token").String("token")

		// The first release drops the fields that it does not know whenever it writes.
		var fields map[string]any
		must(t, json.Unmarshal([]byte(s.secret("agent-token")), &fields))
		for _, name := range []string{"incident", "incident_generation", "incident_at", "incident_labels", "checksum"} {
			delete(fields, name)
		}
		fields["serial"] = "3"
		rewritten, err := identity.Seal(fields)
		must(t, err)
		s.overwrite("agent-token", string(rewritten))

		s.plans(map[string]string{agent: "update"})
		s.Apply()
		s.loseState()
		s.Apply()
		equal(t, "the password", s.record("agent-token").String("token"), password)
	})
}

// A plan without keys cannot tell this drift from another run's rotation.
func TestAnIncidentWhileTheStoreHasDrifted(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		const keyless = "provider \"k3spki\" {\nplan_reads_keys = false\n}\n"
		config := func(label, fixed string) string {
			return keyless + block(ca, noKeys, label, fixed) + block(keys, noKeys, cheapKeys, label, fixed) +
				block(server, noKeys, label, `rotate_every = "1y"`) + block(agent, noKeys, label, `rotate_every = "1y"`)
		}
		s.apply(config("", generation(1)))
		for _, name := range []string{"roots", "service-keys", "server-token", "agent-token"} {
			s.overwrite(name, s.secret(name)+"\n")
		}
		const unsupported = "may not support incidents"
		s.refusesEach(config(leak, generation(2)), map[string]string{ca: unsupported, keys: unsupported, server: unsupported, agent: unsupported})
		s.writeReport(nil)
		tf.Says(t, s.plans(allFour("update")).Text, "Every existing kubeconfig")
		s.Apply()
		s.answered("2")
		s.Settled()
	})
}

func TestAnIncidentPublishesNoLeakedKey(t *testing.T) {
	eachCLI(t, onDirectory, func(_ *testing.T, s *stack) {
		s.apply(block(keys, cheapKeys))
		s.refuses(assumeUpgrade+block(keys, cheapKeys, leak, generation(2), "include_retired = true"), "The leaked keys would stay in jwks")
	})
}
