// Package dir keeps secrets in a directory, one file each at
// PATH/PREFIX/NAME.json.
//
// A file holds only the value, and its version is a digest of that, so a file
// may be read, edited, copied or removed with ordinary tools. Writers take one
// lock for the whole store. Readers take no lock and create nothing.
package dir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

const extension = ".json"

// Store is a store.Store in a directory.
type Store struct{ root string }

var _ store.Store = (*Store)(nil)

// New returns the store at path/prefix. The first write creates that directory.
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
	return Scheme + ":" + s.root, nil
}

// withPath calls do with the path of a secret's file. It adds the activity,
// the path and advice to any error.
func (s *Store) withPath(activity, name string, do func(path string) error) error {
	if err := store.CheckName(name); err != nil {
		return fmt.Errorf("%s a secret: %w", activity, err)
	}
	path := filepath.Join(s.root, filepath.FromSlash(name)+extension)
	if err := do(path); err != nil {
		return fmt.Errorf("%s %s: %w", activity, path, explain(err))
	}
	return nil
}

// explain adds advice to a file system error.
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
