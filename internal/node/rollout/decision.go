package rollout

import (
	"fmt"
	"time"
)

// Verdict is how a node stands, least pressing first.
type Verdict int

// The verdicts.
const (
	// Settled means that there is nothing to do.
	Settled Verdict = iota
	// Waiting means that the next step is another node's, or is for later.
	Waiting
	// Attention means that nothing more happens without the operator.
	Attention
	// Working means that something this node began will end by itself shortly.
	Working
	// Act means that there is a step to take now.
	Act
)

func (v Verdict) String() string {
	return [...]string{"settled", "waiting", "attention", "working", "act"}[v]
}

// Decision is the next step, or the reason that there is none. Apply it
// whatever the verdict, as it also carries what the node has learnt.
type Decision struct {
	Verdict Verdict
	Reason  string
	// Warning is what the step will cost.
	Warning string
	// Refresh asks for the store to be read again.
	Refresh bool
	// AwaitsTurn is set on an agent that waits to be admitted to a wave.
	AwaitsTurn bool
	// Excuse is set while another server's restart would explain a call for attention.
	Excuse string

	// The rest are the effects, in their order. A nil one is left out.

	// RestoreFiles puts back what was set aside for a restart and has not been replaced.
	RestoreFiles bool
	Memory       Memory
	// Report is nil if there is nowhere to publish it, or nothing to say.
	Report *Report
	// Turn is set on a Ready agent.
	Turn      *Turn
	Lock      *Lock
	Configure *TokenFiles
	Replace   *Replacement
	Submit    *Round
	Chore     Chore
	// Restart's Leaves are set aside first.
	Restart *Attempt

	now time.Time
	// admitted is set if Restart takes a seat in a wave.
	admitted bool
}

func settled() Decision { return Decision{Verdict: Settled} }

func waiting(format string, args ...any) Decision {
	return Decision{Verdict: Waiting, Reason: fmt.Sprintf(format, args...)}
}

func working(format string, args ...any) Decision {
	return Decision{Verdict: Working, Reason: fmt.Sprintf(format, args...)}
}

func attention(format string, args ...any) Decision {
	return Decision{Verdict: Attention, Reason: fmt.Sprintf(format, args...)}
}

// Advice that several reasons end with.
const (
	fixAndRetry     = "fix the cause and run `k3spki sync --retry`"
	storeRolledBack = "if that lasts, the store was rolled back, and `terraform apply` restores it"
)

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
