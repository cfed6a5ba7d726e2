package rollout

import (
	"fmt"
	"slices"
	"strings"
)

// A newer release may share the cluster with this one. This release cannot tell
// what is safe beside a round or a Lease that it does not understand. So it
// leaves the lock, the record and its token files alone, starts no restart that
// can wait, and asks to be upgraded.

// Known reports whether this release knows the round's kind and phase.
func (r Round) Known() bool {
	phases := []Phase{Announced, Submitting, Saved}
	return slices.Contains(Kinds(), r.Kind) && slices.Contains(phases, r.Phase)
}

// upgradeReason says why this node needs a newer k3spki, or is empty.
func (v View) upgradeReason() string {
	const advice = "; upgrade k3spki on this node"
	if v.NeedsUpgrade != "" {
		// The caller may have given the advice already.
		return strings.TrimSuffix(v.NeedsUpgrade, advice) + advice
	}
	if v.Cluster == nil {
		return ""
	}
	// The round counts whatever its lineage, which a newer release may work out differently.
	r := v.Cluster.Lock.Round
	if r == nil || r.Known() {
		return ""
	}
	return fmt.Sprintf("this release cannot run the open round, of kind %q in phase %q", r.Kind, r.Phase) + advice
}

func (v View) mustUpgrade() bool { return v.upgradeReason() != "" }

// awaitUpgrade still asks for the operator if the service is not ready.
func (d *decider) awaitUpgrade() Decision {
	if d.Health != Ready {
		return attention("%s; %s", d.notReady().Reason, d.upgradeReason())
	}
	return waiting("%s", d.upgradeReason())
}
