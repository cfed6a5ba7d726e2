package secretsmanager

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	sm "github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Put implements store.Store. If nothing interferes, a secret's first value
// costs two calls and a later one costs three.
func (s *Store) Put(ctx context.Context, name string, w store.Write) (secret store.Secret, err error) {
	err = s.withID("writing", name, func(id string) error {
		if err := store.CheckValue(w.Value); err != nil {
			return err
		}
		if err := s.checkAccount(ctx); err != nil {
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

// create writes a secret's first value.
func (s *Store) create(ctx context.Context, id string, w store.Write) (store.Secret, error) {
	version := successor(id, "")
	retry := s.newBackoff(id)
	for {
		err := s.createSecret(ctx, id, w.Value, version)
		if err == nil {
			return s.confirm(ctx, id, w, sentWrite{version: version, accepted: true})
		}
		nameTaken := hasCode(err, codeExists) || errors.Is(err, store.ErrScheduled)
		if !nameTaken {
			return store.Secret{}, err
		}
		d, err := s.describeLive(ctx, id)
		if err != nil {
			return store.Secret{}, err
		}
		if d.currentVersion() != "" {
			return s.confirm(ctx, id, w, sentWrite{version: version, accepted: false})
		}
		if d.exists() {
			// Someone made the secret without a value.
			if err := s.configure(ctx, id, d, store.Settings{}); err != nil {
				return store.Secret{}, err
			}
			return s.writeAfter(ctx, id, w, "")
		}
		if err := retry.waitForConsistency(ctx, "the name is taken by a secret that is still being created or deleted"); err != nil {
			return store.Secret{}, err
		}
	}
}

// createSecret sends CreateSecret with the store's settings. A replica that
// fails is only logged, because the secret itself now exists.
func (s *Store) createSecret(ctx context.Context, id string, value []byte, version store.Version) error {
	settings := s.config.Settings
	out, err := call(ctx, s, actionCreate, id, (*sm.Client).CreateSecret, &sm.CreateSecretInput{
		Name:               &id,
		Description:        aws.String("Managed by k3spki. Do not edit."),
		SecretString:       aws.String(string(value)),
		ClientRequestToken: aws.String(string(version)),
		KmsKeyId:           nilIfEmpty(settings.KMSKeyID),
		Tags:               tagList(settings.Tags),
		AddReplicaRegions:  replicaList(settings.ReplicaRegions),
	})
	if err != nil {
		return err
	}
	if err := replicationFailure(out.ReplicationStatus); err != nil {
		s.config.Logger.WarnContext(ctx, "the secret was created without a replica", "secret", id, "reason", err.Error())
	}
	return nil
}

// update writes a value on top of w.Base.
func (s *Store) update(ctx context.Context, id string, w store.Write) (store.Secret, error) {
	// The request token stops only writers that derive theirs in the same way.
	// Checking first also catches an edit in the console, unless that comes
	// between this check and the write.
	d, err := s.describeLive(ctx, id)
	if err != nil {
		return store.Secret{}, err
	}
	if d.currentVersion() == w.Base {
		return s.writeAfter(ctx, id, w, w.Base)
	}
	// Either the secret has changed, or the description was stale.
	current, err := s.readCurrent(ctx, id)
	if err != nil {
		return store.Secret{}, err
	}
	current, err = s.crossCheck(ctx, id, current)
	if err != nil {
		return store.Secret{}, err
	}
	if current.Version != w.Base {
		return sameOrConflict(current, w)
	}
	return s.writeAfter(ctx, id, w, w.Base)
}

// writeAfter adds w.Value as the successor of parent. That is w.Base or, after
// a rollback, the newest version.
func (s *Store) writeAfter(ctx context.Context, id string, w store.Write, parent store.Version) (store.Secret, error) {
	version := successor(id, parent)
	in := &sm.PutSecretValueInput{
		SecretId:           &id,
		SecretString:       aws.String(string(w.Value)),
		ClientRequestToken: aws.String(string(version)),
	}
	retry := s.newBackoff(id)
	for {
		_, err := call(ctx, s, actionPut, id, (*sm.Client).PutSecretValue, in)
		if err == nil || hasCode(err, codeExists) {
			return s.confirm(ctx, id, w, sentWrite{version: version, accepted: err == nil})
		}
		if !hasCode(err, codeNotFound) {
			return store.Secret{}, err
		}
		d, err := s.describeLive(ctx, id)
		if err != nil {
			return store.Secret{}, err
		}
		if !d.exists() {
			return store.Secret{}, store.ErrConflict
		}
		if err := retry.waitForConsistency(ctx, "PutSecretValue does not find the secret yet"); err != nil {
			return store.Secret{}, err
		}
	}
}

// sentWrite is a request to write a version, and how AWS answered it.
type sentWrite struct {
	version store.Version
	// accepted is false if another value had taken the version or the name.
	accepted bool
}

// confirm reads the secret back to learn what came of a write. Acceptance proves
// little, because AWS also accepts the repeat of a write that has since been
// rolled back. After a refusal, confirm waits until the winning write can be
// read, so that the caller's next read is unlikely to be stale.
func (s *Store) confirm(ctx context.Context, id string, w store.Write, sent sentWrite) (store.Secret, error) {
	retry := s.newBackoff(id)
	for {
		current, err := s.readCurrent(ctx, id)
		if err == nil && current.Version != sent.version {
			current, err = s.crossCheck(ctx, id, current)
		}
		if err != nil {
			return store.Secret{}, err
		}
		switch current.Version {
		case "":
			// The secret is known to exist, so both replies were stale.
		case w.Base:
			// Either the replies were stale, or someone rolled the secret back.
			newest, err := s.newestRolledBack(ctx, id, sent.version)
			if err != nil {
				return store.Secret{}, err
			}
			if newest.Version != "" {
				return s.supersede(ctx, id, w, newest)
			}
		default:
			return outcomeOf(id, w, sent, current)
		}
		if err := retry.waitForConsistency(ctx, "the latest write cannot be read yet"); err != nil {
			return store.Secret{}, err
		}
	}
}

// outcomeOf judges a write, once the current version is no longer its base.
func outcomeOf(id string, w store.Write, sent sentWrite, current store.Secret) (store.Secret, error) {
	// An accepted first value may be the repeat of a write made long ago. An
	// accepted update is recent, since its base was current a moment before.
	justWritten := sent.accepted && w.Base != ""
	if justWritten && descends(id, current.Version, sent.version) {
		// The write succeeded, and another writer has already built on it.
		return store.Secret{Value: w.Value, Version: sent.version, ARN: current.ARN}, nil
	}
	return sameOrConflict(current, w)
}

// newestRolledBack follows the versions from first onwards, and returns the last
// if none of them is current. It returns the zero Secret if one is current or if
// first cannot be read, since that points to a stale reply and not to a rollback.
func (s *Store) newestRolledBack(ctx context.Context, id string, first store.Version) (store.Secret, error) {
	var newest store.Secret
	for version := first; ; version = successor(id, version) {
		secret, isCurrent, err := s.read(ctx, &sm.GetSecretValueInput{SecretId: &id, VersionId: aws.String(string(version))})
		if err != nil || isCurrent {
			return store.Secret{}, err
		}
		if secret.Version == "" {
			return newest, nil
		}
		newest = secret
	}
}

// supersede writes on top of a version that was rolled back, if w allows that.
func (s *Store) supersede(ctx context.Context, id string, w store.Write, newest store.Secret) (store.Secret, error) {
	if w.Supersedes != nil && w.Supersedes(newest.Value) {
		return s.writeAfter(ctx, id, w, newest.Version)
	}
	command := fmt.Sprintf(
		"aws secretsmanager update-secret-version-stage --secret-id %s --version-stage %s --remove-from-version-id %s --move-to-version-id %s",
		id, stageCurrent, w.Base, newest.Version)
	return store.Secret{}, fmt.Errorf(
		"%w: %w, and this write cannot follow the newer one, which nodes may have installed; make that current again with `%s`",
		store.ErrConflict, store.ErrRolledBack, command)
}

// sameOrConflict counts a write as done if the secret already holds its value.
func sameOrConflict(current store.Secret, w store.Write) (store.Secret, error) {
	if !bytes.Equal(current.Value, w.Value) {
		return store.Secret{}, store.ErrConflict
	}
	return current, nil
}
