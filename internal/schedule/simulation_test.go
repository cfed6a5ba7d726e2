package schedule_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/internal/schedule"
)

const nights = 100 * 365

func TestAHundredYearsOfNightlyApplies(t *testing.T) {
	requests := map[string]identity.Request{
		"a token":                     tokenOn(days(90, 0, 0), 0),
		"a token that forgets":        tokenOn(days(30, 0, 0), 10),
		"the CAs of the guide":        caOn(days(180, 730, 7)),
		"CAs of k0s":                  caOn(days(365, 0, 0), func(q *identity.CARequest) { q.Distribution = identity.K0s }),
		"CAs that are never retired":  caOn(days(1000, 2500, 0)),
		"CAs whose holds have to end": caOn(days(300, 1200, 7), func(q *identity.CARequest) { q.Validity = 500 * pki.Day }),
	}
	for _, algorithm := range pki.Algorithms() {
		// The schedule fills the record as far as is allowed between new roots. Those
		// are rare, because each takes a second with the largest keys.
		const rootsEvery = 14 * 365
		rotations := caOn(identity.Policy{}, using(algorithm)).PlainRotations(start) + 1
		ca := caOn(days(rootsEvery/rotations+1, rootsEvery, 7), using(algorithm))
		ca.Validity = 30 * pki.Year
		ca.RootValidity = 40 * pki.Year
		requests["CAs of "+string(algorithm)] = ca
		requests["service keys of "+string(algorithm)] = keysOn(days(730, 0, 7), algorithm)
	}
	for i, name := range slices.Sorted(maps.Keys(requests)) {
		t.Run(name, func(t *testing.T) {
			// Not in parallel: the worlds share pooled keys, and one could get a key twice.
			newWorld(t, requests[name], uint64(i)).run()
		})
	}
}

// A world is one record, the cluster that follows it, and two workspaces that apply it.
type world struct {
	t       *testing.T
	random  *rand.Rand
	request identity.Request
	periods identity.Schedule
	now     time.Time

	stored identity.Primary
	// states has each workspace's outline, or nil if it has lost its state.
	states [2]identity.Primary

	// live has the date from which every node ran each generation or a later one.
	live []time.Time
	// The cluster takes nothing until stuckUntil, and meanwhile reports stuckState, or nothing if that is Unknown.
	stuckUntil time.Time
	stuckState report.State
	written    report.Cluster

	// The world keeps dates of its own, to hold the record's against.
	rotatedAt, rootsAt, expiry time.Time
	counts                     map[string]int
}

func newWorld(t *testing.T, request identity.Request, seed uint64) *world {
	if _, err := check(request, nil); err != nil {
		t.Fatal(err)
	}
	w := &world{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), request: request, periods: request.Target().Schedule,
		now: start, live: []time.Time{start}, rotatedAt: start, rootsAt: start, counts: map[string]int{},
	}
	w.store(history(t, request, nil))
	return w
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *world) fail(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("night %d, at %+v: %s", w.now.Sub(start)/pki.Day, schedule.Keep(w.stored), fmt.Sprintf(format, args...))
}

func (w *world) run() {
	resume := 0
	for night := range nights {
		w.now = day(night).Add(time.Duration(w.random.IntN(3600)) * time.Second)
		w.clusterFollows()
		if !w.expiry.IsZero() && w.now.After(w.expiry) {
			w.fail("the CAs have expired")
		}
		if w.oneIn(500) {
			resume = night + w.random.IntN(60)
		}
		if night >= resume && !w.oneIn(10) {
			w.bothApply()
		}
	}
	w.t.Log(w.counts)
	expected := []string{"rotations", "held", "adopted"}
	if w.periods.RetireAfter != 0 {
		expected = append(expected, "retirements")
	}
	for _, event := range expected {
		if w.counts[event] < 5 {
			w.fail("only %d %s in a hundred years", w.counts[event], event)
		}
	}
}

func (w *world) clusterFollows() {
	if w.oneIn(700) {
		w.stuckUntil = w.now.Add(time.Duration(w.random.IntN(500)) * pki.Day)
		w.stuckState = []report.State{report.Attention, report.Rolling, report.Unknown}[w.random.IntN(3)]
	}
	head := w.stored.Head()
	state := w.stuckState
	if w.now.After(w.stuckUntil) {
		state = report.Settled
		if len(w.live) < head.Generation && w.oneIn(2) {
			w.live = append(w.live, w.now)
		}
	}
	if state == report.Unknown {
		return
	}
	progress := report.Progress{Lineage: head.Lineage, Serial: head.Serial, Generation: len(w.live), Since: w.live[len(w.live)-1]}
	w.written = report.Cluster{State: state, ReportedAt: w.now, Items: map[report.Subject]report.Progress{report.SubjectOf(head.Kind): progress}}
}

