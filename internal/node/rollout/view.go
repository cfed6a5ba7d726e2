package rollout

import "time"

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
	// StaleListener is set if a server is Unready because its own CAs do not verify its listener.
	StaleListener bool
	// StartID changes whenever the service starts. It is empty before the first start.
	StartID string
	Leaves  []Leaf
	// RestartBlocker says why a restart would do harm or no good, if it would.
	RestartBlocker string

	// Cluster is nil on an agent, and if no API server answers.
	Cluster *Cluster
	// Admission is nil on a server, and on an agent that cannot ask or has no reason to.
	// See [View.NeedsAdmission].
	Admission *Admission
	// NeedsUpgrade says which Lease has a newer format than this program knows, if any.
	NeedsUpgrade string

	// Workloads is nil unless a server's next step can break pods or tokens in Secrets.
	Workloads *Workloads
	// HasUndatedRoots is set if it is time to try the chore [DateRoots].
	HasUndatedRoots bool
	// Revocation is nil unless aggregated API servers may trust a CA that this server has retired.
	Revocation *Revocation

	Incident Incident

	// At most one of these is set. With none, the node only renews its leaves.
	Rounds *Rounds
	Agent  *Agent
	Files  *Files
}

// Policy is the operator's settings.
type Policy struct {
	// Timeout is how long a restart may take.
	Timeout time.Duration
	// Pause is the time between two servers' restarts, for balancers to notice.
	Pause time.Duration
	// Grace is how long old trust is kept after every node runs the new CAs and keys.
	Grace time.Duration
	// MaxUnavailable is how many agents a server admits to one wave.
	MaxUnavailable Limit
	// IgnoreWorkloads lets a retirement break pods and tokens in Secrets.
	IgnoreWorkloads bool
	// NextWindow is when the maintenance window opens, or zero while it is open.
	NextWindow time.Time
}

// shortTimeout is how long anything less than a whole restart may take.
func (p Policy) shortTimeout() time.Duration { return p.Timeout / 5 }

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
	ID       string
	Path     string
	RenewAt  time.Time
	NotAfter time.Time
	// Superseded is set if its issuer no longer signs for this node.
	Superseded bool
	// Served is set if it was seen in a handshake.
	Served bool
	// Optional marks a file that newer releases may leave behind unused.
	Optional bool
}

// Cluster is what a server sees of the others. The lock is read first, so
// taking it proves that nobody restarted while the rest was read.
type Cluster struct {
	Lock  Lock
	Peers []Peer
	// OutdatedAgent names a Ready agent that has published neither this server's
	// Trust nor the store's. It is looked for only if [View.WatchesAgents].
	OutdatedAgent string
}

// Peer is another server.
type Peer struct {
	Name string
	// UnhealthyReason is empty if it is healthy.
	UnhealthyReason string
	// Unverified is set if that reason is a certificate from a CA that this server does not trust.
	Unverified bool
	// Report is nil if it has never run sync.
	Report *Report
	// Removal has the commands that take it out of the cluster, if it has no Node to delete.
	Removal string
}

// removalAdvice is for a peer that may never come back.
func (p Peer) removalAdvice() string {
	const advice = "if it is gone for good, remove it from the cluster"
	if p.Removal == "" {
		return advice
	}
	return advice + " with " + p.Removal
}

func (p Peer) healthy() bool { return p.UnhealthyReason == "" }

func (p Peer) isFollower() bool { return p.Report != nil && p.Report.Follower }
