package identity

import (
	"fmt"
	"sort"
	"time"
)

// MinKeptPasswords is the fewest that a token can be asked to keep. A cluster
// whose password is given up can no longer follow the store, so this is more
// rotations than one is likely to miss.
const MinKeptPasswords = 10

// Oldest returns the lowest generation whose password is kept.
func (t *Token) Oldest() int { return t.givenUp + 1 }

// keeping returns t with only the newest count passwords, or t itself if it has
// no more. A count of 0 keeps all.
func (t *Token) keeping(count int) *Token {
	surplus := len(t.Passwords) - count
	if count == 0 || surplus <= 0 {
		return t
	}
	next := *t
	next.Passwords = t.Passwords[surplus:]
	next.givenUp += surplus
	next.Change.Retires = true
	return &next
}

func (q TokenRequest) checkKeep() error {
	if q.Keep == 0 || q.Keep >= MinKeptPasswords {
		return nil
	}
	return Refuse("keep_passwords", "Too few passwords would be kept",
		"A cluster that has fallen behind needs its own password from the store, so keep_passwords must be at least %d, not %d.", MinKeptPasswords, q.Keep)
}

// checkRoom refuses a new generation that does not fit. The margin is the same
// in a plan and an apply, because random passwords have one length.
func (t *Token) checkRoom() error {
	spare := headerSpare
	if t.IsIncident() {
		spare = 0 // The first leak of a full token is answered with nothing given up.
	}
	if fits(t, spare) {
		return nil
	}
	tooMany := sort.Search(len(t.Passwords), func(count int) bool {
		return count > 0 && !fits(t.keeping(count), headerSpare)
	})
	// Half of what fits leaves room for longer passwords and numbers.
	advised := max(MinKeptPasswords, tooMany/2)
	return Refuse("keep_passwords", "The token record would be too large",
		"Generation %d of the %s of cluster %q would exceed the 64 KiB that a secret holds. "+
			"To go on, set keep_passwords = %d, which gives up the older ones. The plan then says what that costs.",
		t.Generation, t.Kind, t.Cluster, advised)
}

// PlainRotations returns how many rotations to random passwords fit after generation 1.
func (q TokenRequest) PlainRotations() int {
	entry := len(`{"generation":9999,"since":"","token":"","until":""},`) + 2*len("2006-01-02T15:04:05Z") + 2*randomPasswordBytes
	header := Header{Cluster: q.Cluster, Owner: q.Owner}
	rotations := (MaxSize - roomFor(header)) / entry
	if q.Keep != 0 && q.Keep <= rotations {
		return Unlimited
	}
	return rotations
}

// GivenUpSince returns the warning for a change from before to t that gives up
// passwords, and whether there is one.
func (t *Token) GivenUpSince(before *Token) (Notice, bool) {
	if t.givenUp <= before.givenUp {
		return Notice{}, false
	}
	what := fmt.Sprintf("the passwords of generations %d to %d", before.Oldest(), t.givenUp)
	if before.Oldest() == t.givenUp {
		what = fmt.Sprintf("the password of generation %d", t.givenUp)
	}
	from := before.Passwords[0].Since.Format(time.RFC3339)
	until := t.Passwords[0].Since.Format(time.RFC3339)
	const snapshots = "etcd snapshots taken from %s until the cluster took generation %d, which was stored at %s, "
	effect := snapshots + "can no longer be restored. To keep them usable, first copy the secret to a safe place."
	if t.Kind == KindAgentToken {
		effect = snapshots + "still open, but bring back an agent password that nodes no longer know."
	}
	return Notice{
		Argument: "keep_passwords",
		Title:    "Giving up old passwords: " + string(t.Kind),
		Detail: fmt.Sprintf("This deletes %s from the %s of cluster %q, for good. After that, ", what, t.Kind, t.Cluster) +
			fmt.Sprintf(effect, from, t.Oldest(), until) +
			fmt.Sprintf("\n\nA record with a shortened history has format %d. Nodes and providers of the first release refuse it, so such a node "+
				"can neither join nor follow a rotation. Upgrade k3spki on every node and in every image first.", shortHistoryFormat),
	}, true
}
