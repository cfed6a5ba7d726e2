package ledger

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// A survey is the secrets of one resource, compared with the state's copy.
type survey struct {
	// names and readings have the primary secret first, then the derived ones.
	names    []string
	readings []reading
	// newest is the newest intact primary record, in the store or in the state.
	// It is nil if neither has one.
	newest *Entry
	// onlyInState is set if the store lacks newest.
	onlyInState bool
}

func (s survey) primary() reading { return s.readings[0] }

// primaryMismatch says why the primary secret is not intact at serial, or is nil.
func (s survey) primaryMismatch(serial int) error { return s.primary().mismatch(s.names[0], serial) }

// generation is 0 if there is no record.
func (s survey) generation() int {
	if s.newest == nil {
		return 0
	}
	return s.newest.Record.Head().Generation
}

func (s survey) allAbsent() bool {
	return !slices.ContainsFunc(s.readings, func(r reading) bool { return !r.absent() })
}

// arn is the address of the secret that servers read: the first derived one, if
// there is any, and otherwise the primary.
func (s survey) arn() string {
	if len(s.readings) > 1 {
		return s.readings[1].secret.ARN
	}
	return s.primary().secret.ARN
}

// drift lists the secrets that do not match the newest record, or is nil.
func (s survey) drift() error {
	var mismatches []error
	for i, r := range s.readings {
		mismatches = append(mismatches, r.mismatch(s.names[i], s.newest.Serial))
	}
	return errors.Join(mismatches...)
}

// looksStale reports whether the store seems to be behind the state, or too far
// behind the wanted generation for one rotation to reach it.
func (s survey) looksStale(inState *Copy, wantedGeneration int) bool {
	differsFromState := inState != nil && s.drift() != nil
	skipsGeneration := wantedGeneration > s.generation()+1
	return s.onlyInState || differsFromState || skipsGeneration
}

// maybeStaleError is a refusal that a stale read could have caused.
type maybeStaleError struct{ error }

func (e maybeStaleError) Unwrap() error { return e.error }

func maybeStale(refusal error) error { return maybeStaleError{error: refusal} }

// anyGeneration is the wanted generation of a caller that asks for no change.
const anyGeneration = 0

// A fetchFunc is Ledger.fetch or a variant of it.
type fetchFunc func(context.Context, identity.Kind) (reading, error)

// survey reads a resource's secrets, and reads them again while the result looks
// stale. inState is nil if Terraform has no copy.
func (l *Ledger) survey(ctx context.Context, kind identity.Kind, inState *Copy, wantedGeneration int) (survey, error) {
	if l.WithoutKeys {
		return l.surveyWithoutKeys(ctx, kind, inState, wantedGeneration)
	}
	fetch := l.fetchAgainst(inState)
	if inState == nil && wantedGeneration == 1 {
		fetch = l.fetchLikelyAbsent
	}
	for try := 0; ; try++ {
		found, err := l.surveyOnce(ctx, kind, inState, fetch)
		_, stale := errors.AsType[maybeStaleError](err)
		if err == nil {
			stale = found.looksStale(inState, wantedGeneration)
		}
		if !stale || !l.waitToRetry(ctx, try) {
			return found, err
		}
		fetch = l.fetchAgainst(inState) // A retry must not use a remembered answer.
	}
}

func (l *Ledger) surveyOnce(ctx context.Context, kind identity.Kind, inState *Copy, fetch fetchFunc) (survey, error) {
	found, err := l.readFamily(ctx, kind, fetch)
	if err != nil {
		return survey{}, err
	}
	if inState == nil && found.allAbsent() {
		return found, nil
	}
	here, err := l.location(ctx, inState)
	if err != nil {
		return survey{}, err
	}
	if err := found.checkLineage(inState); err != nil {
		return survey{}, err
	}
	if err := l.chooseNewest(&found, kind, inState); err != nil {
		return survey{}, err
	}
	found.newest.Location = here
	found.newest.ARN = found.arn()
	found.newest.Versions = found.matchingVersions(kind)
	if err := found.checkNothingNewer(kind); err != nil {
		return survey{}, err
	}
	return found, nil
}

