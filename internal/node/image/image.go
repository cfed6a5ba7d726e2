// Package image finds what a machine image must not carry: any cluster's keys,
// tokens, node passwords and datastores.
package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
)

// Finding is one leftover. It quotes none of the content.
type Finding struct {
	// Path is absolute in the image.
	Path string `json:"path"`
	What string `json:"what"`
}

// Options adjust a check.
type Options struct {
	// DataDir is a data directory beyond those that are found.
	DataDir string
	// Service names a service to look at even if it cannot be seen to run a distribution.
	Service string
	// Allow has paths, or patterns as in path.Match, to pass over with all below them.
	Allow []string
}

// Validate fails for the first malformed entry of Allow.
func (o Options) Validate() error {
	for _, pattern := range o.Allow {
		if _, err := path.Match(pattern, ""); err != nil || !path.IsAbs(pattern) {
			return fmt.Errorf("%q is not an absolute path or a pattern such as /opt/*/testdata", pattern)
		}
	}
	return nil
}

// virtual has the directories that are no part of an image.
var virtual = []string{"/dev", "/proc", "/run", "/sys"}

// Check walks the whole disk, following no link, and returns the leftovers in
// the order of their paths. What it cannot read is a finding too.
func Check(ctx context.Context, disk distro.Disk, options Options, distributions ...Signs) ([]Finding, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	if root, err := disk.Stat("/"); err != nil || !root.IsDir() {
		return nil, errors.New("the root is not a directory that can be read; mount the image there first")
	}
	c := checker{disk: disk, signs: commonSigns(), allow: slices.Concat(virtual, options.Allow), found: map[string]string{}}
	if options.DataDir != "" {
		c.signs.DataDirs = []string{options.DataDir}
	}
	for _, signs := range distributions {
		c.signs.add(signs)
	}
	// Related distributions have the same markers, and each costs a call in every directory.
	slices.Sort(c.signs.DataDirMarkers)
	c.signs.DataDirMarkers = slices.Compact(c.signs.DataDirMarkers)
	for _, finding := range c.signs.Findings {
		c.note(finding.Path, finding.What)
	}
	err := fs.WalkDir(disk.FS, ".", func(name string, entry fs.DirEntry, err error) error {
		done := c.visit(path.Join("/", name), entry, err)
		if done && entry.IsDir() {
			return fs.SkipDir
		}
		return ctx.Err()
	})
	findings := make([]Finding, 0, len(c.found))
	for _, name := range slices.Sorted(maps.Keys(c.found)) {
		findings = append(findings, Finding{Path: name, What: c.found[name]})
	}
	return findings, err
}

type checker struct {
	disk  distro.Disk
	allow []string
	// signs gains data directories as the walk comes upon moved and copied ones.
	signs Signs
	// found says what each path holds.
	found map[string]string
}

func (c *checker) allowed(name string) bool {
	return slices.ContainsFunc(c.allow, func(pattern string) bool {
		matches, _ := path.Match(path.Clean(pattern), name)
		return matches
	})
}

// note keeps the first finding about a path, unless it or a directory above it is allowed.
func (c *checker) note(name, what string) {
	if what == "" || c.found[name] != "" {
		return
	}
	for dir := name; dir != "/" && dir != "."; dir = path.Dir(dir) {
		if c.allowed(dir) {
			return
		}
	}
	c.found[name] = what
}

// visit reports whether there is no need to look below name.
func (c *checker) visit(name string, entry fs.DirEntry, err error) (done bool) {
	switch {
	case c.allowed(name):
		return true
	case err != nil:
		c.noteUnreadable(name, err)
		return true
	case entry.IsDir():
		return c.visitDirectory(name)
	case entry.Type().IsRegular():
		c.visitFile(name, entry)
	}
	return false
}

func (c *checker) noteUnreadable(name string, err error) {
	if errors.Is(err, fs.ErrPermission) {
		c.note(name, "not checked: permission denied, so run this as root")
	} else if !errors.Is(err, fs.ErrNotExist) {
		c.note(name, "not checked: "+err.Error())
	}
}

func (c *checker) visitDirectory(name string) (done bool) {
	if c.isDatastore(name) {
		c.note(name, "datastore")
		return true
	}
	holds := func(marker string) bool { return c.disk.Exists(path.Join(name, marker)) }
	if slices.ContainsFunc(c.signs.DataDirMarkers, holds) {
		c.signs.DataDirs = append(c.signs.DataDirs, name)
	}
	return false
}

func (c *checker) isDatastore(name string) bool {
	for _, datastore := range c.signs.Datastores {
		dataDir, found := strings.CutSuffix(name, "/"+datastore)
		if found && slices.Contains(c.signs.DataDirs, dataDir) {
			return true
		}
	}
	// Any etcd's data, whoever runs it.
	return path.Base(name) == "member" && (c.disk.Exists(name+"/wal") || c.disk.Exists(name+"/snap/db"))
}

func (c *checker) visitFile(name string, entry fs.DirEntry) {
	if slices.Contains(c.signs.Placeholders, name) {
		if info, err := entry.Info(); err == nil && info.Size() == 0 {
			return
		}
	}
	what := match(c.signs.Paths, name)
	inCluster := matchesAny(c.signs.Places, name)
	for _, dir := range c.signs.DataDirs {
		below, found := strings.CutPrefix(name, strings.TrimSuffix(dir, "/")+"/")
		if found && !matchesAny(c.signs.Programs, below) {
			inCluster = true
			what = cmp.Or(what, match(c.signs.DataPaths, below))
		}
	}
	if what == "" && (inCluster || buildPlaces.MatchString(name)) {
		what = c.byContent(name, entry, inCluster)
	}
	c.note(name, what)
}

// byContent says what a file holds, or returns "". inCluster is set in a cluster's own directories.
func (c *checker) byContent(name string, entry fs.DirEntry, inCluster bool) string {
	if info, err := entry.Info(); err == nil && info.Size() > distro.MaxFileSize {
		return ""
	}
	text, err := c.disk.Read(name)
	if err != nil {
		c.noteUnreadable(name, err)
		return ""
	}
	if what := match(c.signs.Unmistakable, text); what != "" || !inCluster {
		return what
	}
	return match(c.signs.Content, text)
}
