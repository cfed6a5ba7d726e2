package report

import (
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Sight is what one server sees of its cluster at one moment.
type Sight struct {
	Cluster string
	// Name is that of the server that looks.
	Name string
	At   time.Time

	// Records has what the server last read from the store. It is empty if it
	// has read nothing.
	Records map[Subject]Stored
	// Secrets are taken out of any text that the report quotes.
	Secrets []pki.Secret

	// Blind is set if the server cannot see the others. Servers then has itself alone.
	Blind   bool
	Servers []Member
	Agents  AgentCensus
	// RetiredCAsLinger is set if the copy of the CAs that aggregated API servers use may have retired ones.
	RetiredCAsLinger bool

	// Troubles has what may need a person, the likeliest cause first.
	Troubles []Trouble
	// Next is what the server does next, or waits for. It is empty if it is settled.
	Next string
	// Busy is set while some node is taking a step.
	Busy bool
	// Unseen names nodes that no server can know of.
	Unseen string

	LeafExpiry, CAExpiry time.Time
}

// Stored is what a report needs of one record.
type Stored struct {
	identity.Header

	// RetireBefore is 0 for a token.
	RetireBefore int
	// Pending is set for a first generation that the cluster did not start with.
	Pending bool
}

// Holding is what one node has of one subject.
type Holding struct {
	// Seen is false if that is not known, as of a node that is down.
	Seen bool
	// Generation is 0 for material that the store does not have.
	Generation int
	// OldestTrusted is 0 if the node accepts something that the store has retired.
	OldestTrusted int
}

func (h Holding) isUnplaced() bool { return h.Seen && h.Generation == 0 }

func (h Holding) trustsRetired() bool { return h.Seen && h.Generation > 0 && h.OldestTrusted == 0 }

// TokenHolding is that of a server that accepts one generation of a token.
func TokenHolding(generation int) Holding {
	return Holding{Seen: true, Generation: generation, OldestTrusted: generation}
}

// Member is one server.
type Member struct {
	Name     string
	Holdings map[Subject]Holding
	Down     bool
	// Note says why it is down, or why it is not current whatever its holdings are.
	Note string
	// SupportsIncidents is set if its release knows incident labels.
	SupportsIncidents bool
}

// AgentCensus is all agents together.
type AgentCensus struct {
	Counts   Counts
	Laggards []Laggard
	// Holdings has, for the subjects that agents run, each holding that one of them has.
	Holdings map[Subject][]Holding
}

// Trouble is something that needs a person unless it passes by itself.
type Trouble struct {
	Node   string
	Reason string
	// Patience is how long it must last to count.
	Patience time.Duration
	// Since is when it was first seen. See [Sight.Dated].
	Since time.Time
}

// AddTrouble adds one that is less likely to be the cause than those before it.
func (s *Sight) AddTrouble(node, reason string, patience time.Duration) {
	s.Troubles = append(s.Troubles, Trouble{Node: node, Reason: reason, Patience: patience})
}

func (t Trouble) countsFrom() time.Time { return t.Since.Add(t.Patience) }

// key tells a node's outage from a lesser trouble that follows it.
func (t Trouble) key() string { return t.Node + "/" + t.Patience.String() }

// Onsets remembers when each present trouble began.
type Onsets map[string]time.Time

// Dated returns the sight with the start of each trouble, and the onsets for the next call.
func (s Sight) Dated(earlier Onsets) (Sight, Onsets) {
	onsets := Onsets{}
	troubles := make([]Trouble, len(s.Troubles))
	for i, trouble := range s.Troubles {
		trouble.Since = earlier[trouble.key()]
		if trouble.Since.IsZero() || trouble.Since.After(s.At) {
			trouble.Since = s.At
		}
		onsets[trouble.key()] = trouble.Since
		troubles[i] = trouble
	}
	s.Troubles = troubles
	return s, onsets
}

// alarm returns the first trouble that has outlasted its patience.
func (s Sight) alarm() (Trouble, bool) {
	for _, trouble := range s.Troubles {
		if !s.At.Before(trouble.countsFrom()) {
			return trouble, true
		}
	}
	return Trouble{}, false
}

// Earliest returns the earliest of the times that are not zero.
func Earliest(times ...time.Time) time.Time {
	var earliest time.Time
	for _, t := range times {
		if !t.IsZero() && (earliest.IsZero() || t.Before(earliest)) {
			earliest = t
		}
	}
	return earliest
}

// FirstExpiry returns when the first of the certificates ends, or zero if there are none.
func FirstExpiry(certificates []Certificate) time.Time {
	var first time.Time
	for _, certificate := range certificates {
		first = Earliest(first, certificate.NotAfter)
	}
	return first
}
