// Package rollout decides what one node does next to roll rotations out to its
// cluster and to renew its leaves. [Decide] is a pure function of a [View].
// [Decision.Apply] puts the effects in order, and the program may be killed
// between any two of them.
//
// There are three kinds of node, each with its own part of the view:
//
//	Rounds  a k3s or RKE2 server, whose CAs and tokens are in a datastore (rounds*.go)
//	Agent   an agent of such a cluster, which follows its servers (agent.go)
//	Files   a k0s node, which reads CAs and keys from its own disk (files.go)
//
// All three share the rules for renewal (renew.go), for restarts (restart.go,
// attempt.go), for taking turns (lease.go) and for meeting a newer release
// (upgrade.go). Servers count agents (census.go), and admit them to restart in
// waves (wave*.go).
//
// With a datastore, a rotation is a series of rounds. Each round has three
// phases, and ends on every server before the next begins:
//
//	announced   every server checks that it can take part, and says so
//	submitting  one server changes the datastore, which may hold either state
//	saved       the servers restart, one at a time
//
// A retirement also waits for workloads (workloads.go), and ends by taking the old
// CAs from aggregated API servers (revoke.go).
//
// Nothing here is a secret. A password is named by its generation, and keys by
// a digest of their public halves.
package rollout
