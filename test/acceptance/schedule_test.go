package acceptance

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

const (
	period      = 180 * pki.Day
	rotateEvery = `rotate_every = "180d"`
	rotateRoots = `rotate_roots_every = "2y"`
	retireAfter = `retire_after = "7d"`
	mustExist   = "must_exist = true"
)

// scheduled is four, with every period that each resource has.
func scheduled(arguments ...string) string {
	with := func(more ...string) []string { return slices.Concat(arguments, more, []string{rotateEvery}) }
	return block(ca, with(rotateRoots, retireAfter)...) + block(keys, with(cheapKeys, retireAfter)...) +
		block(server, with(pinned)...) + block(agent, with(pinned)...)
}

func (s *stack) date(name, field string) time.Time {
	s.t.Helper()
	date, err := time.Parse(time.RFC3339, s.record(name).String(field))
	must(s.t, err)
	return date
}

// age stands in for the passing of time: it stores the named records again, or
// else all six, with their dates that much earlier.
func (s *stack) age(by time.Duration, names ...string) {
	s.t.Helper()
	if names == nil {
		names = secretNames
	}
	for _, name := range names {
		record := s.record(name)
		for _, field := range []string{"rotated_at", "roots_rotated_at"} {
			if record[field] != nil {
				record[field] = s.date(name, field).Add(-by).Format(time.RFC3339)
			}
		}
		serial, err := strconv.Atoi(record.String("serial"))
		must(s.t, err)
		record["serial"] = strconv.Itoa(serial + 1)
		data, err := identity.Seal(record)
		must(s.t, err)
		s.overwrite(name, string(data))
	}
}

// atGeneration checks the store and the state of all four resources.
func (s *stack) atGeneration(n int) {
	s.t.Helper()
	state := s.State()
	equal(s.t, "objects in state", len(state), 4)
	for address, name := range map[string]string{ca: "roots", keys: "service-keys", server: "server-token", agent: "agent-token"} {
		equal(s.t, name+"'s generation", s.record(name).String("generation"), strconv.Itoa(n))
		equal(s.t, address+"'s checksum", state[address].String("stored", "checksum"), s.record(name).String("checksum"))
	}
}

// liveFor makes a report in which every node has run what is stored for that long.
func liveFor(d time.Duration) func(*report.Cluster) {
	return func(c *report.Cluster) {
		for _, subject := range report.Subjects() {
			progress(subject, func(p *report.Progress) { p.Since = time.Now().Add(-d) })(c)
		}
	}
}

func needsAttention(c *report.Cluster) {
	c.State = report.Attention
	c.Reason = "agent-7 did not come back"
}

func TestAScheduleRotatesAndRetires(t *testing.T) {
	eachOrder(t, onDirectory, func(t *testing.T, s *stack, o order) {
		s.apply(scheduled(o.lifecycle))
		made := s.date("agent-token", "rotated_at")
		equal(t, "rotated_at", s.State()[agent].String("rotated_at"), made.Format(time.RFC3339))
		equal(t, "rotate_at", s.State()[agent].String("rotate_at"), made.Add(period).Format(time.RFC3339))

		t.Log("one step, however late")
		s.age(5 * pki.Year)
		plan := s.plans(allFour(o.actions))
		tf.Says(t, plan.Text, "Generation 2, due by rotate_roots_every = 2y: new roots", "Generation 2, due by rotate_every = 180d: a new password")
		s.Apply(plan.File)
		s.atGeneration(2)

		t.Log("a report cannot bring a retirement before the stored date allows it")
		s.writeReport(liveFor(pki.Year))
		s.Settled()

		t.Log("a retirement whose time comes after the plan is left to the next one")
		s.age(8 * pki.Day)
		s.writeReport(liveFor(6 * pki.Day))
		s.Write(scheduled(o.lifecycle, noKeys))
		plan = s.plans(allFour("update"))
		s.writeReport(liveFor(8 * pki.Day))
		s.Apply(plan.File)
		equal(t, "retire_before", s.record("roots").String("retire_before"), "1")

		t.Log("one that was planned is applied, whatever the report says by then")
		due := s.State()[ca].String("rotate_at")
		plan = s.plans(map[string]string{ca: "update", keys: "update"})
		s.remove("status")
		s.Apply(plan.File)
		equal(t, "retire_before", s.record("roots").String("retire_before")+s.record("service-keys").String("retire_before"), "22")
		equal(t, "rotate_at after the retirement", s.State()[ca].String("rotate_at"), due)
		s.Settled()
	})
}

