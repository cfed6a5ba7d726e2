package identity

import (
	"cmp"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// A Period is a length of time that is stored as it is configured, such as "180d".
// The zero Period is never.
type Period time.Duration

func (p Period) String() string { return pki.FormatDuration(time.Duration(p)) }

// MarshalText implements encoding.TextMarshaler.
func (p Period) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Period) UnmarshalText(text []byte) error {
	length, err := pki.ParseDuration(string(text))
	*p = Period(length)
	return err
}

// After returns the end of the period that begins at start, or zero for never.
func (p Period) After(start time.Time) time.Time {
	if p == 0 {
		return time.Time{}
	}
	return start.Add(time.Duration(p))
}

// Schedule is the periods that a configuration asks for. A record holds them so
// that its next rotation can be told without Terraform.
type Schedule struct {
	RotateEvery      Period `json:"rotate_every,omitempty"`
	RotateRootsEvery Period `json:"rotate_roots_every,omitempty"`
	RetireAfter      Period `json:"retire_after,omitempty"`
}

// Rotates reports whether the schedule decides the generation.
func (s Schedule) Rotates() bool { return s.RotateEvery != 0 || s.RotateRootsEvery != 0 }

// Dates says when a record's keys were made. A record of the first release has
// neither date, so read them with [Header.RotatedAt] and [Header.RootsRotatedAt].
type Dates struct {
	Made      time.Time `json:"rotated_at,omitzero"`
	RootsMade time.Time `json:"roots_rotated_at,omitzero"`
}

// RotatedAt returns when the generation was made or imported. A retirement, a
// repair or a new owner does not move it.
func (h Header) RotatedAt() time.Time { return cmp.Or(h.Made, h.UpdatedAt) }

// RootsRotatedAt is RotatedAt for the roots. It has a meaning only for the CAs.
func (h Header) RootsRotatedAt() time.Time { return cmp.Or(h.RootsMade, h.RotatedAt()) }

// RotateAt returns when the stored schedule has the next rotation due, or zero
// if it has none.
func (h Header) RotateAt() time.Time {
	generation := h.RotateEvery.After(h.RotatedAt())
	roots := h.RotateRootsAt()
	rootsFirst := !roots.IsZero() && roots.Before(generation)
	if generation.IsZero() || rootsFirst {
		return roots
	}
	return generation
}

// RotateRootsAt is RotateAt for the roots alone.
func (h Header) RotateRootsAt() time.Time { return h.RotateRootsEvery.After(h.RootsRotatedAt()) }

// keptDates returns h's dates in a form that no longer depends on UpdatedAt.
func (h Header) keptDates() Dates {
	dates := Dates{Made: h.RotatedAt()}
	if h.Kind == KindRoots {
		dates.RootsMade = h.RootsRotatedAt()
	}
	return dates
}
