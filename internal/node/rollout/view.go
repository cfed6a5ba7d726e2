package rollout

import (
	"slices"
	"time"
)

// View is all that a decision depends on.
type View struct {
	Policy

	Now    time.Time
	Name   string
	Agent  bool
	Memory Memory

	Health Health
	// Ailment says why Health is not Ready.
	Ailment string
	// Boot changes whenever the service starts.
	Boot   string
	Leaves []Leaf
	// Hazard says why a restart would do harm or no good, if it would.
	Hazard string

	// Store is nil on a node that has none, or cannot read it.
	Store *Goal
	// Files takes the place of Store where there is no shared copy in a datastore.
	Files *Files
	// Running is what a Ready server accepts and uses. Disk is what it would save.
	Running, Disk State
	// Hash is the K10 hash of the CA on disk.
	Hash string
	// Other, Trust and Follower are as in Report.
	Other, Trust string
	Follower     bool
	// Configured is what the token files hold. It is zero if there are none.
	Configured Config
	// Datastore is nil unless a server can be asked what it holds.
	Datastore *Datastore

	// Cluster is nil on an agent, and if no API server answers.
	Cluster *Cluster
	// Offer is nil on a server, and on an agent that had no reason to ask.
	Offer *Offer
}

// Policy is the operator's settings.
type Policy struct {
	// Timeout is how long a restart may take.
	Timeout time.Duration
	// Pause is the time between two servers' restarts, for balancers to notice.
	Pause time.Duration
	// Grace is the time between every node's move and the dropping of trust.
	Grace time.Duration
	// NextWindow is when the maintenance window opens, or zero while it is open.
	NextWindow time.Time
}

// patience is how long anything short of a whole restart may take.
func (p Policy) patience() time.Duration { return p.Timeout / 5 }

// Health is the state of the node's own service.
type Health int

// The states.
const (
	// Down means that nothing listens.
	Down Health = iota
	Unready
	Ready
)

// Leaf is a certificate that a restart should renew.
type Leaf struct {
	// ID is its fingerprint.
	ID, Path          string
	RenewAt, NotAfter time.Time
	// Superseded is set if its issuer no longer signs for this node.
	Superseded bool
	// Served is set if it was seen in a handshake.
	Served bool
	// Optional marks a file that newer releases leave lying about.
	Optional bool
}

// Goal is what the store asks of this node.
type Goal struct {
	Serials

	Lineage string
	// Next is the next step for the material on disk, or nil.
	Next *Step
	// Refusal says why the material cannot be taken any further.
	Refusal string
	// Foreign says why this does not look like the store's cluster.
	Foreign string
	// Obstacles says why this server cannot take part in a kind of round.
	Obstacles map[Kind]string
}

// Step is a change of CAs or service keys.
type Step struct {
	Material, Hash, Summary string
	// Gated is set if every node must have caught up first.
	Gated bool
}

// Config is what the token files hold, passwords going by their generation.
type Config struct {
	// ServerToken is Unknown for a password that the store does not have.
	ServerToken int
	// AgentToken is 0 to leave that to the operator's configuration.
	AgentToken int
	Hash       string
	// CAs and Keys ask for the files that [Files] offers.
	CAs, Keys bool
}

// Unknown stands for a generation that the store does not have.
const Unknown = -1

// Datastore is the datastore's bootstrap data.
type Datastore struct {
	State

	// Differs is set if a file that no round changes differs from the one on disk.
	Differs bool
}

// Cluster is what a server sees of the others. The lock is read first, so
// taking it proves that nobody restarted while the rest was read.
type Cluster struct {
	Lock  Lock
	Peers []Peer
	// Laggard names a Ready agent that has published neither this server's Trust nor the store's.
	// It is looked for only if [View.WatchesAgents].
	Laggard string
}

// Peer is another server.
type Peer struct {
	Name string
	// Ailment is empty if it is healthy.
	Ailment string
	// Report is nil if it has never run sync.
	Report *Report
}

// Offer is what the servers offer an agent.
type Offer struct {
	// Doubt says why they cannot be followed yet: they differ, or do not answer.
	Doubt string
	// Refused is set if a server accepts no password that this agent knows.
	Refused bool
	Config  Config
	Trust   string
}

// WatchesAgents reports whether the decision can depend on [Cluster.Laggard],
// which is costly to find in a large cluster.
func (v View) WatchesAgents(record Record) bool {
	if v.Store == nil || v.Health != Ready {
		return false
	}
	gated := v.Store.Next != nil && v.Store.Next.Gated
	if record.Round != nil {
		return gated && record.Round.Phase == Announced
	}
	return record.Settled != v.Running.Material || gated && (v.Grace == 0 || !v.Now.Before(record.SettledAt.Add(v.Grace)))
}

// NeedsOffer reports whether an agent's decision can depend on [View.Offer].
// An idle agent leaves the servers alone.
func (v View) NeedsOffer() bool {
	d := decider{View: v}
	if slices.ContainsFunc(v.Leaves, d.due) {
		return true
	}
	return v.Store != nil && (v.Store.Next != nil || v.Configured.AgentToken != v.Store.AgentToken || v.Configured.Hash != v.Hash ||
		v.Memory.Outdated != nil || v.Health != Ready)
}
