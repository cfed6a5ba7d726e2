package host

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/atomicfile"
)

// stagePrefix starts the name of a file that waits beside its place.
const stagePrefix = ".k3spki-"

// Write puts all of files in place, in order, or leaves the host as it was.
// Everything that needs space is done before the first file is replaced. Only
// being killed between two renames can leave some files new and some old, each
// of them whole.
func (h Host) Write(files []File) error {
	var change transaction
	err := change.run(h, files)
	if err != nil {
		for _, undo := range slices.Backward(change.undo) {
			undo()
		}
		return fmt.Errorf("%w; nothing was changed", explain(err))
	}
	for _, name := range change.backups {
		_ = os.Remove(name) // sweep gets it otherwise
	}
	return nil
}

type transaction struct {
	undo    []func()
	backups []string
}

type stagedFile struct{ target, next, backup string }

func (t *transaction) run(h Host, files []File) error {
	staged := make([]stagedFile, len(files))
	dirs := map[string]bool{}
	for i, file := range files {
		var err error
		if staged[i], err = t.stage(h, file); err != nil {
			return fmt.Errorf("writing %s: %w", h.Path(file.Path), err)
		}
		dirs[filepath.Dir(staged[i].target)] = true
	}
	for _, file := range staged {
		if err := os.Rename(file.next, file.target); err != nil {
			return err
		}
		t.undo = append(t.undo, func() {
			if file.backup == "" {
				_ = os.Remove(file.target)
			} else {
				_ = os.Rename(file.backup, file.target)
			}
		})
	}
	for dir := range dirs {
		if err := atomicfile.SyncDir(dir); err != nil {
			return err
		}
		sweep(dir)
	}
	return nil
}

func (t *transaction) stage(h Host, file File) (stagedFile, error) {
	target, err := h.resolveParent(file.Path)
	if err != nil {
		return stagedFile{}, err
	}
	dir := filepath.Dir(target)
	if err := t.makeDir(dir, cmp.Or(file.DirMode, 0o700), file.Owner); err != nil {
		return stagedFile{}, err
	}
	staged := stagedFile{target: target, next: t.scratchName(dir)}
	if err := writeNew(staged.next, file); err != nil {
		return stagedFile{}, err
	}
	if _, err := os.Lstat(target); err == nil {
		staged.backup = t.scratchName(dir)
		t.backups = append(t.backups, staged.backup)
		return staged, os.Link(target, staged.backup)
	}
	return staged, nil
}

// scratchName carries the time, as the file's own may be set to anything.
func (t *transaction) scratchName(dir string) string {
	name := filepath.Join(dir, scratchStamp(time.Now())+rand.Text()[:8])
	t.undo = append(t.undo, func() { _ = os.Remove(name) })
	return name
}

func scratchStamp(at time.Time) string { return stagePrefix + at.UTC().Format("20060102150405-") }

// sweep removes what a killed run left in dir, which may be keys.
func sweep(dir string) {
	entries, _ := os.ReadDir(dir)
	stale := scratchStamp(time.Now().Add(-time.Minute))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), stagePrefix) && entry.Name() < stale {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

func (t *transaction) makeDir(dir string, mode fs.FileMode, owner *Owner) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := t.makeDir(filepath.Dir(dir), 0o755, nil); err != nil {
		return err
	}
	switch err := os.Mkdir(dir, mode); {
	case errors.Is(err, fs.ErrExist):
		return nil // another run came first
	case err != nil:
		return err
	}
	t.undo = append(t.undo, func() { _ = os.Remove(dir) })
	if owner != nil {
		if err := os.Chown(dir, owner.UID, owner.GID); err != nil {
			return err
		}
	}
	return errors.Join(os.Chmod(dir, mode), atomicfile.SyncDir(filepath.Dir(dir)))
}

func writeNew(name string, file File) error {
	out, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = out.WriteString(file.Content.Reveal())
	if err == nil && file.Owner != nil {
		err = out.Chown(file.Owner.UID, file.Owner.GID)
	}
	// Chtimes leaves a zero time as it is.
	return cmp.Or(err, out.Chmod(file.Mode), os.Chtimes(name, file.ModTime, file.ModTime), out.Sync(), out.Close())
}

// explain adds the way out to an error of the file system.
func explain(err error) error {
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.EFBIG):
		return fmt.Errorf("%w; the disk or a quota is full, so free some space and run this again", err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w; run this as root, or give --root a directory of your own", err)
	case errors.Is(err, syscall.EROFS):
		return fmt.Errorf("%w; mount it writable, or choose another place with --data-dir", err)
	case errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("%w; a file is in the way of a directory, so move it", err)
	}
	return err
}

// Update writes those of files that are not yet as they should be.
func (h Host) Update(files ...File) error {
	changed, err := h.Changed(files)
	if err != nil {
		return err
	}
	return h.Write(changed)
}
