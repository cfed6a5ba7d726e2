package secretsmanager

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	sm "github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Delete implements store.Store. AWS refuses to delete a secret that has
// replicas, so they are removed first, and they have no recovery window.
// Restore does not bring them back, but Configure does.
// See aws/aws-sdk-go-v2, service/secretsmanager/api_op_DeleteSecret.go.
func (s *Store) Delete(ctx context.Context, name string, days int) error {
	if err := store.CheckRecoveryDays(days); err != nil {
		return err
	}
	return s.withExisting(ctx, "deleting", name, func(id string, d *description) error {
		if d.scheduled() {
			return nil
		}
		var replicas []string
		for _, replica := range d.ReplicationStatus {
			replicas = append(replicas, aws.ToString(replica.Region))
		}
		return s.scheduleDeletion(ctx, id, days, replicas)
	})
}

// scheduleDeletion tries DeleteSecret before it removes any replica, so that a
// caller who may not delete the secret loses none.
func (s *Store) scheduleDeletion(ctx context.Context, id string, days int, replicas []string) error {
	in := &sm.DeleteSecretInput{SecretId: &id, RecoveryWindowInDays: aws.Int64(int64(days))}
	retry := s.newBackoff(id)
	replicasRemoved := false
	for {
		_, err := call(ctx, s, actionDelete, id, (*sm.Client).DeleteSecret, in)
		if err == nil {
			return nil
		}
		if errors.Is(err, store.ErrScheduled) {
			return nil // An earlier try succeeded, and its reply was lost.
		}
		blockedByReplicas := len(replicas) > 0 && hasCode(err, codeInvalidParameter, codeInvalidRequest)
		if !blockedByReplicas {
			return err
		}
		if !replicasRemoved {
			if err := s.removeReplicas(ctx, id, replicas); err != nil {
				return err
			}
			replicasRemoved = true
		}
		if err := retry.wait(ctx, maxLaggingTries, err); err != nil {
			return err
		}
	}
}

// Restore implements store.Store.
func (s *Store) Restore(ctx context.Context, name string) error {
	return s.withExisting(ctx, "restoring", name, func(id string, d *description) error {
		if !d.scheduled() {
			return nil
		}
		in := &sm.RestoreSecretInput{SecretId: &id}
		_, err := call(ctx, s, actionRestore, id, (*sm.Client).RestoreSecret, in)
		return err
	})
}
