// Package atomicfile changes files so that a reader, or a machine that lost
// power, finds the old state or the new one and never a part of either.
package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

const tempPrefix = ".k3spki-tmp-"

// Write replaces the file at path, whose directory must exist. The file gets
// exactly perm, whatever the umask, and is private until it is complete.
func Write(path string, data []byte, perm fs.FileMode) error {
	temp, err := os.CreateTemp(filepath.Dir(path), tempPrefix)
	if err != nil {
		return err
	}
	err = writeAndClose(temp, data, perm)
	if err == nil {
		err = Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}

// writeAndClose returns once data is on disk. It closes f even if it fails.
func writeAndClose(f *os.File, data []byte, perm fs.FileMode) error {
	defer f.Close()
	if _, err := f.Write(data); err != nil {
		return err
	}
	if err := f.Chmod(perm); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	return f.Close()
}

// IsTemp reports whether name is one of Write's temporary files. One is left
// behind only when the writer is killed.
func IsTemp(name string) bool {
	return strings.HasPrefix(filepath.Base(name), tempPrefix)
}

// Rename is os.Rename, and returns once the new name is on disk.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(to))
}

// MkdirAll is os.MkdirAll, and returns once the new directories are on disk.
func MkdirAll(path string, perm fs.FileMode) error {
	path = filepath.Clean(path)
	parent := filepath.Dir(path)
	_, err := os.Stat(path)
	missing := errors.Is(err, fs.ErrNotExist)
	if !missing || parent == path {
		// There is nothing to flush. os.MkdirAll reports whatever else is wrong.
		return os.MkdirAll(path, perm)
	}
	if err := MkdirAll(parent, perm); err != nil {
		return err
	}
	if err := os.MkdirAll(path, perm); err != nil {
		return err
	}
	return SyncDir(parent)
}

// SyncDir flushes a directory's entries, where the system has a way to.
func SyncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	err = dir.Sync()
	// Some network and FUSE file systems cannot sync a directory.
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) {
		return nil
	}
	return err
}
