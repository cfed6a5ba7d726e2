package served

import (
	"fmt"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

// Allowance is how long after its start a service may take to show everything. The
// kubelet listens late, and the first service account comes from a controller.
const Allowance = 3 * time.Minute

// Kind is how a finding bears on a node's state.
type Kind int

// The kinds.
const (
	// Added is an argument that names a file of the user's beside ours, or that may.
	Added Kind = iota + 1
	// Replaced is an argument that names a file of the user's in place of ours.
	Replaced
	// Unrecognized is a key or a certificate in use that the node's files do not know.
	Unrecognized
	// Stale is a difference from the disk that the end of a start may yet remove.
	Stale
	// Unchecked is something that could not be observed.
	Unchecked
)

// Finding is one way in which the service is not known to use our files. It holds no secret.
type Finding struct {
	Kind Kind
	// Part is empty for Added.
	Part Part
	Text string
}

// Advice is the finding with the way to accept it.
func (f Finding) Advice() string {
	if f.Part == "" {
		return f.Text
	}
	return fmt.Sprintf("%s; if you manage that yourself, give sync and status --user-managed %s (K3SPKI_USER_MANAGED)", f.Text, f.Part)
}

// Node is all that bears on whether a node is settled.
type Node struct {
	// Verdict is that of the rollout, which compares the store, the datastore and the disk.
	Verdict  rollout.Verdict
	Findings []Finding
	// UserManaged has the parts that the user has said to be their own.
	UserManaged []Part
	// Uptime is the time since the service started.
	Uptime time.Duration
}

// Judgement is a node's state once what it serves is counted.
type Judgement struct {
	Verdict rollout.Verdict
	// Reason is empty if the rollout's verdict stands.
	Reason   string
	Warnings []string
}

// Judge leaves a node settled only if no finding stands against it. While a rollout
// is under way the service may differ from the disk, so only its arguments are named.
func (n Node) Judge() Judgement {
	judgement := Judgement{Verdict: n.Verdict}
	var lasting, passing []string
	for _, finding := range n.Findings {
		isArgument := finding.Kind == Added || finding.Kind == Replaced
		mayPass := finding.Kind == Stale || finding.Kind == Unchecked
		switch {
		case slices.Contains(n.UserManaged, finding.Part):
			judgement.Warnings = append(judgement.Warnings, finding.Text+"; --user-managed says that it is yours")
		case finding.Kind == Added, isArgument && n.Verdict != rollout.Settled:
			judgement.Warnings = append(judgement.Warnings, finding.Advice())
		case n.Verdict != rollout.Settled:
		case mayPass && n.Uptime.Abs() < Allowance:
			passing = append(passing, "the service has only just started, and "+finding.Text)
		default:
			lasting = append(lasting, finding.Advice())
		}
	}
	reasons := slices.Concat(lasting, passing)
	if len(reasons) == 0 {
		return judgement
	}
	judgement.Verdict = rollout.Working
	if len(lasting) > 0 {
		judgement.Verdict = rollout.Attention
	}
	judgement.Reason = reasons[0]
	judgement.Warnings = append(judgement.Warnings, reasons[1:]...)
	return judgement
}
