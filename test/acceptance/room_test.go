package acceptance

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

var sizeAdvice = regexp.MustCompile(`To go on, set (.*?)[.,] `)

// advice returns, one on each line, the settings that the plan's refusal for size asks for.
func (s *stack) advice() string {
	s.t.Helper()
	output := strings.Join(strings.Fields(s.Fails("plan", "would be too large")), " ")
	match := sizeAdvice.FindStringSubmatch(output)
	if match == nil {
		s.t.Fatalf("there is no advice in %s", output)
	}
	return strings.ReplaceAll(match[1], " and ", "\n")
}

// fill stores the last generation that is not refused, in place of that many
// applies, and returns its number.
func (s *stack) fill(request func(generation int) identity.Request) int {
	s.t.Helper()
	var stored identity.Primary
	for n := 1; ; n++ {
		_, next, err := identity.Next(request(n), stored, identity.Attempt{Now: time.Now()})
		if err != nil {
			break
		}
		stored = next
	}
	must(s.t, os.MkdirAll(filepath.Dir(s.secretFile("ca")), 0o700))
	for _, record := range stored.Family() {
		data, err := identity.Encode(record)
		must(s.t, err)
		s.overwrite(string(record.Head().Kind), string(data))
	}
	return stored.Head().Generation
}

func TestAFullCARecordTakesLargerKeysAsAdvised(t *testing.T) {
	t.Parallel()
	s := onDirectory(t, tf.Terraform)
	s.fill(func(n int) identity.Request {
		request := identity.NewCARequest("prod", identity.K3s)
		request.Generation = n
		return request
	})
	s.apply(block(ca, noKeys, generation(14)))

	const larger = `algorithm = "rsa-2048"`
	s.Write(keyless, block(ca, noKeys, generation(15), larger))
	advice := s.advice()
	tf.Says(t, advice, "root_generation = 15", "retire_before = ")
	s.apply(keyless, block(ca, noKeys, generation(15), larger, advice))
	s.apply(keyless, block(ca, noKeys, generation(16), larger, "root_generation = 15", "retire_before = 15"))
	equal(t, "the stored generation", s.record("ca").String("generation"), "16")
}

func TestAFullTokenGivesUpPasswordsAsAdvised(t *testing.T) {
	t.Parallel()
	for cli, provider := range map[tf.CLI]string{tf.Tofu: keyless, tf.Terraform: ""} {
		t.Run(string(cli), func(t *testing.T) {
			t.Parallel()
			s := onDirectory(t, cli)
			full := s.fill(func(n int) identity.Request {
				return identity.TokenRequest{Kind: identity.KindServerToken, Cluster: "prod", Generation: n}
			})
			others := block(ca, noKeys) + block(keys, noKeys, cheapKeys) + block(agent, noKeys)
			config := func(n int, keep string) string { return provider + others + block(server, noKeys, generation(n), keep) }
			s.apply(others, block(server, noKeys, generation(full)))

			s.Write(config(full+1, ""))
			s.Write(config(full+1, s.advice()))
			plan := s.plans(map[string]string{server: "delete,create"})
			tf.Says(t, plan.Text, "passwords of generations 1 to", "can no longer be restored", "first release refuse")
			s.Apply(plan.File)
			equal(t, "the format", s.record("server-token").String("format"), "2")
			equal(t, "the other token's format", s.record("agent-token").String("format"), "1")
			s.plans(nil)

			s.writeReport(progress(report.ServerToken, func(p *report.Progress) { p.Generation = full - 10 }))
			s.refuses(config(full+1, "keep_passwords = 10"), "still uses a password", "keep_passwords = 12")
			s.Write(config(full+1, "keep_passwords = 12"))
			plan = s.plans(map[string]string{server: "update"})
			equal(t, "the impact", plan.Changes[server].After.String("impact"), "drops-trust")
			s.Apply(plan.File)
			equal(t, "the passwords given up", s.record("server-token").String("given_up"), fmt.Sprint(full+1-12))

			unchanged := s.snapshot("server-token")
			s.apply(config(full+1, ""))
			unchanged()
		})
	}
}
