package window_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/window"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// saturday is 01:00 UTC, on the day before Europe's clocks go forward.
var saturday = time.Date(2030, 3, 30, 1, 0, 0, 0, time.UTC)

var opensIn = map[string]time.Duration{
	"":                                0,
	"01:00-02:00 UTC":                 0,
	"00:00-01:00 UTC":                 23 * time.Hour,
	"Fri 22:00-03:00 UTC":             0,
	"sat 00:00-24:00 UTC":             0,
	"Saturday 22:00-03:00 UTC":        21 * time.Hour,
	" Mon-Thu,Sun\t2:00-4:00 UTC\r\n": 25 * time.Hour,
	"Fri-Mon 00:30-01:30 UTC":         0,
	"Thu 23:00-00:30 UTC":             5*24*time.Hour + 22*time.Hour,
	"Sun 05:00-06:00 Europe/Berlin":   26 * time.Hour,
}

func TestNext(t *testing.T) {
	for text, want := range opensIn {
		if next := pkitest.Must(window.Parse(text)).Next(saturday); next.IsZero() != (want == 0) || want != 0 && next.Sub(saturday) != want {
			t.Errorf("%q opens at %s, want in %s", text, next, want)
		}
	}
	for text, want := range map[string]string{
		"Sat": "one span", "Caturday 01:00-02:00": "caturday", "01:00": "not a span", "25:00-26:00": "not a span", "01:00-02:00 Mars/Olympus": "time zone",
	} {
		_, err := window.Parse(text)
		pkitest.WantError(t, err, want, "such as")
	}
}

func FuzzParse(f *testing.F) {
	for text := range opensIn {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		w, err := window.Parse(text)
		if next := w.Next(saturday); err == nil && !next.IsZero() && (!next.After(saturday) || !w.Next(next).IsZero()) {
			t.Errorf("%q is not open at %s, when it is said to open", text, next)
		}
	})
}
