package records

import (
	"context"
	"maps"
	"math/rand/v2"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// DefaultInterval keeps a server, which reads four secrets, at 720 calls a day.
const DefaultInterval = 8 * time.Minute

const (
	// soon is the first pause before a reading that cannot wait for the interval.
	soon = 5 * time.Second
	// pollTimeout keeps a store that is away from holding up a renewal.
	pollTimeout = 30 * time.Second
)

// Poller keeps a node's records at hand, and reads them again now and then. A
// nil Poller is that of a node without a store.
type Poller struct {
	Fetcher

	Kinds    []identity.Kind
	Interval time.Duration
	// Saw, if set, is told of newer marks, to keep them for the next run.
	Saw func(map[identity.Kind]identity.Mark) error

	latest  *Records
	failure error
	readAt  time.Time
	pause   time.Duration
	// unchanged counts the early readings in a row that brought nothing new.
	unchanged int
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
	if p.readAt.IsZero() || time.Since(p.readAt) >= p.pause {
		p.read(ctx)
	}
	return p.latest, p.failure
}

func (p *Poller) read(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	hastened := p.pause < p.Interval*4/5
	stored, err := p.Once(ctx, p.Kinds...)
	recovered := p.failure != nil && err == nil
	p.failure = err
	p.readAt = time.Now()
	p.pause = time.Duration(float64(p.Interval) * (0.8 + 0.4*rand.Float64())) //nolint:gosec // jitter is no secret
	if recovered {
		p.unchanged = 0
	} else if hastened {
		p.unchanged++
	}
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
	if p.Saw != nil {
		p.failure = p.Saw(stored.Seen)
	}
}

// Hasten brings the next reading forward, by less each time that this was in vain.
func (p *Poller) Hasten() {
	if p != nil {
		p.pause = min(p.pause, soon<<min(p.unchanged, 20))
	}
}
