package ledger

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// setRecord puts record and its stored form in entry. An outline and a draft, which
// only a plan makes, have no stored form.
func (l *Ledger) setRecord(entry *Entry, record identity.Primary) error {
	entry.Record = record
	if identity.IsOutline(record) || identity.IsDraft(record) {
		entry.Data = pki.Secret{}
		entry.Stamp = identity.Stamp{Mark: record.Head().Mark}
		entry.Owner = record.Head().Owner
		return nil
	}
	return l.encode(&entry.Copy, record)
}

// encode puts the stored form of record in a Copy. It decodes the result again,
// so that what cannot be read back is never written.
func (l *Ledger) encode(into *Copy, record identity.Record) error {
	data, err := identity.Encode(record)
	if err != nil {
		return err
	}
	head := record.Head()
	_, stamp, err := identity.Decode(l.Cluster, head.Kind, data)
	if err != nil {
		return fmt.Errorf("the new %s record %w", head.Kind, err)
	}
	into.Stamp = stamp
	into.Owner = head.Owner
	into.Data = pki.NewSecret(string(data))
	return nil
}

// writePrimary writes entry's record unless the store has it, and sets entry.Location.
func (l *Ledger) writePrimary(ctx context.Context, entry *Entry, found *survey) error {
	err := l.write(ctx, &found.readings[0], entry.Record, []byte(entry.Data.Reveal()))
	if err != nil {
		return err
	}
	entry.Location, err = l.Store.Location(ctx)
	return err
}

// writeDerived writes the records that are derived from entry's unless the store
// has them, and sets entry.ARN and entry.Versions.
func (l *Ledger) writeDerived(ctx context.Context, entry *Entry, found *survey) error {
	derived := found.readings[1:]
	var group errgroup.Group
	for i, record := range entry.Record.Family()[1:] {
		group.Go(func() error {
			data, err := identity.Encode(record)
			if err != nil {
				return err
			}
			return l.write(ctx, &derived[i], record, data)
		})
	}
	err := group.Wait()
	entry.ARN = found.arn()
	entry.Versions = found.writtenVersions(entry.Record.Head().Kind)
	return err
}

// write stores data, the stored form of record, unless current shows that the
// secret holds it already. It fails if the secret has changed since current was
// read, and otherwise updates current.secret.
func (l *Ledger) write(ctx context.Context, current *reading, record identity.Record, data []byte) (err error) {
	head := record.Head()
	if current.record != nil && current.stamp.Mark == head.Mark {
		return nil
	}
	name := l.Name(head.Kind)
	defer l.Absences.markWritten(name)
	current.secret, err = l.Store.Put(ctx, name, store.Write{
		Value:      data,
		Base:       current.secret.Version,
		Supersedes: func(rolledBack []byte) bool { return l.supersedes(head, data, rolledBack) },
	})
	return err
}

// supersedes reports whether data may be written over a value that someone has
// rolled back. Nodes may have installed that value, so data must not be older
// than it, or a different record with the same serial.
func (l *Ledger) supersedes(head identity.Header, data, rolledBack []byte) bool {
	_, ours, _ := identity.Decode(l.Cluster, head.Kind, data)
	record, theirs, err := identity.Decode(l.Cluster, head.Kind, rolledBack)
	switch {
	case errors.Is(err, identity.ErrNewerFormat):
		return false
	case theirs.Lineage != head.Lineage:
		return true // Someone wrote it by mistake and took it back.
	case theirs.Serial == ours.Serial:
		damaged := record == nil
		return damaged || theirs == ours
	}
	return theirs.Serial < ours.Serial
}
