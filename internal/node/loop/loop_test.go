package loop_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

type turn struct {
	verdict rollout.Verdict
	err     error
}

// script plays its turns, and repeats the last.
type script struct {
	turns      []turn
	looks      int
	awaitsTurn bool
}

func (s *script) Observe(context.Context) (loop.Observation, error) {
	now := s.turns[min(s.looks, len(s.turns)-1)]
	s.looks++
	return loop.Observation{
		Verdict: now.verdict, Restarts: now.verdict == rollout.Act, Apply: func(context.Context) error { return now.err },
		AwaitsTurn: s.awaitsTurn,
		Report: report.Node{
			Identity:     []report.Item{{Name: "ca", Lag: 2}},
			Certificates: []report.Certificate{{Path: "/a.crt", NotAfter: time.Unix(900, 0), RenewAt: time.Unix(600, 0)}},
		},
	}, nil
}

func newLoop(t *testing.T, turns ...turn) (*loop.Loop, *script) {
	s := &script{turns: turns}
	return &loop.Loop{Node: s, Poll: 30 * time.Second, LockFile: filepath.Join(t.TempDir(), "lock"), Log: slog.New(slog.DiscardHandler)}, s
}

var errStep = errors.New("the step failed")

func TestWhereASingleRunEnds(t *testing.T) {
	act, wait, settled := turn{verdict: rollout.Act}, turn{verdict: rollout.Waiting}, turn{}
	for name, c := range map[string]struct {
		turns    []turn
		patience time.Duration
		looks    int
		err      error
	}{
		"through its own restart": {[]turn{act, {verdict: rollout.Working}, act, settled}, 0, 4, nil},
		"at another's turn":       {[]turn{act, wait, settled}, 0, 2, nil},
		"or after it":             {[]turn{act, wait, settled}, time.Minute, 3, nil},
		"a lost race is nothing":  {[]turn{{rollout.Act, rollout.ErrRace}, wait}, 0, 2, nil},
		"a failure that mends":    {[]turn{{rollout.Act, errStep}, settled}, 0, 2, nil},
		"one that does not":       {[]turn{{rollout.Act, errStep}}, time.Hour, 3, errStep},
	} {
		synctest.Test(t, func(t *testing.T) {
			l, s := newLoop(t, c.turns...)
			if _, err := l.Run(t.Context(), c.patience); !errors.Is(err, c.err) || s.looks != c.looks {
				t.Errorf("%s: %v after %d looks", name, err, s.looks)
			}
		})
	}
}

func TestASingleRunOutlastsServersThatNoLongerAdmit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, s := newLoop(t, turn{verdict: rollout.Waiting})
		s.awaitsTurn = true
		began := time.Now()
		if _, err := l.Run(t.Context(), 0); err != nil || time.Since(began) <= rollout.AdmissionTimeout {
			t.Errorf("%v after %s", err, time.Since(began))
		}
	})
}

func TestWatchNeitherSpinsNorGivesUp(t *testing.T) {
	for only, most := range map[turn]int{{}: 25, {rollout.Act, errStep}: 30, {verdict: rollout.Act}: 380} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
			defer cancel()
			l, s := newLoop(t, only)
			if l.Watch(ctx); s.looks < 16 || s.looks > most {
				t.Errorf("%+v: %d looks in ten minutes", only, s.looks)
			}
		})
	}
}

func TestMetrics(t *testing.T) {
	l, _ := newLoop(t, turn{rollout.Act, errStep}, turn{verdict: rollout.Attention})
	l.Metrics, l.Poll = new(loop.Metrics), time.Millisecond
	address := pkitest.Must(loop.Serve(t.Context(), "127.0.0.1:0", l.Metrics.Handler()))
	_, _ = l.Run(t.Context(), 0)
	resp, err := http.Get("http://" + address.String() + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	text := string(pkitest.Must(io.ReadAll(resp.Body)))
	for _, want := range []string{
		"k3spki_failures_total 1", "k3spki_restarts_total 1", `k3spki_generation_lag{item="ca"} 2`, `k3spki_state{state="attention"} 1`, `k3spki_state{state="settled"} 0`,
		`k3spki_certificate_expiry_timestamp_seconds{kind="leaf",path="/a.crt"} 900`, `k3spki_certificate_renewal_timestamp_seconds{path="/a.crt"} 600`,
	} {
		if !strings.Contains(text, want+"\n") {
			t.Errorf("no %s in:\n%s", want, text)
		}
	}
}
