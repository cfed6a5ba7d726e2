package rollout

import "slices"

// renewalStep restarts a Ready server in its turn if a leaf is due.
func (d *decider) renewalStep() Decision {
	reason, otherwise := d.renewalReason()
	if reason == "" {
		return otherwise
	}
	tokens := d.asRoundServer().tokenFiles()
	if tokens == nil && d.record.roundHasBegun() {
		return waiting("%s, but a rotation is under way, and without the store this server might not start again", reason)
	}
	return d.restartInTurn(causeRenew, reason, tokens)
}

// renewalReason says why the leaves need a restart now, or is empty. otherwise
// is how they stand without that restart.
func (d *decider) renewalReason() (reason string, otherwise Decision) {
	leaf, found := d.mostUrgentLeaf()
	if !found {
		return "", d.notRenewedVerdict()
	}
	reason = leaf.Path + " is due for renewal"
	if d.Now.Before(leaf.RenewAt) {
		reason = leaf.Path + " is from an earlier CA"
	}
	wait, closed := d.awaitWindow(reason)
	if closed && d.windowOpensInTime(leaf.NotAfter) {
		return "", wait
	}
	return reason, d.notRenewedVerdict()
}

// mostUrgentLeaf returns the due leaf that ends first.
func (d *decider) mostUrgentLeaf() (urgent Leaf, found bool) {
	for _, leaf := range d.Leaves {
		if !d.isDue(leaf) {
			continue
		}
		if !found || leaf.NotAfter.Before(urgent.NotAfter) {
			urgent = leaf
			found = true
		}
	}
	return urgent, found
}

// notRenewedVerdict asks for the operator if a leaf is old and no restart helps.
func (d *decider) notRenewedVerdict() Decision {
	for _, leaf := range slices.Backward(d.Leaves) {
		if d.isOld(leaf) && d.wasNotRenewed(leaf) && !leaf.Optional {
			return attention("a restart did not renew %s, which ends at %s, and sync will not restart for it again; delete it if nothing uses it, or %s",
				leaf.Path, formatTime(leaf.NotAfter), fixAndRetry)
		}
	}
	return settled()
}

// isOld reports whether a leaf should be replaced.
func (d *decider) isOld(leaf Leaf) bool {
	// Servers share the listener's certificate, so during a round it may come
	// from a server that has other CAs than this one. See tlsStorage in
	// k3s-io/k3s, pkg/cluster/https.go.
	fromEarlierCA := leaf.Superseded && !d.roundIsOpen()
	return fromEarlierCA || !d.Now.Before(leaf.RenewAt)
}

// isDue reports whether a leaf is worth a restart.
func (d *decider) isDue(leaf Leaf) bool { return d.isOld(leaf) && !d.wasNotRenewed(leaf) }

// roundIsOpen takes a Lease that this release cannot understand to hold a round.
func (d *decider) roundIsOpen() bool { return d.record.Round != nil || d.mustUpgrade() }

// renewableLeaves returns the IDs of the leaves that a restart can be expected to replace.
func (d *decider) renewableLeaves() []string {
	var ids []string
	for _, leaf := range d.Leaves {
		if !d.wasNotRenewed(leaf) && !slices.Contains(ids, leaf.ID) {
			ids = append(ids, leaf.ID)
		}
	}
	return ids
}

// expiredLeaf passes over an Optional leaf, whose expiry need not have hurt.
func (d *decider) expiredLeaf() (Leaf, bool) {
	for _, leaf := range d.Leaves {
		if d.Now.After(leaf.NotAfter) && !leaf.Optional && !d.wasNotRenewed(leaf) {
			return leaf, true
		}
	}
	return Leaf{}, false
}

// usesEarlierCA reports whether a leaf from an earlier CA may be in use. It
// overlooks a file that a restart left alone, which nothing can be using.
func (d *decider) usesEarlierCA() bool {
	return slices.ContainsFunc(d.Leaves, func(leaf Leaf) bool {
		leftOver := leaf.Optional || d.wasNotRenewed(leaf)
		inUse := leaf.Served || !leftOver
		return leaf.Superseded && inUse
	})
}

// publishedTrust is the Trust of a [Report], given that of the bundles on disk.
func (d *decider) publishedTrust(onDisk string) string {
	if d.usesEarlierCA() {
		return ""
	}
	return onDisk
}

// notRenewedKey names a leaf in Memory.NotRenewed. It changes when the leaf
// expires, which earns the leaf one more restart.
func (d *decider) notRenewedKey(leaf Leaf) string {
	if d.Now.After(leaf.NotAfter) {
		return leaf.ID + "/expired"
	}
	return leaf.ID
}

func (d *decider) wasNotRenewed(leaf Leaf) bool {
	return slices.Contains(d.Memory.NotRenewed, d.notRenewedKey(leaf))
}

// markNotRenewed notes the leaves that a renewing restart kept, made so short
// that they were due at once, or made under another CA. Another restart would
// do the same.
func (d *decider) markNotRenewed(attempt *Attempt) {
	if attempt.Leaves == nil {
		return
	}
	// Only a server that sees no round knows that the CAs are not just changing.
	casAreStable := d.Cluster != nil && !d.roundIsOpen()
	for _, leaf := range d.Leaves {
		kept := slices.Contains(attempt.Leaves, leaf.ID)
		dueAtOnce := leaf.RenewAt.Before(attempt.At)
		underAnotherCA := leaf.Superseded && casAreStable
		notRenewed := kept || dueAtOnce || underAnotherCA
		if notRenewed && !d.wasNotRenewed(leaf) {
			d.Memory.NotRenewed = append(d.Memory.NotRenewed, d.notRenewedKey(leaf))
		}
	}
}

// forgetReplacedLeaves drops from Memory.NotRenewed the leaves that are gone or have since expired.
func (d *decider) forgetReplacedLeaves() {
	var current []string
	for _, key := range d.Memory.NotRenewed {
		if slices.ContainsFunc(d.Leaves, func(leaf Leaf) bool { return d.notRenewedKey(leaf) == key }) {
			current = append(current, key)
		}
	}
	d.Memory.NotRenewed = current
}
