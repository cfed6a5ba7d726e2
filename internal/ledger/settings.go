package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// UnknownKey is the KMSKeyID of a ledger whose key is still to be created.
const UnknownKey = "(known after apply)"

// Configure gives a resource's secrets the store's tags, key and replicas.
// previous are the settings that they were last given, or nil if those are not
// known. It returns versions, with any that it has replaced.
func (l *Ledger) Configure(ctx context.Context, kind identity.Kind, previous *store.Settings, versions Versions) (Versions, error) {
	family := kind.Family()
	current := make([]store.Version, len(family))
	var group errgroup.Group
	for i, member := range family {
		group.Go(func() (err error) {
			current[i], err = l.configureSecret(ctx, l.Name(member), previous, versions[member])
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	configured := Versions{}
	for i, member := range family {
		configured[member] = current[i]
	}
	return configured, nil
}

// configureSecret writes the value again after a change of key. AWS may leave the
// stored version under the old key alone, which nodes are about to be denied.
// See KmsKeyId in aws/aws-sdk-go-v2, service/secretsmanager/api_op_UpdateSecret.go.
func (l *Ledger) configureSecret(ctx context.Context, name string, previous *store.Settings, version store.Version) (store.Version, error) {
	// previous still tells of a change that an earlier apply left half done.
	keyChanges := previous != nil && previous.KMSKeyID != l.KMSKeyID
	if !keyChanges && l.KMSKeyID != "" {
		described, err := l.Store.Describe(ctx, name)
		if err != nil {
			return "", err
		}
		keyChanges = described.Lacks.KMSKeyID != ""
	}
	if previous == nil {
		previous = &store.Settings{}
	}
	if err := l.Store.Configure(ctx, name, *previous); err != nil || !keyChanges {
		return version, err
	}
	secret, err := l.Store.Get(ctx, name)
	if err != nil {
		return "", err
	}
	if secret.Version != version {
		return "", fmt.Errorf("secret %q changed while it was given its new key; apply again", name)
	}
	secret, err = l.Store.Put(ctx, name, store.Write{Value: secret.Value, Base: version})
	return secret.Version, err
}

// settingsDrift asks the store what a resource's secrets lack of its settings.
func (l *Ledger) settingsDrift(ctx context.Context, kind identity.Kind) (drift, err error) {
	if !l.ChecksSettings {
		return nil, nil
	}
	seen, err := l.glanceAt(ctx, kind)
	if err != nil {
		return nil, err
	}
	return l.lacks(seen), nil
}

// lacks lists the settings that the secrets do not have, or is nil.
func (l *Ledger) lacks(seen glances) error {
	if !l.ChecksSettings {
		return nil
	}
	var drift []error
	for _, secret := range seen {
		var missing []string
		if key := secret.Lacks.KMSKeyID; key != "" {
			missing = append(missing, fmt.Sprintf("the KMS key %q", key))
		}
		for _, tag := range slices.Sorted(maps.Keys(secret.Lacks.Tags)) {
			missing = append(missing, fmt.Sprintf("the tag %s = %q", tag, secret.Lacks.Tags[tag]))
		}
		for _, region := range secret.Lacks.ReplicaRegions {
			missing = append(missing, "a working replica in "+region)
		}
		if len(missing) > 0 {
			drift = append(drift, fmt.Errorf("secret %q lacks %s", secret.name, strings.Join(missing, " and ")))
		}
	}
	return errors.Join(drift...)
}

// fetchAgainst is fetch for a caller that has a copy. A secret whose KMS key is
// dead then counts as damaged, if it is to get another key and is at the version
// that the copy recorded. Any other that cannot be read might be newer.
func (l *Ledger) fetchAgainst(inState *Copy) fetchFunc {
	return func(ctx context.Context, kind identity.Kind) (reading, error) {
		found, unusable := l.fetch(ctx, kind)
		if !errors.Is(unusable, store.ErrKeyUnusable) || inState == nil || inState.Data.IsZero() {
			return found, unusable
		}
		name := l.Name(kind)
		described, err := l.Store.Describe(ctx, name)
		if err != nil {
			return reading{}, errors.Join(unusable, err)
		}
		if described.Version != inState.Versions[kind] {
			return reading{}, fmt.Errorf("%w; the state cannot repair it, as it may hold a newer record: see the disaster recovery guide", unusable)
		}
		getsAnotherKey := inState.KMSKeyID != l.KMSKeyID || described.Lacks.KMSKeyID != ""
		if !getsAnotherKey {
			return reading{}, fmt.Errorf("%w; if the key is gone for good, set another kms_key_id, and an apply writes the secret again from state", unusable)
		}
		return reading{
			secret: store.Secret{Version: described.Version, ARN: described.ARN},
			fault:  fmt.Errorf("secret %q is under a KMS key that cannot be used", name),
			stamp:  identity.Stamp{Mark: identity.Mark{Serial: inState.Serial}},
			locked: true,
		}, nil
	}
}

// unlock gives a secret whose key is dead its new one, so that it can be written.
func (l *Ledger) unlock(ctx context.Context, name string, found reading, inState *Copy) error {
	if !found.locked {
		return nil
	}
	return l.Store.Configure(ctx, name, store.Settings{KMSKeyID: inState.KMSKeyID})
}
