package etcdnode

import (
	"crypto/x509"
	"maps"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Memory is what sync must know after it has been killed.
type Memory struct {
	// GraceStart is when every member was first seen to serve a certificate from
	// the bundle whose id is GraceBundle.
	GraceBundle string    `json:"moved_to,omitempty"`
	GraceStart  time.Time `json:"moved,omitzero"`
	Attempt     Attempt   `json:"attempt,omitzero"`
	// SiblingAttempts is as Attempt, for the host's further members by their services.
	SiblingAttempts map[string]Attempt `json:"sibling_attempts,omitempty"`
}

// withAttempt returns m with the attempt of a sibling, or for "" of the host's own member.
func (m Memory) withAttempt(sibling string, attempt Attempt) Memory {
	if sibling == "" {
		m.Attempt = attempt
		return m
	}
	attempts := map[string]Attempt{}
	maps.Copy(attempts, m.SiblingAttempts)
	attempts[sibling] = attempt
	if attempt == (Attempt{}) {
		delete(attempts, sibling)
	}
	m.SiblingAttempts = attempts
	return m
}

func (m Memory) isEmpty() bool {
	noGrace := m.GraceBundle == "" && m.GraceStart.IsZero()
	noAttempts := m.Attempt == (Attempt{}) && len(m.SiblingAttempts) == 0
	return noGrace && noAttempts
}

// Attempt is a restart that has not been seen to load its bundle.
type Attempt struct {
	Bundle string    `json:"bundle"`
	At     time.Time `json:"at"`
	// Issued is set once the service manager has taken it, and Error if it refused.
	Issued bool   `json:"issued,omitempty"`
	Error  string `json:"error,omitempty"`
}

// bundleID names a bundle in Memory.
func bundleID(bundle []*x509.Certificate) string {
	ids := make([]string, len(bundle))
	for i, cert := range bundle {
		ids[i] = pki.Fingerprint(cert)[:8]
	}
	return strings.Join(ids, ",")
}

// saveMemory makes no file for a host that has nothing to remember.
func saveMemory(h host.Host, memory Memory) error {
	if memory.isEmpty() && !h.Exists(state.EtcdJournalPath) {
		return nil
	}
	file, err := state.Render(h, state.EtcdJournalPath, memory, 0o644)
	if err != nil {
		return err
	}
	return h.Update(file)
}

// loadMemory does without a damaged file: the grace period starts again, and a
// restart may be repeated.
func loadMemory(h host.Host) Memory {
	var memory Memory
	_ = state.Read(h, state.EtcdJournalPath, &memory)
	return memory
}

// ClearFailures forgets a restart that has failed, so that it is tried again.
func (Driver) ClearFailures(h host.Host) error {
	memory := loadMemory(h)
	memory.Attempt = Attempt{}
	memory.SiblingAttempts = nil
	return saveMemory(h, memory)
}
