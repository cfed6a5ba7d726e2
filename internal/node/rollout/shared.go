// Package rollout decides what one node does next to carry rotations into its
// cluster and to renew its leaves. [Decide] is a pure function of a [View];
// [Decision.Apply] gives the effects their order, between any two of which the
// program may be killed.
//
// A rotation is a series of rounds, each finished on every server before the next:
//
//	announced   every server checks that it can take part, and says so
//	submitting  one server changes the datastore; until it says so, nobody knows
//	saved       the servers restart, one at a time
//
// Nothing here is a secret. A password goes by its generation, and keys by a
// digest of their public halves.
package rollout

import "time"

// State is what a server runs, or what a disk or the datastore holds.
type State struct {
	// ServerToken and AgentToken are generations, or 0 for a password that the
	// store does not have.
	ServerToken int `json:"server_token"`
	AgentToken  int `json:"agent_token"`
	// KeysDigest is a digest of the CAs and service keys.
	KeysDigest string `json:"material"`
}

// Serials says how recent a reading of the store is.
type Serials struct {
	CA          int `json:"ca"`
	ServiceKeys int `json:"service_keys"`
	// A token's is its generation.
	ServerToken int `json:"server_token"`
	AgentToken  int `json:"agent_token"`
}

func (s Serials) covers(other Serials) bool {
	return s.CA >= other.CA && s.ServiceKeys >= other.ServiceKeys && s.ServerToken >= other.ServerToken && s.AgentToken >= other.AgentToken
}

// Kind is what a round changes.
type Kind string

// The kinds.
const (
	ServerToken Kind = "server-token"
	AgentToken  Kind = "agent-token"
	CAsAndKeys  Kind = "material"
)

// Kinds returns the kinds of round that this release can run.
func Kinds() []Kind { return []Kind{ServerToken, AgentToken, CAsAndKeys} }

// Phase is how far a round has come.
type Phase string

// The phases.
const (
	Announced  Phase = "announced"
	Submitting Phase = "submitting"
	Saved      Phase = "saved"
)

// Round is one change of the datastore and the restarts that follow it.
type Round struct {
	ID      string `json:"id"`
	Kind    Kind   `json:"kind"`
	Phase   Phase  `json:"phase"`
	Summary string `json:"summary"`
	From    State  `json:"from"`
	To      State  `json:"to"`
	// CAHash is the K10 hash after the round.
	CAHash string `json:"hash"`
	// Submissions counts the calls that may have changed the datastore.
	Submissions int `json:"submissions,omitempty"`
	// SavedBy is the server whose disk was saved.
	SavedBy string `json:"saved_by,omitempty"`
	// FailedOn names the server that stopped the round, and Failure says why.
	FailedOn string `json:"failed_on,omitempty"`
	Failure  string `json:"failure,omitempty"`
}

// Record is what the servers know together. It lives in the datastore that it
// describes, so restoring a snapshot takes both back to the same moment.
type Record struct {
	// Lineage names the identity that the rest is about.
	Lineage string `json:"lineage,omitempty"`
	// Serials is the newest reading of the store that any round was based on.
	Serials Serials `json:"serials,omitzero"`
	// Round is nil between rounds.
	Round *Round `json:"round,omitempty"`
	// Saved is what the last round put into the datastore.
	Saved State `json:"saved,omitzero"`
	// SettledAt is when every Ready node was first seen to run the material Settled.
	Settled   string    `json:"settled,omitempty"`
	SettledAt time.Time `json:"settled_at,omitzero"`
	// ReleasedAt is when a holder last gave the lock back.
	ReleasedAt time.Time `json:"released_at,omitzero"`
}

// Lock is the right to restart a server or to change the datastore, and the
// Record. Both change together, and only if neither has since they were read.
type Lock struct {
	Record

	Holder  string
	Expires time.Time
}

// Report is what a node publishes about itself.
type Report struct {
	// Running is zero on a node that has no store.
	Running State `json:"running,omitzero"`
	// OtherDigest is a digest of the bootstrap data that no round changes.
	OtherDigest string `json:"other,omitempty"`
	// Trust is a digest of the server and client bundles. It is empty while the
	// node still uses a certificate from an earlier CA.
	Trust string `json:"trust,omitempty"`
	// Prepared and Moved name the open round once the server is ready for it,
	// and once it has finished its part.
	Prepared string `json:"prepared,omitempty"`
	Moved    string `json:"moved,omitempty"`
	// Problem says what keeps the server from being prepared.
	Problem string `json:"problem,omitempty"`
	// Follower marks a server that can only start from a peer, and so goes last.
	Follower bool `json:"follower,omitempty"`
	// Holds is what a server with [Files] runs, and Serials what it has read.
	Holds   Digests `json:"holds,omitzero"`
	Serials Serials `json:"serials,omitzero"`
}