func TestADateThatPassesBeforeTheApply(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		s.apply(scheduled())
		s.Write(scheduled(noKeys))
		// A busy machine may need longer to plan than it was given.
		var plan tf.Plan
		var due time.Time
		for lead := 3 * time.Second; !time.Now().Before(due); lead *= 2 {
			s.age(period-time.Since(s.date("agent-token", "rotated_at"))-lead, "agent-token")
			due = s.date("agent-token", "rotated_at").Add(period)
			plan = s.Plan()
		}
		equal(t, "the plan", plan.Changes[agent].Does(), "update")
		time.Sleep(time.Until(due))
		tf.Says(t, s.Apply(plan.File), "A scheduled rotation waits for the next plan")
		s.atGeneration(1)

		s.age(period)
		s.Apply("-refresh-only")
		tf.Says(t, s.Settled("-refresh=false"), "only a plan with a refresh rotates")

		t.Log("a replacement is applied as planned, though the cluster is stuck by then")
		plan = s.plans(allFour(destroyFirst.actions))
		s.writeReport(needsAttention)
		s.Apply(plan.File)
		s.atGeneration(2)
	})
}

func TestAHeldScheduleSaysSo(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		s.apply(scheduled(createFirst.lifecycle))
		s.age(period)
		plan := s.plans(allFour(createFirst.actions))

		t.Log("with create_before_destroy, a hold after the plan fails the apply, which writes nothing")
		s.writeReport(needsAttention)
		unchanged := s.snapshot()
		s.Fails("apply "+plan.File, "inconsistent final plan")
		s.Apply()
		unchanged()
		tf.Says(t, s.Settled(), `held back: cluster_ca of "prod"`, `held back: agent_token of "prod"`, "agent-7 did not come back")

		t.Log("lost state is held too")
		s.loseState()
		s.writeReport(func(c *report.Cluster) { c.ReportedAt = time.Now().Add(-pki.Day) })
		tf.Says(t, s.Apply(), "held back", "the last report is from")
		unchanged()

		t.Log("two workspaces rotate once")
		s.writeReport(nil)
		other := s.another()
		other.Write(scheduled(createFirst.lifecycle))
		plan = s.plans(allFour(createFirst.actions))
		other.Apply()
		s.Apply(plan.File)
		s.atGeneration(2)
		other.atGeneration(2)

		s.age(period)
		tf.Says(t, s.Settled(), "not every node runs generation 2 yet", "A scheduled retirement is held back: service_keys")
	})
}

func TestSwitchingToAScheduleAndBack(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		s.apply(four())
		s.apply(four(generation(2)))
		token := s.record("server-token").String("token")
		s.Write(scheduled())
		s.Apply(s.plans(allFour("update")).File)
		s.Fails("plan -replace="+agent, "set generation = 3 in place of the schedule")

		s.refuses(four(), "Set generation = 2 to keep it")
		s.Write(four(generation(2)))
		s.Apply(s.plans(allFour("update")).File)
		s.Settled()
		s.atGeneration(2)
		equal(t, "the token", s.record("server-token").String("token"), token)
		equal(t, "the schedule", s.record("trust").String("rotate_every")+s.State()[ca].String("rotate_at"), "")
	})
}

func TestAScheduleThatReadsNoKeys(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		const keyless = "provider \"k3spki\" {\nplan_reads_keys = false\n}\n"
		other := s.another()
		s.apply(scheduled(noKeys))
		s.age(3 * pki.Year)
		s.Apply("-refresh-only")
		other.WriteFile(tf.StateFile, s.ReadFile(tf.StateFile))

		s.Write(keyless, scheduled(noKeys))
		plan := s.plans(allFour(destroyFirst.actions))
		tf.Says(t, plan.Text, "due by rotate_roots_every = 2y")
		s.Apply(plan.File)
		s.atGeneration(2)

		t.Log("a workspace that is behind follows the store, and takes no step of its own")
		s.age(period)
		s.writeReport(liveFor(period))
		s.apply(scheduled(noKeys))
		equal(t, "retire_before", s.record("roots").String("retire_before"), "2")
		other.Write(keyless, scheduled(noKeys))
		other.Apply(other.plans(allFour("update")).File)
		other.atGeneration(3)
		other.Settled()
	})
}

