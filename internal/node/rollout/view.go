package rollout

import (
	"slices"
	"time"
)

// View is all that a decision depends on.
type View struct {
	Policy

	Now     time.Time
	Name    string
	IsAgent bool
	Memory  Memory

	Health Health
	// UnhealthyReason says why Health is not Ready.
	UnhealthyReason string
	// StartID changes whenever the service starts.
	StartID string
	Leaves  []Leaf
	// RestartBlocker says why a restart would do harm or no good, if it would.
	RestartBlocker string

	// NeedsUpgrade says which Lease has a newer format than this program knows, if any.
	NeedsUpgrade string
	// Cluster is nil on an agent, and if no API server answers.
	Cluster *Cluster

	// At most one of these is set. With none, the node only renews.
	Rounds *Rounds
	Agent  *Agent
	Files  *Files
}

// Rounds is what a server knows whose cluster rotates in rounds.
type Rounds struct {
	// Desired is nil on a node that has no store, or cannot read it.
	Desired *Desired
	// Running is what a Ready server accepts and uses. Disk is what it would save.
	Running, Disk State
	// CAHash is the K10 hash of the CA on disk.
	CAHash string
	// OtherDigest, Trust and Follower are as in Report.
	OtherDigest, Trust string
	Follower           bool
	// Configured is what the token files hold. It is zero if there are none.
	Configured TokenFiles
	// Datastore is nil unless a server can be asked what it holds.
	Datastore *Datastore
}

// Agent is what an agent of such a cluster knows.
type Agent struct {
	// Desired is nil on a node that has no store, or cannot read it.
	Desired       *AgentDesired
	Trust, CAHash string
	Configured    TokenFiles
	// Accepted is nil if the agent had no reason to ask.
	Accepted *Accepted
}

// AgentDesired is what the store asks of an agent.
type AgentDesired struct {
	AgentToken int
	// OtherCAs is set if the store has other CAs than the agent.
	OtherCAs bool
}

// Replacement asks for files that [Files] offers.
type Replacement struct {
	Tokens, CAs, Keys bool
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

// Desired is what the store asks of this node.
type Desired struct {
	Serials

	Lineage string
	// Next is the next step for the material on disk, or nil.
	Next *Step
	// Refusal says why the material cannot be taken any further.
	Refusal string
	// OtherCluster says why this does not look like the store's cluster.
	OtherCluster string
	// RoundBlockers says why this server cannot take part in a kind of round.
	RoundBlockers map[Kind]string
}

// Step is a change of CAs or service keys.
type Step struct {
	KeysDigest, CAHash, Summary string
	// WaitsForAllNodes is set if every node must have caught up first.
	WaitsForAllNodes bool
}

// TokenFiles is what the token files hold, passwords going by their generation.
type TokenFiles struct {
	// ServerToken is Unknown for a password that the store does not have.
	ServerToken int
	// AgentToken is 0 to leave that to the operator's configuration.
	AgentToken int
	CAHash     string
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
	// OutdatedAgent names a Ready agent that has published neither this server's Trust nor the store's.
	// It is looked for only if [View.WatchesAgents].
	OutdatedAgent string
}

// Peer is another server.
type Peer struct {
	Name string
	// UnhealthyReason is empty if it is healthy.
	UnhealthyReason string
	// Report is nil if it has never run sync.
	Report *Report
}

// Accepted is what the servers offer an agent.
type Accepted struct {
	// NotYet says why they cannot be followed yet: they differ, or do not answer.
	NotYet string
	// Refused is set if a server accepts no password that this agent knows.
	Refused bool
	Tokens  TokenFiles
	Trust   string
}

// WatchesAgents reports whether the decision can depend on [Cluster.OutdatedAgent],
// which is costly to find in a large cluster.
func (view View) WatchesAgents(record Record) bool {
	v := newDecider(view)
	if v.Store == nil || v.Health != Ready {
		return false
	}
	gated := v.Store.Next != nil && v.Store.Next.WaitsForAllNodes
	if record.Round != nil {
		return gated && record.Round.Phase == Announced
	}
	return record.Settled != v.Running.KeysDigest || gated && (v.Grace == 0 || !v.Now.Before(record.SettledAt.Add(v.Grace)))
}

// NeedsAccepted reports whether an agent's decision can depend on [Agent.Accepted].
// An idle agent leaves the servers alone.
func (view View) NeedsAccepted() bool {
	v := newDecider(view)
	if slices.ContainsFunc(v.Leaves, v.due) {
		return true
	}
	return v.Store != nil && (v.Store.Next != nil || v.Configured.AgentToken != v.Store.AgentToken || v.Configured.CAHash != v.CAHash ||
		v.Memory.Outdated != nil || v.Health != Ready)
}
