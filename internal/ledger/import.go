package ledger

import (
	"context"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// Imported says what Import did with one record.
type Imported struct {
	// Record is what the store holds afterwards.
	Record identity.Primary
	// Written is false if the store had it already.
	Written bool
}

// Import stores records made from a running server. It checks all of them
// against the store before it writes any, never overwrites another identity,
// and finishes an import that was cut short. With dryRun it only checks.
func (l *Ledger) Import(ctx context.Context, records []identity.Primary, dryRun bool) ([]Imported, error) {
	results, surveys := make([]Imported, len(records)), make([]survey, len(records))
	for i, record := range records {
		found, err := l.look(ctx, record.Head().Kind, nil, 0)
		if err != nil {
			return nil, err
		}
		surveys[i], results[i] = found, Imported{Record: record, Written: true}
		if found.base != nil {
			if record, err = identity.Reimport(found.base.Record, record, l.Now()); err != nil {
				return nil, err
			}
			results[i] = Imported{Record: record, Written: record != found.base.Record || found.drift() != nil}
		}
	}
	for i, result := range results {
		if dryRun || !result.Written {
			continue
		}
		var entry Entry
		if err := l.replace(&entry, result.Record); err != nil {
			return nil, err
		}
		if err := l.commit(ctx, &entry, &surveys[i]); err != nil {
			return nil, err
		}
		if err := l.derive(ctx, &entry, &surveys[i]); err != nil {
			return nil, err
		}
	}
	return results, nil
}
