package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// State is how a whole cluster stands.
type State string

// The states. Servers write all but Unknown, which is a reader's own conclusion.
const (
	// Settled means that every node runs what the store holds, and that nothing is due.
	Settled State = "settled"
	// Rolling means that nodes are taking a change.
	Rolling State = "rolling"
	// Waiting means that a change is held back, as by a grace period or a window.
	Waiting State = "waiting"
	// Attention means that the cluster needs a person.
	Attention State = "attention"
	// Unknown means that the report is missing, stale, damaged or about another identity.
	Unknown State = "unknown"
)

// Subject is one of the four things that a cluster rotates, named as its resource is.
type Subject string

// The subjects.
const (
	ClusterCA   Subject = "cluster_ca"
	ServiceKeys Subject = "service_keys"
	ServerToken Subject = "server_token"
	AgentToken  Subject = "agent_token"
)

// Subjects returns all subjects, in the order in which they are shown.
func Subjects() []Subject { return []Subject{ClusterCA, ServiceKeys, ServerToken, AgentToken} }

//exhaustive:enforce
var subjectKinds = map[Subject]identity.Kind{
	ClusterCA:   identity.KindRoots,
	ServiceKeys: identity.KindServiceKeys,
	ServerToken: identity.KindServerToken,
	AgentToken:  identity.KindAgentToken,
}

// Kind returns the kind of the subject's primary record.
func (s Subject) Kind() identity.Kind { return subjectKinds[s] }

// SubjectOf returns the subject that a record belongs to, or "" if there is none.
func SubjectOf(kind identity.Kind) Subject {
	for subject, primary := range subjectKinds {
		if slices.Contains(primary.Family(), kind) {
			return subject
		}
	}
	return ""
}

// Cluster is what one server says of all nodes. It is evidence and not
// authority, and holds no secret.
type Cluster struct {
	Cluster string `json:"cluster"`
	State   State  `json:"state"`
	// Reason is one sentence. Node is the one that needs attention, in that state.
	Reason     string    `json:"reason"`
	Node       string    `json:"node,omitempty"`
	ReportedAt time.Time `json:"reported_at,omitzero"`
	ReportedBy string    `json:"reported_by,omitempty"`

	// Items lacks a subject that the distribution does not have.
	Items map[Subject]Progress `json:"items"`

	Servers Counts `json:"servers"`
	Agents  Counts `json:"agents"`
	// Laggards has the first few nodes that are behind or down, the latter first.
	Laggards []Laggard `json:"laggards"`

	// LeafExpiry and CAExpiry are the earliest that are known.
	LeafExpiry time.Time `json:"leaf_expiry,omitzero"`
	CAExpiry   time.Time `json:"ca_expiry,omitzero"`

	// SupportsIncidents is set if every server knows incident labels.
	SupportsIncidents bool `json:"supports_incidents"`

	// History has the latest rotations, the oldest first.
	History []Rotation `json:"history"`
}

// Progress is how far one subject has come.
type Progress struct {
	// Lineage, Serial, Stored and RetireBefore are those of the record that the
	// server last read. RetireBefore is 0 for a token.
	Lineage      string `json:"lineage"`
	Serial       int    `json:"serial"`
	Stored       int    `json:"stored"`
	RetireBefore int    `json:"retire_before,omitempty"`
	// RotatedAt is when Stored was stored. RotateAt is when its successor is due,
	// or zero without a schedule.
	RotatedAt time.Time `json:"rotated_at,omitzero"`
	RotateAt  time.Time `json:"rotate_at,omitzero"`

	// Generation is the lowest that any node runs, or 0 if that is not known.
	// Since is when every node was first seen to run it.
	Generation int       `json:"generation"`
	Since      time.Time `json:"since,omitzero"`
	// OldestTrusted is the lowest generation that anything in the cluster still
	// accepts, or 0 if that is not known.
	OldestTrusted int `json:"oldest_trusted"`
}

// isLive reports whether every node runs the stored generation.
func (p Progress) isLive() bool { return p.Generation >= p.Stored }

// retirementTarget is what OldestTrusted is to reach. A token has no overlap.
func (p Progress) retirementTarget() int { return cmp.Or(p.RetireBefore, p.Stored) }

// hasLanded reports whether nothing of the record is left to roll out.
func (p Progress) hasLanded() bool { return p.isLive() && p.OldestTrusted >= p.retirementTarget() }

// Counts is the number of nodes in each state. Each node is in one of the first four.
type Counts struct {
	// Current nodes are Ready and run what the store holds.
	Current int `json:"current"`
	// Behind nodes are Ready, and have yet to take a change.
	Behind int `json:"behind"`
	// Down nodes hold up a rollout because they are not Ready.
	Down int `json:"down"`
	// Ignored nodes block nothing. They are marked so, or were not Ready before the change.
	Ignored int `json:"ignored"`
	// Unbounded counts, once more, the agents whose release restarts without waiting for a wave.
	Unbounded int `json:"unbounded"`
}

// Total returns the number of nodes.
func (c Counts) Total() int { return c.Current + c.Behind + c.Down + c.Ignored }

// Laggard is a node that a rollout waits for.
type Laggard struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Rotation is one past change of generation. A time is zero until it has come.
type Rotation struct {
	Subject Subject `json:"item"`
	From    int     `json:"from"`
	To      int     `json:"to"`

	StoredAt time.Time `json:"stored_at"`
	// LiveAt is when every node was first seen to run To, or a later generation.
	LiveAt time.Time `json:"live_at,omitzero"`
	// RetiredAt is when From was first seen to be refused everywhere.
	RetiredAt time.Time `json:"retired_at,omitzero"`
}

// LiveSince returns the earliest time from which every node is known to have run
// generation or a later one. It is zero if some node does not, or may not.
func (c Cluster) LiveSince(subject Subject, generation int) time.Time {
	progress := c.Items[subject]
	if c.State == Unknown || progress.Generation < generation {
		return time.Time{}
	}
	since := progress.Since
	for _, rotation := range c.History {
		counts := rotation.Subject == subject && rotation.To >= generation && !rotation.LiveAt.IsZero()
		if counts && rotation.LiveAt.Before(since) {
			since = rotation.LiveAt
		}
	}
	return since
}
