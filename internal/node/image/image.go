// Package image finds what a machine image must not carry: any cluster's keys,
// tokens, node passwords and datastores.
package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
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
func Check(ctx context.Context, disk distro.Disk, options Options) ([]Finding, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	c := checker{disk: disk, allow: slices.Concat(virtual, options.Allow), found: map[string]string{}}
	if info, err := disk.Stat("/"); err != nil || !info.IsDir() {
		return nil, errors.New("the root is not a directory that can be read; mount the image there first")
	}
	if options.DataDir != "" {
		c.dataDirs = append(c.dataDirs, options.DataDir)
	}
	for _, d := range identity.Distributions() {
		c.dataDirs = append(c.dataDirs, distro.DefaultDataDir(d))
		if k3s.Runs(d) {
			c.configuration(d, true)
			c.configuration(d, false)
		}
	}
	err := fs.WalkDir(disk.FS, ".", func(name string, entry fs.DirEntry, err error) error {
		if c.visit(path.Join("/", name), entry, err) && entry.IsDir() {
			return fs.SkipDir
		}
		return ctx.Err()
	})
	findings := make([]Finding, 0, len(c.found))
	for name, what := range c.found {
		findings = append(findings, Finding{name, what})
	}
	slices.SortFunc(findings, func(a, b Finding) int { return cmp.Compare(a.Path, b.Path) })
	return findings, err
}

type checker struct {
	disk  distro.Disk
	allow []string
	// dataDirs grows as the walk comes upon moved and copied ones.
	dataDirs []string
	found    map[string]string
}

func (c *checker) allowed(name string) bool {
	return slices.ContainsFunc(c.allow, func(pattern string) bool {
		matches, _ := path.Match(path.Clean(pattern), name)
		return matches
	})
}

func (c *checker) note(name, what string) {
	for dir := name; dir != "/" && dir != "."; dir = path.Dir(dir) {
		if c.allowed(dir) {
			return
		}
	}
	if what != "" && c.found[name] == "" {
		c.found[name] = what
	}
}

// configuration looks at the settings of k3s or RKE2, wherever they are made.
func (c *checker) configuration(d identity.Distribution, server bool) {
	config, err := k3s.LoadConfig(c.disk, d, server, "")
	if err != nil {
		c.note(path.Dir(k3s.NewLayout(d, "").ConfigFile), "not checked: "+err.Error())
		return
	}
	c.dataDirs = append(c.dataDirs, config.DataDir)
	for _, flag := range secretFlags {
		for _, setting := range config.Foreign(flag.Name) {
			if setting.Value != "" {
				c.note(setting.File, flag.What+", set as "+flag.Name)
			}
		}
		for _, setting := range config.Foreign(flag.Name + "-file") {
			if info, err := c.disk.Stat(setting.Value); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
				c.note(path.Join("/", setting.Value), flag.What)
			}
		}
	}
	for _, setting := range config.Foreign("datastore-endpoint") {
		if k3s.HoldsPassword(setting.Value) {
			c.note(setting.File, "datastore password")
		}
	}
}

// visit reports whether there is no need to look below name.
func (c *checker) visit(name string, entry fs.DirEntry, err error) (done bool) {
	switch {
	case c.allowed(name), errors.Is(err, fs.ErrNotExist):
		return true
	case err != nil:
		c.unreadable(name, err)
		return true
	case entry.IsDir():
		return c.directory(name)
	case entry.Type().IsRegular():
		c.file(name, entry)
	}
	return false
}

func (c *checker) unreadable(name string, err error) {
	if errors.Is(err, fs.ErrPermission) {
		c.note(name, "not checked: permission denied, so run this as root")
	} else if !errors.Is(err, fs.ErrNotExist) {
		c.note(name, "not checked: "+err.Error())
	}
}

func (c *checker) directory(name string) (done bool) {
	if c.isDatastore(name) {
		c.note(name, "datastore")
		return true
	}
	if slices.ContainsFunc(dataDirMarkers, func(marker string) bool { return c.disk.Exists(path.Join(name, marker)) }) {
		c.dataDirs = append(c.dataDirs, name)
	}
	return false
}

func (c *checker) isDatastore(name string) bool {
	// k3s takes even an empty one as a sign that it has run.
	if dir, ok := strings.CutSuffix(name, "/server/db"); ok && slices.Contains(c.dataDirs, dir) {
		return true
	}
	return path.Base(name) == "member" && (c.disk.Exists(name+"/wal") || c.disk.Exists(name+"/snap/db"))
}

func (c *checker) file(name string, entry fs.DirEntry) {
	// An empty file stands in for the token when k0s's service is installed.
	if name == k0s.DefaultTokenFile {
		if info, err := entry.Info(); err == nil && info.Size() == 0 {
			return
		}
	}
	inData, what := false, byName(absoluteNames, name)
	for _, dir := range c.dataDirs {
		if rest, ok := strings.CutPrefix(name, strings.TrimSuffix(dir, "/")+"/"); ok && !programs.MatchString(rest) {
			inData, what = true, cmp.Or(what, byName(dataNames, rest))
		}
	}
	ours := inData || clusterPlaces.MatchString(name)
	if what == "" && (ours || leftoverPlaces.MatchString(name)) {
		if info, err := entry.Info(); err == nil && info.Size() > distro.MaxFileSize {
			return
		}
		text, err := c.disk.Read(name)
		if err != nil {
			c.unreadable(name, err)
		}
		what = byContent(text, ours)
	}
	c.note(name, what)
}
