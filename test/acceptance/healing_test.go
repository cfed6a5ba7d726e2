package acceptance

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

func TestApplyPutsBackTheSameKeys(t *testing.T) {
	eachStoreAndVault(t, func(t *testing.T, s *stack) {
		s.apply(four())
		old := s.secret("agent-token")
		s.apply(four(generation(2)))
		unchanged := s.snapshot()

		s.remove("roots", "ca")
		s.overwrite("service-keys", "pasted by mistake")
		s.overwrite("server-token", strings.Replace(s.secret("server-token"), s.record("server-token").String("token"), "edited", 1))
		s.overwrite("agent-token", old)

		plan := s.plans(allFour("update"))
		tf.Says(t, plan.Text, "The store differs from the state", "in_sync = false -> true")
		s.Apply(plan.File)
		unchanged()
		s.Settled()
	})
}

func TestTheLastCopyIsNeverDropped(t *testing.T) {
	eachOrder(t, onDirectory, func(t *testing.T, s *stack, o order) {
		s.apply(block(server, o.lifecycle))
		unchanged := s.snapshot("server-token")
		s.remove("server-token")

		s.Fails("destroy -auto-approve -refresh=false", "The state may hold the last copy", "terraform state rm")
		s.refuses(block(server, generation(2), o.lifecycle), "Repair the store before rotating")

		s.Write(block(server, o.lifecycle))
		s.Must("taint", server)
		s.Fails("apply -auto-approve", "The state holds an identity that the store lacks", "terraform untaint")
		s.Fails("apply -auto-approve -refresh=false", "The state holds an identity that the store lacks")
		if _, err := os.Stat(s.secretFile("server-token")); err == nil {
			t.Fatal("a new identity was written")
		}

		s.Must("untaint", server)
		s.Apply()
		unchanged()
	})
}

func TestWhatCannotBeMendedIsLeftAlone(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		config := block(ca) + block(keys, cheapKeys, noKeys) + block(server) + block(agent)
		s.apply(config)
		stranger := onDirectory(t, s.CLI)
		stranger.apply(block(server))

		s.remove("service-keys")
		s.overwrite("server-token", stranger.secret("server-token"))
		s.overwrite("agent-token", strings.Replace(s.secret("agent-token"), `"format":"1"`, `"format":"3"`, 1))
		s.refusesEach(config, map[string]string{keys: "The stored identity is lost", server: "holds another identity", agent: "upgrade k3spki"})

		// With the state and the roots both gone, the secrets that survive forbid a new identity.
		s.loseState()
		s.remove("roots")
		s.refuses(block(ca), "The stored identity is incomplete")
	})
}

func TestDestroyWorksAfterPurge(t *testing.T) {
	eachStoreAndVault(t, func(t *testing.T, s *stack) {
		config := block(ca) + block(keys, cheapKeys, noKeys) + block(server, pinned) + block(agent, pinned)
		s.apply(config)
		unchanged := s.snapshot()
		s.k3spki("purge", "--yes")

		tf.Says(t, s.Fails("apply -auto-approve", "in_sync = false -> true", "purge --undo"), "Warning: A secret is scheduled for deletion")
		s.refusesEach(block(ca, generation(2), destroyFirst.lifecycle)+block(keys, generation(2), createFirst.lifecycle),
			map[string]string{ca: "scheduled for deletion", keys: "scheduled for deletion"})
		s.Write(config)
		s.Destroy("-target", agent)
		s.Destroy()
		s.Fails("apply -auto-approve", "scheduled for deletion", "purge --undo")

		s.k3spki("purge", "--undo", "--yes")
		s.Apply()
		unchanged()
	})
}

func TestMovingTakesAnExplicitArgument(t *testing.T) {
	eachOrder(t, onMoto, func(t *testing.T, s *stack, o order) {
		config := block(ca, o.lifecycle) + block(server, pinned, o.lifecycle)
		dir := &stack{t: t, dir: t.TempDir()}
		s.apply(fmt.Sprintf(`provider "k3spki" { store = "file:%s" }`, dir.dir), config)
		from := s.State()[ca].String("stored", "location")

		s.refuses(config, "The store has changed", fmt.Sprintf("move_from = %q", from))
		equal(t, "secrets created", s.aws.Count("CreateSecret"), 0)

		s.apply(fmt.Sprintf(`provider "k3spki" { move_from = %q }`, from), config)
		for _, name := range []string{"roots", "ca", "trust", "server-token"} {
			equal(t, name+" has moved unchanged", s.secret(name) == dir.secret(name), true)
		}
		s.Write(config)
		s.Settled()
		tf.Says(t, s.State()[ca].String("secret_arn"), "arn:aws:secretsmanager:")

		s.refuses(`provider "k3spki" { name_prefix = "k3spk" }`+"\n"+config, "The store has changed")
		s.refuses(`provider "k3spki" { region = "eu-west-1" }`+"\n"+config, "The store has changed")
	})
}
