package dir

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/k3spki/terraform-provider-k3spki/internal/atomicfile"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

const (
	lockName         = ".lock"
	lockTimeout      = 2 * time.Minute
	lockPollInterval = 5 * time.Millisecond
)

// Put implements store.Store. A directory keeps no history, so it cannot detect
// a rollback and never calls w.Supersedes.
func (s *Store) Put(ctx context.Context, name string, w store.Write) (store.Secret, error) {
	var written store.Secret
	err := s.withPath("writing", name, func(path string) error {
		if err := store.CheckValue(w.Value); err != nil {
			return err
		}
		if err := atomicfile.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := s.withLock(ctx, path, func() error { return writeIfUnchanged(path, w) }); err != nil {
			return err
		}
		written = secretAt(path, w.Value)
		return nil
	})
	return written, err
}

// writeIfUnchanged does the conditional write. The caller holds the lock.
func writeIfUnchanged(path string, w store.Write) error {
	current, err := readSecret(path)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if bytes.Equal(current.Value, w.Value) {
		return nil
	}
	if current.Version != w.Base {
		return store.ErrConflict
	}
	return atomicfile.Write(path, w.Value, 0o600)
}

// Configure implements store.Store. Files have no settings, so it only checks
// that the secret exists.
func (s *Store) Configure(_ context.Context, name string, _ store.Settings) error {
	return s.withPath("configuring", name, func(path string) error {
		_, err := readSecret(path)
		return err
	})
}

// withLock calls do, which changes path, while it holds the store's lock.
func (s *Store) withLock(ctx context.Context, path string, do func() error) error {
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	// NFS grants an exclusive lock only on a file that is open for writing.
	lock := flock.New(filepath.Join(s.root, lockName), flock.SetFlag(os.O_CREATE|os.O_RDWR))
	if _, err := lock.TryLockContext(ctx, lockPollInterval); err != nil {
		if ctx.Err() != nil {
			return fmt.Errorf("%w: waiting for another process to unlock %s: %w", store.ErrUnavailable, lock.Path(), err)
		}
		return err
	}
	defer lock.Close()
	removeLeftovers(filepath.Dir(path))
	return do()
}

// removeLeftovers removes expired tombstones, and the temporary files of a
// writer that was killed. The caller holds the lock. Errors do not matter:
// readers ignore these files, and the next write tries again.
func removeLeftovers(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		t, isTombstone := parseTombstone(entry.Name())
		expired := isTombstone && t.expired()
		if expired || atomicfile.IsTemp(entry.Name()) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
