package state

import (
	"errors"
	"fmt"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Journal is what sync must know after it has been killed, and what install
// needs to start a server in the middle of a rotation. The zero Journal is that
// of a node on which sync has never run.
type Journal struct {
	Memory rollout.Memory `json:"memory"`
	// Spares has the text of each generation in Memory.Passwords, so that the
	// server starts even if the store is away.
	Spares map[int]string `json:"spares,omitempty"`
	// Peers has the URLs of the other API servers.
	Peers []string `json:"peers,omitempty"`
	// Flags has the settings of the last `sync --watch`, for status to judge by.
	Flags map[string]string `json:"flags,omitempty"`
}

// LoadJournal reads the host's journal, if it has one.
func LoadJournal(h host.Host) (Journal, error) {
	var journal Journal
	err := Read(h, JournalPath, &journal)
	if damaged, ok := errors.AsType[damagedError](err); ok {
		// The cause is left out, as it can quote a password.
		return Journal{}, fmt.Errorf("%w; delete it, and sync starts again from what it sees", damaged)
	}
	if err != nil {
		return Journal{}, err
	}
	return journal, nil
}

// Remember sets the memory, and keeps just the passwords that it names. token may be nil.
func (j *Journal) Remember(memory rollout.Memory, token *identity.Token) {
	spares := map[int]string{}
	for _, generation := range memory.Passwords {
		if password := j.Password(generation, token); !password.IsZero() {
			spares[generation] = password.Reveal()
		}
	}
	j.Memory = memory
	j.Spares = spares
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

// File returns the journal as it is to be kept on h.
func (j Journal) File(h host.Host) (host.File, error) { return Render(h, JournalPath, j, 0o600) }

// UpdateJournal changes the host's journal, and writes it only if that made a difference.
func UpdateJournal(h host.Host, change func(*Journal)) error {
	journal, err := LoadJournal(h)
	if err != nil {
		return err
	}
	change(&journal)
	file, err := journal.File(h)
	if err != nil {
		return err
	}
	return h.Update(file)
}
