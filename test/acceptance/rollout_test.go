package acceptance

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

const rollout = "k3spki_rollout.this"

// stateOfTheCluster gives the example of k3spki_status an output.
const stateOfTheCluster = `output "state" { value = "${data.k3spki_status.this.state}: ${data.k3spki_status.this.reason}" }`

// writeReport is a stand-in for a server. It reports that the cluster runs what
// the store holds, except as edit says.
func (s *stack) writeReport(edit func(*report.Cluster)) {
	s.t.Helper()
	cluster := report.Cluster{
		Cluster: "prod", State: report.Settled, Reason: "all is well", ReportedAt: time.Now(), ReportedBy: "server-1",
		Items: map[report.Subject]report.Progress{}, SupportsIncidents: true,
	}
	for _, subject := range report.Subjects() {
		record := s.record(string(subject.Kind()))
		number := func(name string) (n int) {
			_, _ = fmt.Sscan(record.String(name), &n) // a token has no retire_before
			return n
		}
		cluster.Items[subject] = report.Progress{
			Lineage: record.String("lineage"), Serial: number("serial"), Stored: number("generation"), RetireBefore: number("retire_before"),
			Generation: number("generation"), Since: time.Now(), OldestTrusted: max(1, number("retire_before")),
		}
	}
	if edit != nil {
		edit(&cluster)
	}
	data, err := report.Encode(report.Record{Cluster: cluster})
	must(s.t, err)
	s.overwrite("status", string(data))
}

// progress edits one item of a report.
func progress(subject report.Subject, edit func(*report.Progress)) func(*report.Cluster) {
	return func(c *report.Cluster) {
		item := c.Items[subject]
		edit(&item)
		c.Items[subject] = item
	}
}

// stuckAgent makes a report of a rotation of the CA that an agent has stopped.
func stuckAgent(state report.State) func(*report.Cluster) {
	return func(c *report.Cluster) {
		progress(report.ClusterCA, func(p *report.Progress) { p.Generation = 1 })(c)
		c.State = state
		c.Agents.Down = 1
		c.Laggards = []report.Laggard{{Name: "agent-7", Reason: "it is not Ready"}}
	}
}

func rolloutExample(t *testing.T, timeout string) string {
	t.Helper()
	return strings.Replace(example(t, "resources/k3spki_rollout/resource.tf"), `update = "2h"`, fmt.Sprintf("create = %[1]q\nupdate = %[1]q", timeout), 1)
}

func TestOnlyAGoodReportIsSettled(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		s.apply(four())
		reader := s.another()
		reader.Write(example(t, "data-sources/k3spki_status/data-source.tf"), stateOfTheCluster)
		says := func(want ...string) {
			t.Helper()
			reader.Apply()
			tf.Says(t, reader.Outputs().String("state"), want...)
		}
		says("unknown: ", "has not reported")
		s.writeReport(func(c *report.Cluster) { c.ReportedAt = time.Now().Add(-3 * time.Hour) })
		says("unknown: ", "the last report is from")
		s.writeReport(func(c *report.Cluster) { c.ReportedAt = time.Now().Add(time.Hour) })
		says("unknown: ", "in the future")
		s.writeReport(progress(report.AgentToken, func(p *report.Progress) { p.Lineage = "other" }))
		says("unknown: ", "another identity")
		s.writeReport(nil)
		says("settled: ")
		reader.Settled()

		s.apply(four(generation(2)))
		says("waiting: ", "has not yet reported")
		s.overwrite("status", strings.Replace(s.secret("status"), "all is well", "all is swell", 1))
		says("unknown: ", "damaged")
		tf.Says(t, reader.Settled(), "Check block assertion failed", "The cluster is unknown")
	})
}

func TestARolloutWaitsAndLosesNothing(t *testing.T) {
	eachCLI(t, onDirectory, func(t *testing.T, s *stack) {
		const apply = "apply -auto-approve"
		s.Write(four(), rolloutExample(t, "1s"))
		s.Fails(apply, "Timed out after 1s", "has not reported")
		s.agrees(1)
		s.writeReport(nil)
		s.Apply()

		t.Log("a call for attention from before the change is waited out")
		s.writeReport(stuckAgent(report.Attention))
		s.Write(four(generation(2)), rolloutExample(t, "1s"))
		s.Fails(apply, "Timed out", "and not yet 2", "node agent-7: it is not Ready")
		s.agrees(2)

		t.Log("one from after it fails the wait at once")
		s.writeReport(stuckAgent(report.Attention))
		s.Write(four(generation(2)), rolloutExample(t, "1h"))
		s.Fails(apply, "needs attention", "node agent-7: it is not Ready")

		s.writeReport(stuckAgent(report.Rolling))
		interrupted := s.startWaiting()
		must(t, syscall.Kill(interrupted.PID(), syscall.SIGINT))
		if interrupted.Wait() == nil {
			t.Error("an interrupted apply succeeded")
		}
		s.plans(map[string]string{rollout: "update"})

		waiting := s.startWaiting()
		s.writeReport(nil)
		must(t, waiting.Wait())
		s.agrees(2)

		t.Log("neither a new timeout nor a destroy waits")
		s.remove("status")
		s.apply(four(generation(2)), rolloutExample(t, "2h"))
		s.Settled()
		s.apply(four(generation(2)))
	})
}

// startWaiting starts an apply, and returns once it has logged which node it waits for.
func (s *stack) startWaiting() *rig.Process {
	s.t.Helper()
	command := s.Command("apply", "-auto-approve")
	command.Env = append(command.Env, "TF_LOG_PROVIDER=INFO")
	apply := rig.Start(s.t, command)
	apply.Await(s.t, "the wait to begin", func() error {
		if !strings.Contains(apply.Log(), "agent-7") {
			return fmt.Errorf("it has not: %s", apply.Log())
		}
		return nil
	})
	return apply
}

func TestACreateWithoutAReportWaitsOnlyForARunningCluster(t *testing.T) {
	t.Parallel()
	s := onDirectory(t, tf.Tofu)
	wait := strings.Replace(rolloutExample(t, "1s"), "timeouts {", "create_without_report = true\ntimeouts {", 1)
	s.apply(four())
	s.writeReport(nil)
	s.Write(four(generation(2)), wait)
	s.Fails("apply -auto-approve", "Timed out", "and not yet 2")
	s.remove("status")
	tf.Says(t, s.Apply(), "Did not wait for cluster", "report = true")
}

func TestARolloutRefusesAMisspeltItem(t *testing.T) {
	eachCLI(t, onDirectory, func(_ *testing.T, s *stack) {
		s.refuses(block(rollout, "generations = { clusterca = 2 }"), "clusterca", "cluster_ca")
	})
}
