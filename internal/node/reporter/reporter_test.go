package reporter

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// site is three servers on one clock, and a stand-in for a store with a quota that holds one secret.
type site struct {
	store.Store

	t       *testing.T
	now     time.Time
	servers []*Reporter
	// onDuty is the server that has the duty, or -1 if there is nowhere to agree.
	onDuty int

	// stored and running are generations of the CAs.
	stored, running int
	trouble         string
	agents          int

	secret store.Secret
	writes []time.Time
	calls  int
	// beforePut may refuse a write, or hold it up.
	beforePut func() error
}

func newSite(t *testing.T) *site {
	s := &site{t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), stored: 1, running: 1}
	for range 3 {
		s.servers = append(s.servers, s.newReporter(host.New(t.TempDir())))
	}
	return s
}

func (s *site) newReporter(on host.Host) *Reporter {
	l := &ledger.Ledger{Store: s, Cluster: "prod", Now: func() time.Time { return s.now }}
	return &Reporter{Ledger: l, Host: on, Path: state.ReporterPath, Log: slog.New(slog.DiscardHandler)}
}

func (*site) VersionsPerDay() int { return 100 }

func (s *site) Get(context.Context, string) (store.Secret, error) {
	s.calls++
	if s.secret.Version == "" {
		return store.Secret{}, store.ErrNotFound
	}
	return s.secret, nil
}

func (s *site) Put(_ context.Context, _ string, w store.Write) (store.Secret, error) {
	s.calls++
	if s.beforePut != nil {
		if err := s.beforePut(); err != nil {
			return store.Secret{}, err
		}
	}
	if w.Base != s.secret.Version {
		return store.Secret{}, store.ErrConflict
	}
	s.writes = append(s.writes, s.now)
	s.secret = store.Secret{Value: w.Value, Version: store.Version(strconv.Itoa(len(s.writes)))}
	return s.secret, nil
}

type duty bool

func (d duty) Take(context.Context) (bool, error) { return bool(d), nil }
func (duty) GiveUp(context.Context) error         { return nil }

func (s *site) observe(server int) loop.Observation {
	header := identity.Header{Mark: identity.Mark{Lineage: "first", Serial: s.stored}, Generation: s.stored}
	sight := report.Sight{
		Cluster: "prod",
		Name:    fmt.Sprint("s", server),
		At:      s.now,
		Records: map[report.Subject]report.Stored{report.ClusterCA: {Header: header, RetireBefore: 1}},
		Busy:    s.running < s.stored,
		Agents:  report.AgentCensus{Counts: report.Counts{Current: s.agents}},
	}
	for i := range s.servers {
		holding := report.Holding{Seen: true, Generation: s.running, OldestTrusted: 1}
		sight.Servers = append(sight.Servers, report.Member{Name: fmt.Sprint("s", i), Holdings: map[report.Subject]report.Holding{report.ClusterCA: holding}})
	}
	if s.trouble != "" {
		sight.AddTrouble(s.trouble, "it is not back", 0)
	}
	offer := Offer{Sight: sight}
	if s.onDuty >= 0 {
		offer.Duty = duty(s.onDuty == server)
	}
	observation := loop.Observation{Apply: func(context.Context) error { return nil }}
	s.servers[server].Attach(&observation, offer)
	return observation
}

func (r *Reporter) awaitWorker() {
	r.mu.Lock()
	done := r.done
	r.mu.Unlock()
	if done != nil {
		<-done
	}
}

// pass has every server take a step each 30 seconds.
func (s *site) pass(span time.Duration) {
	for end := s.now.Add(span); s.now.Before(end); {
		s.now = s.now.Add(30 * time.Second)
		for i, server := range s.servers {
			pkitest.Must(0, s.observe(i).Apply(s.t.Context()))
			server.awaitWorker()
		}
	}
}

func (s *site) reading() report.Reading {
	return pkitest.Must(s.servers[0].Ledger.Report(s.t.Context()))
}

// wantSoon gives the servers two steps, as a new writer looks again after reading the last one's report.
func (s *site) wantSoon(want report.State, generation int) report.Reading {
	s.t.Helper()
	s.pass(time.Minute)
	got := s.reading()
	if got.State != want || got.Items[report.ClusterCA].Generation != generation {
		s.t.Fatalf("after %d writes, got %+v, want %s at generation %d", len(s.writes), got, want, generation)
	}
	return got
}

func (s *site) mostWritesInADay() int {
	most := 0
	for i, at := range s.writes {
		first := slices.IndexFunc(s.writes, func(earlier time.Time) bool { return at.Sub(earlier) <= 24*time.Hour })
		most = max(most, i-first+1)
	}
	return most
}

