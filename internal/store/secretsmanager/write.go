package secretsmanager

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	sm "github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// maxChain is above the number of versions that a secret can have.
const maxChain = 256

// successor returns the request token, and so the id, of the version after
// parent. Secrets Manager has no conditional write, but it refuses a token that
// was used for another value. So a version has at most one successor, and
// repeating a request whose reply was lost changes nothing.
func successor(id string, parent store.Version) store.Version {
	sum := sha256.Sum256([]byte(cmp.Or(string(parent), id)))
	return store.Version(hex.EncodeToString(sum[:]))
}

// descends reports whether version was written on top of ancestor.
func descends(id string, version, ancestor store.Version) bool {
	for range maxChain {
		if ancestor = successor(id, ancestor); ancestor == version {
			return true
		}
	}
	return false
}

// Put implements store.Store. Undisturbed, a first value costs two calls and a
// later one three.
func (s *Store) Put(ctx context.Context, name string, w store.Write) (secret store.Secret, err error) {
	err = s.withID("writing", name, func(id string) error {
		if err := store.CheckValue(w.Value); err != nil {
			return err
		}
		if w.Base == "" {
			secret, err = s.create(ctx, id, w)
		} else {
			secret, err = s.update(ctx, id, w)
		}
		return err
	})
	return secret, err
}

func (s *Store) create(ctx context.Context, id string, w store.Write) (store.Secret, error) {
	version, settings := successor(id, ""), s.config.Settings
	for b := s.backoff(id); ; {
		out, err := call(ctx, s, "secretsmanager:CreateSecret", id, func(ctx context.Context, c *clients) (*sm.CreateSecretOutput, error) {
			return c.secrets.CreateSecret(ctx, &sm.CreateSecretInput{
				Name:               &id,
				Description:        aws.String("Managed by k3spki. Do not edit."),
				SecretString:       aws.String(string(w.Value)),
				ClientRequestToken: aws.String(string(version)),
				KmsKeyId:           optional(settings.KMSKeyID),
				Tags:               tagList(settings.Tags),
				AddReplicaRegions:  replicaList(settings.ReplicaRegions),
			})
		})
		if err == nil {
			if err := replicationFailure(out.ReplicationStatus); err != nil {
				s.config.Logger.WarnContext(ctx, "the secret was created without a replica", "secret", id, "reason", err.Error())
			}
			return s.confirm(ctx, id, w, version, true)
		}
		if !hasCode(err, codeExists) && !errors.Is(err, store.ErrScheduled) {
			return store.Secret{}, err
		}
		d, err := s.describeLive(ctx, id)
		switch {
		case err != nil:
			return store.Secret{}, err
		case d.current() != "":
			return s.confirm(ctx, id, w, version, false)
		case d.exists():
			// Someone made the secret without a value.
			if err := s.configure(ctx, id, d, store.Settings{}); err != nil {
				return store.Secret{}, err
			}
			return s.writeAfter(ctx, id, w, "")
		}
		if err := b.lag(ctx, "the name is taken by a secret that is still being created or deleted"); err != nil {
			return store.Secret{}, err
		}
	}
}

func (s *Store) update(ctx context.Context, id string, w store.Write) (store.Secret, error) {
	// The token stops only writers that derive theirs in the same way. Looking
	// first also catches an edit in the console, unless it comes this instant.
	d, err := s.describeLive(ctx, id)
	if err != nil {
		return store.Secret{}, err
	}
	if d.current() != w.Base {
		found, err := s.readCurrent(ctx, id)
		if err == nil {
			found, err = s.settle(ctx, id, found)
		}
		if err != nil {
			return store.Secret{}, err
		}
		if found.Version != w.Base {
			return sameOrConflict(found, w)
		}
	}
	return s.writeAfter(ctx, id, w, w.Base)
}

