package rollout

import (
	"fmt"
	"time"
)

// This file has what nodes tell each other. Nodes of other releases read it
// too, so its JSON keys and fixed values must not change.

// State is what a server runs, or what a disk or the datastore holds.
type State struct {
	// ServerToken and AgentToken are generations, or 0 for a password that the
	// store does not have.
	ServerToken int `json:"server_token"`
	AgentToken  int `json:"agent_token"`
	// KeysDigest is a digest of the CAs and service keys.
	KeysDigest string `json:"material"`
}

func (s State) String() string {
	return fmt.Sprintf("server token %d, agent token %d, and CAs and keys %s", s.ServerToken, s.AgentToken, s.KeysDigest)
}

// Serials says how recent a reading of the store is.
type Serials struct {
	CA          int `json:"ca"`
	ServiceKeys int `json:"service_keys"`
	// A token's serial is its generation.
	ServerToken int `json:"server_token"`
	AgentToken  int `json:"agent_token"`
}

// behind reports whether any record was read in an older version than other has.
func (s Serials) behind(other Serials) bool {
	return s.CA < other.CA ||
		s.ServiceKeys < other.ServiceKeys ||
		s.ServerToken < other.ServerToken ||
		s.AgentToken < other.AgentToken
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
	ID    string `json:"id"`
	Kind  Kind   `json:"kind"`
	Phase Phase  `json:"phase"`
	// Summary completes the sentence "The round is to …".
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

// lastSubmission names the latest call that may have changed the datastore.
func (r Round) lastSubmission() string { return fmt.Sprintf("%s/%d", r.ID, r.Submissions) }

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
	// Settled is the KeysDigest that every Ready node was seen to run or, with
	// [Files], the key that every server signs with. SettledAt is when that was
	// first seen, and starts the grace period.
	Settled   string    `json:"settled,omitempty"`
	SettledAt time.Time `json:"settled_at,omitzero"`
	// ExposedAgentToken is a generation that was saved while a leaked server token could read it.
	ExposedAgentToken int `json:"exposed_agent_token,omitempty"`
	// ReleasedAt is when a holder last gave the lock back.
	ReleasedAt time.Time `json:"released_at,omitzero"`
}

// withRound returns the record with another state of its round.
func (r Record) withRound(round Round) Record {
	r.Round = &round
	return r
}

// roundHasBegun reports whether a round is open that may have changed the datastore.
func (r Record) roundHasBegun() bool { return r.Round != nil && r.Round.Phase != Announced }

// Lock is the right to restart a server or to change the datastore, and the
// Record. Both change together, and only if neither has since they were read.
// It is kept in a Lease, which is what messages call it.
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
	// Prepared is the ID of the open round once the server is ready for it.
	Prepared string `json:"prepared,omitempty"`
	// Moved is the ID of the open round once the server has finished its part.
	Moved string `json:"moved,omitempty"`
	// Problem says what keeps the server from being prepared.
	Problem string `json:"problem,omitempty"`
	// Unserved says how a server is known to serve something else than it should.
	Unserved string `json:"unserved,omitempty"`
	// Follower marks a server without an etcd member, which restarts last. It
	// can only start if a peer accepts its token. See shouldBootstrapLoad in
	// k3s-io/k3s, pkg/cluster/bootstrap.go.
	Follower bool `json:"follower,omitempty"`
	// UnsavedEncryption is set while the server may have secrets-encryption keys
	// that the datastore lacks. No server restarts or submits meanwhile.
	UnsavedEncryption bool `json:"unsaved_encryption,omitempty"`
	// Holds is what a server with [Files] runs, and Serials what it has read.
	Holds   Digests `json:"holds,omitzero"`
	Serials Serials `json:"serials,omitzero"`
	// Standing is zero on an agent.
	Standing Standing `json:"standing,omitzero"`
}

func (r Report) hasStore() bool { return r.Running != State{} }
