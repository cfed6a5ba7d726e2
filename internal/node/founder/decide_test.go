package founder

import (
	"strings"
	"testing"
	"time"
)

// The simulation shows that no two clusters are founded. This shows that one is, and what a server is told meanwhile.
func TestTheStepBeforeAStart(t *testing.T) {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	claimed := Record{}.claimedBy("a", Record{}, 10*time.Minute, start)
	reset := Record{}.Reset("a", start)
	after := func(minutes int) time.Time { return start.Add(time.Duration(minutes) * time.Minute) }
	for name, c := range map[string]struct {
		facts facts
		want  step
		says  string
	}{
		"a first server asks":               {facts{untouched: true}, ask, ""},
		"and claims if none answers":        {facts{untouched: true, asked: true}, claim, ""},
		"after a reset too":                 {facts{stored: reset, asked: true}, claim, ""},
		"unless an old server answers":      {facts{stored: reset, asked: true, answers: true}, wait, "was reset"},
		"an old server ignores a reset":     {facts{stored: reset, hasDatastore: true}, join, ""},
		"and marks a cluster that has none": {facts{hasDatastore: true}, mark, ""},
		"a holder founds in its term":       {facts{stored: claimed, held: claimed, now: after(9)}, found, ""},
		"then lets the others go first":     {facts{stored: claimed, held: claimed, now: after(19)}, wait, "others go first"},
		"and then tries again":              {facts{stored: claimed, held: claimed, now: after(21)}, ask, ""},
		"a lapsed claim whose server runs":  {facts{stored: claimed, now: after(16), asked: true, answers: true}, wait, "claim has run out"},
	} {
		if got := c.facts.beforeStart(); got.step != c.want || !strings.Contains(got.reason, c.says) {
			t.Errorf("%s: step %d (%s), want %d", name, got.step, got.reason, c.want)
		}
	}
}
