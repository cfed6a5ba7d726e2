package acceptance

import (
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

func TestTheNightlyApply(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		const leaf = "k3spki_certificate.this"
		s.Copy("examples/scheduled-plan/nightly")
		s.WriteFile("leaf.tf", block(leaf, `name = "web"`, `ca = "server"`, `common_name = "web"`, `usages = ["client"]`, "ca_generation = "+ca+".generation"))
		config := s.ReadFile("main.tf")
		night := func(code int, says ...string) {
			t.Helper()
			env := append([]string{"TF=" + rig.Tool(t, string(s.CLI))}, s.Env...)
			r := rig.Run(t, rig.Command{Path: rig.Tool(t, "sh"), Args: []string{"apply.sh", "-no-color"}, Env: env, Dir: s.Dir})
			if r.Code != code {
				t.Fatalf("want exit status %d, got %s", code, r)
			}
			tf.Says(t, r.Stdout+r.Stderr, says...)
		}

		night(1, "No identity to adopt")
		s.apply(strings.ReplaceAll(config, "must_exist", "# must_exist"))
		s.apply(config)

		s.age(100 * pki.Day)
		night(0, "ok: "+agent+" (delete,create) Generation 2, due by rotate_every = 90d", "2 added, 0 changed")

		t.Log("new roots reach tokens that are not due, and the certificate")
		s.age(2*pki.Year, "roots", "ca", "trust", "service-keys")
		night(0, "due by rotate_roots_every = 2y", "ok: "+server+" (update) it follows a rotation", "ok: "+leaf+" (delete,create)")

		s.age(8 * pki.Day)
		s.writeReport(liveFor(8 * pki.Day))
		night(0, "ok: "+ca+" (update) Generation 2: roots that served", "ok: "+keys+" (update)")
		equal(t, "retire_before", s.record("trust").String("retire_before"), "2")

		t.Log("nothing else goes ahead, even beside a step that is due")
		s.age(period)
		s.remove("trust")
		unchanged := s.snapshot("roots", "service-keys", "server-token", "agent-token")
		edited := strings.Replace(config, `"k3spki_service_keys" "this" {`, `"k3spki_service_keys" "this" {`+"\n"+cheapKeys, 1)
		edited = strings.Replace(edited, `rotate_every = "90d"`, generation(3), 1)
		s.Write(edited, `resource "terraform_data" "other" {}`)
		night(1, "ok: "+agent,
			"BLOCKED: "+ca+" (update) it changes in_sync",
			"BLOCKED: "+keys+" (delete,create) it changes algorithm",
			"BLOCKED: "+server+" (delete,create) it changes rotate_every",
			"BLOCKED: terraform_data.other (create)")
		unchanged()
	})
}
