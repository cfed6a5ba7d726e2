package vault

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	api "github.com/k3spki/terraform-provider-k3spki/internal/vault"
)

var _ store.ManualRemoval = (*Store)(nil)

// Delete implements store.Store. It hides every version, since the right to read
// a secret covers its old ones too. Vault removes none of them, whatever the days.
func (s *Store) Delete(ctx context.Context, name string, days int) error {
	if err := store.CheckRecoveryDays(days); err != nil {
		return err
	}
	return s.withMetadata(ctx, "deleting", name, func(k key, m metadata) error {
		var live []int
		for text, info := range m.Versions {
			number, err := strconv.Atoi(text)
			if err == nil && !info.Destroyed && !info.deleted(time.Now()) {
				live = append(live, number)
			}
		}
		if len(live) == 0 {
			return nil
		}
		return s.postVersions(ctx, k.under("delete"), live)
	})
}

// Restore implements store.Store. It brings back the current version alone, as
// someone may have hidden an older one on purpose. It also calls off a deletion
// to come, if delete_version_after is no longer set.
func (s *Store) Restore(ctx context.Context, name string) error {
	return s.withMetadata(ctx, "restoring", name, func(k key, m metadata) error {
		current := m.current()
		if current.Destroyed {
			return hiddenError(k, current)
		}
		if current.Deletion == "" {
			return nil
		}
		return s.postVersions(ctx, k.under("undelete"), []int{current.Number})
	})
}

// RemovalCommand implements store.ManualRemoval.
func (s *Store) RemovalCommand(name string) string { return removalCommand(s.key(name)) }

func (s *Store) postVersions(ctx context.Context, path string, numbers []int) error {
	return s.client.Do(ctx, api.Request{Method: http.MethodPost, Path: path, Body: map[string][]int{"versions": numbers}}, nil)
}
