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

// Import stores records that were made from a running server. It checks all of
// them against the store before it writes any, never overwrites another identity,
// and finishes an import that was interrupted. With dryRun it only checks.
func (l *Ledger) Import(ctx context.Context, records []identity.Primary, dryRun bool) ([]Imported, error) {
	results := make([]Imported, len(records))
	surveys := make([]survey, len(records))
	for i, record := range records {
		found, err := l.survey(ctx, record.Head().Kind, nil, anyGeneration)
		if err != nil {
			return nil, err
		}
		surveys[i] = found
		results[i], err = l.planImport(record, found)
		if err != nil {
			return nil, err
		}
	}
	if dryRun {
		return results, nil
	}
	for i, result := range results {
		if !result.Written {
			continue
		}
		if err := l.writeFamily(ctx, result.Record, &surveys[i]); err != nil {
			return nil, err
		}
	}
	return results, nil
}

func (l *Ledger) planImport(record identity.Primary, found survey) (Imported, error) {
	if found.newest == nil {
		return Imported{Record: record, Written: true}, nil
	}
	next, err := identity.Reimport(found.newest.Record, record, l.Now())
	if err != nil {
		return Imported{}, err
	}
	changed := next != found.newest.Record
	return Imported{Record: next, Written: changed || found.drift() != nil}, nil
}

// writeFamily writes record, and then those that are derived from it.
func (l *Ledger) writeFamily(ctx context.Context, record identity.Primary, found *survey) error {
	var entry Entry
	if err := l.setRecord(&entry, record); err != nil {
		return err
	}
	if err := l.writePrimary(ctx, &entry, found); err != nil {
		return err
	}
	return l.writeDerived(ctx, &entry, found)
}
