package ledger

import (
	"context"
	"errors"
	"sync"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Absences remembers, for one run, which secrets of one store do not exist. A
// first apply would otherwise ask that of each secret several times.
//
// A remembered answer can be stale, like any read. That is safe, because it is
// never compared with state or used for a retry, and a write that relies on it
// is conditional. The zero value is ready for use.
type Absences struct {
	// byName maps a secret's name to the reading that found it absent, or to the
	// zero reading once this run has tried to write it.
	byName sync.Map
}

// fetchLikelyAbsent is fetch, but cheaper for a secret that does not exist.
func (l *Ledger) fetchLikelyAbsent(ctx context.Context, kind identity.Kind) (reading, error) {
	if l.Absences == nil {
		return l.fetch(ctx, kind)
	}
	name := l.Name(kind)
	value, _ := l.Absences.byName.Load(name)
	remembered, _ := value.(reading)
	if remembered.absent() {
		return remembered, nil
	}
	err := l.Store.Probe(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		l.Absences.remember(name, err)
		return reading{fault: err}, nil
	}
	if err != nil {
		return reading{}, err
	}
	return l.fetch(ctx, kind)
}

// remember notes the store's ErrNotFound for a secret, unless this run has written it.
func (a *Absences) remember(name string, absence error) {
	if a != nil {
		a.byName.LoadOrStore(name, reading{fault: absence})
	}
}

// markWritten stops a secret from counting as absent.
func (a *Absences) markWritten(name string) {
	if a != nil {
		a.byName.Store(name, reading{})
	}
}

// isNew reports whether this run has found a secret absent, or has written it.
func (a *Absences) isNew(name string) bool {
	if a == nil {
		return false
	}
	_, seen := a.byName.Load(name)
	return seen
}
