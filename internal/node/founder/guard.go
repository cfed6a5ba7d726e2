package founder

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
)

// Guard runs beside a founder's server. It marks the cluster founded once that
// server answers, and stops it if that cannot be done in time.
type Guard struct {
	Disk

	Ledger    *ledger.Ledger
	Restarter service.Restarter
	Log       *slog.Logger
}

// ErrStopped means that the guard stopped the server. The next install finds out
// whether its datastore is the cluster's after all.
var ErrStopped = errors.New("this server was stopped")

// lastTry is how much of the margin a store that hangs can use up.
const lastTry = 15 * time.Second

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
		if !g.Host.Exists(g.Server.TokenFile()) && !g.Server.Listens(ctx) {
			return Record{}, errors.New("this server has no token file and does not answer, so there is nothing to confirm; it waits for `k3spki install`")
		}
		record, next, obstacle := g.round(ctx, held, clock)
		switch {
		case next.step == settle:
			return record, g.release()
		case ctx.Err() != nil:
			return Record{}, ctx.Err()
		case next.step == halt:
			return Record{}, g.halt(ctx, next, obstacle)
		case obstacle != nil && obstacle.Error() != said:
			said = obstacle.Error()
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
	origin := now().Round(0) // rounding leaves the wall clock alone
	started := time.Now()
	return func() time.Time {
		wall := now().Round(0)
		counted := origin.Add(time.Since(started))
		if wall.After(counted) {
			return wall
		}
		return counted
	}
}

// round returns wait, settle or halt, and what is in the way of the mark.
func (g Guard) round(ctx context.Context, held Record, clock func() time.Time) (Record, decision, error) {
	ctx, cancel := context.WithTimeout(ctx, max(lastTry, held.StopAt.Sub(clock())))
	defer cancel()
	down := g.Server.Ready(ctx)
	stored, err := Read(ctx, g.Ledger)
	known := facts{stored: stored.Record, held: held, answers: down == nil, now: clock()}
	if known.whileRunning().step == confirm {
		if stored, err = stored.Replace(ctx, g.Ledger, stored.confirmed(known.now)); err != nil {
			stored = Stored{}
		}
		known.stored = stored.Record
		known.now = clock()
	}
	return stored.Record, known.whileRunning(), errors.Join(down, err)
}

func (g Guard) halt(ctx context.Context, why decision, obstacle error) error {
	cause := fmt.Errorf("cluster %q %s", g.Ledger.Cluster, why.reason)
	if obstacle != nil {
		cause = fmt.Errorf("%w (%w)", cause, obstacle)
	}
	g.Log.Warn("stopping this server", "reason", cause)
	// With the token file gone a restart only stops the server, and has the
	// service run install again. It fails or hangs for as long as that waits.
	disarmErr := g.disarm()
	if err := g.Restarter.Check(); err != nil && disarmErr == nil {
		return fmt.Errorf("%w. This server's token file was taken away, so it cannot start again before `k3spki install`, but no service manager is known to stop it with. "+
			"If it runs, stop it by hand now, as another may found the cluster", cause)
	}
	restartErr := g.Restarter.Restart(ctx, g.Server.Service())
	stillRuns := restartErr != nil && g.Server.Listens(ctx)
	if disarmErr != nil || stillRuns {
		return fmt.Errorf("%w, but this server could not be stopped: %w; stop it by hand, as another may found the cluster", cause, errors.Join(disarmErr, restartErr))
	}
	return errors.Join(fmt.Errorf("%w: %w", ErrStopped, cause), restartErr)
}
