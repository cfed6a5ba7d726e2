package records_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/jitter"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// world is a store of one token, and the Lease of the duty to read it. It runs on synctest's clock.
type world struct {
	t *testing.T

	mu           sync.Mutex
	token        identity.Primary
	value        []byte
	holder, note string
	renewed      time.Time
	apiDown      bool
}

func inWorld(t *testing.T, name string, test func(*testing.T, *world)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			w := &world{t: t}
			w.rotate()
			test(t, w)
		})
	})
}

func (w *world) change(alter func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	alter()
}

// rotate stores the next generation, and returns its number.
func (w *world) rotate() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	request := identity.TokenRequest{Kind: identity.KindAgentToken, Cluster: "prod", Generation: 1}
	if w.token != nil {
		request.Generation = w.token.Head().Generation + 1
	}
	_, next, err := identity.Next(request, w.token, identity.Attempt{Now: time.Now()})
	w.token = pkitest.Must(next, err)
	w.value = pkitest.Must(identity.Encode(next))
	return request.Generation
}

// watcher is one node's `sync --watch`. It is its own way to the store and to the duty.
type watcher struct {
	store.Store

	world      *world
	name       string
	readings   atomic.Int64
	generation atomic.Int64
	storeAway  atomic.Bool
	stop       context.CancelFunc
}

func (n *watcher) Get(context.Context, string) (secret store.Secret, err error) {
	n.readings.Add(1)
	if n.storeAway.Load() {
		return secret, store.ErrUnavailable
	}
	n.world.change(func() { secret.Value = n.world.value })
	return secret, nil
}

func (n *watcher) Look(context.Context) (holder, note string, err error) {
	w := n.world
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.apiDown:
		return "", "", errors.New("no API server answers")
	case time.Since(w.renewed) >= time.Minute:
		return "", "", nil
	}
	return w.holder, w.note, nil
}

func (n *watcher) Take(_ context.Context, note string) (bool, error) {
	w := n.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.holder != n.name && time.Since(w.renewed) < time.Minute {
		return false, nil
	}
	w.holder = n.name
	w.note = note
	w.renewed = time.Now()
	return true, nil
}

func (n *watcher) GiveUp(context.Context) error {
	n.world.change(func() { n.world.renewed = time.Time{} })
	return nil
}

func (w *world) start(name string, informant func(*watcher) records.Informant) *watcher {
	ctx, stop := context.WithCancel(w.t.Context())
	n := &watcher{world: w, name: name, stop: stop}
	poller := &records.Poller{
		Fetcher:  records.Fetcher{Ledger: pkitest.Must(ledger.New(n, "prod")), Log: slog.Default()},
		Kinds:    []identity.Kind{identity.KindAgentToken},
		Interval: records.DefaultInterval,
		Adaptive: true,
	}
	go func() {
		for ctx.Err() == nil {
			if latest, _ := poller.Latest(ctx); latest != nil {
				n.generation.Store(int64(latest.AgentToken.Generation))
			}
			poller.Waiter(informant(n))(ctx, jitter.Vary(30*time.Second))
		}
	}()
	synctest.Wait()
	return n
}

// servers starts three. The first has the duty.
func (w *world) servers() []*watcher {
	var servers []*watcher
	for _, name := range []string{"a", "b", "c"} {
		servers = append(servers, w.start(name, func(n *watcher) records.Informant { return records.Server{Name: name, Duty: n} }))
	}
	return servers
}

// agent starts one whose servers give whatever answer returns.
func (w *world) agent(answer func() records.Answer) *watcher {
	question := records.Question(func(context.Context) records.Answer {
		w.mu.Lock()
		defer w.mu.Unlock()
		return answer()
	})
	return w.start("agent", func(*watcher) records.Informant { return question })
}

func (w *world) wantSeenWithin(limit time.Duration, generation int, nodes ...*watcher) {
	w.t.Helper()
	time.Sleep(limit)
	synctest.Wait()
	for _, n := range nodes {
		if seen := n.generation.Load(); seen != int64(generation) {
			w.t.Errorf("after %s, %s has read generation %d, want %d", limit, n.name, seen, generation)
		}
	}
}

func (w *world) wantDailyReadings(least, most int64, nodes ...*watcher) {
	w.t.Helper()
	for _, n := range nodes {
		n.readings.Store(0)
	}
	time.Sleep(pki.Day)
	var readings int64
	for _, n := range nodes {
		readings += n.readings.Load()
	}
	if readings < least || readings > most {
		w.t.Errorf("%d readings in a day, want %d to %d", readings, least, most)
	}
}

