package dir

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Get implements store.Store.
func (s *Store) Get(_ context.Context, name string) (secret store.Secret, err error) {
	err = s.withPath("reading", name, func(path string) error {
		secret, err = readSecret(path)
		return err
	})
	return secret, err
}

// Probe implements store.Store.
func (s *Store) Probe(ctx context.Context, name string) error {
	_, err := s.Get(ctx, name)
	return err
}

// Describe implements store.Store. It has to read the file, whose digest is the version.
func (s *Store) Describe(ctx context.Context, name string) (store.Description, error) {
	secret, err := s.Get(ctx, name)
	return store.Description{Version: secret.Version, ARN: secret.ARN}, err
}

// List implements store.Store.
func (s *Store) List(_ context.Context, dir string) ([]string, error) {
	folder, err := store.Folder(dir)
	if err != nil {
		return nil, fmt.Errorf("listing secrets: %w", err)
	}
	var names []string
	err = fs.WalkDir(os.DirFS(s.root), path.Clean(folder), func(file string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		if name, ok := secretName(file); ok && !entry.IsDir() {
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

// secretName returns the name of the live or scheduled secret that a file holds.
func secretName(file string) (name string, ok bool) {
	if t, ok := parseTombstone(file); ok && !t.expired() {
		file = t.original
	}
	name, ok = strings.CutSuffix(file, extension)
	return name, ok && store.CheckName(name) == nil
}

// readSecret returns ErrNotFound for an absent secret, and ErrScheduled for one
// that is scheduled for deletion.
func readSecret(path string) (store.Secret, error) {
	secret, err := readFile(path)
	if !errors.Is(err, store.ErrNotFound) {
		return secret, err
	}
	tombstones, err := findTombstones(path)
	if err != nil {
		return store.Secret{}, err
	}
	if len(tombstones) > 0 {
		date := tombstones[0].deadline.Format(time.DateOnly)
		return store.Secret{}, fmt.Errorf("%w on %s: `k3spki purge --undo` restores it", store.ErrScheduled, date)
	}
	// A Restore may have renamed the tombstone since the first read.
	return readFile(path)
}

func readFile(path string) (store.Secret, error) {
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
