package syncer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// This file is a server's dealings with agents: counting them, and admitting them to waves.

// fleetMemory is what a server keeps about agents from one observation to the next.
type fleetMemory struct {
	nodes kube.NodeCache
	// goal is that of the last observation, as the Nodes are read before the next is known.
	goal rollout.Goal
	// shownAt is when agents were last given the right to read the wave.
	shownAt time.Time
	tokens  rollout.TokenSightings
}

// showWaveEvery is how soon a server puts back that right if someone removed it.
const showWaveEvery = 10 * time.Minute

// readNodes reads the wave and then the Nodes, so that every seat's agent is known
// at least as well as it was to the server that admitted it.
func (s *step) readNodes(ctx context.Context, api kube.Client) (kube.Nodes, error) {
	var err error
	if s.wave, err = api.ReadWave(ctx); err != nil {
		return kube.Nodes{}, err
	}
	if s.Watching {
		s.agents.nodes.Watch = true
	}
	return s.agents.nodes.Read(ctx, api, func(agent rollout.AgentNode) bool {
		_, seated := s.wave.Seats[agent.Name]
		return seated || s.agents.goal.Expects(agent)
	})
}

// Close ends the watch of Nodes, if there is one.
func (s *Syncer) Close() { s.agents.nodes.Close() }

// observeAgents takes the census.
func (s *step) observeAgents() {
	if s.view.Cluster == nil {
		return
	}
	s.fleet.Goal = s.goal()
	s.fleet.Wave = s.wave.Wave
	s.agents.goal = s.fleet.Goal
	s.agents.tokens = s.agents.tokens.Seeing(s.fleet.Agents, s.view.Now)
	s.fleet.Tokens = s.agents.tokens
	s.census = s.fleet.Census(s.view.Now, s.view.Timeout)
	if s.view.WatchesAgents(s.lock.Record) {
		s.view.Cluster.OutdatedAgent = s.fleet.OutdatedAgent()
	}
}

func (s *step) goal() rollout.Goal {
	var goal rollout.Goal
	rounds := s.view.Rounds
	switch {
	case s.view.Files != nil:
		// Such agents take their CA from the store, and use a token only to join.
		goal.Stored.Trust = s.view.Files.Trust
		goal.Served = goal.Stored
	case rounds != nil && rounds.Desired != nil:
		storedTrust := steps.Set{Bundles: s.stored.Trust.Bundles}.Trust()
		goal.Stored = rollout.Material{Trust: storedTrust, AgentToken: rounds.Desired.AgentToken}
		goal.Served = rollout.Material{Trust: rounds.Trust, AgentToken: rounds.Running.AgentToken}
	default:
		return goal
	}
	if trust := s.stored.Trust; trust.Generation > 1 {
		goal.ChangedAt = trust.UpdatedAt
	}
	if goal.Stored.AgentToken > 1 {
		goal.TokenChangedAt = s.stored.AgentToken.RotatedAt()
	}
	if goal.TokenChangedAt.After(goal.ChangedAt) {
		goal.ChangedAt = goal.TokenChangedAt
	}
	return goal
}

// admit moves the wave on. A sync that is about to end does not, since agents would wait for it.
func (s *step) admit(ctx context.Context) error {
	if !s.Watching || s.view.Cluster == nil || s.view.Health != rollout.Ready || s.wave.Newer != nil {
		return nil
	}
	var showErr error
	if s.view.Now.Sub(s.agents.shownAt).Abs() >= showWaveEvery {
		showErr = s.api.ShowWaveToAgents(ctx)
		if showErr == nil {
			s.agents.shownAt = s.view.Now
		}
	}
	next := s.view.Admit(s.fleet)
	if next == nil {
		return showErr
	}
	err := s.api.SwapWave(ctx, s.wave, *next)
	if errors.Is(err, rollout.ErrRace) {
		return showErr
	}
	return errors.Join(showErr, err)
}

// waveIsMoving reports whether agents may be waiting for this server's next look.
func (s *step) waveIsMoving() bool {
	admits := s.Watching && s.wave.Admitter == s.facts.Name
	return admits && len(s.wave.Seats) > 0 && len(s.census.Stuck) == 0
}

// judgeOthers adds the rest of the cluster to a server's status, and returns the
// verdict with that counted. It never hides a step of the server's own.
func (s *step) judgeOthers(status *report.Node, own rollout.Verdict) rollout.Verdict {
	if s.view.Cluster == nil {
		return own
	}
	status.Agents = describeAgents(s.census)
	if s.wave.Newer != nil {
		status.Warnings = append(status.Warnings, fmt.Sprintf("this server admits no agents: %v; upgrade k3spki on this node", s.wave.Newer))
	}
	others, reason := s.view.JudgeOthers(s.census)
	switch {
	case others > own:
		status.State = others.String()
		status.Next = reason
		return others
	case others == rollout.Attention:
		status.Warnings = append(status.Warnings, reason)
	}
	return own
}

// maxListed bounds each list of agents in a status.
const maxListed = 20

func describeAgents(census rollout.Census) *report.Agents {
	isStuck := func(agent rollout.Laggard) bool { return slices.Contains(census.Stuck, agent) }
	restarting := slices.DeleteFunc(slices.Clone(census.Down), isStuck)
	return &report.Agents{
		Counts: report.Counts{
			Current:   census.Current,
			Behind:    len(census.Behind),
			Down:      len(census.Down),
			Ignored:   len(census.Ignored),
			Unbounded: len(census.Unbounded),
		},
		Stuck:            len(census.Stuck),
		Laggards:         listFirst(slices.Concat(census.Stuck, restarting, census.Behind)),
		IgnoredAgents:    listFirst(census.Ignored),
		UnboundedAgents:  append([]string{}, census.Unbounded[:min(maxListed, len(census.Unbounded))]...),
		LowestAgentToken: census.LowestAgentToken,
		LeafExpiry:       census.LeafExpiry,
	}
}

func listFirst(laggards []rollout.Laggard) []report.Laggard {
	listed := []report.Laggard{}
	for _, laggard := range laggards[:min(maxListed, len(laggards))] {
		listed = append(listed, report.Laggard{Name: laggard.Name, Reason: laggard.Reason})
	}
	return listed
}
