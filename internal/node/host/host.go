// Package host reads and changes the files of the machine that k3spki runs on.
package host

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Host is a machine, or a directory that stands for one. Every path that it
// takes is absolute on that machine.
type Host struct {
	distro.Disk

	root string
}

// New returns the host whose "/" is root. An empty root is this machine.
func New(root string) Host {
	if root == "" {
		root = "/"
	}
	return Host{Disk: distro.Disk{FS: tree(root)}, root: root}
}

// Path spells a path of the host for a message. To reach the file, use Resolve.
func (h Host) Path(name string) string {
	return filepath.Join(h.root, filepath.FromSlash(path.Clean("/"+name)))
}

// File is a file as it should be.
type File struct {
	Path    string
	Content pki.Secret
	Mode    fs.FileMode
	// DirMode is for the file's directory, if that has to be made. The default
	// is 0700. Directories further up get 0755.
	DirMode fs.FileMode
	// ModTime is the time of writing if zero.
	ModTime time.Time
	// Owner is whoever runs k3spki if nil.
	Owner *Owner
}

// Owner is a user and group by number.
type Owner struct{ UID, GID int }

// Place returns shared material as files below dir.
func Place(dir string, material []distro.File, modTime time.Time) []File {
	files := make([]File, len(material))
	for i, file := range material {
		files[i] = File{Path: path.Join(dir, file.Path), Content: file.Content, Mode: file.Mode, ModTime: modTime}
	}
	return files
}

// Changed returns those of files that are not yet as they should be. A
// modification time alone makes no difference.
func (h Host) Changed(files []File) ([]File, error) {
	var changed []File
	for _, file := range files {
		text, err := h.Read(file.Path)
		if errors.Is(err, fs.ErrNotExist) {
			changed = append(changed, file)
			continue
		}
		if err != nil {
			return nil, explain(err)
		}
		info, err := h.Stat(file.Path)
		if err != nil {
			return nil, explain(err)
		}
		if text != file.Content.Reveal() || info.Mode().Perm() != file.Mode || file.Owner != nil && *file.Owner != ownerOf(info) {
			changed = append(changed, file)
		}
	}
	return changed, nil
}
