package ledger_test

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

var errCrash = errors.New("crashed")

// memory is a stand-in store that keeps every version, and can lag and crash.
type memory struct {
	store.Store // what is not defined below is not called

	mu       sync.Mutex
	location string
	versions map[string][][]byte
	// stale is how many more reads answer with the version before the current one.
	stale int
	// fuse is how many more steps go by before a crash, if it is positive. The
	// moments before and after each write are steps. Negative means crashed.
	fuse int
	// fault is the answer to every read, and refusal to every write.
	fault, refusal error
	gets           int
	puts           int
}

func newMemory() *memory { return &memory{location: "here", versions: map[string][][]byte{}} }

func (m *memory) Location(context.Context) (string, error) { return m.location, nil }

func (m *memory) secret(name string, n int) (store.Secret, error) {
	if n < 1 || m.versions[name][n-1] == nil {
		return store.Secret{}, fmt.Errorf("%q: %w", name, store.ErrNotFound)
	}
	return store.Secret{Value: m.versions[name][n-1], Version: store.Version(fmt.Sprint(n)), ARN: "arn:" + name}, nil
}

func (m *memory) Get(_ context.Context, name string) (store.Secret, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.gets++
	if m.fault != nil {
		return store.Secret{}, m.fault
	}
	n := len(m.versions[name])
	if m.stale > 0 {
		m.stale--
		n--
	}
	return m.secret(name, n)
}

func (m *memory) Probe(ctx context.Context, name string) error {
	_, err := m.Get(ctx, name)
	return err
}

func (m *memory) crashed() bool {
	if m.fuse > 0 {
		if m.fuse--; m.fuse == 0 {
			m.fuse = -1
		}
	}
	return m.fuse < 0
}

func (m *memory) Put(_ context.Context, name string, w store.Write) (store.Secret, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.crashed() {
		return store.Secret{}, errCrash
	}
	if m.refusal != nil {
		return store.Secret{}, m.refusal
	}
	if current, _ := m.secret(name, len(m.versions[name])); current.Version != w.Base {
		return store.Secret{}, store.ErrConflict
	}
	m.puts++
	m.set(name, w.Value)
	if m.crashed() {
		return store.Secret{}, errCrash
	}
	return m.secret(name, len(m.versions[name]))
}

// set writes as a person would. A nil value deletes the secret.
func (m *memory) set(name string, value []byte) { m.versions[name] = append(m.versions[name], value) }

func (m *memory) value(name string) []byte {
	current, _ := m.secret(name, len(m.versions[name]))
	return current.Value
}
