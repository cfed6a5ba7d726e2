package kube

import (
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/versioned"
)

// An agent can write anything on its Node. These bound what a server parses and keeps.
const (
	maxAgentAnnotation = 4096
	maxDigest          = 64
)

// leavingTaints mark a Node whose machine is being taken away, or has been.
var leavingTaints = []string{
	"ToBeDeletedByClusterAutoscaler",
	"karpenter.sh/disrupted",
	"node.cloudprovider.kubernetes.io/shutdown",
	"node.kubernetes.io/out-of-service",
}

// asAgent returns the little that a server keeps of an agent's Node.
func (n node) asAgent() rollout.AgentNode {
	annotations := n.Metadata.Annotations
	isLeaving := func(t taint) bool { return slices.Contains(leavingTaints, t.Key) }
	agent := rollout.AgentNode{
		Name:           n.name(),
		Ready:          n.ready(),
		ReadyChangedAt: n.readyCondition().LastTransitionTime.Time,
		Ignored:        annotations[ignoreAnnotation] == "true",
		Leaving:        n.Metadata.DeletionTimestamp != nil || slices.ContainsFunc(n.Spec.Taints, isLeaving),
	}
	var published struct {
		rollout.Report

		Format int `json:"format"`
	}
	if decodeFromAgent(annotations[reportAnnotation], &published) && len(published.Trust) <= maxDigest {
		running := rollout.State{AgentToken: published.Running.AgentToken}
		agent.Report = &rollout.Report{Trust: published.Trust, Running: running}
	}
	// The first release writes no format. Beside its report, a Turn is from before a downgrade.
	downgraded := agent.Report != nil && published.Format == 0
	var turn rollout.Turn
	if decodeFromAgent(annotations[turnKey], &turn) && !downgraded {
		agent.Turn = new(turn.Bounded())
		agent.Leaving = agent.Leaving || turn.Leaving
	}
	return agent
}

// decodeFromAgent takes a newer format for no text at all, so that no agent can stop the servers with one.
func decodeFromAgent(text string, into any) bool {
	return len(text) <= maxAgentAnnotation && versioned.Decode(text, into) == nil
}
