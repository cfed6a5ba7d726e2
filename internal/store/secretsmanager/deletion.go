package secretsmanager

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	sm "github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Delete implements store.Store. AWS deletes no secret that has replicas, so
// they go at once, and Restore does not bring them back; Configure does.
func (s *Store) Delete(ctx context.Context, name string, days int) error {
	if err := store.CheckRecoveryDays(days); err != nil {
		return err
	}
	return s.withExisting(ctx, "deleting", name, func(id string, d *description) error {
		if d.scheduled() {
			return nil
		}
		var regions []string
		for _, replica := range d.ReplicationStatus {
			regions = append(regions, aws.ToString(replica.Region))
		}
		// Trying first means that a caller who may not delete loses no replica.
		for b := s.backoff(id); ; regions = nil {
			_, err := call(ctx, s, "secretsmanager:DeleteSecret", id, func(ctx context.Context, c *clients) (*sm.DeleteSecretOutput, error) {
				return c.secrets.DeleteSecret(ctx, &sm.DeleteSecretInput{SecretId: &id, RecoveryWindowInDays: aws.Int64(int64(days))})
			})
			switch {
			case hasCode(err, codeInvalidParameter, codeInvalidRequest) && len(d.ReplicationStatus) > 0:
			case errors.Is(err, store.ErrScheduled):
				return nil // The reply to an earlier try was lost.
			default:
				return err
			}
			if err := s.removeReplicas(ctx, id, regions); err != nil {
				return err
			}
			if err := b.wait(ctx, laggingTries, err); err != nil {
				return err
			}
		}
	})
}

// Restore implements store.Store.
func (s *Store) Restore(ctx context.Context, name string) error {
	return s.withExisting(ctx, "restoring", name, func(id string, d *description) error {
		if !d.scheduled() {
			return nil
		}
		_, err := call(ctx, s, "secretsmanager:RestoreSecret", id, func(ctx context.Context, c *clients) (*sm.RestoreSecretOutput, error) {
			return c.secrets.RestoreSecret(ctx, &sm.RestoreSecretInput{SecretId: &id})
		})
		return err
	})
}

// withExisting is withID for a secret that must exist, live or scheduled.
func (s *Store) withExisting(ctx context.Context, doing, name string, do func(id string, d *description) error) error {
	return s.withID(doing, name, func(id string) error {
		d, err := s.describe(ctx, id)
		if err != nil {
			return err
		}
		if !d.exists() {
			return store.ErrNotFound
		}
		return do(id, d)
	})
}