func withAndWithoutADuty(t *testing.T, test func(*site)) {
	for name, onDuty := range map[string]int{"with a duty": 0, "without": -1} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.onDuty = onDuty
			test(s)
		})
	}
}

func TestAnIdleClusterWritesOnceAnHour(t *testing.T) {
	withAndWithoutADuty(t, func(s *site) {
		s.pass(24 * time.Hour)
		s.t.Logf("%d writes and %d calls in a day", len(s.writes), s.calls)
		if len(s.writes) != 24 || s.calls > 200 || s.reading().State != report.Settled {
			s.t.Errorf("got %+v", s.reading())
		}
	})
}

func TestNoDayHasMoreWritesThanTheQuota(t *testing.T) {
	withAndWithoutADuty(t, func(s *site) {
		random := rand.New(rand.NewPCG(1, 2))
		for range 400 {
			switch random.IntN(6) {
			case 0:
				s.stored++
			case 1:
				s.running = s.stored
			case 2:
				s.trouble = []string{"", "a1", "a2"}[random.IntN(3)]
			case 3:
				s.agents++
			case 4:
				restarted := random.IntN(3)
				s.servers[restarted] = s.newReporter(s.servers[restarted].Host)
			case 5:
				if s.onDuty >= 0 {
					s.onDuty = random.IntN(3)
				}
			}
			s.pass(time.Duration(1+random.IntN(6)) * time.Minute / 2)
			s.now = s.now.Add(time.Duration(random.IntN(7)) * time.Minute)
			if reading := s.reading(); reading.State == report.Unknown {
				s.t.Fatalf("the heartbeat was not kept: %s", reading.Reason)
			}
		}
		most := s.mostWritesInADay()
		s.t.Logf("at most %d writes in a day", most)
		if most > report.MaxWrites || most < 50 {
			s.t.Fail()
		}
	})
}

func TestANoisyDayLeavesRoomForWhatEndsAWait(t *testing.T) {
	withAndWithoutADuty(t, func(s *site) {
		for i := range 150 {
			s.agents++
			s.trouble = []string{"", "a1"}[i%2]
			s.pass(2 * time.Minute)
		}
		s.trouble = ""
		s.pass(time.Hour)
		s.stored = 2
		s.pass(time.Minute)
		s.trouble = "a2"
		if got := s.wantSoon(report.Attention, 1); got.Node != "a2" {
			s.t.Errorf("got %+v", got)
		}
		s.trouble = ""
		s.running = 2
		s.wantSoon(report.Settled, 2)
	})
}

func TestHistorySurvivesAChangeOfWriterAndDamage(t *testing.T) {
	s := newSite(t)
	s.wantSoon(report.Settled, 1)
	s.stored = 2
	s.wantSoon(report.Rolling, 1)
	s.onDuty = 1
	s.running = 2
	first := s.wantSoon(report.Settled, 2)

	s.secret = store.Secret{Value: []byte("{}"), Version: "edited"}
	s.pass(rereadIdle)
	s.onDuty = 2
	s.stored = 3
	got := s.wantSoon(report.Rolling, 2)
	if got.ReportedBy != "s2" || len(got.History) != 2 || got.History[0] != first.History[0] || got.History[0].LiveAt.IsZero() {
		t.Errorf("got %+v after %+v", got, first)
	}
}

func TestAStoreThatHangsHoldsUpNoStep(t *testing.T) {
	s := newSite(t)
	entered := make(chan struct{})
	release := make(chan struct{})
	s.beforePut = func() error {
		close(entered)
		<-release
		return nil
	}
	pkitest.Must(0, s.observe(0).Apply(t.Context()))
	<-entered
	pkitest.Must(0, s.observe(0).Apply(t.Context()))
	close(release)
	s.servers[0].awaitWorker()
	if len(s.writes) != 1 {
		t.Errorf("%d writes", len(s.writes))
	}
}

func TestAFailureShowsInStatusUntilAWriteSucceeds(t *testing.T) {
	s := newSite(t)
	s.beforePut = func() error { return store.ErrDenied }
	s.pass(time.Hour)
	if s.calls > 25 {
		t.Errorf("%d calls in an hour", s.calls)
	}
	// status is another process.
	s.servers[0] = s.newReporter(s.servers[0].Host)
	observation := s.observe(0)
	if warnings := strings.Join(observation.Report.Warnings, ""); !strings.Contains(warnings, "access denied") || !observation.Reportings[0].Failing {
		t.Errorf("got %q", warnings)
	}
	s.beforePut = nil
	s.wantSoon(report.Settled, 1)
	s.servers[0] = s.newReporter(s.servers[0].Host)
	if warnings := s.observe(0).Report.Warnings; len(warnings) > 0 {
		t.Errorf("got %q", warnings)
	}
}