// toldOfAChange is a minute for the reader, and the longest time between two looks at its note.
const toldOfAChange = 72 * time.Second

func TestServersShareTheReading(t *testing.T) {
	inWorld(t, "one reads each minute", func(_ *testing.T, w *world) {
		servers := w.servers()
		w.wantDailyReadings(1439, 1441, servers[0])
		w.wantDailyReadings(6, 10, servers[1:]...)
		for range 50 {
			w.wantSeenWithin(toldOfAChange, w.rotate(), servers...)
		}
	})
	inWorld(t, "the reader dies", func(_ *testing.T, w *world) {
		servers := w.servers()
		time.Sleep(time.Hour)
		servers[0].stop()
		w.wantSeenWithin(toldOfAChange+12*time.Second, w.rotate(), servers[1:]...)
		w.wantDailyReadings(1440, 1450, servers[1:]...)
	})
	inWorld(t, "the reader loses the store", func(_ *testing.T, w *world) {
		servers := w.servers()
		time.Sleep(time.Hour + time.Second)
		servers[0].storeAway.Store(true)
		generation := w.rotate()
		w.wantSeenWithin(toldOfAChange+24*time.Second, generation, servers[1:]...)
		time.Sleep(time.Hour)
		servers[0].storeAway.Store(false)
		w.wantSeenWithin(10*time.Minute, generation, servers[0])
	})
	inWorld(t, "no API answers", func(_ *testing.T, w *world) {
		servers := w.servers()
		time.Sleep(time.Hour)
		w.change(func() { w.apiDown = true })
		w.wantSeenWithin(10*time.Minute, w.rotate(), servers...)
		w.wantDailyReadings(3*150, 3*225, servers...)
		w.change(func() { w.apiDown = false })
		w.wantSeenWithin(toldOfAChange, w.rotate(), servers...)
	})
	inWorld(t, "the reader has another store", func(_ *testing.T, w *world) {
		w.holder = "stranger"
		w.note = "agent-token=other/1"
		w.renewed = time.Now().Add(pki.Year)
		w.wantDailyReadings(3*150, 3*225, w.servers()...)
	})
}

func TestAnAgentReadsWhenItsServersChange(t *testing.T) {
	inWorld(t, "idle, and then a rotation", func(t *testing.T, w *world) {
		answer := records.Answer{Digest: "1", InStep: true}
		agent := w.agent(func() records.Answer { return answer })
		time.Sleep(time.Hour)
		if readings := agent.readings.Load(); readings != 1 {
			t.Errorf("%d readings in the first hour", readings)
		}
		w.wantDailyReadings(3, 5, agent)
		for _, next := range []records.Answer{{Digest: "2", InStep: true}, {Digest: "refused"}} {
			generation := w.rotate()
			w.change(func() { answer = next })
			w.wantSeenWithin(72*time.Second, generation, agent)
		}
	})
	inWorld(t, "servers that differ", func(_ *testing.T, w *world) {
		answers := 0
		agent := w.agent(func() records.Answer {
			answers++
			return records.Answer{Digest: []string{"old", "new"}[answers%2], InStep: true}
		})
		w.wantDailyReadings(4, 6, agent)
	})
	inWorld(t, "servers that go away", func(t *testing.T, w *world) {
		answer := records.Answer{Digest: "1", InStep: true}
		agent := w.agent(func() records.Answer { return answer })
		time.Sleep(time.Hour)
		w.change(func() { answer = records.Answer{} })
		time.Sleep(5 * time.Minute)
		if agent.readings.Load() != 1 {
			t.Error("a server's restart would send every agent to the store")
		}
		w.wantDailyReadings(150, 225, agent)
	})
}

func TestANodeWithNoClusterToAsk(t *testing.T) {
	alone := func(w *world, informant records.Informant) *watcher {
		return w.start("alone", func(*watcher) records.Informant { return informant })
	}
	inWorld(t, "an etcd member", func(_ *testing.T, w *world) {
		member := alone(w, records.Alone{Leads: true})
		w.wantSeenWithin(time.Minute, w.rotate(), member)
	})
	inWorld(t, "any other", func(_ *testing.T, w *world) {
		w.wantDailyReadings(3*150, 3*225, alone(w, records.Alone{}), alone(w, records.Question(nil)), alone(w, records.Server{}))
	})
}
