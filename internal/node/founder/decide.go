package founder

import "time"

// facts is what a server knows when it decides.
type facts struct {
	stored Record
	// held is the last claim that this server wrote, until it learns what came of it.
	held Record
	// hasDatastore is set if this server has one on its disk.
	hasDatastore bool
	// untouched is set if the identity was neither imported nor ever rotated.
	untouched bool
	// asked is set once answers says whether a server is there.
	asked, answers bool
	now            time.Time
}

type step int

const (
	// wait: read again later.
	wait step = iota
	// ask: find out whether a server answers, and decide again.
	ask
	// claim: write a claim.
	claim
	// mark: write that a cluster exists which nobody claimed.
	mark
	// confirm: write that the held claim became the cluster.
	confirm
	// settle: forget the held claim, and keep its datastore.
	settle
	// abandon: forget the held claim, and set its datastore aside.
	abandon
	// found: start, and create the datastore.
	found
	// join: start as one of the cluster's servers.
	join
	// halt: stop the server.
	halt
)

// A decision's reason completes a sentence about the cluster.
type decision struct {
	step   step
	reason string
}

func (f facts) holds() bool { return f.held.State == Claimed }

// behind reports whether the read is older than this server's own write.
func (f facts) behind() bool { return f.stored.Serial < f.held.Serial }

// beforeStart decides for a server that is about to start.
func (f facts) beforeStart() decision {
	state := f.stored.State
	switch {
	case f.holds():
		return f.asHolder()
	case state == Founded, state == Open && f.hasDatastore:
		return decision{step: join, reason: f.stored.String()}
	case f.hasDatastore:
		return decision{step: mark, reason: "has a datastore on this server"}
	case state == Claimed && f.now.Before(f.stored.ExpiresAt):
		return decision{step: wait, reason: f.stored.String()}
	}
	return f.asCandidate()
}

func (f facts) asHolder() decision {
	renewAt := f.stored.ExpiresAt.Add(f.stored.margin())
	switch {
	case f.behind():
		return decision{step: wait, reason: "has a founder secret that is older than this server's claim; if the secret was deleted, replace this machine"}
	case f.stored.Claim != f.held.Claim:
		return decision{step: abandon, reason: f.stored.String()}
	case f.stored.State == Founded:
		return decision{step: settle, reason: f.stored.String()}
	case f.now.Before(f.stored.StopAt):
		return decision{step: found, reason: f.stored.String()}
	case f.now.Before(renewAt):
		// Otherwise a server that can never start would hold the claim for ever.
		return decision{step: wait, reason: "was not founded in time by this server, so the others go first until " + stamp(renewAt)}
	}
	return f.asCandidate()
}

// asCandidate decides where no claim stands in the way.
func (f facts) asCandidate() decision {
	state := f.stored.State
	switch {
	case !f.asked:
		return decision{step: ask, reason: f.stored.String()}
	case f.answers && state == Absent:
		return decision{step: mark, reason: "has a server that answers"}
	case f.answers && state == Open:
		return decision{step: wait, reason: "was reset, but one of its servers still answers; stop the old servers, or take the reset back with `k3spki founder mark`"}
	case f.answers:
		return decision{step: wait, reason: "has a server that answers, though the claim has run out; run `k3spki founder confirm` on the server that holds it, or stop that server"}
	case state == Absent && !f.untouched:
		return decision{step: wait, reason: "was imported or has been rotated, so it is taken to exist, but no server answers; if no server is left, restore an etcd snapshot, or run `k3spki founder reset` to start an empty cluster"}
	}
	return decision{step: claim, reason: f.stored.String()}
}

// whileRunning decides for a holder whose server was started. Here answers is
// about that server. If the store cannot be read, stored is the zero Record.
func (f facts) whileRunning() decision {
	switch {
	case f.behind():
		// The read says nothing of this claim, so only the deadline counts.
	case f.stored.Claim != f.held.Claim:
		return decision{step: halt, reason: f.stored.String()}
	case f.stored.State == Founded:
		return decision{step: settle, reason: f.stored.String()}
	case f.answers:
		return decision{step: confirm, reason: "answers on this server"}
	}
	if f.now.Before(f.held.StopAt) {
		return decision{step: wait, reason: "is not up on this server yet"}
	}
	return decision{step: halt, reason: "was not marked founded by " + stamp(f.held.StopAt)}
}
