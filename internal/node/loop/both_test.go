package loop

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

type lookFunc func() (Observation, error)

func (f lookFunc) Observe(context.Context) (Observation, error) { return f() }

func TestTroubleInOneRoleHoldsUpNoStepOfTheOther(t *testing.T) {
	steps := 0
	acting := lookFunc(func() (Observation, error) {
		report := report.Node{Next: "write ca.pem", Certificates: []report.Certificate{{Path: "node.pem"}}}
		return Observation{Verdict: rollout.Act, Report: report, Apply: func(context.Context) error { steps++; return nil }}, nil
	})
	failing := lookFunc(func() (Observation, error) { return Observation{}, errors.New("bad config") })
	for i, both := range []Both{{acting, failing}, {failing, acting}} {
		observation, err := both.Observe(t.Context())
		if err != nil || observation.Apply(t.Context()) != nil || steps != i+1 {
			t.Fatalf("%d steps were taken: %v", steps, err)
		}
		if next := observation.Report.Next; !strings.Contains(next, "bad config") || !strings.Contains(next, "write ca.pem") || len(observation.Report.Certificates) != 1 {
			t.Errorf("the report is %+v", observation.Report)
		}
	}
	if _, err := (Both{failing, failing}).Observe(t.Context()); err == nil {
		t.Error("two failures make no error")
	}
}