func TestSchedulesThatCannotWork(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		s.apply(block(ca, `distribution = "k3os"`))
		blocks := []string{block(ca, `distribution = "k3os"`), block(agent, rotateEvery)}
		want := map[string]string{agent: "k3os cannot follow a schedule"}
		for i, c := range []struct {
			refusal   string
			arguments []string
		}{
			{"k3os cannot follow a schedule", []string{rotateEvery, `distribution = "k3os"`}},
			{"never plans an outage", []string{rotateRoots, retireAfter, `distribution = "k0s"`, "allow_outage = true"}},
			{"would outrun the record's size", []string{`rotate_every = "7d"`}},
			{"validity is only 90d", []string{rotateEvery, rotateRoots, retireAfter, `validity = "90d"`}},
		} {
			address := fmt.Sprintf("k3spki_cluster_ca.case%d", i)
			blocks = append(blocks, block(address, append(c.arguments, fmt.Sprintf(`cluster = "case%d"`, i))...))
			want[address] = c.refusal
		}
		s.refusesEach(strings.Join(blocks, ""), want)
		s.refuses(block(keys, rotateEvery, generation(2))+block(agent, `rotate_every = "1500ms"`),
			`"generation" cannot be specified when "rotate_every" is specified`, "a whole number of seconds")
	})
}

func TestMustExistNamesEachMissingCluster(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		each := func(clusters string, arguments ...string) string {
			return block(ca, append(arguments, "cluster = each.key", "for_each = toset("+clusters+")")...) +
				block(agent, append(arguments, "cluster = each.key", "for_each = toset("+clusters+")")...)
		}
		s.apply(each(`["a", "b"]`))
		s.loseState()
		s.refusesEach(each(`["a", "b", "typo"]`, mustExist), map[string]string{
			ca + `["typo"]`:    `no roots secret for cluster "typo"`,
			agent + `["typo"]`: `no agent-token secret for cluster "typo"`,
		})
		tf.Says(t, s.apply(each(`["a", "b"]`, mustExist)), "4 added")

		t.Log("a name that is known only during the apply is refused then")
		s.Write(each(`["a", "b"]`, mustExist), "resource \"terraform_data\" \"name\" {\ninput = \"late\"\n}\n",
			block(server, "cluster = terraform_data.name.output", mustExist, rotateEvery))
		s.Fails("apply -auto-approve", `no server-token secret for cluster "late"`)
	})
}

func TestAScheduleAndWhatPeopleDoByHand(t *testing.T) {
	t.Parallel()
	s := onDirectory(t, tf.Tofu)
	const yearly = `rotate_every = "1y"`
	s.apply(block(ca, yearly), block(agent, yearly))

	t.Log("root_generation asks for new roots at once")
	s.Write(block(ca, yearly, "root_generation = 2"), block(agent, yearly))
	plan := s.plans(map[string]string{ca: destroyFirst.actions})
	tf.Says(t, plan.Text, "Generation 2: new roots")
	s.Apply(plan.File)

	t.Log("a tainted resource is adopted, and a lost secret is repaired before it is rotated")
	s.age(2*pki.Year, "agent-token")
	s.Apply("-refresh-only")
	s.remove("agent-token")
	s.Must("taint", ca)
	tf.Says(t, s.Apply(), "the store has to be repaired first")
	equal(t, "the generations", s.record("roots").String("generation")+s.record("agent-token").String("generation"), "21")
	s.plans(map[string]string{agent: destroyFirst.actions})

	t.Log("a rotation that is due does not block a destroy")
	s.Destroy()
	equal(t, "the token's generation", s.record("agent-token").String("generation"), "1")
}
