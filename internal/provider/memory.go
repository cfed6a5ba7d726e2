package provider

import (
	"sync"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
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
