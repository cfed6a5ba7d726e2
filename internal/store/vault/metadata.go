package vault

import (
	"context"
	"strconv"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// metadata is what Vault says of a secret without any of its values.
type metadata struct {
	Current  int                    `json:"current_version"`
	Versions map[string]versionInfo `json:"versions"`
	Tags     map[string]string      `json:"custom_metadata"`
}

func (m metadata) current() versionInfo {
	info := m.Versions[strconv.Itoa(m.Current)]
	info.Number = m.Current
	return info
}

// withMetadata calls do for a secret that has had a value, even a hidden one.
func (s *Store) withMetadata(ctx context.Context, activity, name string, do func(key, metadata) error) error {
	return s.withKey(activity, name, func(k key) error {
		var reply struct{ Data metadata }
		err := s.get(ctx, k.under("metadata"), &reply)
		if _, ok := notFound(err); ok {
			return s.absent(ctx)
		}
		switch {
		case err != nil:
			return err
		case reply.Data.Versions == nil:
			return s.unexpectedReply(ctx)
		case reply.Data.Current == 0:
			return s.absent(ctx) // Someone made the metadata alone.
		}
		return do(k, reply.Data)
	})
}

// withLive is withMetadata for a secret whose current version can be read.
func (s *Store) withLive(ctx context.Context, activity, name string, do func(key, metadata) error) error {
	return s.withMetadata(ctx, activity, name, func(k key, m metadata) error {
		current := m.current()
		if current.Destroyed || current.deleted(time.Now()) {
			return hiddenError(k, current)
		}
		s.warnOfDeletion(ctx, k, current)
		return do(k, m)
	})
}

// Probe implements store.Store.
func (s *Store) Probe(ctx context.Context, name string) error {
	_, err := s.Describe(ctx, name)
	return err
}

// Describe implements store.Store.
func (s *Store) Describe(ctx context.Context, name string) (description store.Description, err error) {
	err = s.withLive(ctx, "describing", name, func(k key, m metadata) error {
		description = store.Description{
			Version:  m.current().id(),
			ARN:      k.String(),
			Settings: store.Settings{Tags: m.Tags},
			Lacks:    store.Settings{Tags: s.missingTags(m.Tags)},
		}
		return nil
	})
	return description, err
}
