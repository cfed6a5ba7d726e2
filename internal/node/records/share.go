package records

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// Duty is the duty to read the store for all servers, as one of them sees it.
type Duty interface {
	// Look returns who has the duty, or "" if nobody does, and the last note on it.
	Look(context.Context) (holder, note string, err error)
	// Take takes or keeps the duty, and leaves a note on it. It reports whether this server has it.
	Take(ctx context.Context, note string) (bool, error)
	// GiveUp frees the duty, if this server has it.
	GiveUp(context.Context) error
}

// Server is the Informant of a server. The one that has the Duty reads the store
// each minute, and notes which records it found. The others look at that note.
type Server struct {
	Name string
	// Duty is nil while no API server answers.
	Duty Duty
}

func (Server) every() time.Duration { return 10 * time.Second }

// consult leaves a server on its own whenever something fails. The next
// observation reports an API that does not answer.
func (s Server) consult(ctx context.Context, p *Poller) {
	p.leads = false
	if s.Duty == nil {
		return
	}
	holder, note, err := s.Duty.Look(ctx)
	if err != nil {
		return
	}
	canRead := p.latest != nil && p.failure == nil
	switch {
	case holder != "" && holder != s.Name:
		follow(p, note)
	case canRead:
		p.leads, err = s.Duty.Take(ctx, p.note())
	case holder == s.Name:
		err = s.Duty.GiveUp(ctx)
	}
	if err != nil {
		p.Log.Debug("this server reads the store for itself", "reason", err)
	}
}

// follow relies on the server that has the duty only while both have read the
// same. One that reads another store, or an older state of it, confirms nothing.
func follow(p *Poller, note string) {
	switch note {
	case "":
		// The holder has yet to leave one.
	case p.note():
		p.confirmedAt = time.Now()
	default:
		p.hear(note)
	}
}

// note names the records that were last read. Servers of other releases compare
// it with their own, so its form must not change.
func (p *Poller) note() string {
	var marks []string
	for _, kind := range p.Kinds {
		mark := p.Seen[kind]
		marks = append(marks, fmt.Sprintf("%s=%s/%d", kind, mark.Lineage, mark.Serial))
	}
	return strings.Join(marks, " ")
}
