package host

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// Resolve returns the file that name leads to on the host, as a path for this
// process. Below a root, every link resolves as it would on that machine, so the
// result never lies outside. The file need not exist.
func (h Host) Resolve(name string) (string, error) { return tree(h.root).resolve(name) }

// resolveParent is Resolve for an operation on a directory's entry, which may itself be a link.
func (h Host) resolveParent(name string) (string, error) { return tree(h.root).resolveParent(name) }

// tree is the file system below a directory that stands for "/".
type tree string

var (
	_ fs.StatFS     = tree("")
	_ fs.ReadLinkFS = tree("")
)

func (t tree) resolve(name string) (string, error) {
	if t == "/" {
		return filepath.FromSlash(path.Join("/", name)), nil
	}
	root, err := filepath.Abs(string(t))
	if err != nil {
		return "", err
	}
	return securejoin.SecureJoinVFS(root, name, links{root: root})
}

func (t tree) resolveParent(name string) (string, error) {
	dir, base := path.Split(path.Join("/", name))
	resolved, err := t.resolve(dir)
	return filepath.Join(resolved, base), err
}

func (t tree) Open(name string) (fs.File, error) {
	resolved, err := t.resolve(name)
	if err != nil {
		return nil, err
	}
	return os.Open(resolved)
}

func (t tree) Stat(name string) (fs.FileInfo, error) {
	resolved, err := t.resolve(name)
	if err != nil {
		return nil, err
	}
	return os.Stat(resolved)
}

func (t tree) Lstat(name string) (fs.FileInfo, error) {
	resolved, err := t.resolveParent(name)
	if err != nil {
		return nil, err
	}
	return os.Lstat(resolved)
}

func (t tree) ReadLink(name string) (string, error) {
	resolved, err := t.resolveParent(name)
	if err != nil {
		return "", err
	}
	return os.Readlink(resolved)
}

// links also understands a link that was made from outside, and so spells out the root.
type links struct{ root string }

func (links) Lstat(name string) (fs.FileInfo, error) { return os.Lstat(name) }

func (l links) Readlink(name string) (string, error) {
	target, err := os.Readlink(name)
	if below, found := strings.CutPrefix(target, l.root+"/"); found {
		return "/" + below, err
	}
	return target, err
}