// writeAfter adds w.Value as the successor of parent, which is w.Base or, after
// a rollback, the newest version.
func (s *Store) writeAfter(ctx context.Context, id string, w store.Write, parent store.Version) (store.Secret, error) {
	version := successor(id, parent)
	for b := s.backoff(id); ; {
		_, err := call(ctx, s, "secretsmanager:PutSecretValue", id, func(ctx context.Context, c *clients) (*sm.PutSecretValueOutput, error) {
			return c.secrets.PutSecretValue(ctx, &sm.PutSecretValueInput{
				SecretId:           &id,
				SecretString:       aws.String(string(w.Value)),
				ClientRequestToken: aws.String(string(version)),
			})
		})
		switch {
		case err == nil, hasCode(err, codeExists):
			return s.confirm(ctx, id, w, version, err == nil)
		case !hasCode(err, codeNotFound):
			return store.Secret{}, err
		}
		if d, err := s.describeLive(ctx, id); err != nil || !d.exists() {
			return store.Secret{}, cmp.Or(err, store.ErrConflict)
		}
		if err := b.lag(ctx, "PutSecretValue does not find the secret yet"); err != nil {
			return store.Secret{}, err
		}
	}
}

// confirm finds out what came of a request to write version. An accepted
// request proves little, since repeating one that was later rolled back is
// accepted too. A refused one is followed until the winner can be read, so that
// the caller's next read is unlikely to be stale.
func (s *Store) confirm(ctx context.Context, id string, w store.Write, version store.Version, accepted bool) (store.Secret, error) {
	for b := s.backoff(id); ; {
		found, err := s.readCurrent(ctx, id)
		if err == nil && found.Version != version {
			found, err = s.settle(ctx, id, found)
		}
		switch {
		case err != nil:
			return store.Secret{}, err
		case found.Version == "":
			// The secret is known to exist, so both reads are behind.
		case found.Version == w.Base:
			newest, err := s.abandoned(ctx, id, version)
			if err != nil {
				return store.Secret{}, err
			}
			if newest.Version != "" {
				return s.supersede(ctx, id, w, newest)
			}
		case accepted && w.Base != "" && descends(id, found.Version, version):
			// The value was current, and another writer has built on it already.
			// Without a base that was just seen, it could be a write of long ago.
			return store.Secret{Value: w.Value, Version: version, ARN: found.ARN}, nil
		default:
			return sameOrConflict(found, w)
		}
		if err := b.lag(ctx, "the latest write cannot be read yet"); err != nil {
			return store.Secret{}, err
		}
	}
}

// abandoned follows the versions from first to the newest, and returns that if
// a rollback left them all behind. It returns the zero Secret if one of them is
// current or first cannot be read, which is how a lagging read looks.
func (s *Store) abandoned(ctx context.Context, id string, first store.Version) (store.Secret, error) {
	var newest store.Secret
	for version := first; ; version = successor(id, version) {
		secret, current, err := s.read(ctx, &sm.GetSecretValueInput{SecretId: &id, VersionId: aws.String(string(version))})
		switch {
		case err != nil || current:
			return store.Secret{}, err
		case secret.Version == "":
			return newest, nil
		}
		newest = secret
	}
}

func (s *Store) supersede(ctx context.Context, id string, w store.Write, newest store.Secret) (store.Secret, error) {
	if w.Supersedes == nil || !w.Supersedes(newest.Value) {
		return store.Secret{}, fmt.Errorf("%w: %w, and this write cannot follow the newer one, which nodes may have installed; "+
			"make that current again with `aws secretsmanager update-secret-version-stage --secret-id %s --version-stage %s --remove-from-version-id %s --move-to-version-id %s`",
			store.ErrConflict, store.ErrRolledBack, id, stageCurrent, w.Base, newest.Version)
	}
	return s.writeAfter(ctx, id, w, newest.Version)
}

func sameOrConflict(found store.Secret, w store.Write) (store.Secret, error) {
	if !bytes.Equal(found.Value, w.Value) {
		return store.Secret{}, store.ErrConflict
	}
	return found, nil
}
