package founder

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
)

// Guard runs beside a founder's server. It marks the cluster founded once that
// server answers, and stops it if that cannot be done in time.
type Guard struct {
	Disk

	Ledger *ledger.Ledger
	// Ready returns nil if this machine's own server is up.
	Ready func(context.Context) error
	// Stop stops that server.
	Stop func(context.Context) error
	Log  *slog.Logger
}

// ErrStopped means that the guard stopped the server. The next install finds out
// whether its datastore is the cluster's after all.
var ErrStopped = errors.New("this server was stopped")

// Run returns at once on a server that holds no claim, with the zero Record. It
// is safe to kill and to start again.
func (g Guard) Run(ctx context.Context) (Record, error) {
	clock := steady(g.Ledger.Now)
	var said string
	for {
		held, err := g.held(g.Ledger.Cluster)
		if err != nil || held.State == Absent {
			return Record{}, err
		}
		record, next, trouble := g.round(ctx, held, clock)
		switch {
		case next.step == settle:
			return record, g.release()
		case ctx.Err() != nil:
			return Record{}, ctx.Err()
		case next.step == halt:
			return Record{}, g.halt(ctx, next, trouble)
		case trouble != nil && trouble.Error() != said:
			said = trouble.Error()
			g.Log.Info("waiting to mark the cluster founded", "reason", said, "deadline", stamp(held.StopAt))
		}
		select {
		case <-ctx.Done():
		case <-time.After(min(2*time.Second, held.margin()/10)):
		}
	}
}

// steady returns a clock that follows now forwards only, so that setting the
// machine's clock back gains a founder no time.
func steady(now func() time.Time) func() time.Time {
	origin, started := now().Round(0), time.Now()
	return func() time.Time {
		wall, counted := now().Round(0), origin.Add(time.Since(started))
		if wall.After(counted) {
			return wall
		}
		return counted
	}
}

// round returns wait, settle or halt, and what is in the way of the mark.
func (g Guard) round(ctx context.Context, held Record, clock func() time.Time) (Record, decision, error) {
	// A store that hangs must leave most of the margin unspent.
	ctx, cancel := context.WithTimeout(ctx, max(held.margin()/10, held.StopAt.Sub(clock())))
	defer cancel()
	down := g.Ready(ctx)
	stored, err := Read(ctx, g.Ledger)
	known := facts{stored: stored.Record, held: held, answers: down == nil, now: clock()}
	if known.whileRunning().step == confirm {
		if stored, err = stored.Replace(ctx, g.Ledger, stored.confirmed(known.now)); err != nil {
			stored = Stored{}
		}
		known.stored, known.now = stored.Record, clock()
	}
	return stored.Record, known.whileRunning(), errors.Join(down, err)
}

func (g Guard) halt(ctx context.Context, why decision, trouble error) error {
	cause := fmt.Errorf("cluster %q %s", g.Ledger.Cluster, why.reason)
	if trouble != nil {
		cause = fmt.Errorf("%w (%w)", cause, trouble)
	}
	if err := errors.Join(g.disarm(), g.Stop(ctx)); err != nil {
		return fmt.Errorf("%w, but this server could not be stopped: %w; stop it by hand, as another may found the cluster", cause, err)
	}
	return fmt.Errorf("%w: %w", ErrStopped, cause)
}
