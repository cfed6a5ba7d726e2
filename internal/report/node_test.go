package report

import (
	"testing"
	"time"
)

func TestRelative(t *testing.T) {
	now := time.Now()
	for d, want := range map[time.Duration]string{
		45 * time.Second: "in 45s", 2 * time.Minute: "in 2m", 47 * time.Hour: "in 47h", 48 * time.Hour: "in 2d", -90 * time.Second: "90s ago",
	} {
		if got := relative(now.Add(d), now); got != want {
			t.Errorf("%s: got %q, want %q", d, got, want)
		}
	}
}
