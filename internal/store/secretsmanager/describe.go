package secretsmanager

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	sm "github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager/types"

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

// settings leaves out a replica that has failed.
func (d *description) settings() store.Settings {
	settings := store.Settings{KMSKeyID: aws.ToString(d.KmsKeyId)}
	if len(d.Tags) > 0 {
		settings.Tags = map[string]string{}
	}
	for _, tag := range d.Tags {
		settings.Tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	for _, replica := range d.ReplicationStatus {
		if replica.Status != types.StatusTypeFailed {
			settings.ReplicaRegions = append(settings.ReplicaRegions, aws.ToString(replica.Region))
		}
	}
	return settings
}

// lacks returns the part of want that the secret does not have.
func (d *description) lacks(want store.Settings) store.Settings {
	var lacks store.Settings
	if !sameKey(aws.ToString(d.KmsKeyId), want.KMSKeyID) {
		lacks.KMSKeyID = want.KMSKeyID
	}
	lacks.Tags, _ = tagChanges(d.Tags, want.Tags, nil)
	lacks.ReplicaRegions, _ = replicaChanges(d.ReplicationStatus, want.ReplicaRegions, nil)
	return lacks
}

// replicaOf returns the region of the primary secret, or "" if this is it. A
// primary that has replicas names its own region.
func (d *description) replicaOf() string {
	primary := aws.ToString(d.PrimaryRegion)
	own, err := arn.Parse(aws.ToString(d.ARN))
	if err != nil || own.Region == primary {
		return ""
	}
	return primary
}

// Describe implements store.Store.
func (s *Store) Describe(ctx context.Context, name string) (described store.Description, err error) {
	err = s.withID("describing", name, func(id string) error {
		d, err := s.describeLive(ctx, id)
		if err != nil {
			return err
		}
		if d.currentVersion() == "" {
			return store.ErrNotFound
		}
		described = store.Description{
			Version:   d.currentVersion(),
			ARN:       aws.ToString(d.ARN),
			Settings:  d.settings(),
			Lacks:     d.lacks(s.config.Settings),
			ReplicaOf: d.replicaOf(),
		}
		return nil
	})
	return described, err
}

func (s *Store) describe(ctx context.Context, id string) (*description, error) {
	in := &sm.DescribeSecretInput{SecretId: &id}
	out, err := call(ctx, s, actionDescribe, id, (*sm.Client).DescribeSecret, in)
	if hasCode(err, codeNotFound) {
		return &description{}, s.checkAccount(ctx)
	}
	if err != nil {
		return nil, err
	}
	s.rememberAccount(out.ARN)
	return &description{DescribeSecretOutput: *out}, s.checkAccount(ctx)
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
