package founder

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

// A world is a group of servers, one step at a time, around a store whose reads
// may be stale and whose writes may fail or lose their reply.
type world struct {
	t       *testing.T
	random  *rand.Rand
	now     time.Time
	history []Record
	servers []*server
	// stormy turns the faults on.
	stormy bool
	// maxSkew bounds how far any clock is from the true time.
	maxSkew time.Duration
	// exists is the datastore of a cluster that was there before.
	exists string
}

type server struct {
	skew time.Duration
	held Record
	// datastore names the one on this disk: a claim, or world.exists.
	datastore string
	running   bool
	// broken servers start, and never answer until the storm is over.
	broken bool
}

func (w *world) chance(percent int) bool { return w.stormy && w.random.IntN(100) < percent }

func (w *world) launch() *server {
	return &server{skew: time.Duration(w.random.Int64N(int64(2*w.maxSkew))) - w.maxSkew, broken: w.chance(60)}
}

func (w *world) current() Record { return w.history[len(w.history)-1] }

func (w *world) read() Record {
	if w.chance(25) {
		return w.history[w.random.IntN(len(w.history))]
	}
	return w.current()
}

// write reports whether the writer learns that it succeeded.
func (w *world) write(base, next Record) bool {
	if w.chance(30) || base.Serial != w.current().Serial {
		return false
	}
	if w.current().State == Founded {
		w.t.Fatalf("%+v replaced the mark", next)
	}
	w.history = append(w.history, next)
	return !w.chance(30)
}

func (w *world) answering() string {
	for _, s := range w.servers {
		if s.running && !s.broken {
			return s.datastore
		}
	}
	return ""
}

// install takes steps as Election does, and may be killed between any two.
func (w *world) install(s *server) {
	f := facts{stored: w.read(), untouched: w.exists == "", now: w.now.Add(s.skew)}
	for !w.chance(10) {
		f.held, f.hasDatastore = s.held, s.datastore != ""
		switch step := f.beforeStart().step; step {
		case ask:
			// The load balancer may miss a server that is there.
			f.asked, f.answers = true, w.answering() != "" && !w.chance(50)
		case claim, mark:
			next := f.stored.Marked("", f.now)
			if step == claim {
				next = f.stored.claimedBy("", s.held, DefaultTerm, f.now)
			}
			if !w.write(f.stored, next) {
				return
			}
			if f.stored = next; step == claim {
				s.held = next
			}
		case abandon:
			if s.datastore != "" && w.current().State == Founded && s.datastore == w.current().Claim {
				w.t.Fatal("the cluster's datastore was set aside")
			}
			s.held, s.datastore = Record{}, ""
		case settle:
			s.held = Record{}
		case found:
			s.held, s.datastore, s.running = f.stored, f.stored.Claim, true
			return
		case join:
			// Clocks that are wrong beyond the margin let a loser answer until its
			// guard next looks. Where a joiner goes in that moment is left out.
			if s.datastore == "" && (w.maxSkew < DefaultTerm/4 || w.exists != "" || w.answering() == w.current().Claim) {
				s.datastore = w.answering()
			}
			s.running = s.datastore != ""
			return
		case wait, confirm, halt:
			return
		}
	}
}

func (w *world) guard(s *server) {
	f := facts{stored: w.read(), held: s.held, answers: !s.broken, now: w.now.Add(s.skew)}
	if f.whileRunning().step == confirm {
		next := f.stored.confirmed(f.now)
		if !w.write(f.stored, next) {
			next = Record{}
		}
		f.stored = next
	}
	switch f.whileRunning().step {
	case settle:
		s.held = Record{}
	case halt:
		s.running = false
	case wait, ask, claim, mark, confirm, abandon, found, join:
	}
}

func (w *world) tick() {
	w.now = w.now.Add(20 * time.Second)
	for _, i := range w.random.Perm(len(w.servers)) {
		switch s := w.servers[i]; {
		case w.chance(1) && w.current().State != Founded && s.datastore != "old":
			w.servers[i] = w.launch()
		case w.chance(3):
			s.running = false
		case !s.running:
			w.install(s)
		case s.held.State == Claimed:
			w.guard(s)
		}
		w.checkSafety()
	}
}

func (w *world) checkSafety() {
	running := map[string]bool{}
	for _, s := range w.servers {
		if s.running {
			running[s.datastore] = true
		}
		if s.datastore != "" && s.held.State == Absent && s.datastore != w.exists && (w.current().State != Founded || s.datastore != w.current().Claim) {
			w.t.Fatalf("a server belongs to datastore %q, while the store says %+v", s.datastore, w.current())
		}
	}
	if len(running) > 1 && (w.maxSkew < DefaultTerm/4 || w.exists != "") {
		w.t.Fatalf("two clusters run at once: %v", running)
	}
}

func TestSimulation(t *testing.T) {
	takeovers := 0
	for _, scene := range []world{{maxSkew: 2 * time.Minute}, {maxSkew: time.Hour}, {maxSkew: time.Hour, exists: "old"}} {
		t.Run(fmt.Sprint(scene.maxSkew, scene.exists), func(t *testing.T) {
			for seed := range uint64(1000) {
				w := scene
				w.t, w.random, w.stormy = t, rand.New(rand.NewPCG(seed, 0)), true
				w.now, w.history = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), []Record{{}}
				w.servers = []*server{w.launch(), w.launch(), w.launch()}
				w.servers[0].datastore = w.exists
				for range w.random.IntN(200) {
					w.tick()
				}
				w.stormy = false
				for _, s := range w.servers {
					s.broken = false
				}
				for range (2*w.maxSkew + 3*DefaultTerm) / (20 * time.Second) {
					w.tick()
				}
				for _, s := range w.servers {
					if !s.running || s.held.State != Absent || s.datastore != w.answering() || w.current().State != Founded {
						t.Fatalf("seed %d ends with %+v and %+v", seed, *s, w.current())
					}
				}
				takeovers += max(0, len(w.history)-3)
			}
		})
	}
	if takeovers < 500 {
		t.Errorf("only %d claims were taken over or renewed, so little was tried", takeovers)
	}
}

func FuzzDecode(f *testing.F) {
	valid, _ := Record{}.claimedBy("a", Record{}, DefaultTerm, time.Now()).encode("prod")
	for _, seed := range []string{string(valid), "\ufeff" + string(valid) + "\r\n", "{}", "null", `{"format":"2"}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		record, err := decode("prod", data)
		if err != nil {
			return
		}
		if record.State == Absent {
			t.Fatal("a value was taken for no value")
		}
		again, err := record.encode("prod")
		if err != nil {
			return // a time that JSON reads and does not write
		}
		if twice, err := decode("prod", again); err != nil || twice.String() != record.String() {
			t.Fatalf("%s came back as %+v, %v", again, twice, err)
		}
	})
}
