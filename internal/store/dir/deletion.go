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

// A tombstone is the file of a secret that is scheduled for deletion. Its name
// ends in the deadline, as in roots.json.delete-after-20270124T120000Z, so
// deleting and restoring are one rename each. After the deadline the secret
// counts as absent, and the next write to its directory removes the file.
type tombstone struct {
	// original is the path that the file had while the secret was live.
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
	deadline, err := time.Parse(tombstoneLayout, strings.TrimPrefix(path, original+tombstoneMark))
	return tombstone{original: original, deadline: deadline}, err == nil
}

// findTombstones returns the unexpired tombstones of path, latest first. There
// are several only if someone put a deleted file back by hand.
func findTombstones(path string) ([]tombstone, error) {
	dir := filepath.Dir(path)
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var found []tombstone
	for _, entry := range slices.Backward(entries) {
		t, ok := parseTombstone(filepath.Join(dir, entry.Name()))
		if ok && t.original == path && !t.expired() {
			found = append(found, t)
		}
	}
	return found, nil
}

// secretFiles is what the disk holds of one secret.
type secretFiles struct {
	path string
	// live is set if path exists.
	live       bool
	tombstones []tombstone
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, name string, days int) error {
	if err := store.CheckRecoveryDays(days); err != nil {
		return err
	}
	return s.withExisting(ctx, "deleting", name, func(files secretFiles) error {
		if !files.live {
			return nil
		}
		t := tombstone{original: files.path, deadline: time.Now().AddDate(0, 0, days)}
		if len(files.tombstones) > 0 {
			// Restore takes the latest tombstone. That must be this one, even if
			// an earlier Delete had a longer recovery window.
			earliest := files.tombstones[0].deadline.Add(time.Second)
			if t.deadline.Before(earliest) {
				t.deadline = earliest
			}
		}
		return atomicfile.Rename(files.path, t.path())
	})
}

// Restore implements store.Store.
func (s *Store) Restore(ctx context.Context, name string) error {
	return s.withExisting(ctx, "restoring", name, func(files secretFiles) error {
		if files.live {
			return nil
		}
		return atomicfile.Rename(files.tombstones[0].path(), files.path)
	})
}

// withExisting calls do under the lock, for a secret that is live, has
// tombstones, or both. For any other secret it returns ErrNotFound.
func (s *Store) withExisting(ctx context.Context, activity, name string, do func(secretFiles) error) error {
	return s.withPath(activity, name, func(path string) error {
		if _, err := os.Stat(s.root); errors.Is(err, fs.ErrNotExist) {
			return store.ErrNotFound
		}
		return s.withLock(ctx, path, func() error {
			files, err := findFiles(path)
			if err != nil {
				return err
			}
			if !files.live && len(files.tombstones) == 0 {
				return store.ErrNotFound
			}
			return do(files)
		})
	})
}

func findFiles(path string) (secretFiles, error) {
	tombstones, err := findTombstones(path)
	if err != nil {
		return secretFiles{}, err
	}
	_, err = os.Lstat(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return secretFiles{}, err
	}
	return secretFiles{path: path, live: err == nil, tombstones: tombstones}, nil
}
