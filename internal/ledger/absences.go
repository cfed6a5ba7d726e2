package ledger

import (
	"context"
	"sync"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// absenceLife covers the step from a resource's plan to its create.
const absenceLife = 5 * time.Second

// Absences remembers for a moment which secrets of one store do not exist.
// Learning that takes two calls, and a first apply asks it of each secret
// several times over. A remembered answer is a stale read like any other: it is
// never used against state or for a second look, and a write that rests on it
// is conditional. The zero value is ready for use.
type Absences struct{ seen sync.Map }

type absence struct {
	slot slot
	at   time.Time
}

// fetchUnlessAbsent is fetch, with no call for a secret that was just found absent.
func (l *Ledger) fetchUnlessAbsent(ctx context.Context, kind identity.Kind) (slot, error) {
	if l.Absences == nil {
		return l.fetch(ctx, kind)
	}
	value, _ := l.Absences.seen.Load(l.Name(kind))
	if known, ok := value.(absence); ok && time.Since(known.at) < absenceLife {
		return known.slot, nil
	}
	found, err := l.fetch(ctx, kind)
	if found.absent() {
		l.Absences.seen.Store(l.Name(kind), absence{found, time.Now()})
	}
	return found, err
}

func (a *Absences) forget(name string) {
	if a != nil {
		a.seen.Store(name, absence{})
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
