package acceptance

import (
	"fmt"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

// later declares a value that is unknown in the first plan that has this name.
func later(name, value string) (declaration, reference string) {
	return fmt.Sprintf("resource \"terraform_data\" %q {\ninput = %s\n}\n", name, value), "terraform_data." + name + ".output"
}

func TestUnknownArgumentsCannotSlipPastAReview(t *testing.T) {
	eachOrder(t, onDirectory, func(t *testing.T, s *stack, o order) {
		s.apply(four(o.lifecycle))
		number, two := later("number", "2")
		text, name := later("text", `"prod"`)
		s.refusesEach(number+text+
			block(ca, generation(2), "root_generation = "+two, o.lifecycle)+block(keys, "retire_before = "+two, o.lifecycle)+
			block(server, "generation = "+two, o.lifecycle)+block(agent, generation(2), "cluster = "+name, o.lifecycle),
			map[string]string{
				ca: "root_generation must be known", keys: "retire_before must be known",
				server: "generation must be known", agent: "cluster will be known only after apply",
			})
		s.refuses(text+block(ca, generation(2), "issuer = { certificate_pem = "+name+" }", o.lifecycle), "issuer will be known only after apply")
		s.agrees(1)

		// A password that is made in the same apply is the one exception.
		rotate := func(declaration, password string) {
			s.Write(declaration, block(ca), block(keys, cheapKeys), block(agent, pinned), block(server, pinned, generation(2), "token_wo = "+password, o.lifecycle))
		}
		unchanged := s.snapshot()
		rotate(later("bad", `"K10secret"`))
		s.Fails("apply -auto-approve", "token_wo is checked only during the apply", "starts with K10")
		unchanged()
		rotate(later("good", `"a-better-one"`))
		plan := s.Plan()
		equal(t, "impact", plan.Changes[server].After.String("impact"), "tokens-change")
		s.Apply(plan.File)
		equal(t, "the token", s.State()[server].String("token"), "a-better-one")
		equal(t, "its serial", s.record("server-token").String("serial"), "2")
	})
}

func TestUnknownArgumentsOutsideARotation(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		text, name := later("name", `"prod"`)
		s.apply(text, four("cluster = "+name))
		s.agrees(1)

		// The keys stay whatever the owner turns out to be, so their dependents show no diff.
		s.apply(text, four(), fmt.Sprintf(dependents, ""))
		team, owner := later("team", `"platform"`)
		s.Write(text, team, four("owner = "+owner), fmt.Sprintf(dependents, ""))
		want := allFour("update")
		want["terraform_data.team"] = "create"
		s.Apply(s.plans(want).File)
		s.Settled()
		equal(t, "the owner", s.record("roots").String("owner"), "platform")
	})
}

func TestUnknownProviderConfiguration(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		provider := func(name string) string {
			declaration, prefix := later(name, `"k3spki"`)
			return declaration + `provider "k3spki" { name_prefix = ` + prefix + " }\n"
		}
		s.apply(provider("first"), four())
		s.agrees(1)

		s.refuses(provider("second")+four(generation(2)), "the provider's name_prefix will be known only after apply")
		s.refuses(provider("second")+`data "k3spki_cluster" "this" { cluster = "prod" }`, "The store is not known yet")
		tf.Says(t, s.apply(provider("second"), four()), "1 added, 0 changed, 1 destroyed")
		tf.Says(t, s.apply(provider("third"), four(noKeys)), "1 added, 4 changed, 1 destroyed")
		s.agrees(1)

		// Settings alone do not keep a plan from reading the store.
		tag, value := later("tag", `"blue"`)
		s.Write(tag, `provider "k3spki" { tags = { team = `+value+` } }`, four(noKeys, generation(2)))
		plan := s.Plan()
		equal(t, "impact", plan.Changes[ca].After.String("impact"), "rolling-restart")
		s.Apply(plan.File)
		s.Settled()
		s.agrees(2)
	})
}
