// Package journal keeps what sync must know after it has been killed, and what
// install needs to start a server in the middle of a rotation.
package journal

import (
	"encoding/json"
	"fmt"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Path is where the journal is kept, and LockPath what a step locks.
const (
	Path     = "/var/lib/k3spki/sync.json"
	LockPath = "/var/lib/k3spki/sync.lock"
)

// Journal is one node's. The zero Journal is that of a node on which sync has never run.
type Journal struct {
	Memory rollout.Memory `json:"memory,omitzero"`
	// Spares has the text of each generation in Memory.Passwords, so that the
	// server starts even if the store is away.
	Spares map[int]string `json:"spares,omitempty"`
	// Peers has the URLs of the other API servers.
	Peers []string `json:"peers,omitempty"`
	// Flags has the settings of the last `sync --watch`, for status to judge by.
	Flags map[string]string `json:"flags,omitempty"`
}

// Load reads the host's journal, if it has one.
func Load(h host.Host) (Journal, error) {
	text, err := h.ReadIfPresent(Path)
	if err != nil || text == "" {
		return Journal{}, err
	}
	var loaded Journal
	// The decoder's message can quote a password.
	if json.Unmarshal([]byte(text), &loaded) != nil {
		return Journal{}, fmt.Errorf("%s is damaged; delete it, and sync starts again from what it sees", h.Path(Path))
	}
	return loaded, nil
}

// Remember sets the memory, and keeps just the passwords that it names. token may be nil.
func (j *Journal) Remember(memory rollout.Memory, token *identity.Token) {
	spares := map[int]string{}
	for _, generation := range memory.Passwords {
		if password := j.Password(generation, token); !password.IsZero() {
			spares[generation] = password.Reveal()
		}
	}
	j.Memory, j.Spares = memory, spares
}

// Password returns a generation of the server token, or nothing. token may be nil.
func (j Journal) Password(generation int, token *identity.Token) pki.Secret {
	if token != nil {
		if password, err := token.At(generation); err == nil {
			return password
		}
	}
	return pki.NewSecret(j.Spares[generation])
}

// GenerationOf is the inverse of Password. It gives 0 for an unknown one.
func (j Journal) GenerationOf(password pki.Secret, token *identity.Token) int {
	for generation, text := range j.Spares {
		if password.Equal(pki.NewSecret(text)) {
			return generation
		}
	}
	if token == nil {
		return 0
	}
	return token.GenerationOf(password)
}

// File returns the journal as it is kept.
func (j Journal) File() (host.File, error) {
	data, err := json.MarshalIndent(j, "", "  ")
	return host.File{Path: Path, Content: pki.NewSecret(string(data) + "\n"), Mode: 0o600, DirMode: 0o755}, err
}

// Update changes the host's journal, and writes it only if that made a difference.
func Update(h host.Host, change func(*Journal)) error {
	j, err := Load(h)
	if err != nil {
		return err
	}
	change(&j)
	file, err := j.File()
	if err != nil {
		return err
	}
	return h.Update(file)
}
