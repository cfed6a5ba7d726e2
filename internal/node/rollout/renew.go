package rollout

import (
	"slices"
	"time"
)

// mark names a leaf in Memory.NotRenewed. It changes on expiry, which earns the
// leaf one more try.
func (d *decider) mark(leaf Leaf) string {
	if d.Now.After(leaf.NotAfter) {
		return leaf.ID + "/expired"
	}
	return leaf.ID
}

func (d *decider) stubborn(leaf Leaf) bool { return slices.Contains(d.Memory.NotRenewed, d.mark(leaf)) }

// markStubborn notes the leaves that a restart kept, made so short that they
// were due at once, or made under another CA. Another restart would do the same.
func (d *decider) markStubborn(a Attempt) {
	for _, leaf := range d.Leaves {
		bornDue := a.Leaves != nil && leaf.RenewAt.Before(a.At)
		// Only a server that sees no round knows that the CAs are not just changing.
		bornSuperseded := a.Leaves != nil && leaf.Superseded && d.Cluster != nil && d.record.Round == nil
		if (slices.Contains(a.Leaves, leaf.ID) || bornDue || bornSuperseded) && !d.stubborn(leaf) {
			d.Memory.NotRenewed = append(d.Memory.NotRenewed, d.mark(leaf))
		}
	}
}

func (d *decider) old(leaf Leaf) bool {
	// Servers share the listener's certificate, so during a round it may be
	// from the CA of a server on the other side.
	return !d.Now.Before(leaf.RenewAt) || leaf.Superseded && d.record.Round == nil
}

func (d *decider) due(leaf Leaf) bool { return d.old(leaf) && !d.stubborn(leaf) }

func (d *decider) renewable() []string {
	var ids []string
	for _, leaf := range d.Leaves {
		if !d.stubborn(leaf) && !slices.Contains(ids, leaf.ID) {
			ids = append(ids, leaf.ID)
		}
	}
	return ids
}

// expired passes over an Optional leaf, whose expiry need not have hurt.
func (d *decider) expired() (Leaf, bool) {
	for _, leaf := range d.Leaves {
		if d.Now.After(leaf.NotAfter) && !leaf.Optional && !d.stubborn(leaf) {
			return leaf, true
		}
	}
	return Leaf{}, false
}

// renewal says why leaves need a restart now. If they do not, it returns the verdict.
func (d *decider) renewal() (reason string, otherwise Decision) {
	var deadline time.Time
	for _, leaf := range d.Leaves {
		switch {
		case d.due(leaf) && (reason == "" || leaf.NotAfter.Before(deadline)):
			reason, deadline = leaf.Path+" is due for renewal", leaf.NotAfter
			if d.Now.Before(leaf.RenewAt) {
				reason = leaf.Path + " is from an earlier CA"
			}
		case d.old(leaf) && d.stubborn(leaf) && !leaf.Optional:
			otherwise = attention("a restart did not renew %s, which ends at %s, and there will be no other for its sake; delete it if nothing uses it, or mend the cause and run `k3spki sync --retry`",
				leaf.Path, clock(leaf.NotAfter))
		}
	}
	if wait, closed := d.outsideWindow(reason, deadline); closed && reason != "" {
		return "", wait
	}
	return reason, otherwise
}

func (d *decider) renew() Decision {
	reason, otherwise := d.renewal()
	if reason == "" {
		return otherwise
	}
	config := d.config()
	if r := d.record.Round; config == nil && r != nil && r.Phase != Announced {
		return waiting("%s, but a rotation is under way, and without the store this server might not start again", reason)
	}
	return d.restartInTurn("renew", reason, config)
}
