package rollout_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// walk returns the rounds from one state of a store to another, with "!" before those that are gated.
func walk(t *testing.T, from *files, to *stored) string {
	t.Helper()
	var rounds []string
	for p := plan(from, to); p.step != nil || p.err != nil; p = plan(from, to) {
		if p.err != nil || len(rounds) > 5 || !passesRotateCA(from, p.set) {
			t.Fatalf("after %q: %v, or k3s would refuse the next", rounds, p.err)
		}
		for i, cert := range p.set.certs[1:] {
			for _, earlier := range p.set.certs[:i+1] {
				if pki.SelfIssued(earlier) && pki.SameKey(earlier.PublicKey, cert.PublicKey) {
					t.Errorf("after %q, a root comes before its cross-certificate, which OpenSSL cannot use", rounds)
				}
			}
		}
		from = p.set
		rounds = append(rounds, map[bool]string{true: "!"}[p.step.WaitsForAllNodes]+p.step.Summary)
	}
	if from != to.set {
		t.Errorf("%q does not end in the store's bytes", rounds)
	}
	return strings.NewReplacer("the new ", "", "the old ", "", "service ", "").Replace(strings.Join(rounds, ", "))
}

func TestTheRoundsThatEachRotationTakes(t *testing.T) {
	const (
		fresh = iota
		forgetful
		imported
		limited
	)
	for name, c := range map[string]struct {
		history, from, to int
		want              string
	}{
		"signing CAs":             {fresh, 0, 1, "switch to CAs"},
		"a key that is trusted":   {fresh, 1, 2, "switch to keys"},
		"two keys pending":        {fresh, 0, 3, "switch to CAs and trust keys, switch to keys"},
		"retirement":              {fresh, 3, 4, "!retire CAs and retire keys"},
		"far behind":              {fresh, 0, 6, "switch to CAs and trust keys, switch to keys, !retire CAs and retire keys"},
		"far behind, no links":    {forgetful, 0, 6, "trust CAs and trust keys, switch to keys, !switch to CAs and retire keys, !retire CAs"},
		"an imported key":         {imported, 0, 1, "trust keys, switch to keys"},
		"imported roots":          {imported, 1, 2, "switch to CAs"},
		"roots without a voucher": {limited, 1, 2, "trust CAs, !switch to CAs"},
	} {
		history := histories()[c.history]
		if got := walk(t, history[c.from].set, history[c.to]); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAStaleStoreNeverLeadsBack(t *testing.T) {
	for _, history := range histories() {
		for i, later := range history {
			for _, earlier := range history[:i] {
				if p := plan(later.set, earlier); p.step != nil || p.err != nil && !errors.Is(p.err, steps.ErrOtherCluster) {
					t.Errorf("from serials %d and %d to %d and %d: %+v, %v", later.ca.Serial, later.keys.Serial, earlier.ca.Serial, earlier.keys.Serial, p.step != nil, p.err)
				}
			}
		}
	}
}

func TestExpiredRootsAreNotForced(t *testing.T) {
	history := histories()[0]
	_, err := steps.Next(history[0].set.Set, history[3].ca, history[3].keys, time.Now().Add(25*pki.Year))
	pkitest.WantError(t, err, "server CA", "rotate-ca would refuse")
}
