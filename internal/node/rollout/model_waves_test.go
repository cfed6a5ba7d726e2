package rollout_test

import (
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

// This file adds waves to the simulated k3s, to show that they hold no round up for
// good. wave_simulation_test.go has enough agents to check their size.

// admission is what an agent finds out about waves. A released one does not ask.
func (w *world) admission(n *node, v rollout.View) *rollout.Admission {
	switch {
	case n.released || !v.NeedsAdmission():
		return nil
	case w.pick(w.serves) == nil:
		return &rollout.Admission{Answer: rollout.Unanswered}
	case w.wave.RenewedAt.IsZero():
		return &rollout.Admission{Answer: rollout.Forbidden}
	}
	return &rollout.Admission{Answer: rollout.Read, Wave: w.wave, KubeletIsBack: true}
}

// fleet is what a server sees of the agents. A Node stays Ready for longer than a restart takes.
func (w *world) fleet(v rollout.View) rollout.Fleet {
	fleet := rollout.Fleet{Wave: w.wave}
	fleet.Goal.Served = rollout.Material{Trust: v.Rounds.Trust, AgentToken: v.Rounds.Running.AgentToken}
	fleet.Goal.Stored = fleet.Goal.Served
	for _, n := range w.where(func(n *node) bool { return n.agent && n.registered }) {
		agent := rollout.AgentNode{Name: n.name, Ready: true, Report: n.report}
		if !n.released {
			agent.Turn = n.turn
		}
		fleet.Agents = append(fleet.Agents, agent)
	}
	slices.SortFunc(fleet.Agents, func(a, b rollout.AgentNode) int { return strings.Compare(a.Name, b.Name) })
	return fleet
}

// admit is a server's part, which a released one leaves out.
func (w *world) admit(n *node, v rollout.View) {
	if n.agent || n.released || v.Cluster == nil {
		return
	}
	if next := v.Admit(w.fleet(v)); next != nil {
		w.wave = *next
	}
}
