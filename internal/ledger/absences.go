package ledger

import (
	"context"
	"errors"
	"sync"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Absences remembers for one run which secrets of one store do not exist, since
// a first apply asks that of each secret several times over. A remembered answer
// is a stale read like any other: it is never used against state or for a second
// look, and a write that rests on it is conditional. The zero value is ready for use.
type Absences struct {
	// seen has a slot by name. It is zero for a secret that this run has written.
	seen sync.Map
}

// fetchIfAny is fetch for a secret that is expected to be absent.
func (l *Ledger) fetchIfAny(ctx context.Context, kind identity.Kind) (slot, error) {
	if l.Absences == nil {
		return l.fetch(ctx, kind)
	}
	name := l.Name(kind)
	value, _ := l.Absences.seen.Load(name)
	if known, _ := value.(slot); known.absent() {
		return known, nil
	}
	switch err := l.Store.Probe(ctx, name); {
	case errors.Is(err, store.ErrNotFound):
		l.Absences.seen.LoadOrStore(name, slot{fault: err})
		return slot{fault: err}, nil
	case err != nil:
		return slot{}, err
	}
	return l.fetch(ctx, kind)
}

func (a *Absences) forget(name string) {
	if a != nil {
		a.seen.Store(name, slot{})
	}
}

// sawMade reports whether a secret was absent, or written, earlier in this run.
func (a *Absences) sawMade(name string) bool {
	if a == nil {
		return false
	}
	_, seen := a.seen.Load(name)
	return seen
}
