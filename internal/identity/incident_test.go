package identity_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func labelledToken(generation int, label string) identity.TokenRequest {
	return identity.TokenRequest{Kind: identity.KindServerToken, Cluster: "prod", Generation: generation, Incident: identity.Label{Text: label}}
}

func TestOnlyANewLabelIsAnIncident(t *testing.T) {
	var token identity.Primary
	for _, c := range []struct {
		why        string
		generation int
		label      string
		// incident is the generation of the latest one afterwards.
		incident, serial int
	}{
		{"a label at creation", 1, "zero", 0, 1},
		{"the same again", 1, "zero", 0, 1},
		{"a rotation under the label of the creation", 2, "zero", 0, 2},
		{"a new label", 3, `a "b" <c> ü`, 3, 3},
		{"a second apply", 3, `a "b" <c> ü`, 3, 3},
		{"removing it", 3, "", 3, 3},
		{"another new label", 4, "two", 4, 4},
		{"an earlier label", 4, `a "b" <c> ü`, 4, 4},
		{"a rotation under an earlier label", 5, "zero", 4, 5},
	} {
		token = step[*identity.Token](t, labelledToken(c.generation, c.label), token)
		head := token.Head()
		if head.IncidentGeneration != c.incident || head.Serial != c.serial {
			t.Errorf("%s: %+v", c.why, head)
		}
		summary, _ := token.Describe()
		if strings.Contains(summary, "for incident") != (c.incident == c.generation) {
			t.Errorf("%s: %s", c.why, summary)
		}
	}
	wantRefusal(t, labelledToken(5, "three"), token, "incident", "Set generation = 6")
}

func TestTheStateRemembersALabelThatTheRecordHasLost(t *testing.T) {
	token := step[*identity.Token](t, labelledToken(1, ""), nil)
	request := labelledToken(1, "one")
	request.Incident.Applied = true
	early := request
	early.Generation = 2
	wantRefusal(t, early, token, "generation", "Apply with generation = 1")
	mended := step[*identity.Token](t, request, token)
	if mended.Serial != 2 || !mended.Current().Equal(token.Current()) {
		t.Errorf("got %+v", mended.Header)
	}
	if next := step[*identity.Token](t, labelledToken(2, "one"), mended); next.IsIncident() {
		t.Error("the next rotation is an incident")
	}
}

func leakedCA(generation, rootGeneration, retireBefore int) identity.CARequest {
	request := caRequest(generation, rootGeneration, retireBefore)
	request.Incident.Text = "leak"
	return request
}

func TestAnIncidentReplacesAndRetiresTheRootsAtOnce(t *testing.T) {
	first := step[*identity.Roots](t, caRequest(1, 1, 1), nil)
	old := step[*identity.Roots](t, caRequest(2, 1, 1), first)
	wantRefusal(t, leakedCA(3, 1, 3), old, "root_generation", "Set root_generation = 3, or leave it out")
	wantRefusal(t, leakedCA(3, 3, 1), old, "retire_before", "Set retire_before = 3, or leave it out")
	wantRefusal(t, caRequest(3, 3, 3), old, "retire_before", "at most 2")

	next := step[*identity.Roots](t, leakedCA(3, 3, 3), old)
	trust := next.Trust()
	for _, purpose := range identity.K3s.Purposes() {
		if got := shape(trust.Bundles[purpose]) + " | " + shape(trust.Retired[purpose]); got != "I3 R3 | X3 R1" {
			t.Errorf("%s: %s", purpose, got)
		}
	}
	if accepts(t, trust.Bundle(), old, identity.PurposeServer) {
		t.Error("the leaked CA is still trusted")
	}
	if _, impact := next.Describe(); impact != identity.ImpactDropsTrust || trust.Incident != "leak" {
		t.Errorf("got %s, %+v", impact, trust.Header)
	}
	if later := step[*identity.Roots](t, leakedCA(4, 3, 3), next); later.IsIncident() || later.RootGeneration != 3 {
		t.Errorf("a later rotation gives %+v", later.Header)
	}
}

func TestAnIncidentOnADistributionWithoutChains(t *testing.T) {
	for distribution, argument := range map[identity.Distribution]string{identity.K3os: "generation", identity.K0s: "allow_outage"} {
		old := step[*identity.Roots](t, identity.NewCARequest("prod", distribution), nil)
		request := leakedCA(2, 2, 2)
		request.Distribution = distribution
		wantRefusal(t, request, old, argument, string(distribution))
	}
}

func TestAnIncidentRetiresBothExposedServiceKeys(t *testing.T) {
	old := step[*identity.ServiceKeys](t, keysRequest(2, 1), step[*identity.ServiceKeys](t, keysRequest(1, 1), nil))
	request := keysRequest(3, 2)
	request.Incident.Text = "leak"
	wantRefusal(t, request, old, "retire_before", "Set retire_before = 3")

	request.RetireBefore = 3
	for _, from := range []identity.Primary{old, pkitest.Must(identity.Outline(old))} {
		_, made, err := identity.Foresee(request, from, now())
		next := pkitest.Must(identity.As[*identity.ServiceKeys](pkitest.Must(made, err)))
		for _, key := range pkitest.Must(old.Trusted()) {
			if generation := next.GenerationOf(key); generation != 0 {
				t.Errorf("a leaked key is trusted as generation %d", generation)
			}
		}
		if !slices.Equal(generations(next), []int{3, 4}) || !next.IsIncident() {
			t.Errorf("got generations %v, %+v", generations(next), next.Header)
		}
	}
}
