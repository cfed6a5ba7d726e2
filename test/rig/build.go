package rig

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

// A Program is a main package of this repository.
type Program struct {
	Name string // the binary's file name, also in K3SPKI_TEST_BIN
	Dir  string // the package's directory, from the top of the repository
}

// The programs that tests run.
var (
	Provider   = Program{"terraform-provider-k3spki", "."}
	K3spki     = Program{"k3spki", "cmd/k3spki"}
	StandinK3s = Program{"standin-k3s", "test/standin/k3s"}
	StandinK0s = Program{"standin-k0s", "test/standin/k0s"}
	StandinPod = Program{"standin-pod", "test/standin/pod"}
)

var builds sync.Map // Program → func() (string, error)

// Build returns the path of a program's binary. If the directory named by
// K3SPKI_TEST_BIN holds one, that is taken as it is. Otherwise it is built,
// once per test binary, into a directory that outlives the test, so that the
// go command links again only after a change.
func Build(t testing.TB, p Program) string {
	t.Helper()
	once, _ := builds.LoadOrStore(p, sync.OnceValues(p.build))
	path, err := once.(func() (string, error))()
	if err != nil {
		t.Fatalf("building %s: %v", p.Name, err)
	}
	return path
}

func (p Program) build() (string, error) {
	if dir := os.Getenv("K3SPKI_TEST_BIN"); dir != "" {
		if path, err := exec.LookPath(filepath.Join(dir, p.Name)); err == nil {
			return path, nil
		}
	}
	root, err := repository()
	if err != nil {
		return "", err
	}
	checkout := sha256.Sum256([]byte(root))
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("k3spki-test-bin-%d-%x", os.Getuid(), checkout[:6]))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	path := filepath.Join(dir, p.Name)
	lock, err := os.Create(filepath.Join(dir, "."+p.Name+".lock"))
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, ".")
	cmd.Dir = filepath.Join(root, p.Dir)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return path, nil
}

// Repository returns the top directory of the repository.
func Repository(t testing.TB) string {
	t.Helper()
	root, err := repository()
	if err != nil {
		t.Fatal(err)
	}
	return root
}

// startDir is read before any test can change directory.
var startDir, _ = os.Getwd()

func repository() (string, error) {
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "test", "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the test does not run inside the repository")
}
