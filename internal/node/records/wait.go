package records

import (
	"context"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/jitter"
)

// An Informant is how a node learns from its cluster when to read the store. The
// cluster is not trusted for more than that: records come from the store alone.
type Informant interface {
	// every is the time between two consultations.
	every() time.Duration
	consult(context.Context, *Poller)
}

// hearsay is what a Poller has learnt from its Informant.
type hearsay struct {
	// leads is set while the node reads the store each minute.
	leads bool
	// confirmedAt is when the cluster last gave no reason for a reading.
	confirmedAt time.Time
	// hasNews is set from a reason for a reading until that reading.
	hasNews bool
	// heard has the latest different things that the cluster said.
	heard     []string
	consultAt time.Time
}

// maxHeard is more than the answers that the servers of one cluster can give at a time.
const maxHeard = 16

// hear asks for one reading for each thing that the cluster says. Servers that
// differ for days, behind one balancer, thus cost no more than a reading each.
func (h *hearsay) hear(news string) {
	if slices.Contains(h.heard, news) {
		return
	}
	h.hasNews = true
	h.heard = append(h.heard, news)
	if len(h.heard) > maxHeard {
		h.heard = h.heard[1:]
	}
}

// Waiter returns what passes the time between two observations, or nil unless the
// Poller is Adaptive. It consults the informant, and ends early if a reading is due.
func (p *Poller) Waiter(informant Informant) func(ctx context.Context, pause time.Duration) {
	if p == nil || !p.Adaptive {
		return nil
	}
	return func(ctx context.Context, pause time.Duration) {
		end := time.Now().Add(pause)
		for {
			if !time.Now().Before(p.consultAt) {
				informant.consult(ctx, p)
				p.consultAt = time.Now().Add(jitter.Vary(informant.every()))
			}
			left := min(time.Until(end), p.untilReading())
			if left <= 0 {
				return
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(min(left, time.Until(p.consultAt))):
			}
		}
	}
}

// Alone is the Informant of a node that has no cluster to ask.
type Alone struct {
	// Leads has it read the store each minute.
	Leads bool
}

func (Alone) every() time.Duration { return leadInterval }

func (a Alone) consult(_ context.Context, p *Poller) { p.leads = a.Leads }

// Question is the Informant of an agent. It asks a server for what a rotation
// would change. It may be nil.
type Question func(context.Context) Answer

// Answer is what came of a Question. It is zero if no server answered.
type Answer struct {
	// Digest changes whenever the servers have taken a change that concerns the agent.
	Digest string
	// InStep is set if the agent could verify the server, and was let in.
	InStep bool
}

func (Question) every() time.Duration { return time.Minute }

func (q Question) consult(ctx context.Context, p *Poller) {
	if q == nil {
		return
	}
	answer := q(ctx)
	if answer.Digest == "" {
		return
	}
	// Servers take longer than this to follow the store, so the reading at the
	// start of sync has whatever they run.
	if len(p.heard) == 0 && time.Since(p.readAt) < soon {
		p.heard = []string{answer.Digest}
	}
	p.hear(answer.Digest)
	if answer.InStep {
		p.confirmedAt = time.Now()
	}
}
