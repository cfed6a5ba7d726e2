package dir

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gofrs/flock"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// The contract that this back end shares is tested in test/store.

const name = "prod/roots"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// seeded returns a store that holds one secret.
func seeded(t *testing.T) (*Store, store.Secret) {
	t.Helper()
	s, err := New(filepath.Join(t.TempDir(), "pki"), "k3spki")
	must(t, err)
	secret, err := s.Put(t.Context(), name, store.Write{Value: []byte(`{"n":1}`)})
	must(t, err)
	return s, secret
}

func wantFiles(t *testing.T, s *Store, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(filepath.Join(s.root, "prod"))
	must(t, err)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name())
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the directory holds %q, want %q", got, want)
	}
}

func wantRead(t *testing.T, s *Store, want error) {
	t.Helper()
	if _, err := s.Get(t.Context(), name); !errors.Is(err, want) {
		t.Fatalf("reading gave %v, want %v", err, want)
	}
}

func TestFileHoldsTheBareValue(t *testing.T) {
	s, secret := seeded(t)
	data, err := os.ReadFile(filepath.Join(s.root, "prod", "roots.json"))
	must(t, err)
	if !bytes.Equal(data, secret.Value) {
		t.Fatalf("the file holds %q", data)
	}
	must(t, os.Truncate(secret.ARN, 0))
	if got, err := s.Get(t.Context(), name); err != nil || got.Version == "" || got.Version == secret.Version {
		t.Fatalf("an emptied file gave version %q and error %v", got.Version, err)
	}
	must(t, os.Remove(secret.ARN))
	wantRead(t, s, store.ErrNotFound)
}

func TestReadingCreatesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pki")
	s, err := New(path, "k3spki")
	must(t, err)
	wantRead(t, s, store.ErrNotFound)
	_, err = s.List(t.Context(), "prod")
	must(t, err)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("after reading, stat gave %v", err)
	}
}

func TestWhatIsNoSecretIsNotAbsent(t *testing.T) {
	for says, spoil := range map[string]func(path string) error{
		"larger than": func(path string) error { return os.Truncate(path, 1<<36) },
		"not a regular file": func(path string) error {
			return errors.Join(os.Remove(path), os.Mkdir(path, 0o700))
		},
		"must name a directory": func(path string) error {
			return errors.Join(os.RemoveAll(filepath.Dir(path)), os.WriteFile(filepath.Dir(path), nil, 0o600))
		},
	} {
		s, secret := seeded(t)
		must(t, spoil(secret.ARN))
		_, getErr := s.Get(t.Context(), name)
		_, putErr := s.Put(t.Context(), name, store.Write{Value: []byte("new")})
		for _, err := range []error{getErr, putErr} {
			if err == nil || errors.Is(err, store.ErrNotFound) || !strings.Contains(err.Error(), says) {
				t.Errorf("got %v, want %q", err, says)
			}
		}
	}
}

func TestScheduledSecretGoesWhenItsDaysHavePassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := seeded(t)
		must(t, s.Delete(t.Context(), name, 7))
		time.Sleep(7*24*time.Hour - time.Minute)
		wantRead(t, s, store.ErrScheduled)
		time.Sleep(2 * time.Minute)
		wantRead(t, s, store.ErrNotFound)
		if names, err := s.List(t.Context(), "prod"); len(names) > 0 || err != nil {
			t.Fatalf("listed %q, %v", names, err)
		}
		must(t, os.WriteFile(filepath.Join(s.root, "prod", ".k3spki-tmp-1"), []byte("a killed writer's"), 0o600))
		_, err := s.Put(t.Context(), name, store.Write{Value: []byte("new")})
		must(t, err)
		wantFiles(t, s, "roots.json")
	})
}

func TestRestoreBringsBackTheLastValueDeleted(t *testing.T) {
	s, secret := seeded(t)
	must(t, s.Delete(t.Context(), name, 30))
	must(t, os.WriteFile(secret.ARN, []byte("from a backup"), 0o600))
	must(t, s.Delete(t.Context(), name, 7))
	must(t, s.Restore(t.Context(), name))
	if got, err := s.Get(t.Context(), name); err != nil || string(got.Value) != "from a backup" {
		t.Fatalf("restored %q, %v", got.Value, err)
	}
}

func TestLockStopsWritersButNotReaders(t *testing.T) {
	s, secret := seeded(t)
	lock := flock.New(filepath.Join(s.root, lockName))
	must(t, lock.Lock())
	defer lock.Close()
	wantRead(t, s, nil)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := s.Put(ctx, name, store.Write{Base: secret.Version, Value: []byte("new")}); !errors.Is(err, store.ErrUnavailable) {
		t.Fatalf("writing under another's lock gave %v", err)
	}
}

func TestFullDiskIsNamed(t *testing.T) {
	err := explain(&fs.PathError{Op: "write", Path: "x", Err: syscall.ENOSPC})
	if !errors.Is(err, syscall.ENOSPC) || !strings.Contains(err.Error(), "the disk is full") {
		t.Fatal(err)
	}
}
