package rollout

// Rounds is what a server of a k3s or RKE2 cluster knows.
type Rounds struct {
	// Desired is nil on a node that has no store, or cannot read it.
	Desired *Desired
	// Running is what a Ready server accepts and uses.
	Running State
	// Disk is what it would save to the datastore.
	Disk State
	// CAHash is the K10 hash of the CA on disk.
	CAHash string
	// OtherDigest, Trust, Follower and UnsavedEncryption are as in Report.
	OtherDigest       string
	Trust             string
	Follower          bool
	UnsavedEncryption bool
	// Configured is what the token files hold. It is zero if there are none.
	Configured TokenFiles
	// Datastore is nil unless the server can be asked what that holds.
	Datastore *Datastore
}

// Desired is what the store asks of a server.
type Desired struct {
	Serials

	Lineage string
	// Next is the next step for the CAs and keys on disk, or nil.
	Next *Step
	// Refusal says why the CAs and keys cannot be taken any further.
	Refusal string
	// OtherCluster says why this does not look like the store's cluster.
	OtherCluster string
	// RoundBlockers says why this server cannot take part in a kind of round.
	RoundBlockers map[Kind]string
}

func (d *Desired) nextStepIs(keysDigest string) bool {
	return d.Next != nil && d.Next.KeysDigest == keysDigest
}

func (d *Desired) nextWaitsForAllNodes() bool { return d.Next != nil && d.Next.WaitsForAllNodes }

// Step is a change of CAs or service keys.
type Step struct {
	// KeysDigest and CAHash describe the result.
	KeysDigest string
	CAHash     string
	Summary    string
	// WaitsForAllNodes is set if every node must have caught up first, and the
	// grace period must have passed.
	WaitsForAllNodes bool
}

// TokenFiles is what the token files hold. Passwords are named by their generation.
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

// WatchesAgents reports whether the decision can depend on
// [Cluster.OutdatedAgent].
func (v View) WatchesAgents(record Record) bool {
	hasStore := v.Rounds != nil && v.Rounds.Desired != nil
	if !hasStore || v.Health != Ready {
		return false
	}
	stepWaits := v.Rounds.Desired.nextWaitsForAllNodes()
	if record.Round != nil {
		return stepWaits && record.Round.Phase == Announced
	}
	graceHasBegun := record.Settled == v.Rounds.Running.KeysDigest
	if !graceHasBegun {
		return true
	}
	return stepWaits && v.graceIsOver(record)
}

// graceIsOver lets no grace period end at once, even if another machine's clock
// has put its start in the future.
func (v View) graceIsOver(record Record) bool {
	return v.Grace <= 0 || !v.Now.Before(record.SettledAt.Add(v.Grace))
}
