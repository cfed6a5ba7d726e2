package schedule_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/internal/schedule"
)

// running is a fresh report in which every node has run generation since a day.
func running(state report.State, generation, since int) report.Reading {
	items := map[report.Subject]report.Progress{}
	for _, subject := range report.Subjects() {
		items[subject] = report.Progress{Generation: generation, Since: day(since)}
	}
	return report.Reading{Exists: true, Cluster: report.Cluster{State: state, Reason: "a reason", Items: items}}
}

func rotateUntilFull(request identity.Request, record identity.Primary) identity.Primary {
	for {
		next, err := take(request, step(record.Head().Generation+1, 1, 1), record, day(1))
		if err != nil {
			return record
		}
		record = next
	}
}

func TestNext(t *testing.T) {
	type steps = map[int]schedule.Step
	never := report.NoReport("prod")
	stale := report.Unusable("prod", "it is old")
	ca := caOn(days(180, 730, 7))
	firstCA := history(t, ca, nil)
	newRoots := history(t, ca, steps{100: step(2, 2, 1)})
	shortCA := caOn(days(100, 730, 7), func(q *identity.CARequest) { q.Validity = 300 * pki.Day })
	shortLived := history(t, shortCA, nil)
	keys := keysOn(days(90, 0, 7), pki.ECDSAP256)
	secondKeys := history(t, keys, steps{90: step(2, 1, 1)})
	large := caOn(days(0, 100, 7), using(pki.RSA4096))
	full := history(t, large, steps{100: step(2, 2, 1)})
	crowded := rotateUntilFull(ca, firstCA)
	next := crowded.Head().Generation + 1

	for name, c := range map[string]struct {
		request identity.Request
		record  identity.Primary
		reading report.Reading
		day     int
		want    schedule.Step
		says    string
	}{
		"a new identity":             {ca, nil, never, 0, step(1, 1, 1), ""},
		"not due":                    {ca, firstCA, stale, 179, step(1, 1, 1), ""},
		"due, and never reported":    {ca, firstCA, never, 180, step(2, 1, 1), ""},
		"roots due, and years late":  {ca, firstCA, never, 3000, step(2, 2, 1), ""},
		"the configured period wins": {caOn(days(200, 730, 7)), firstCA, never, 199, step(1, 1, 1), ""},
		"imported":                   {ca, imported(), never, 180, step(2, 2, 1), ""},
		"roots that end too soon": {
			ca, history(t, caOn(identity.Policy{}, func(q *identity.CARequest) { q.RootValidity = 300 * pki.Day }), nil), never, 180, step(2, 2, 1), "",
		},
		"full before the schedule began": {ca, crowded, never, 200, step(next, next, 1), ""},

		"stale":                   {ca, firstCA, stale, 180, step(1, 1, 1), "no usable report: it is old"},
		"attention":               {ca, firstCA, running(report.Attention, 1, 0), 180, step(1, 1, 1), "needs attention"},
		"not landed":              {keys, secondKeys, running(report.Rolling, 1, 0), 180, step(2, 1, 1), "not every node runs generation 2"},
		"a pending retirement":    {ca, newRoots, running(report.Waiting, 2, 279), 280, step(3, 2, 1), ""},
		"held past half":          {shortCA, shortLived, stale, 199, step(1, 1, 1), "The CAs expire in 101d"},
		"held until two thirds":   {shortCA, shortLived, stale, 200, step(2, 1, 1), "Rotating although"},
		"no room until retired":   {large, full, running(report.Settled, 2, 199), 200, step(2, 2, 1), "no room"},
		"retires to make room":    {large, full, running(report.Settled, 2, 199), 206, step(3, 3, 2), ""},
		"only the CAs' hold ends": {keys, secondKeys, stale, 30000, step(2, 1, 1), "held back"},

		"live, not for long enough":  {ca, newRoots, running(report.Settled, 2, 103), 109, step(2, 2, 1), ""},
		"live for long enough":       {ca, newRoots, running(report.Settled, 2, 103), 110, step(2, 2, 2), ""},
		"live before it was stored":  {ca, newRoots, running(report.Settled, 9, 0), 106, step(2, 2, 1), ""},
		"no evidence":                {ca, newRoots, never, 107, step(2, 2, 1), "retirement is held back"},
		"no retire_after":            {caOn(days(180, 730, 0)), newRoots, running(report.Settled, 2, 100), 200, step(2, 2, 1), ""},
		"signing CAs are not enough": {ca, history(t, ca, steps{180: step(2, 1, 1)}), running(report.Settled, 2, 180), 300, step(2, 1, 1), ""},
		"with a rotation":            {keys, secondKeys, running(report.Settled, 2, 91), 500, step(3, 1, 2), ""},
		"not what fell due since":    {keys, secondKeys, running(report.Settled, 2, 179), 190, step(3, 1, 1), ""},
		"the keys before the last": {
			keys, history(t, keys, steps{90: step(2, 1, 1), 180: step(3, 1, 1)}), running(report.Rolling, 2, 179), 187, step(3, 1, 2), "",
		},
		"the roots before the last": {
			ca, history(t, ca, steps{1: step(2, 2, 1), 2: step(3, 2, 1), 3: step(4, 4, 1)}), running(report.Rolling, 3, 2), 10, step(4, 4, 2), "",
		},
	} {
		records := []identity.Primary{c.record}
		if c.record != nil {
			records = append(records, pkitest.Must(identity.Outline(c.record)))
		}
		for _, record := range records {
			got, notices := schedule.Next(c.request, record, c.reading, day(c.day))
			said := fmt.Sprint(notices)
			if got != c.want || !strings.Contains(said, c.says) || c.says == "" && c.reading.Exists && len(notices) > 0 {
				t.Errorf("%s: got %+v and %q, want %+v and %q", name, got, said, c.want, c.says)
			}
		}
		if _, err := take(c.request, c.want, c.record, day(c.day)); err != nil {
			t.Errorf("%s: the step is refused: %v", name, err)
		}
	}
}

func TestOnlyACAThatItsScheduleCannotRenewIsSaidToExpire(t *testing.T) {
	for _, c := range []struct {
		policy       identity.Policy
		rootValidity int
		warns        bool
	}{
		{identity.Policy{}, 7300, true},
		{days(100, 0, 0), 7300, false},
		{days(100, 0, 0), 350, true},
		{days(100, 200, 7), 350, false},
	} {
		request := caOn(c.policy)
		request.Validity = 300 * pki.Day
		request.RootValidity = time.Duration(c.rootValidity) * pki.Day
		notices := request.Advise(history(t, request, nil), day(1))
		if warns := len(notices) > 0; warns != c.warns {
			t.Errorf("%+v: got %v", c, notices)
		}
	}
}
