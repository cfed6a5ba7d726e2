package dir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

func TestEverythingIsPrivate(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0))
	s, _ := seeded(t)
	must(t, filepath.Walk(filepath.Dir(s.root), func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode() != 0o600 && info.Mode() != fs.ModeDir|0o700 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestPermissions(t *testing.T) {
	s, secret := seeded(t)
	scratch := filepath.Dir(t.TempDir()) // holds all of the test's directories
	setModes := func(dirs, files fs.FileMode) {
		must(t, filepath.Walk(scratch, func(path string, info fs.FileInfo, err error) error {
			if err == nil && info.IsDir() {
				return os.Chmod(path, dirs)
			}
			return errors.Join(err, os.Chmod(path, files))
		}))
	}
	// Modes do not bind root, so this thread gives that up for its file access.
	unprivileged := func(do func()) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		_ = syscall.Setfsuid(65534)
		defer func() { _ = syscall.Setfsuid(os.Geteuid()) }()
		do()
	}
	defer setModes(0o700, 0o600)

	setModes(0o555, 0o444)
	unprivileged(func() {
		wantRead(t, s, nil)
		if _, err := s.Put(t.Context(), name, store.Write{Base: secret.Version, Value: []byte("new")}); !errors.Is(err, store.ErrDenied) {
			t.Errorf("writing to a read-only store gave %v", err)
		}
	})
	must(t, os.Chmod(secret.ARN, 0))
	unprivileged(func() { wantRead(t, s, store.ErrDenied) })
}

func TestWriteThatRunsOutOfRoomLosesNothing(t *testing.T) {
	s, secret := seeded(t)
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	value := make([]byte, store.MaxSize)
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: store.MaxSize - 1, Max: limit.Max}))
	_, err := s.Put(t.Context(), name, store.Write{Base: secret.Version, Value: value})
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	if !errors.Is(err, syscall.EFBIG) {
		t.Fatalf("the write gave %v", err)
	}
	if got, err := s.Get(t.Context(), name); err != nil || got.Version != secret.Version {
		t.Fatalf("afterwards read %.20q, %v", got.Value, err)
	}
	wantFiles(t, s, "roots.json")
}
