package rig

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// ReleasedCommit is the release that today's code must stay compatible with.
const ReleasedCommit = "f2dbfc69ea779cad6fdaae88d2911ce4d15deb70"

// Released returns the path of a program as it was at [ReleasedCommit]. It is
// built from git once, into a directory that outlives the test.
func Released(t testing.TB, p Program) string {
	t.Helper()
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("k3spki-released-%d-%.12s", os.Getuid(), ReleasedCommit))
	path := filepath.Join(dir, p.Name)
	if err := p.buildReleased(path, t.TempDir()); err != nil {
		t.Fatalf("building the released %s: %v", p.Name, err)
	}
	return path
}

// buildReleased does nothing if path exists. scratch is an empty directory for the source.
func (p Program) buildReleased(path, scratch string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	lock, err := os.Create(filepath.Join(filepath.Dir(path), ".lock"))
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	if err := unpackReleased(scratch); err != nil {
		return err
	}
	// A build that is cut short must not be taken for the program.
	unfinished := filepath.Join(filepath.Dir(path), ".unfinished")
	build := exec.Command("go", "build", "-buildvcs=false", "-trimpath", "-ldflags=-s -w", "-o", unfinished, ".")
	build.Dir = filepath.Join(scratch, p.Dir)
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return os.Rename(unfinished, path)
}

func unpackReleased(dir string) error {
	root, err := repository()
	if err != nil {
		return err
	}
	var complaint bytes.Buffer
	git := exec.Command("git", "-C", root, "archive", "--format=zip", ReleasedCommit)
	git.Stderr = &complaint
	archive, err := git.Output()
	if err != nil {
		return fmt.Errorf("git cannot read commit %s (%w: %s). A shallow clone lacks it: run `git fetch --unshallow`, or give actions/checkout `fetch-depth: 0`",
			ReleasedCommit, err, bytes.TrimSpace(complaint.Bytes()))
	}
	source, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	return os.CopyFS(dir, source)
}
