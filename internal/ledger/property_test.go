package ledger_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// world is one resource, driven as Terraform drives it.
type world struct {
	t      *testing.T
	random *rand.Rand
	ledger *ledger.Ledger
	store  *memory
	kind   identity.Kind
	state  *ledger.Copy
	// newest is the last record that was committed.
	newest *ledger.Entry
}

type settings struct{ generation, rootGeneration, retireBefore int }

func (w *world) request(s settings) identity.Request {
	if w.kind == identity.KindRoots {
		request := identity.NewCARequest("prod", identity.Etcd)
		request.Generation, request.RootGeneration, request.RetireBefore = s.generation, s.rootGeneration, s.retireBefore
		return request
	}
	if w.kind == identity.KindServiceKeys {
		return identity.ServiceKeysRequest{Cluster: "prod", Generation: s.generation, RetireBefore: s.retireBefore, Algorithm: pki.ECDSAP256}
	}
	return token(s.generation)
}

func settingsOf(record identity.Primary) settings {
	switch record := record.(type) {
	case *identity.Roots:
		return settings{record.Generation, record.RootGeneration, record.RetireBefore}
	case *identity.ServiceKeys:
		return settings{record.Generation, record.Generation, record.RetireBefore}
	}
	return settings{record.Head().Generation, 1, 1}
}

// terraform refreshes, plans and applies. A new generation is a replacement, in either order.
func (w *world) terraform(s settings) error {
	ctx, request := w.t.Context(), w.request(s)
	held := w.state
	if held != nil {
		status, err := w.ledger.Refresh(ctx, w.kind, *held)
		if err != nil {
			return err
		}
		held, w.state = &status.Entry.Copy, &status.Entry.Copy
		if _, err := w.ledger.Plan(ctx, request, held); err != nil {
			return err
		}
		if status.Entry.Record.Head().Generation != s.generation {
			if w.random.IntN(2) == 0 {
				if err := w.ledger.Release(ctx, w.kind, *held); err != nil {
					return err
				}
				w.state = nil
			}
			held = nil
		}
	}
	outcome, err := w.ledger.Apply(ctx, request, held)
	if err == nil {
		w.state = &outcome.Copy
	}
	return err
}

func (w *world) stored() *ledger.Entry {
	entry, _ := w.ledger.Open(w.kind, pki.NewSecret(string(w.store.value(w.ledger.Name(w.kind)))))
	return entry
}

// run applies s, with crashes and stale reads, until it goes through.
func (w *world) run(s settings) {
	before := w.newest
	for range 3 {
		w.store.fuse, w.store.stale = w.random.IntN(8), w.random.IntN(2)
		if err := w.terraform(s); !errors.Is(err, errCrash) {
			break
		}
	}
	w.store.fuse, w.store.stale = 0, 0
	if err := w.terraform(s); err != nil {
		w.t.Fatalf("applying %+v: %v", s, err)
	}
	w.newest = w.stored()
	if status := pkitest.Must(w.ledger.Refresh(w.t.Context(), w.kind, *w.state)); status.Drift != nil || w.state.Stamp != w.newest.Stamp {
		w.t.Fatalf("after %+v the store and the state differ: %v", s, status.Drift)
	}
	switch {
	case before == nil:
	case s == settingsOf(before.Record) && w.newest.Stamp != before.Stamp:
		w.t.Fatalf("an apply with no change went from %+v to %+v", before.Stamp, w.newest.Stamp)
	case s != settingsOf(before.Record):
		w.checkSuccessor(before, w.newest)
	}
}

func (w *world) checkSuccessor(before, after *ledger.Entry) {
	if after.Lineage != before.Lineage || after.Serial != before.Serial+1 {
		w.t.Fatalf("%+v is not the one successor of %+v", after.Stamp, before.Stamp)
	}
	var err error
	switch next := after.Record.(type) {
	case *identity.Roots:
		old := pkitest.Must(identity.As[*identity.Roots](before.Record))
		err = identity.CheckCARotation(old.Trust().Bundle(), next.Trust().Bundle(), next.CA().Keys[identity.PurposeEtcd], time.Now())
	case *identity.ServiceKeys:
		err = identity.CheckServiceKeyRotation(pkitest.Must(identity.As[*identity.ServiceKeys](before.Record)).ServiceKey, next.ServiceKey)
	case *identity.Token:
		if next.GenerationOf(pkitest.Must(identity.As[*identity.Token](before.Record)).Current()) != next.Generation-1 {
			err = errors.New("the old password is gone")
		}
	}
	if err != nil {
		w.t.Fatalf("from serial %d: %v", before.Serial, err)
	}
}

func (w *world) damage() {
	family := w.kind.Family()
	name := w.ledger.Name(family[w.random.IntN(len(family))])
	versions := w.store.versions[name]
	w.store.set(name, [][]byte{nil, []byte("oops"), versions[w.random.IntN(len(versions))]}[w.random.IntN(3)])
}

// checkNeverReplaced is for a world in which no copy of the newest record is left.
func (w *world) checkNeverReplaced() {
	survivors := slices.ContainsFunc(w.kind.Family(), func(kind identity.Kind) bool { return w.store.value(w.ledger.Name(kind)) != nil })
	for _, s := range []settings{settingsOf(w.newest.Record), {1, 1, 1}} {
		if err := w.terraform(s); err == nil && survivors && w.state.Lineage != w.newest.Lineage {
			w.t.Fatalf("%+v made a new identity beside surviving secrets", s)
		}
	}
}

// play reports whether it ended with every copy lost.
func (w *world) play() bool {
	w.run(settings{1, 1, 1})
	for range 12 {
		s := settingsOf(w.newest.Record)
		switch w.random.IntN(5) {
		case 0:
			s.rootGeneration = s.generation + 1
			fallthrough
		case 1:
			s.generation++
		case 2:
			s.retireBefore = s.rootGeneration
		default:
			for range 1 + w.random.IntN(2) {
				w.damage()
			}
			if w.random.IntN(4) == 0 {
				w.state = nil
			}
		}
		if stored := w.stored(); w.state == nil && (stored == nil || stored.Stamp != w.newest.Stamp) {
			w.checkNeverReplaced()
			return true
		}
		w.run(s)
		if w.random.IntN(6) == 0 {
			w.state = nil
		}
	}
	return false
}

func TestNoSequenceOfAccidentsLosesOrReplacesAnIdentity(t *testing.T) {
	const seeds = 150
	lost := 0
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := world{t: t, random: rand.New(rand.NewPCG(seed, 0))}
			w.kind = []identity.Kind{identity.KindRoots, identity.KindServiceKeys, identity.KindServerToken}[seed%3]
			if w.ledger, w.store = newLedger(); w.play() {
				lost++
			}
		})
	}
	if lost == 0 || lost == seeds {
		t.Errorf("every copy was lost in %d of %d runs, so one half of the promise went untried", lost, seeds)
	}
}
