package rollout

import "slices"

// This file is how servers take turns. All of it needs a view with a Cluster.

func (d *decider) holdsLock() bool { return d.Cluster.Lock.Holder == d.Name }

// otherHolder names the other server that holds the lock, or returns "". A
// server that has left the cluster holds nothing.
func (d *decider) otherHolder() string {
	lock := d.Cluster.Lock
	if d.Now.Before(lock.Expires) && d.isPeer(lock.Holder) {
		return lock.Holder
	}
	return ""
}

func (d *decider) isPeer(name string) bool {
	return slices.ContainsFunc(d.Cluster.Peers, func(peer Peer) bool { return peer.Name == name })
}

// takeLock returns the lock with record, held for longer than a restart is waited for.
func (d *decider) takeLock(record Record) *Lock {
	return &Lock{Record: record, Holder: d.Name, Expires: d.Now.Add(d.Timeout + 2*d.shortTimeout())}
}

// writeRecord stores the record and leaves the lock free.
func (d *decider) writeRecord(record Record, reason string) Decision {
	if holder := d.otherHolder(); holder != "" {
		return waiting("%s holds the lease", holder)
	}
	if d.holdsLock() {
		record.ReleasedAt = d.Now
	}
	return Decision{Verdict: Act, Reason: reason, Lock: &Lock{Record: record}}
}

// awaitTurn applies while the other servers cannot spare this one. Its reason
// begins with what is waiting.
func (d *decider) awaitTurn(what string) (Decision, bool) {
	if holder := d.otherHolder(); holder != "" {
		return waiting("%s; %s holds the lease", what, holder), true
	}
	for _, peer := range d.Cluster.Peers {
		if !peer.healthy() && !d.isNeededBy(peer) && !d.sharesStaleListener(peer) {
			return waiting("%s; server %s is not healthy (%s); %s", what, peer.Name, peer.UnhealthyReason, peer.removalAdvice()), true
		}
	}
	// A release in the future comes from another machine's clock.
	justReleased := d.Now.Sub(d.record.ReleasedAt).Abs() < d.Pause
	hasPeers := len(d.Cluster.Peers) > 0
	if justReleased && hasPeers && !d.holdsLock() {
		return working("%s; balancers get %s to notice the last server's return", what, d.Pause), true
	}
	return Decision{}, false
}

// isNeededBy reports whether peer may be unable to start until this server has
// restarted. That happens to a follower that restarts too early in a round.
func (d *decider) isNeededBy(peer Peer) bool {
	return d.record.roundHasBegun() && peer.isFollower() && !d.asRoundServer().Follower
}

// downtimeWarning says what a restart costs a cluster that has too few servers.
func (d *decider) downtimeWarning() string {
	switch len(d.Cluster.Peers) {
	case 0:
		return "this is the only server, so the API is down until it is back; running pods are not affected"
	case 1:
		return "there are only two servers: if both are etcd members, there is no quorum and the API is down until this one is back"
	}
	return ""
}
