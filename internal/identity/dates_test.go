package identity_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func dayOf2030(day int) time.Time { return time.Date(2030, time.January, day, 0, 0, 0, 0, time.UTC) }

func stepOnDay(t *testing.T, day int, request identity.Request, stored identity.Primary) *identity.Roots {
	t.Helper()
	_, next, err := identity.Next(request, stored, identity.Attempt{Now: dayOf2030(day)})
	if err != nil {
		t.Fatal(err)
	}
	return reread[*identity.Roots](t, next)
}

func wantDays(t *testing.T, roots *identity.Roots, generationDay, rootsDay int) {
	t.Helper()
	for _, record := range roots.Family() {
		head := reread[identity.Record](t, record).Head()
		if !head.RotatedAt().Equal(dayOf2030(generationDay)) || !head.RootsRotatedAt().Equal(dayOf2030(rootsDay)) {
			t.Errorf("%s is dated %s and its roots %s, want days %d and %d", head.Kind, head.RotatedAt(), head.RootsRotatedAt(), generationDay, rootsDay)
		}
	}
}

func TestOnlyARotationMovesTheDates(t *testing.T) {
	roots := stepOnDay(t, 1, caRequest(1, 1, 1), nil)
	wantDays(t, roots, 1, 1)
	roots = stepOnDay(t, 2, caRequest(2, 2, 1), roots)
	wantDays(t, roots, 2, 2)
	roots = stepOnDay(t, 3, caRequest(3, 2, 1), roots)
	wantDays(t, roots, 3, 2)
	roots = stepOnDay(t, 4, caRequest(3, 2, 2), roots)
	wantDays(t, roots, 3, 2)
	wantDays(t, reread[*identity.Roots](t, identity.Reown(roots, "other", dayOf2030(5))), 3, 2)
}

func TestARecordWithoutDatesKeepsItsLastUpdate(t *testing.T) {
	var fields map[string]any
	data := pkitest.Must(identity.Encode(stepOnDay(t, 1, caRequest(1, 1, 1), nil)))
	if err := json.Unmarshal(data, &fields); err != nil {
		t.Fatal(err)
	}
	delete(fields, "rotated_at")
	delete(fields, "roots_rotated_at")
	record, _, err := identity.Decode("prod", identity.KindRoots, pkitest.Must(identity.Seal(fields)))
	if err != nil {
		t.Fatal(err)
	}
	released := pkitest.Must(identity.As[*identity.Roots](record))
	wantDays(t, released, 1, 1)
	if _, same, _ := identity.Next(caRequest(1, 1, 1), released, now()); same != identity.Primary(released) {
		t.Error("an unchanged configuration rewrites the record")
	}
	wantDays(t, stepOnDay(t, 9, caRequest(2, 1, 1), released), 9, 1)
}

func TestTheRecordHoldsItsSchedule(t *testing.T) {
	request := caRequest(1, 1, 1)
	roots := stepOnDay(t, 1, request, nil)
	for i, c := range []struct {
		schedule identity.Schedule
		want     time.Time
	}{
		{identity.Schedule{RotateEvery: identity.Period(10 * pki.Day)}, dayOf2030(11)},
		{identity.Schedule{RotateEvery: identity.Period(10 * pki.Day), RotateRootsEvery: identity.Period(5 * pki.Day)}, dayOf2030(6)},
		{identity.Schedule{RotateRootsEvery: identity.Period(20 * pki.Day)}, dayOf2030(21)},
		{identity.Schedule{RetireAfter: identity.Period(90 * time.Second)}, time.Time{}},
		{identity.Schedule{}, time.Time{}},
	} {
		request.Schedule = c.schedule
		roots = stepOnDay(t, 2, request, roots)
		trust := reread[*identity.Trust](t, roots.Trust())
		if trust.Schedule != c.schedule || !trust.RotateAt().Equal(c.want) || trust.Serial != i+2 || trust.Generation != 1 {
			t.Errorf("%+v: due on %s, with the header %+v", c.schedule, trust.RotateAt(), trust.Header)
		}
	}
}

func TestMustExist(t *testing.T) {
	request := caRequest(1, 1, 1)
	stored := step[*identity.Roots](t, request, nil)
	request.MustExist = true
	wantRefusal(t, request, nil, "must_exist", `no roots secret for cluster "prod"`)
	step[*identity.Roots](t, request, stored)
}