// bothApply has both workspaces plan before either applies.
func (w *world) bothApply() {
	reading := report.Judge(w.written, w.now, w.stored.Head())
	before := w.stored
	var steps [2]schedule.Step
	var current [2]bool
	for i := range w.states {
		if w.oneIn(200) {
			w.states[i] = nil
		}
		// Without state, or after a refresh, a plan sees the store. Otherwise it may be far behind.
		from := w.states[i]
		if from == nil || !w.oneIn(5) {
			from = w.stored
		}
		current[i] = from.Head().Serial == w.stored.Head().Serial
		var notices []identity.Notice
		steps[i], notices = schedule.Next(w.request, from, reading, w.now)
		if current[i] {
			w.checkPlan(steps[i], notices, reading)
		}
	}
	for _, i := range w.random.Perm(2) {
		w.apply(i, steps[i], current[i] && (w.stored == before || steps[0] == steps[1]))
	}
}

// checkPlan demands that a rotation which is due is planned or explained.
func (w *world) checkPlan(step schedule.Step, notices []identity.Notice, reading report.Reading) {
	generation := w.stored.Head().Generation
	if !w.isDue() || step.Generation > generation {
		return
	}
	w.counts["held"]++
	if len(notices) == 0 {
		w.fail("a rotation is held back in silence")
	}
	nothingPending := w.periods.RetireAfter == 0 || w.now.After(w.periods.RetireAfter.After(w.live[len(w.live)-1]))
	if reading.State == report.Settled && len(w.live) == generation && nothingPending {
		w.fail("a healthy cluster is held back: %v", notices)
	}
}

func (w *world) isDue() bool {
	passed := func(period identity.Period, since time.Time) bool {
		return period != 0 && w.now.Sub(since) >= time.Duration(period)
	}
	return passed(w.periods.RotateEvery, w.rotatedAt) || passed(w.periods.RotateRootsEvery, w.rootsAt)
}

// apply may be refused only if its plan was out of date.
func (w *world) apply(workspace int, step schedule.Step, mustSucceed bool) {
	next, err := take(w.request, step, w.stored, w.now)
	switch {
	case err != nil && mustSucceed:
		w.fail("%+v is refused: %v", step, err)
	case err != nil:
		w.counts["out of date"]++
		return
	case next != w.stored:
		w.checkChange(schedule.Keep(w.stored), schedule.Keep(next))
		w.store(next)
	}
	state := w.states[workspace]
	if state == nil {
		w.counts["adopted"]++
	}
	if state == nil || state.Head().Serial != w.stored.Head().Serial {
		w.states[workspace] = pkitest.Must(identity.Outline(w.stored))
	}
}

func (w *world) checkChange(before, after schedule.Step) {
	if after.Generation > before.Generation {
		if !w.isDue() {
			w.fail("a rotation that is not due, after the one of %s", w.rotatedAt)
		}
		w.counts["rotations"]++
		w.rotatedAt = w.now
	}
	if after.RootGeneration > before.RootGeneration {
		w.counts["new roots"]++
		w.rootsAt = w.now
	}
	if after.RetireBefore > before.RetireBefore {
		w.counts["retirements"]++
		if after.RetireBefore > len(w.live) || w.now.Before(w.periods.RetireAfter.After(w.live[after.RetireBefore-1])) {
			w.fail("retire_before = %d, and the cluster has run %d since %s", after.RetireBefore, len(w.live), w.live[len(w.live)-1])
		}
	}
}

func (w *world) store(record identity.Primary) {
	w.stored = record
	for _, member := range record.Family() {
		data := pkitest.Must(identity.Encode(member))
		if len(data) > identity.MaxSize {
			w.fail("%s takes %d bytes", member.Head().Kind, len(data))
		}
		w.counts["largest"] = max(w.counts["largest"], len(data))
	}
	if roots, isCA := w.stored.(*identity.Roots); isCA {
		_, w.expiry = roots.Trust().Window()
	}
}
