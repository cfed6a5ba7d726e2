package recording

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A Store is a directory store with secrets that the released provider wrote.
// It has one cluster for each distribution, named after it.
type Store struct {
	Dir string

	t testing.TB
}

// NewStore returns a store in which everything is at generation 1.
func NewStore(t testing.TB) Store {
	t.Helper()
	s := Store{Dir: t.TempDir(), t: t}
	for name, text := range Load(t, "store-created", nil) {
		s.Write(name, text)
	}
	return s
}

// Rotate moves the secrets whose names start with prefix, such as "k3s/server-token", to generation 2.
func (s Store) Rotate(prefix string) {
	s.t.Helper()
	for name, text := range Load(s.t, "store-rotated", nil) {
		if strings.HasPrefix(name, prefix) {
			s.Write(name, text)
		}
	}
}

// Path returns the file of a secret such as "k3s/ca.json".
func (s Store) Path(name string) string { return filepath.Join(s.Dir, "k3spki", name) }

// Write sets a secret to a part of a snapshot, less the newline that ends every part.
func (s Store) Write(name, text string) {
	s.t.Helper()
	must(s.t, os.MkdirAll(filepath.Dir(s.Path(name)), 0o700))
	must(s.t, os.WriteFile(s.Path(name), []byte(strings.TrimSuffix(text, "\n")), 0o600))
}
