package identity

import (
	"crypto/rand"
	"fmt"
	"strings"
	"time"
)

// Mark places a record in its history.
type Mark struct {
	// Lineage is random, and shared by everything that descends from one first generation.
	Lineage string `json:"lineage"`
	// Serial rises with every change, whether or not the generation does.
	Serial int `json:"serial,string"`
}

// Header holds the fields that every record has.
type Header struct {
	Mark
	Incidents
	Dates
	Schedule

	Kind       Kind      `json:"kind"`
	Cluster    string    `json:"cluster"`
	Generation int       `json:"generation,string"`
	Owner      string    `json:"owner,omitempty"`
	UpdatedAt  time.Time `json:"updated_at"`
	Change     Change    `json:"change"`
}

// Head returns h. Every Record embeds a Header, and so has this method.
func (h Header) Head() Header { return h }

// Record is the content of one secret.
type Record interface {
	Head() Header
	// wire returns what is stored, as a value for encoding/json.
	wire() any
	// verify checks that the parts belong together. It ignores validity dates.
	verify() error
}

// Primary is a record that a resource owns, as opposed to a derived one.
type Primary interface {
	Record
	// Describe says what the change that led to this record does to a cluster.
	// It uses nothing random, so a plan and its apply agree.
	Describe() (summary string, impact Impact)
	// Family returns the record and then those derived from it.
	Family() []Record
	// withHeader returns a copy under another header.
	withHeader(h Header) Primary
}

// Step is the kind of change that led to a record.
type Step string

// The steps.
const (
	StepCreated  Step = "created"
	StepImported Step = "imported"
	StepRotated  Step = "rotated"
	StepNewRoots Step = "new-roots"
	StepRetired  Step = "retired"
	// StepAnnounced gives imported service keys a next key. Running servers add
	// nothing within a generation, so they learn of it only at the rotation.
	StepAnnounced Step = "announced"
)

// Change is what a reviewer needs to know about the step that led to a record.
type Change struct {
	Step Step `json:"step"`
	// Retires is set when the step raised retire_before, or gave up passwords.
	Retires bool `json:"retires,omitempty"`
	// NewHash is set when the step changed the K10 hash.
	NewHash bool `json:"new_hash,omitempty"`
	// TwoRounds is set when servers must learn to trust the new signer first.
	TwoRounds bool `json:"two_rounds,omitempty"`
	// Outage is set when nodes with the old CAs cannot verify the new ones.
	Outage bool `json:"outage,omitempty"`
	// Due is the setting that asked for a rotation, if a schedule did.
	Due string `json:"due,omitempty"`
}

// Impact is the worst that a change does to a running cluster.
type Impact string

// The impacts, mildest first.
const (
	ImpactNone           Impact = "none"
	ImpactRollingRestart Impact = "rolling-restart"
	ImpactTokensChange   Impact = "tokens-change"
	ImpactDropsTrust     Impact = "drops-trust"
	ImpactOutage         Impact = "outage"
)

func (c Change) impact() Impact {
	switch {
	case c.Outage:
		return ImpactOutage
	case c.Retires:
		return ImpactDropsTrust
	case c.NewHash:
		return ImpactTokensChange
	case c.Step == StepCreated || c.Step == StepImported || c.Step == StepAnnounced:
		return ImpactNone
	}
	return ImpactRollingRestart
}

// summary is the sentence that Describe returns.
func (h Header) summary(what string) string {
	if h.IsIncident() {
		return fmt.Sprintf("Generation %d, for incident %q: %s.", h.Generation, h.Incident, what)
	}
	if h.Change.Due != "" {
		return fmt.Sprintf("Generation %d, due by %s: %s.", h.Generation, h.Change.Due, what)
	}
	return fmt.Sprintf("Generation %d: %s.", h.Generation, what)
}

// firstHeader starts a new lineage at generation 1.
func firstHeader(t Target, step Step, now time.Time) Header {
	empty := Header{
		Mark:     Mark{Lineage: randomText()},
		Kind:     t.Kind,
		Cluster:  t.Cluster,
		Owner:    t.Owner,
		Schedule: t.Schedule,
	}
	return empty.nextGeneration(Change{Step: step}, now)
}

// nextGeneration returns the header of a rotation.
func (h Header) nextGeneration(change Change, now time.Time) Header {
	h.Generation++
	h = h.nextSerial(change, now)
	h.Made = h.UpdatedAt
	if h.Kind == KindRoots && change.Step != StepRotated {
		h.RootsMade = h.UpdatedAt
	}
	return h
}

// nextSerial returns the header of a change within one generation.
func (h Header) nextSerial(change Change, now time.Time) Header {
	h.Dates = h.keptDates()
	h.Serial++
	h.Change = change
	h.UpdatedAt = now.UTC().Truncate(time.Second)
	return h
}

// randomText returns 26 lower-case letters and digits, which hold 130 random bits.
func randomText() string { return strings.ToLower(rand.Text()) }
