package ledger

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Versions has the version of each of a resource's secrets that was seen to hold
// its record. It is nil in a state from a release that recorded none.
type Versions map[identity.Kind]store.Version

// matchingVersions leaves out the secrets that do not hold the newest record.
func (s survey) matchingVersions(kind identity.Kind) Versions {
	versions := Versions{}
	for i, member := range kind.Family() {
		found := s.readings[i]
		holdsRecord := found.fault == nil || found.locked
		if holdsRecord && found.stamp.Serial == s.newest.Serial {
			versions[member] = found.secret.Version
		}
	}
	return versions
}

// writtenVersions is for a survey whose secrets have all been brought up to date.
func (s survey) writtenVersions(kind identity.Kind) Versions {
	versions := Versions{}
	for i, member := range kind.Family() {
		versions[member] = s.readings[i].secret.Version
	}
	return versions
}

// A glance is one secret as it is described, without its value.
type glance struct {
	store.Description

	kind identity.Kind
	name string
	// absence is the store's ErrNotFound, or nil if the secret exists.
	absence error
}

// glances has the primary secret first, then the derived ones.
type glances []glance

// glanceAt describes all the secrets of a resource at once.
func (l *Ledger) glanceAt(ctx context.Context, kind identity.Kind) (glances, error) {
	family := kind.Family()
	seen := make(glances, len(family))
	var group errgroup.Group
	for i, member := range family {
		group.Go(func() error {
			name := l.Name(member)
			described, err := l.Store.Describe(ctx, name)
			seen[i] = glance{Description: described, kind: member, name: name}
			if errors.Is(err, store.ErrNotFound) {
				seen[i].absence = err
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	return seen, err
}

// glanceAgainst is glanceAt, and looks again while the result differs from recorded.
func (l *Ledger) glanceAgainst(ctx context.Context, kind identity.Kind, recorded Versions) (glances, error) {
	for try := 0; ; try++ {
		seen, err := l.glanceAt(ctx, kind)
		if err != nil || seen.drift(recorded) == nil || !l.waitToRetry(ctx, try) {
			return seen, err
		}
	}
}

// arn is as survey.arn.
func (g glances) arn() string {
	if len(g) > 1 {
		return g[1].ARN
	}
	return g[0].ARN
}

// drift lists the secrets that are absent or not at their recorded version, or is nil.
func (g glances) drift(recorded Versions) error {
	var mismatches []error
	for _, secret := range g {
		switch {
		case secret.absence != nil:
			mismatches = append(mismatches, secret.absence)
		case recorded != nil && secret.Version != recorded[secret.kind]:
			mismatches = append(mismatches, fmt.Errorf("secret %q has another version than the one that the state recorded", secret.name))
		}
	}
	return errors.Join(mismatches...)
}
