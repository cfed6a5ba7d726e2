// Package dir keeps secrets in a directory, one file each at
// PATH/PREFIX/NAME.json.
//
// A file holds the bare value and its version is a digest of that, so a file
// may be read, edited, copied or removed with ordinary tools. Writers take one
// lock for the whole store. Readers take none and create nothing.
package dir

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/k3spki/terraform-provider-k3spki/internal/atomicfile"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

const (
	extension = ".json"
	lockName  = ".lock"
	lockWait  = 2 * time.Minute
	lockPoll  = 5 * time.Millisecond
)

// Store is a store.Store in a directory.
type Store struct{ root string }

var _ store.Store = (*Store)(nil)

// New returns the store at path/prefix, which the first write creates.
func New(path, prefix string) (*Store, error) {
	if path == "" {
		return nil, errors.New("the directory store needs a path, as in file:/srv/pki")
	}
	if err := store.CheckName(prefix); err != nil {
		return nil, fmt.Errorf("name prefix: %w", err)
	}
	root, err := filepath.Abs(filepath.Join(path, filepath.FromSlash(prefix)))
	if err != nil {
		return nil, fmt.Errorf("locating the directory store: %w", err)
	}
	return &Store{root: root}, nil
}

// Location implements store.Store.
func (s *Store) Location(context.Context) (string, error) {
	return "file:" + s.root, nil
}

// Get implements store.Store.
func (s *Store) Get(_ context.Context, name string) (secret store.Secret, err error) {
	err = s.withPath("reading", name, func(path string) error {
		secret, err = current(path)
		return err
	})
	return secret, err
}

// Probe implements store.Store.
func (s *Store) Probe(ctx context.Context, name string) error {
	_, err := s.Get(ctx, name)
	return err
}

// Put implements store.Store. A directory keeps no history, so it cannot see a
// rollback and never consults w.Supersedes.
func (s *Store) Put(ctx context.Context, name string, w store.Write) (store.Secret, error) {
	var written store.Secret
	err := s.withPath("writing", name, func(path string) error {
		if err := store.CheckValue(w.Value); err != nil {
			return err
		}
		if err := atomicfile.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		return s.locked(ctx, path, func() error {
			found, err := current(path)
			switch {
			case err != nil && !errors.Is(err, store.ErrNotFound):
				return err
			case bytes.Equal(found.Value, w.Value):
			case found.Version != w.Base:
				return store.ErrConflict
			default:
				if err := atomicfile.Write(path, w.Value, 0o600); err != nil {
					return err
				}
			}
			written = secretAt(path, w.Value)
			return nil
		})
	})
	return written, err
}

// Configure implements store.Store. Files have no settings, so it only checks
// that the secret is there.
func (s *Store) Configure(_ context.Context, name string, _ store.Settings) error {
	return s.withPath("configuring", name, func(path string) error {
		_, err := current(path)
		return err
	})
}

// List implements store.Store.
func (s *Store) List(_ context.Context, dir string) ([]string, error) {
	if err := store.CheckName(dir); err != nil {
		return nil, fmt.Errorf("listing secrets: %w", err)
	}
	var names []string
	err := fs.WalkDir(os.DirFS(s.root), dir, func(file string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil || entry.IsDir():
			return err
		}
		if t, ok := parseTombstone(file); ok && !t.expired() {
			file = t.original
		}
		if name, ok := strings.CutSuffix(file, extension); ok && store.CheckName(name) == nil {
			names = append(names, name)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listing secrets in %s: %w", filepath.Join(s.root, dir), explain(err))
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// withPath runs do on the file of a secret, and gives its error a context.
func (s *Store) withPath(doing, name string, do func(path string) error) error {
	if err := store.CheckName(name); err != nil {
		return fmt.Errorf("%s a secret: %w", doing, err)
	}
	path := filepath.Join(s.root, filepath.FromSlash(name)+extension)
	if err := do(path); err != nil {
		return fmt.Errorf("%s %s: %w", doing, path, explain(err))
	}
	return nil
}

// locked runs do, which changes path, as the store's only writer.
func (s *Store) locked(ctx context.Context, path string, do func() error) error {
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	// NFS grants an exclusive lock only on a file that is open for writing.
	lock := flock.New(filepath.Join(s.root, lockName), flock.SetFlag(os.O_CREATE|os.O_RDWR))
	if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
		if ctx.Err() != nil {
			return fmt.Errorf("%w: waiting for another process to unlock %s: %w", store.ErrUnavailable, lock.Path(), err)
		}
		return err
	}
	defer lock.Close()
	sweep(filepath.Dir(path))
	return do()
}

// current reads a secret, and tells an absent one from a scheduled one.
func current(path string) (store.Secret, error) {
	secret, err := read(path)
	if !errors.Is(err, store.ErrNotFound) {
		return secret, err
	}
	graves, err := tombstones(path)
	if err != nil {
		return store.Secret{}, err
	}
	if len(graves) > 0 {
		return store.Secret{}, fmt.Errorf("%w on %s: `k3spki purge --undo` restores it", store.ErrScheduled, graves[0].deadline.Format(time.DateOnly))
	}
	// A Restore may have come between the two looks.
	return read(path)
}

func read(path string) (store.Secret, error) {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		// Opening a pipe would block.
		return store.Secret{}, errors.New("it is not a regular file: move it out of the way")
	}
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return store.Secret{}, store.ErrNotFound
	}
	if err != nil {
		return store.Secret{}, err
	}
	defer f.Close()
	value, err := io.ReadAll(io.LimitReader(f, store.MaxSize+1))
	if err != nil {
		return store.Secret{}, err
	}
	if len(value) > store.MaxSize {
		return store.Secret{}, fmt.Errorf("the file is larger than the %d bytes that a secret holds: move it out of the way", store.MaxSize)
	}
	return secretAt(path, value), nil
}

func secretAt(path string, value []byte) store.Secret {
	sum := sha256.Sum256(value)
	return store.Secret{Value: value, Version: store.Version(hex.EncodeToString(sum[:])), ARN: path}
}

// explain adds the way out to an error of the file system.
func explain(err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w: %w; run as the user who owns the store", store.ErrDenied, err)
	case errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%w: %w; mount the store for writing", store.ErrDenied, err)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("%w; the disk is full and nothing stored was lost: free some space and try again", err)
	case errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("%w; the store's path must name a directory", err)
	}
	return err
}
