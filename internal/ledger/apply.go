package ledger

import (
	"context"
	"errors"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Apply brings the store to what request asks for, and repairs any of the
// resource's secrets that is missing, damaged or behind. Writing the primary
// record commits the change. It is safe to stop at any point and call Apply again.
func (l *Ledger) Apply(ctx context.Context, request identity.Request, inState *Copy) (Outcome, error) {
	l = l.withKeys()
	// committed is the first outcome whose primary record reached the store. A
	// later try merely adopts that record, so its Action is not the one to report.
	var committed *Outcome
	for try := 0; ; try++ {
		outcome, found, err := l.decide(ctx, request, inState, false)
		if err != nil {
			return Outcome{}, err
		}
		if err := l.prepare(ctx, &outcome, found, inState); err != nil {
			return Outcome{}, err
		}
		err = l.writePrimary(ctx, &outcome.Entry, &found)
		if err == nil {
			if committed == nil {
				committed = &outcome
				inState = &outcome.Copy
			}
			err = l.writeDerived(ctx, &outcome.Entry, &found)
		}
		if err == nil {
			committed.Entry = outcome.Entry
			return *committed, nil
		}
		lostRace := errors.Is(err, store.ErrConflict) && !errors.Is(err, store.ErrRolledBack)
		if !lostRace || !l.waitToRetry(ctx, try) {
			return Outcome{}, err
		}
	}
}
