package records

import (
	"context"
	"maps"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/jitter"
)

// DefaultInterval keeps a server, which reads four secrets, at 720 calls a day.
const DefaultInterval = 8 * time.Minute

// RareInterval is the pace of a node whose cluster keeps confirming its records.
const RareInterval = 6 * time.Hour

const (
	// leadInterval is the pace of a node that others rely on to see a change. It
	// is not varied, because it bounds the time until a rotation begins.
	leadInterval = time.Minute
	// soon is the first pause before a reading that cannot wait for the interval.
	soon = 5 * time.Second
	// pollTimeout keeps a store that is away from holding up a renewal.
	pollTimeout = 30 * time.Second
)

// Poller keeps a node's records at hand, and reads them again now and then. A
// nil Poller is that of a node without a store.
type Poller struct {
	Fetcher

	Kinds []identity.Kind
	// Interval is the time between two readings of a node that is on its own.
	Interval time.Duration
	// Adaptive lets the node read more or less often than that, as its part in
	// the cluster allows. See [Poller.Waiter].
	Adaptive bool
	// Saw, if set, is told of newer marks, to keep them for the next run.
	Saw func(map[identity.Kind]identity.Mark) error

	latest  *Records
	failure error
	readAt  time.Time
	// usual and rare are Interval and RareInterval, as varied at the last reading.
	usual, rare time.Duration
	// early is the pause that Hasten has asked for since then, or 0.
	early time.Duration
	// unchanged counts the early readings in a row that brought nothing new.
	unchanged int

	hearsay
}

// Cluster returns the cluster's name.
func (p *Poller) Cluster() string {
	if p == nil {
		return ""
	}
	return p.Ledger.Cluster
}

// Latest returns the newest records that were ever read, if any, together with
// the failure of the last reading.
func (p *Poller) Latest(ctx context.Context) (*Records, error) {
	if p == nil {
		return nil, nil
	}
	if p.untilReading() <= 0 {
		p.read(ctx)
	}
	return p.latest, p.failure
}

// untilReading returns the time until the next reading is due.
func (p *Poller) untilReading() time.Duration {
	if p.readAt.IsZero() || p.hasNews {
		return 0
	}
	pause := p.usual
	confirmed := p.confirmedAt.After(p.readAt) && p.failure == nil
	switch {
	case p.leads:
		pause = leadInterval
	case confirmed && p.early == 0:
		// A confirmation is as good as a reading, but not for ever.
		pause = min(p.confirmedAt.Sub(p.readAt)+p.usual, p.rare)
	}
	if p.early > 0 {
		pause = min(pause, p.early)
	}
	return pause - time.Since(p.readAt)
}

func (p *Poller) read(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	stored, err := p.Once(ctx, p.Kinds...)
	recovered := p.failure != nil && err == nil
	if recovered || p.early == 0 || p.hasNews {
		p.unchanged = 0
	} else {
		p.unchanged++
	}
	p.failure = err
	p.readAt = time.Now()
	p.usual = jitter.Vary(p.Interval)
	p.rare = jitter.Vary(RareInterval)
	p.early = 0
	p.hasNews = false
	if err != nil {
		p.Hasten()
		return
	}
	p.latest = &stored
	if maps.Equal(stored.Seen, p.Seen) {
		return
	}
	p.Seen = stored.Seen
	p.unchanged = 0
	p.consultAt = time.Time{} // other servers may be waiting to hear of it
	if p.Saw != nil {
		p.failure = p.Saw(stored.Seen)
	}
}

// Hasten brings the next reading forward, by less each time that this was in vain.
func (p *Poller) Hasten() {
	if p != nil {
		p.early = soon << min(p.unchanged, 20)
	}
}
