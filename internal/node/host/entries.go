package host

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/k3spki/terraform-provider-k3spki/internal/atomicfile"
)

// Remove deletes a file, if it exists, and returns once that is on disk.
func (h Host) Remove(name string) error {
	resolved, err := h.resolveParent(name)
	if err != nil {
		return err
	}
	err = os.Remove(resolved)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return atomicfile.SyncDir(filepath.Dir(resolved))
}

// Rename moves a file or a directory, if it exists, and returns once that is on disk.
func (h Host) Rename(from, to string) error {
	source, sourceErr := h.resolveParent(from)
	target, targetErr := h.resolveParent(to)
	if err := cmp.Or(sourceErr, targetErr); err != nil {
		return err
	}
	err := atomicfile.Rename(source, target)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil || filepath.Dir(source) == filepath.Dir(target) {
		return err
	}
	return atomicfile.SyncDir(filepath.Dir(source))
}

// Link gives a file a second name, unless something has that name already.
func (h Host) Link(existing, name string) error {
	source, sourceErr := h.resolveParent(existing)
	target, targetErr := h.resolveParent(name)
	if err := cmp.Or(sourceErr, targetErr); err != nil {
		return err
	}
	if err := os.Link(source, target); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// MkdirAll makes a directory and those above it.
func (h Host) MkdirAll(name string, mode fs.FileMode) error {
	resolved, err := h.Resolve(name)
	if err != nil {
		return err
	}
	return atomicfile.MkdirAll(resolved, mode)
}
