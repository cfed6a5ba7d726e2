package loop

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/status"
)

type lookFunc func() (Outlook, error)

func (f lookFunc) Look(context.Context) (Outlook, error) { return f() }

func TestTroubleInOneRoleHoldsUpNoStepOfTheOther(t *testing.T) {
	steps := 0
	acting := lookFunc(func() (Outlook, error) {
		report := status.Report{Next: "write ca.pem", Certificates: []status.Certificate{{Path: "node.pem"}}}
		return Outlook{Verdict: rollout.Act, Report: report, Apply: func(context.Context) error { steps++; return nil }}, nil
	})
	failing := lookFunc(func() (Outlook, error) { return Outlook{}, errors.New("bad config") })
	for i, both := range []Both{{acting, failing}, {failing, acting}} {
		outlook, err := both.Look(t.Context())
		if err != nil || outlook.Apply(t.Context()) != nil || steps != i+1 {
			t.Fatalf("%d steps were taken: %v", steps, err)
		}
		if next := outlook.Report.Next; !strings.Contains(next, "bad config") || !strings.Contains(next, "write ca.pem") || len(outlook.Report.Certificates) != 1 {
			t.Errorf("the report is %+v", outlook.Report)
		}
	}
	if _, err := (Both{failing, failing}).Look(t.Context()); err == nil {
		t.Error("two failures make no error")
	}
}
