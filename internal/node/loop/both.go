package loop

import (
	"context"
	"errors"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// Both is a machine that has a role in each of two clusters. It reports under
// the first one's name, and trouble in one holds up no step of the other.
type Both [2]Node

// Observe implements Node.
func (b Both) Observe(ctx context.Context) (Observation, error) {
	first, firstErr := observeOrComplain(ctx, b[0])
	second, secondErr := observeOrComplain(ctx, b[1])
	if firstErr != nil && secondErr != nil {
		return Observation{}, errors.Join(firstErr, secondErr)
	}
	verdict := max(first.Verdict, second.Verdict)
	merged := merge(first.Report, second.Report)
	merged.State = verdict.String()
	return Observation{
		Report:        merged,
		Verdict:       verdict,
		PollSoon:      first.PollSoon || second.PollSoon,
		OnlyOthersLag: first.OnlyOthersLag && second.Verdict == rollout.Settled,
		AwaitsTurn:    first.AwaitsTurn,
		Restarts:      first.Restarts || second.Restarts,
		Wait:          first.Wait,
		Reportings:    slices.Concat(first.Reportings, second.Reportings),
		// The second goes first, as the first may need its files to start.
		Apply: func(ctx context.Context) error { return errors.Join(second.Apply(ctx), first.Apply(ctx)) },
	}, nil
}

// Close ends what the nodes do in the background.
func (b Both) Close() {
	Close(b[0])
	Close(b[1])
}

// merge adds the report of a machine's other role to that of its first.
func merge(first, other report.Node) report.Node {
	for _, item := range other.Identity {
		item.Name = other.Cluster + "/" + item.Name
		first.Identity = append(first.Identity, item)
	}
	first.Certificates = append(first.Certificates, other.Certificates...)
	first.Authorities = append(first.Authorities, other.Authorities...)
	first.Servers = append(first.Servers, other.Servers...)
	first.Warnings = append(first.Warnings, other.Warnings...)
	if other.Next == "" {
		return first
	}
	if first.Next != "" {
		first.Next += "; "
	}
	first.Next += "as " + other.Role + ": " + other.Next
	return first
}

// observeOrComplain returns, with a failure, an observation that reports it.
func observeOrComplain(ctx context.Context, node Node) (Observation, error) {
	observation, err := node.Observe(ctx)
	if err == nil {
		return observation, nil
	}
	return Observation{
		Report:  report.Node{Role: "one of its roles", Next: err.Error()},
		Verdict: rollout.Attention,
		Apply:   func(context.Context) error { return nil },
	}, err
}
