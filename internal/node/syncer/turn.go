package syncer

import (
	"context"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/reporter"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// This file is an agent's part in waves.

// observeAdmission reads the wave, if the decision can depend on it.
func (s *step) observeAdmission(ctx context.Context) {
	if !s.hasAPI() || !s.view.NeedsAdmission() {
		return
	}
	admission := s.api.ReadAdmission(ctx)
	if s.view.Memory.Request.Begun {
		heartbeat, _ := s.api.LastHeartbeat(ctx, s.facts.Name) // the next observation asks again
		started, _ := time.Parse(time.RFC3339Nano, s.view.StartID)
		// A Lease may hold whole seconds.
		admission.KubeletIsBack = heartbeat.After(started.Truncate(time.Second))
	}
	s.view.Admission = &admission
}

// hasAPI is false on a node that lacks an API server's address, or credentials for it.
func (s *step) hasAPI() bool { return s.api.URL != "" }

func (s *step) PublishTurn(ctx context.Context, turn rollout.Turn) error {
	// The problem may quote the output of a restart command, and anyone can read a Node.
	turn.Problem = report.CleanReason(turn.Problem, reporter.Passwords(s.stored)...)
	turn = turn.Bounded()
	upToDate := turn == s.turn && s.Now().Sub(s.turnAt) < republish
	if !s.hasAPI() || upToDate {
		return nil
	}
	// A request that fails may have been carried out all the same.
	s.turnAt = time.Time{}
	if err := s.api.PublishTurn(ctx, s.facts.Name, turn); err != nil {
		return err
	}
	s.turn = turn
	s.turnAt = s.Now()
	return nil
}
