package secretsmanager

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sm "github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager/types"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

const (
	actionTag       = "secretsmanager:TagResource"
	actionReplicate = "secretsmanager:ReplicateSecretToRegions"
	defaultKey      = "alias/aws/secretsmanager"
)

// Configure implements store.Store. Replicas are encrypted with their own
// region's default key.
func (s *Store) Configure(ctx context.Context, name string, previous store.Settings) error {
	return s.withExisting(ctx, "configuring", name, func(id string, d *description) error {
		if d.scheduled() {
			return errScheduled
		}
		return s.configure(ctx, id, d, previous)
	})
}

func (s *Store) configure(ctx context.Context, id string, d *description, previous store.Settings) error {
	if err := s.setTags(ctx, id, d.Tags, previous.Tags); err != nil {
		return err
	}
	if err := s.setKey(ctx, id, aws.ToString(d.KmsKeyId), previous.KMSKeyID); err != nil {
		return err
	}
	return s.setReplicas(ctx, id, d.ReplicationStatus, previous.ReplicaRegions)
}

func (s *Store) setTags(ctx context.Context, id string, have []types.Tag, previous map[string]string) error {
	add := maps.Clone(s.config.Settings.Tags)
	var remove []string
	for _, tag := range have {
		key := aws.ToString(tag.Key)
		value, wanted := s.config.Settings.Tags[key]
		if wanted && value == aws.ToString(tag.Value) {
			delete(add, key)
		}
		if _, ours := previous[key]; ours && !wanted {
			remove = append(remove, key)
		}
	}
	if len(add) > 0 {
		if _, err := call(ctx, s, actionTag, id, func(ctx context.Context, c *clients) (*sm.TagResourceOutput, error) {
			return c.secrets.TagResource(ctx, &sm.TagResourceInput{SecretId: &id, Tags: tagList(add)})
		}); err != nil {
			return err
		}
	}
	if len(remove) == 0 {
		return nil
	}
	_, err := call(ctx, s, "secretsmanager:UntagResource", id, func(ctx context.Context, c *clients) (*sm.UntagResourceOutput, error) {
		return c.secrets.UntagResource(ctx, &sm.UntagResourceInput{SecretId: &id, TagKeys: remove})
	})
	return err
}

func (s *Store) setKey(ctx context.Context, id, have, previous string) error {
	want := s.config.Settings.KMSKeyID
	if want == "" && sameKey(have, previous) {
		want = defaultKey
	}
	if want == "" || sameKey(have, want) {
		return nil
	}
	_, err := call(ctx, s, "secretsmanager:UpdateSecret", id, func(ctx context.Context, c *clients) (*sm.UpdateSecretOutput, error) {
		return c.secrets.UpdateSecret(ctx, &sm.UpdateSecretInput{SecretId: &id, KmsKeyId: &want})
	})
	return err
}

// sameKey allows for AWS reporting the ARN of a key id or alias.
func sameKey(reported, configured string) bool {
	return configured != "" && (reported == configured ||
		strings.HasSuffix(reported, ":"+configured) || strings.HasSuffix(reported, ":key/"+configured))
}

func (s *Store) setReplicas(ctx context.Context, id string, have []types.ReplicationStatusType, previous []string) error {
	add := slices.Clone(s.config.Settings.ReplicaRegions)
	var remove []string
	for _, replica := range have {
		region := aws.ToString(replica.Region)
		switch wanted := slices.Contains(add, region); {
		case wanted && replica.Status != types.StatusTypeFailed:
			add = slices.DeleteFunc(add, func(r string) bool { return r == region })
		case wanted, slices.Contains(previous, region):
			// A failed replica is tried again by removing and adding it.
			remove = append(remove, region)
		}
	}
	if err := s.removeReplicas(ctx, id, remove); err != nil || len(add) == 0 {
		return err
	}
	out, err := call(ctx, s, actionReplicate, id, func(ctx context.Context, c *clients) (*sm.ReplicateSecretToRegionsOutput, error) {
		return c.secrets.ReplicateSecretToRegions(ctx, &sm.ReplicateSecretToRegionsInput{SecretId: &id, AddReplicaRegions: replicaList(add)})
	})
	if err != nil {
		return err
	}
	return replicationFailure(slices.DeleteFunc(out.ReplicationStatus, func(r types.ReplicationStatusType) bool {
		return !slices.Contains(add, aws.ToString(r.Region))
	}))
}

func (s *Store) removeReplicas(ctx context.Context, id string, regions []string) error {
	if len(regions) == 0 {
		return nil
	}
	_, err := call(ctx, s, "secretsmanager:RemoveRegionsFromReplication", id, func(ctx context.Context, c *clients) (*sm.RemoveRegionsFromReplicationOutput, error) {
		return c.secrets.RemoveRegionsFromReplication(ctx, &sm.RemoveRegionsFromReplicationInput{SecretId: &id, RemoveReplicaRegions: regions})
	})
	return err
}

func replicationFailure(replicas []types.ReplicationStatusType) error {
	for _, replica := range replicas {
		if replica.Status == types.StatusTypeFailed {
			return fmt.Errorf("replicating to %s: %s", aws.ToString(replica.Region), aws.ToString(replica.StatusMessage))
		}
	}
	return nil
}

func tagList(tags map[string]string) []types.Tag {
	var list []types.Tag
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, types.Tag{Key: &key, Value: aws.String(tags[key])})
	}
	return list
}

func replicaList(regions []string) []types.ReplicaRegionType {
	var list []types.ReplicaRegionType
	for _, region := range slices.Compact(slices.Sorted(slices.Values(regions))) {
		list = append(list, types.ReplicaRegionType{Region: &region})
	}
	return list
}
