package loop

import (
	"context"
	"errors"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

// Both is a machine that has a role in each of two clusters. It reports under
// the first one's name, and trouble in one holds up no step of the other.
type Both [2]Node

// Observe implements Node.
func (b Both) Observe(ctx context.Context) (Observation, error) {
	first, firstErr := lookOrComplain(ctx, b[0])
	second, secondErr := lookOrComplain(ctx, b[1])
	if firstErr != nil && secondErr != nil {
		return Observation{}, errors.Join(firstErr, secondErr)
	}
	report, other := first.Report, second.Report
	for _, item := range other.Identity {
		item.Name = other.Cluster + "/" + item.Name
		report.Identity = append(report.Identity, item)
	}
	report.Certificates, report.Authorities = append(report.Certificates, other.Certificates...), append(report.Authorities, other.Authorities...)
	report.Servers, report.Warnings = slices.Concat(report.Servers, other.Servers), slices.Concat(report.Warnings, other.Warnings)
	if other.Next != "" {
		if report.Next != "" {
			report.Next += "; "
		}
		report.Next += "as " + other.Role + ": " + other.Next
	}
	verdict := max(first.Verdict, second.Verdict)
	report.State = verdict.String()
	return Observation{
		Report: report, Verdict: verdict, PollSoon: first.PollSoon || second.PollSoon, Restarts: first.Restarts || second.Restarts,
		// The second goes first, as the first may need its files to start.
		Apply: func(ctx context.Context) error { return errors.Join(second.Apply(ctx), first.Apply(ctx)) },
	}, nil
}

// lookOrComplain gives a look that has failed an observation which says so.
func lookOrComplain(ctx context.Context, node Node) (Observation, error) {
	observation, err := node.Observe(ctx)
	if err != nil {
		observation = Observation{Verdict: rollout.Attention, Apply: func(context.Context) error { return nil }}
		observation.Report.Role, observation.Report.Next = "one of its roles", err.Error()
	}
	return observation, err
}