// readFamily reads all the secrets of a resource at once.
func (l *Ledger) readFamily(ctx context.Context, kind identity.Kind, fetch fetchFunc) (survey, error) {
	family := kind.Family()
	found := survey{readings: make([]reading, len(family))}
	var group errgroup.Group
	for i, member := range family {
		found.names = append(found.names, l.Name(member))
		group.Go(func() (err error) {
			found.readings[i], err = fetch(ctx, member)
			return err
		})
	}
	err := group.Wait()
	return found, err
}

// checkLineage refuses a secret that belongs to another identity than the
// state's copy or, if there is no copy, than the primary secret.
func (s survey) checkLineage(inState *Copy) error {
	want := s.primary().stamp.Lineage
	if inState != nil {
		want = inState.Lineage
	}
	if want == "" {
		return nil
	}
	for i, r := range s.readings {
		if r.stamp.Lineage == "" || r.stamp.Lineage == want {
			continue
		}
		return identity.Refuse("cluster", "The store holds another identity",
			"Secret %q is of lineage %.40s, not %s, and one identity is never written over another. "+
				"If the stored one is right, run `terraform state rm` on this resource and apply to adopt it. "+
				"If it is wrong, make the secret's earlier version current again, or delete the secret for good and apply.",
			s.names[i], r.stamp.Lineage, want)
	}
	return nil
}

// chooseNewest sets found.newest to the store's record, or to the state's copy
// if the store's is absent, damaged or older.
func (l *Ledger) chooseNewest(found *survey, kind identity.Kind, inState *Copy) (err error) {
	primary := found.primary()
	name := l.Name(kind)
	intact := primary.record != nil
	if inState == nil && !intact {
		return maybeStale(identity.Refuse("cluster", "The stored identity is incomplete",
			"Cluster %q has secrets, so no new identity is made, but %v. "+
				"Apply from a state that holds a copy, or make an intact version of %q current again. "+
				"To start afresh, delete the cluster's secrets for good, or choose another cluster name.",
			l.Cluster, primary.fault, name))
	}
	sameSerial := inState != nil && primary.stamp.Serial == inState.Serial
	if intact && sameSerial && primary.stamp.Checksum != inState.Checksum {
		return identity.Refuse("", "The store and the state have diverged",
			"Secret %q and the state hold different records at serial %d. Find out with `k3spki status` which one the cluster runs. "+
				"To keep the store's, run `terraform state rm` on this resource and apply. "+
				"To keep the state's, delete the secret for good and apply.",
			name, inState.Serial)
	}
	behindState := inState != nil && primary.stamp.Serial < inState.Serial
	if intact && !behindState {
		found.newest, err = newEntry(primary.record, primary.stamp, primary.data())
		return err
	}
	if inState.Data.IsZero() {
		return maybeStale(refuseLost(found.primaryMismatch(inState.Serial), name, inState.Serial))
	}
	found.onlyInState = true
	found.newest, err = l.Open(kind, inState.Data)
	return err
}

func refuseLost(mismatch error, name string, serial int) error {
	return identity.Refuse("keep_keys_in_state", "The stored identity is lost",
		"The state holds no keys to repair it with, and %v. "+
			"Make the version of %q with serial %d current again, or import it from a server as the disaster recovery guide describes.",
		mismatch, name, serial)
}

// checkNothingNewer refuses to go on if a damaged or derived secret shows that a
// newer primary record was once written.
func (s survey) checkNothingNewer(kind identity.Kind) error {
	for i, r := range s.readings {
		if r.stamp.Serial <= s.newest.Serial {
			continue
		}
		return maybeStale(identity.Refuse("", "The newest record is missing",
			"Secret %q has seen serial %d, but the newest intact %s record is at serial %d. "+
				"Nodes may run the newer one, so the older is not written over it. "+
				"Make the newest version of %q current again, or apply from the state that wrote it.",
			s.names[i], r.stamp.Serial, kind, s.newest.Serial, s.names[0]))
	}
	return nil
}
