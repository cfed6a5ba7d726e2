package provider

import (
	"sync"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// memory carries between the calls of one run what the protocol does not. Plan
// and apply are separate processes, so it only ever adds a refusal, a warning
// or a known value, and never decides what is written.
type memory struct {
	mu sync.Mutex
	// inState has the newest record that any object in state stands for.
	inState map[recordKey]identity.Mark
	// refreshed has what a refresh read, until the plan that follows takes it.
	refreshed map[recordKey]identity.Primary
	// passwords has each token_wo that was planned.
	passwords map[recordKey]pki.Secret
}

type recordKey struct {
	kind    identity.Kind
	cluster string
}

func (m *memory) noteState(key recordKey, mark identity.Mark) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.inState == nil {
		m.inState = map[recordKey]identity.Mark{}
	}
	if mark.Serial > m.inState[key].Serial {
		m.inState[key] = mark
	}
}

func (m *memory) state(key recordKey) (identity.Mark, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	mark, ok := m.inState[key]
	return mark, ok
}

func (m *memory) noteRefresh(key recordKey, record identity.Primary) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.refreshed == nil {
		m.refreshed = map[recordKey]identity.Primary{}
	}
	m.refreshed[key] = record
}

// takeRefresh returns nil if there was no refresh.
func (m *memory) takeRefresh(key recordKey) identity.Primary {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer delete(m.refreshed, key)
	return m.refreshed[key]
}

// notePassword refuses a token_wo that the cluster's other token was just
// planned with. In a first apply the store has neither to compare.
func (m *memory) notePassword(request identity.TokenRequest) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.passwords == nil {
		m.passwords = map[recordKey]pki.Secret{}
	}
	m.passwords[recordKey{request.Kind, request.Cluster}] = request.Password
	if !request.Password.IsZero() && request.Password.Equal(m.passwords[recordKey{request.Counterpart(), request.Cluster}]) {
		return request.RefuseShared()
	}
	return nil
}
