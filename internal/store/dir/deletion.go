package dir

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/atomicfile"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

const (
	tombstoneMark   = ".delete-after-"
	tombstoneLayout = "20060102T150405Z"
)

// A tombstone is the file of a scheduled secret, renamed to carry its deadline:
// roots.json.delete-after-20270124T120000Z. Deleting and restoring are then one
// rename each. Once expired it counts as absent, and the next write to its
// directory removes it.
type tombstone struct {
	original string
	deadline time.Time
}

func (t tombstone) path() string {
	return t.original + tombstoneMark + t.deadline.UTC().Format(tombstoneLayout)
}

func (t tombstone) expired() bool { return time.Now().After(t.deadline) }

func parseTombstone(path string) (tombstone, bool) {
	i := strings.LastIndex(path, extension+tombstoneMark)
	if i < 0 {
		return tombstone{}, false
	}
	original := path[:i+len(extension)]
	deadline, err := time.Parse(tombstoneLayout, path[len(original)+len(tombstoneMark):])
	return tombstone{original: original, deadline: deadline}, err == nil
}

// tombstones returns those of path that have not expired, the latest first.
// There are several only if someone put a deleted file back by hand.
func tombstones(path string) ([]tombstone, error) {
	dir := filepath.Dir(path)
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var found []tombstone
	for _, entry := range slices.Backward(entries) {
		if t, ok := parseTombstone(filepath.Join(dir, entry.Name())); ok && t.original == path && !t.expired() {
			found = append(found, t)
		}
	}
	return found, nil
}

// sweep removes expired tombstones and what a killed writer left. The caller
// holds the lock. Whatever stays is ignored by readers and tried again later.
func sweep(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if t, ok := parseTombstone(entry.Name()); ok && t.expired() || atomicfile.IsTemp(entry.Name()) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, name string, days int) error {
	if err := store.CheckRecoveryDays(days); err != nil {
		return err
	}
	return s.move(ctx, "deleting", name, func(path string, live bool, graves []tombstone) error {
		if !live {
			return nil
		}
		// Restore must bring back this value, not that of an earlier Delete
		// with a longer window.
		t := tombstone{original: path, deadline: time.Now().AddDate(0, 0, days)}
		if len(graves) > 0 && !t.deadline.After(graves[0].deadline.Add(time.Second)) {
			t.deadline = graves[0].deadline.Add(time.Second)
		}
		return atomicfile.Rename(path, t.path())
	})
}

// Restore implements store.Store.
func (s *Store) Restore(ctx context.Context, name string) error {
	return s.move(ctx, "restoring", name, func(path string, live bool, graves []tombstone) error {
		if live {
			return nil
		}
		return atomicfile.Rename(graves[0].path(), path)
	})
}

// move runs do under the lock, for a secret that is live, has tombstones, or both.
func (s *Store) move(ctx context.Context, doing, name string, do func(path string, live bool, graves []tombstone) error) error {
	return s.withPath(doing, name, func(path string) error {
		if _, err := os.Stat(s.root); errors.Is(err, fs.ErrNotExist) {
			return store.ErrNotFound
		}
		return s.locked(ctx, path, func() error {
			graves, err := tombstones(path)
			if err != nil {
				return err
			}
			switch _, err := os.Lstat(path); {
			case err == nil:
				return do(path, true, graves)
			case !errors.Is(err, fs.ErrNotExist):
				return err
			case len(graves) == 0:
				return store.ErrNotFound
			}
			return do(path, false, graves)
		})
	})
}
