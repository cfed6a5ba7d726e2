package secretsmanager

import (
	"context"
	"slices"

	sm "github.com/aws/aws-sdk-go-v2/service/secretsmanager"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// stageCurrent is the label that AWS keeps on a secret's current version.
const stageCurrent = "AWSCURRENT"

// A description is everything about a secret but its value. It is zero for an
// absent secret.
type description struct{ sm.DescribeSecretOutput }

func (d *description) exists() bool    { return d.ARN != nil }
func (d *description) scheduled() bool { return d.DeletedDate != nil }

// currentVersion is zero if the secret is absent or has no value.
func (d *description) currentVersion() store.Version {
	for version, stages := range d.VersionIdsToStages {
		if slices.Contains(stages, stageCurrent) {
			return store.Version(version)
		}
	}
	return ""
}

func (s *Store) describe(ctx context.Context, id string) (*description, error) {
	in := &sm.DescribeSecretInput{SecretId: &id}
	out, err := call(ctx, s, actionDescribe, id, (*sm.Client).DescribeSecret, in)
	if hasCode(err, codeNotFound) {
		return &description{}, nil
	}
	if err != nil {
		return nil, err
	}
	s.rememberAccount(out.ARN)
	return &description{DescribeSecretOutput: *out}, nil
}

// describeLive is describe, but fails for a secret that is scheduled for deletion.
func (s *Store) describeLive(ctx context.Context, id string) (*description, error) {
	d, err := s.describe(ctx, id)
	if err != nil {
		return nil, err
	}
	if d.scheduled() {
		return nil, errScheduled
	}
	return d, nil
}

// withExisting is withID for a secret that must exist, live or scheduled.
func (s *Store) withExisting(ctx context.Context, activity, name string, do func(id string, d *description) error) error {
	return s.withID(activity, name, func(id string) error {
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
