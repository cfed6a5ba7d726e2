package provider

import (
	"sync"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/schedule"
)

// memory holds facts that one call learns and a later call of the same run needs,
// where Terraform does not pass them on. Plan and apply run in separate
// processes. So memory may add a refusal, a warning or a known value, but must
// never decide what is written, except by repeating what the plan showed.
type memory struct {
	mu sync.Mutex
	// inState has the newest record that any object in state stands for.
	inState map[recordKey]identity.Mark
	// refreshed has what a refresh read, until the plan that follows is made.
	refreshed map[recordKey]identity.Primary
	// objects has the newest object in state, and deleted those that this run has
	// deleted. Both are kept only with plan_reads_keys = false.
	objects map[recordKey]identityModel
	deleted map[recordKey]identityModel
	// passwords has each token_wo that was planned.
	passwords map[recordKey]pki.Secret
	// steps has what was planned for a replacement, from its Delete until its Create.
	steps map[recordKey]schedule.Step
}

// recordKey names one record of one cluster.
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

// newestInState reports false if no object in state stands for the record.
func (m *memory) newestInState(key recordKey) (identity.Mark, bool) {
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

// refresh returns what a refresh read, or nil if there was none.
func (m *memory) refresh(key recordKey) identity.Primary {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.refreshed[key]
}

func (m *memory) forgetRefresh(key recordKey) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.refreshed, key)
}

// noteObject prefers the later of two objects with one serial, which is the refreshed one.
func (m *memory) noteObject(key recordKey, state identityModel) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.objects == nil {
		m.objects = map[recordKey]identityModel{}
	}
	if held := m.objects[key]; held == nil || state.common().serial() >= held.common().serial() {
		m.objects[key] = state
	}
}

// object returns nil if none was noted. The caller must not change it.
func (m *memory) object(key recordKey) identityModel {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.objects[key]
}

func (m *memory) noteDeleted(key recordKey, state identityModel) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.deleted == nil {
		m.deleted = map[recordKey]identityModel{}
	}
	m.deleted[key] = state
}

// deletedObject returns nil unless this run has deleted the newest object in state.
func (m *memory) deletedObject(key recordKey) identityModel {
	m.mu.Lock()
	defer m.mu.Unlock()
	deleted := m.deleted[key]
	if deleted == nil || deleted.common().serial() < m.objects[key].common().serial() {
		return nil
	}
	return deleted
}

// notePassword remembers a token_wo, and refuses it if the cluster's other token
// was planned with the same. The ledger cannot check that in a first apply,
// because the store has neither token yet.
func (m *memory) notePassword(request identity.TokenRequest) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.passwords == nil {
		m.passwords = map[recordKey]pki.Secret{}
	}
	m.passwords[recordKey{kind: request.Kind, cluster: request.Cluster}] = request.Password
	other := m.passwords[recordKey{kind: request.Counterpart(), cluster: request.Cluster}]
	if !request.Password.IsZero() && request.Password.Equal(other) {
		return request.RefuseShared()
	}
	return nil
}

func (m *memory) noteStep(key recordKey, step schedule.Step) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.steps == nil {
		m.steps = map[recordKey]schedule.Step{}
	}
	m.steps[key] = step
}

// takeStep reports false unless this run has deleted an object to replace it.
func (m *memory) takeStep(key recordKey) (schedule.Step, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	step, ok := m.steps[key]
	delete(m.steps, key)
	return step, ok
}
