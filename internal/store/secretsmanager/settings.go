package secretsmanager

import (
	"cmp"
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

// defaultKey is the KMS key of a secret that names none.
const defaultKey = "alias/aws/secretsmanager"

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
	add, remove := tagChanges(have, s.config.Settings.Tags, previous)
	if len(add) > 0 {
		in := &sm.TagResourceInput{SecretId: &id, Tags: tagList(add)}
		if _, err := call(ctx, s, actionTag, id, (*sm.Client).TagResource, in); err != nil {
			return err
		}
	}
	if len(remove) == 0 {
		return nil
	}
	in := &sm.UntagResourceInput{SecretId: &id, TagKeys: remove}
	_, err := call(ctx, s, actionUntag, id, (*sm.Client).UntagResource, in)
	return err
}

// tagChanges leaves alone any tag that is neither wanted nor in previous.
func tagChanges(have []types.Tag, want, previous map[string]string) (add map[string]string, remove []string) {
	add = maps.Clone(want)
	for _, tag := range have {
		key := aws.ToString(tag.Key)
		value, wanted := want[key]
		if wanted && value == aws.ToString(tag.Value) {
			delete(add, key)
		}
		_, ours := previous[key]
		if ours && !wanted {
			remove = append(remove, key)
		}
	}
	return add, remove
}

func (s *Store) setKey(ctx context.Context, id, have, previous string) error {
	want := s.config.Settings.KMSKeyID
	if want == "" && sameKey(have, previous) {
		// The key that we set is no longer wanted. One that others set would stay.
		want = defaultKey
	}
	if want == "" || sameKey(have, want) {
		return nil
	}
	in := &sm.UpdateSecretInput{SecretId: &id, KmsKeyId: &want}
	_, err := call(ctx, s, actionUpdate, id, (*sm.Client).UpdateSecret, in)
	return err
}

// sameKey allows for AWS reporting an ARN where a key id or alias was configured,
// or the reverse.
func sameKey(reported, configured string) bool {
	if configured == "" {
		return false
	}
	reported = cmp.Or(reported, defaultKey) // AWS leaves the default key out.
	return reported == configured || isARNOf(reported, configured) || isARNOf(configured, reported)
}

// isARNOf reports whether arn is that of a key id or an alias.
func isARNOf(arn, key string) bool {
	return strings.HasSuffix(arn, ":"+key) || strings.HasSuffix(arn, ":key/"+key)
}

func (s *Store) setReplicas(ctx context.Context, id string, have []types.ReplicationStatusType, previous []string) error {
	add, remove := replicaChanges(have, s.config.Settings.ReplicaRegions, previous)
	if err := s.removeReplicas(ctx, id, remove); err != nil {
		return err
	}
	return s.addReplicas(ctx, id, add)
}

// replicaChanges leaves alone any replica that is neither wanted nor in previous.
func replicaChanges(have []types.ReplicationStatusType, want, previous []string) (add, remove []string) {
	add = slices.Clone(want)
	for _, replica := range have {
		region := aws.ToString(replica.Region)
		wanted := slices.Contains(add, region)
		failed := replica.Status == types.StatusTypeFailed
		switch {
		case wanted && failed:
			// A failed replica is tried again by removing and adding it.
			remove = append(remove, region)
		case wanted:
			add = slices.DeleteFunc(add, func(r string) bool { return r == region })
		case slices.Contains(previous, region):
			remove = append(remove, region)
		}
	}
	return add, remove
}

func (s *Store) addReplicas(ctx context.Context, id string, regions []string) error {
	if len(regions) == 0 {
		return nil
	}
	in := &sm.ReplicateSecretToRegionsInput{SecretId: &id, AddReplicaRegions: replicaList(regions)}
	out, err := call(ctx, s, actionReplicate, id, (*sm.Client).ReplicateSecretToRegions, in)
	if err != nil {
		return err
	}
	// A failure in a region that this call did not add is not ours to report.
	added := slices.DeleteFunc(out.ReplicationStatus, func(r types.ReplicationStatusType) bool {
		return !slices.Contains(regions, aws.ToString(r.Region))
	})
	return replicationFailure(added)
}

func (s *Store) removeReplicas(ctx context.Context, id string, regions []string) error {
	if len(regions) == 0 {
		return nil
	}
	in := &sm.RemoveRegionsFromReplicationInput{SecretId: &id, RemoveReplicaRegions: regions}
	_, err := call(ctx, s, actionRemoveReplicas, id, (*sm.Client).RemoveRegionsFromReplication, in)
	return err
}

// replicationFailure describes the first replica that failed, or is nil.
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
	sorted := slices.Sorted(slices.Values(regions))
	var list []types.ReplicaRegionType
	for _, region := range slices.Compact(sorted) {
		list = append(list, types.ReplicaRegionType{Region: &region})
	}
	return list
}
