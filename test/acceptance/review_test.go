package acceptance

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

var update = flag.Bool("update", false, "write the plans in examples/review/plans anew")

var (
	longValue   = regexp.MustCompile(`"([\w+/=-]{12})[\w+/=-]{20,}"`)
	keySet      = regexp.MustCompile(`(?s)jsonencode\(\n.*?\n {8}\)`)
	randomValue = regexp.MustCompile(`"[\w+/=-]{12}\.\.\."|"\d{4}-[\dT:-]+Z"`)
)

func TestTheGuideShowsRealPlans(t *testing.T) {
	t.Parallel()
	s := onDirectory(t, tf.Tofu)
	arguments := map[string]string{}
	config := func() string {
		return block(ca, arguments[ca]) + block(keys, arguments[keys]) + block(server, pinned) + block(agent, pinned, arguments[agent])
	}
	s.apply(config())
	for _, step := range []struct{ name, address, arguments string }{
		{"signing-cas", ca, generation(2)},
		{"roots", ca, "generation = 3\nroot_generation = 3"},
		{"retirement", ca, "generation = 3\nroot_generation = 3\nretire_before = 3"},
		{"service-keys", keys, generation(2)},
		{"token", agent, generation(2)},
	} {
		arguments[step.address] = step.arguments
		s.Write(config())
		plan := s.Plan()
		s.Apply(plan.File)

		got := longValue.ReplaceAllString(keySet.ReplaceAllString(humanPlan(t, plan), "jsonencode(...)"), `"$1..."`)
		path := filepath.Join(rig.Repository(t), "examples/review/plans", step.name+".txt")
		if *update {
			must(t, os.WriteFile(path, []byte(got), 0o644))
		}
		shown, err := os.ReadFile(path)
		must(t, err)
		if randomValue.ReplaceAllString(got, "") != randomValue.ReplaceAllString(string(shown), "") {
			t.Errorf("%s is out of date; run this test with -update. The plan is now:\n%s", path, got)
		}
	}
}

func TestThePipelineCheck(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		check := func(input string, code int, says string, args ...string) {
			t.Helper()
			script := filepath.Join(rig.Repository(t), "examples/review/check-plan.py")
			r := rig.Run(t, rig.Command{Path: rig.Tool(t, "python3"), Args: append([]string{script}, args...), Stdin: input})
			if r.Code != code || says == "" && r.Stdout != "" {
				t.Fatalf("want exit status %d, got %s", code, r)
			}
			tf.Says(t, r.Stdout+r.Stderr, says)
		}
		step := func(config string, code int, says string) tf.Plan {
			t.Helper()
			s.Write(config)
			plan := s.Plan()
			check(plan.JSON, code, says)
			s.Apply(plan.File)
			return plan
		}
		const rotated, retired, k0s = "generation = 2\nroot_generation = 2", "retire_before = 2", `distribution = "k0s"`
		step(block(ca), 0, "ok: "+ca+" (none)")
		step(block(ca, rotated), 0, "ok: "+ca+" (tokens-change)")
		plan := step(block(ca, rotated, retired), 1, "BLOCKED: "+ca+" (drops-trust) Generation 2: roots")
		check(plan.JSON, 0, "ok: "+ca, "--allow", "drops-trust")
		check("\ufeff"+plan.JSON+"\r\n", 1, "BLOCKED", "--allow", "outage")

		// The state now says drops-trust, of a change that is over.
		step(block(ca, rotated, retired, `validity = "5y"`), 0, "")
		step(block(ca, rotated, retired, `owner = "platform"`), 0, "")
		s.loseState()
		step(block(ca, rotated, retired, `owner = "platform"`), 0, "")

		s.k3spki("purge", "--yes")
		s.loseState()
		check(s.Plan().JSON, 1, "BLOCKED: "+ca+" (unknown)")

		const edge = "k3spki_cluster_ca.edge"
		step(block(edge, `cluster = "edge"`, k0s), 0, "ok: "+edge)
		step(block(edge, `cluster = "edge"`, k0s, rotated, "allow_outage = true"), 1, "BLOCKED: "+edge+" (outage)")

		for _, input := range []string{"", "[]", plan.Text, s.Must("show", "-json")} {
			check(input, 2, "must be `show -json` of a saved plan")
		}
	})
}
