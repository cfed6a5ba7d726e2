package incident_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/incident"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// store has the four primary records.
type store map[report.Subject]identity.Primary

// write returns the store after one resource's rotation, which is an incident if it has a label.
func (s store) write(subject report.Subject, label string, at time.Time) store {
	generation := 1
	if s[subject] != nil {
		generation = s[subject].Head().Generation + 1
	}
	ca := identity.NewCARequest("prod", identity.K3s)
	keys := identity.ServiceKeysRequest{Cluster: "prod", Generation: generation, RetireBefore: 1, Algorithm: pki.ECDSAP256}
	ca.Generation = generation
	ca.Incident.Text = label
	keys.Incident.Text = label
	switch old := s[subject].(type) {
	case *identity.Roots:
		ca.RootGeneration = old.RootGeneration
		ca.RetireBefore = old.RetireBefore
	case *identity.ServiceKeys:
		keys.RetireBefore = old.RetireBefore
	}
	if label != "" {
		ca.RootGeneration = generation
		ca.RetireBefore = generation
		keys.RetireBefore = generation
	}
	token := identity.TokenRequest{Kind: subject.Kind(), Cluster: "prod", Generation: generation, Incident: ca.Incident}
	request := map[report.Subject]identity.Request{report.ClusterCA: ca, report.ServiceKeys: keys, report.ServerToken: token, report.AgentToken: token}[subject]
	_, record, err := identity.Next(request, s[subject], identity.Attempt{Now: at})

	next := maps.Clone(s)
	next[subject] = pkitest.Must(record, err)
	return next
}

func (s store) writeAll(label string, at time.Time) store {
	for _, subject := range report.Subjects() {
		s = s.write(subject, label, at)
	}
	return s
}

func (s store) read() incident.Stored {
	return incident.Stored{
		Trust:       pkitest.Must(identity.As[*identity.Roots](s[report.ClusterCA])).Trust(),
		ServiceKeys: pkitest.Must(identity.As[*identity.ServiceKeys](s[report.ServiceKeys])),
		ServerToken: pkitest.Must(identity.As[*identity.Token](s[report.ServerToken])),
		AgentToken:  pkitest.Must(identity.As[*identity.Token](s[report.AgentToken])),
	}
}

// parts returns what a node that runs the store holds, one item at a time.
func (s store) parts() map[report.Subject]incident.Held {
	stored := s.read()
	cas, _ := stored.Trust.Certificates(identity.PurposeServer)
	return map[report.Subject]incident.Held{
		report.ClusterCA:   {CAs: cas},
		report.ServiceKeys: {ServiceKeys: pkitest.Must(stored.ServiceKeys.Trusted())},
		report.ServerToken: {ServerToken: &stored.ServerToken.Generation},
		report.AgentToken:  {AgentToken: &stored.AgentToken.Generation},
	}
}

func TestEveryOrderOfTheFourWrites(t *testing.T) {
	start := time.Now()
	before := store{}.writeAll("", start).writeAll("earlier", start)
	var orders int
	var visit func(now store, written map[report.Subject]bool, count int)
	visit = func(now store, written map[report.Subject]bool, count int) {
		stored := now.read()
		blocked := count > 0 && !written[report.ServerToken]
		if (stored.Blocker() != "") != blocked {
			t.Errorf("%v: the blocker is %q", written, stored.Blocker())
		}
		for subject, held := range before.parts() {
			named := strings.Contains(stored.Missing(), "k3spki_"+string(subject))
			if named != (count > 0 && !written[subject]) {
				t.Errorf("%v: of %s, it says %q", written, subject, stored.Missing())
			}
			if stored.HasLeaked(held) != written[subject] {
				t.Errorf("%v: the verdict on the old %s is wrong", written, subject)
			}
			if !written[subject] {
				written[subject] = true
				visit(now.write(subject, "leak", start.Add(time.Minute)), written, count+1)
				written[subject] = false
			}
		}
		if count == 4 {
			orders++
		}
	}
	visit(before, map[report.Subject]bool{}, 0)
	if orders != 24 {
		t.Errorf("tried %d orders", orders)
	}
}

func TestLaterRotationsAreNotUrgent(t *testing.T) {
	leaked := store{}.writeAll("", time.Now())
	answered := leaked.writeAll("leak", time.Now())
	later := answered.writeAll("", time.Now()).read()
	for subject, held := range answered.parts() {
		if later.HasLeaked(held) {
			t.Errorf("the incident's own %s counts as leaked", subject)
		}
		if !later.HasLeaked(leaked.parts()[subject]) {
			t.Errorf("a node that missed the incident's %s does not hurry", subject)
		}
	}
	if later.Missing() != "" || later.Blocker() != "" {
		t.Errorf("got %q and %q", later.Missing(), later.Blocker())
	}
}

func TestAnAgentKnowsTooLittleToMissALabel(t *testing.T) {
	stored := store{}.writeAll("", time.Now()).write(report.ClusterCA, "leak", time.Now()).read()
	agent := incident.Stored{Trust: stored.Trust, AgentToken: stored.AgentToken}
	if agent.Missing() != "" || agent.Blocker() != "" {
		t.Errorf("got %q and %q", agent.Missing(), agent.Blocker())
	}
}
