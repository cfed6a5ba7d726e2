package distro

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

// MaxFileSize is the largest file, in bytes, that Disk reads.
const MaxFileSize = 1 << 20

// Disk reads a machine's files by their absolute paths on that machine.
type Disk struct{ FS fs.FS }

// relative returns an absolute path as fs.FS takes it.
func relative(name string) string {
	return cmp.Or(strings.TrimPrefix(path.Clean("/"+name), "/"), ".")
}

// Read returns a regular file's content. Its errors name the absolute path.
func (d Disk) Read(name string) (string, error) {
	text, err := d.read(name)
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	if err != nil {
		return "", fmt.Errorf("reading %s: %w", name, err)
	}
	return text, nil
}

func (d Disk) read(name string) (string, error) {
	info, err := d.Stat(name)
	switch {
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", errors.New("it is not a regular file; move it out of the way")
	}
	file, err := d.FS.Open(relative(name))
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	if len(data) > MaxFileSize {
		return "", errors.New("it is larger than 1 MiB, which no key, certificate or configuration file is")
	}
	return string(data), err
}

// ReadIfPresent is Read, but gives "" for a file that does not exist.
func (d Disk) ReadIfPresent(name string) (string, error) {
	text, err := d.Read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return text, err
}

// Stat describes a file, following links.
func (d Disk) Stat(name string) (fs.FileInfo, error) { return fs.Stat(d.FS, relative(name)) }

// Exists reports whether there is something at name.
func (d Disk) Exists(name string) bool {
	_, err := d.Stat(name)
	return err == nil
}

// IsLink reports whether name is a symbolic link.
func (d Disk) IsLink(name string) bool {
	info, err := fs.Lstat(d.FS, relative(name))
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

// Files returns the sorted paths of what dir holds, less its subdirectories. A
// directory that does not exist holds nothing.
func (d Disk) Files(dir string) ([]string, error) {
	entries, err := fs.ReadDir(d.FS, relative(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("listing %s: %w", dir, err)
	}
	var names []string
	for _, entry := range entries {
		if !entry.IsDir() {
			names = append(names, path.Join(dir, entry.Name()))
		}
	}
	return names, nil
}
