package reporter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

const (
	// timeout is for all calls about one offer.
	timeout = 20 * time.Second

	// After a failure, the pause doubles from the first to the longest.
	firstPause   = 15 * time.Second
	longestPause = 10 * time.Minute

	// The writer reads its report back now and then, in case someone has damaged or
	// replaced it. Any server does so sooner while it disagrees with the report.
	rereadIdle      = 20 * time.Minute
	rereadDiffering = time.Minute

	// eagerness is how long after a change more news is likely.
	eagerness = 5 * time.Minute
)

// writer keeps the stored report up with the offers that it is given, one at a time.
type writer struct {
	ledger *ledger.Ledger

	// stored is nil until the secret has been read, and after a doubt about it.
	stored *stored
	onDuty bool

	// failure is the last one, until a try succeeds or another server takes over.
	failure  error
	failures int
	retryAt  time.Time
}

// stored is the secret as it was last read or written.
type stored struct {
	// record has no report if the secret is absent or damaged.
	record  report.Record
	version store.Version
	// readAt is when that was, and learntAt when it first had this version.
	readAt, learntAt time.Time
}

// result is what came of one offer.
type result struct {
	written *report.Record
	// outdated is set if the stored report may be newer than the offer.
	outdated bool
	// eagerUntil is how long to observe often, for what a wait may be for.
	eagerUntil time.Time
}

// consider writes the report if that is this server's to do, and due.
func (w *writer) consider(ctx context.Context, offer Offer, last bool) result {
	now := offer.Sight.At
	if w.failure != nil && now.Before(w.retryAt) {
		return result{}
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, hasQuota := w.ledger.Store.(store.VersionLimiter)
	terms := report.Terms{Turn: w.takeTurn(limited, offer), Limited: hasQuota, Last: last}
	outcome, err := w.update(limited, offer.Sight, terms)
	w.failure = err
	if err == nil {
		w.failures = 0
		return outcome
	}
	// Another server may have the right, or the way to the store, that this one lacks.
	w.giveUp(ctx, offer.Duty)
	w.stored = nil
	w.retryAt = w.ledger.Now().Add(min(longestPause, firstPause<<min(w.failures, 10)))
	w.failures++
	return result{}
}

func (w *writer) takeTurn(ctx context.Context, offer Offer) report.Turn {
	if offer.Duty == nil {
		return report.Unagreed
	}
	taken, err := offer.Duty.Take(ctx)
	if err != nil {
		return report.Unagreed
	}
	if taken && !w.onDuty {
		w.stored = nil // others may have written meanwhile
	}
	w.onDuty = taken
	if taken {
		return report.OnDuty
	}
	return report.OffDuty
}

func (w *writer) giveUp(ctx context.Context, duty Duty) {
	if !w.onDuty || duty == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_ = duty.GiveUp(ctx) // it lapses by itself
	w.onDuty = false
}

func (w *writer) update(ctx context.Context, sight report.Sight, terms report.Terms) (result, error) {
	if terms.Turn == report.OffDuty && w.stored == nil {
		return result{}, nil
	}
	if w.shouldRead(sight, terms) {
		if err := w.read(ctx); err != nil {
			return result{}, err
		}
	}
	next, due := w.stored.record.Successor(sight, terms)
	outcome := result{}
	if terms.Turn != report.OffDuty {
		outcome.eagerUntil = w.stored.eagerUntil(sight, next)
	}
	if !due {
		return outcome, nil
	}
	again := result{outdated: true, eagerUntil: sight.At.Add(timeout)}
	if w.stored.mayBeNewerThan(sight) {
		return again, nil
	}
	err := w.write(ctx, next)
	if errors.Is(err, store.ErrConflict) && !errors.Is(err, store.ErrRolledBack) {
		return again, w.read(ctx)
	}
	outcome.written = &next
	return outcome, err
}

func (w *writer) shouldRead(sight report.Sight, terms report.Terms) bool {
	if w.stored == nil {
		return true
	}
	if terms.Turn == report.OffDuty {
		return false
	}
	record := w.stored.record
	age := sight.At.Sub(w.stored.readAt)
	if report.Compose(sight, record.Cluster).State != record.State {
		return age >= rereadDiffering
	}
	isWriter := terms.Turn == report.OnDuty || record.ReportedBy == sight.Name
	return isWriter && age >= rereadIdle
}

// eagerUntil is soon over for a cluster that is settled, or has been held for long.
func (s *stored) eagerUntil(sight report.Sight, next report.Record) time.Time {
	inDoubt := false
	for _, trouble := range sight.Troubles {
		if sight.At.Sub(trouble.Since) < Doubt {
			inDoubt = true
		}
	}
	switch {
	case next.State == report.Settled:
		return time.Time{}
	case next.State == report.Rolling || inDoubt:
		return sight.At.Add(eagerness)
	}
	return s.learntAt.Add(eagerness)
}

// mayBeNewerThan keeps a server from replacing a report with what it saw before
// that was made. It does not rest on two machines' clocks.
func (s *stored) mayBeNewerThan(sight report.Sight) bool {
	byAnother := s.record.ReportedBy != "" && s.record.ReportedBy != sight.Name
	if byAnother {
		return sight.At.Before(s.learntAt)
	}
	// A second sync on this machine may have written it.
	return sight.At.Before(s.learntAt) && sight.At.Before(s.record.ReportedAt)
}

func (w *writer) read(ctx context.Context) error {
	name := w.ledger.Name(identity.KindStatus)
	secret, err := w.ledger.Store.Get(ctx, name)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	record, err := report.Decode(w.ledger.Cluster, secret.Value)
	if errors.Is(err, identity.ErrNewerFormat) {
		return fmt.Errorf("secret %q %w", name, err)
	}
	now := w.ledger.Now()
	current := &stored{record: record, version: secret.Version, readAt: now, learntAt: now}
	if w.stored != nil && w.stored.version == secret.Version {
		current.learntAt = w.stored.learntAt
	}
	if w.stored != nil && err != nil {
		// The history and the count of writes survive the damage.
		current.record = w.stored.record
		current.record.ReportedAt = time.Time{}
	}
	w.stored = current
	return nil
}

func (w *writer) write(ctx context.Context, record report.Record) error {
	value, err := report.Encode(record)
	if err != nil {
		return err
	}
	secret, err := w.ledger.Store.Put(ctx, w.ledger.Name(identity.KindStatus), store.Write{
		Value: value,
		Base:  w.stored.version,
		// A report that someone rolled back is of no more use than a damaged one.
		Supersedes: func(newest []byte) bool {
			_, err := report.Decode(w.ledger.Cluster, newest)
			return !errors.Is(err, identity.ErrNewerFormat)
		},
	})
	if err != nil {
		return err
	}
	now := w.ledger.Now()
	w.stored = &stored{record: record, version: secret.Version, readAt: now, learntAt: now}
	return nil
}
