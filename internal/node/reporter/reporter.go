// Package reporter writes the cluster's report from one of its servers. Package
// report has the rules for what is written and when. This one calls the store, in
// the background, so that no rotation waits for a report.
package reporter

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// Duty is how servers agree on the one that writes.
type Duty interface {
	// Take reports whether this server has the duty, and keeps it for another term.
	Take(context.Context) (bool, error)
	GiveUp(context.Context) error
}

// Offer is one observation of the cluster.
type Offer struct {
	Sight report.Sight
	// Duty is nil if there is nowhere to agree.
	Duty Duty
}

// Reporter is one server's part in reporting. A nil Reporter reports nothing.
type Reporter struct {
	Ledger *ledger.Ledger
	Host   host.Host
	// Path is the file for its notes.
	Path string
	Log  *slog.Logger
	// OneShot is set if the program will not be there to see whether a doubt lasts.
	OneShot bool

	mu    sync.Mutex
	notes *notes
	// waiting is the newest offer that the worker has yet to take.
	waiting *Offer
	// done is closed when the worker ends, and nil while none runs.
	done chan struct{}
	// eagerUntil is when to stop looking out for news.
	eagerUntil time.Time

	// writer belongs to the worker.
	writer writer
	// saved is the worker's too. It is what the file holds.
	saved notes
}

// Attach makes an observation's Apply offer the sight as well, and adds what is
// known of reporting. It writes nothing, so status may call it.
func (r *Reporter) Attach(observation *loop.Observation, offer Offer) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	failure := r.loadedNotes().Failure
	if failure != "" {
		observation.Report.Warnings = append(observation.Report.Warnings, "this server could not write the cluster's report: "+failure)
	}
	if offer.Sight.At.Before(r.eagerUntil) {
		observation.PollSoon = true
	}
	observation.Reportings = append(observation.Reportings, loop.Reporting{
		Cluster: r.Ledger.Cluster,
		Failing: failure != "",
		Deliver: func(ctx context.Context) bool { return r.deliver(ctx, offer) },
	})
	apply := observation.Apply
	observation.Apply = func(ctx context.Context) error {
		r.offer(ctx, offer)
		return apply(ctx)
	}
}

// offer returns at once. An offer that is still waiting is dropped for the newer.
func (r *Reporter) offer(ctx context.Context, offer Offer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting = new(r.dated(offer))
	if r.done == nil {
		r.done = make(chan struct{})
		go r.work(ctx)
	}
}

// dated notes when each trouble began. The caller holds mu.
func (r *Reporter) dated(offer Offer) Offer {
	notes := r.loadedNotes()
	offer.Sight, notes.Onsets = offer.Sight.Dated(notes.Onsets)
	for i, trouble := range offer.Sight.Troubles {
		if r.OneShot && trouble.Patience <= Doubt {
			offer.Sight.Troubles[i].Patience = 0
		}
	}
	return offer
}

// Doubt is the patience with a trouble that one observation may have mistaken.
const Doubt = 10 * time.Second

func (r *Reporter) work(ctx context.Context) {
	for offer := r.next(); offer != nil; offer = r.next() {
		r.handle(ctx, *offer, false)
	}
}

// next takes the waiting offer. If there is none, the worker has ended.
func (r *Reporter) next() *Offer {
	r.mu.Lock()
	defer r.mu.Unlock()
	offer := r.waiting
	r.waiting = nil
	if offer == nil {
		close(r.done)
		r.done = nil
	}
	return offer
}

// deliver is for a program that is about to end. It reports false if the offer
// came too late, and the cluster must be observed again.
func (r *Reporter) deliver(ctx context.Context, offer Offer) bool {
	r.mu.Lock()
	r.waiting = nil
	offer = r.dated(offer)
	done := r.done
	r.mu.Unlock()
	if done != nil {
		<-done // each of its calls has a timeout
	}
	if r.handle(ctx, offer, true).outdated {
		return false
	}
	r.writer.giveUp(ctx, offer.Duty)
	return true
}

// handle writes if that is due, and notes what came of it.
func (r *Reporter) handle(ctx context.Context, offer Offer, last bool) result {
	r.writer.ledger = r.Ledger
	outcome := r.writer.consider(ctx, offer, last)
	if ctx.Err() != nil {
		return result{}
	}
	r.mu.Lock()
	r.eagerUntil = outcome.eagerUntil
	r.notes.Failure = ""
	if err := r.writer.failure; err != nil {
		r.notes.Failure = report.CleanReason(err.Error())
	}
	current := *r.notes
	r.mu.Unlock()

	if outcome.written != nil {
		r.Log.Info("wrote the cluster's report", "state", outcome.written.State)
	}
	if last && r.writer.failure != nil {
		r.Log.Warn("the cluster's report could not be written", "reason", r.writer.failure)
	}
	r.save(current)
	return outcome
}
