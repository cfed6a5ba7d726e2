package rollout

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// diskStore is a store's generations. Service key g is called "g".
type diskStore struct{ serial, ca, keys, retireBefore, tokens int }

func (s diskStore) wanted() []string {
	var keys []string
	for g := s.retireBefore; g <= s.keys+1; g++ {
		keys = append(keys, strconv.Itoa(g))
	}
	return keys
}

// next is the way to the store: trust, then switch, then drop.
func (s diskStore) next(have Keys) *Keys {
	signer := strconv.Itoa(s.keys)
	held := strings.Fields(have.Trusted)
	trusted := slices.Compact(slices.Sorted(slices.Values(append(s.wanted(), held...))))
	switch {
	case !have.trusts(signer):
		signer = have.Signer
	case have.Signer == signer:
		trusted = slices.DeleteFunc(held, func(key string) bool { return !slices.Contains(s.wanted(), key) })
	}
	if next := (Keys{signer, strings.Join(trusted, " ")}); next != have {
		return &next
	}
	return nil
}

// diskCluster is servers that each read their own disk, in a simulation.
type diskCluster struct {
	t       *testing.T
	random  *rand.Rand
	now     time.Time
	store   diskStore
	servers []*diskServer
	lock    Lock
	version int
	// signed has the last time at which a server ran with each signer.
	signed map[string]time.Time
}

type diskServer struct {
	*diskCluster

	name          string
	read          diskStore
	disk, running Digests
	tokens, boot  int
	down          bool
	memory        Memory
	report        *Report

	// What an observation found, until its decision is applied.
	decision *Decision
	files    Files
	seen     int
	// life is the number of effects after which sync is killed.
	life int
}

var (
	errDiskKilled = errors.New("killed")
	diskPolicy    = Policy{Timeout: 10 * time.Minute, Pause: 30 * time.Second, Grace: 20 * time.Minute}
)

func (s *diskServer) effect(do func()) error {
	s.life--
	if s.life < 0 {
		return errDiskKilled
	}
	do()
	return nil
}

func (*diskServer) RestoreFiles() error                 { return nil }
func (*diskServer) PrepareRestart([]string) error       { return nil }
func (*diskServer) Submit(context.Context, Round) error { panic("there is no datastore") }
func (*diskServer) Configure(TokenFiles) error          { panic("there are no token files") }
func (s *diskServer) Recall() (Memory, error)           { return s.memory, nil }
func (s *diskServer) Remember(m Memory) error           { return s.effect(func() { s.memory = m }) }

func (s *diskServer) Publish(_ context.Context, r Report) error {
	return s.effect(func() { s.report = &r })
}

func (*diskServer) PublishTurn(context.Context, Turn) error { panic("only agents ask for turns") }

func (s *diskServer) SwapLock(_ context.Context, next Lock) error {
	if s.seen != s.version {
		return ErrRace
	}
	return s.effect(func() {
		s.lock = next
		s.version++
	})
}

func (s *diskServer) Do(context.Context, Chore) error { panic("the model has no workloads") }

func (s *diskServer) ReplaceFiles(c Replacement) error {
	return s.effect(func() {
		if c.Tokens {
			s.tokens = max(s.tokens, s.files.ServerToken)
		}
		if c.CAs {
			s.disk.CAs = s.files.CAs
		}
		if c.Keys {
			s.disk.Keys = *s.files.Keys
		}
	})
}

func (s *diskServer) Restart(context.Context) error {
	if !s.down && s.lock.Holder != s.name {
		s.t.Fatalf("%s restarts without the lease", s.name)
	}
	return s.effect(func() { s.down = true })
}

func (s *diskServer) start() {
	for key := range strings.FieldsSeq(s.running.Trusted) {
		if !s.disk.trusts(key) && s.now.Sub(s.signed[key]) < diskPolicy.Grace {
			s.t.Fatalf("%s drops key %s, which signed %s ago", s.name, key, s.now.Sub(s.signed[key]))
		}
	}
	s.down = false
	s.running = s.disk
	s.boot++
}

func (s *diskServer) observe() Decision {
	read := s.read
	s.files = Files{
		Serials: Serials{read.ca, read.serial, read.tokens, read.tokens},
		Disk:    s.disk, Tokens: s.tokens != read.tokens, Keys: read.next(s.disk.Keys), Summary: "change keys", Servers: len(s.servers),
	}
	if ca := strconv.Itoa(read.ca); ca != s.disk.CAs {
		s.files.CAs = ca
	}
	view := View{Policy: diskPolicy, Now: s.now, Name: s.name, Memory: s.memory, StartID: strconv.Itoa(s.boot), Files: &s.files, Cluster: &Cluster{Lock: s.lock}}
	if !s.down {
		view.Health = Ready
	}
	for _, other := range s.servers {
		// A server that has never published is only counted.
		if other != s && other.report != nil {
			view.Cluster.Peers = append(view.Cluster.Peers, Peer{Name: other.name, Report: other.report, UnhealthyReason: map[bool]string{true: "down"}[other.down]})
		}
	}
	s.seen = s.version
	return Decide(view)
}

// step lets one thing happen, and checks that every server accepts every other's tokens.
func (c *diskCluster) step(stormy bool) {
	s := c.servers[c.random.IntN(len(c.servers))]
	c.now = c.now.Add(time.Duration(c.random.IntN(5000)) * time.Millisecond)
	switch roll := c.random.IntN(200); {
	case s.decision != nil:
		s.life = 99
		if stormy && roll < 30 {
			s.life = c.random.IntN(7)
		}
		_ = s.decision.Apply(c.t.Context(), s)
		s.decision = nil
	case s.down && roll < 60:
		s.start()
	case stormy && roll == 60:
		s.down = true
	case stormy && roll == 61:
		c.rotate()
	case roll > 190:
		s.read = c.store
	default:
		s.decision = new(s.observe())
	}
	for _, a := range c.servers {
		for _, b := range c.servers {
			if a.down || b.down {
				continue
			}
			c.signed[a.running.Signer] = c.now
			if !b.running.trusts(a.running.Signer) {
				c.t.Fatalf("%s signs with key %s, and %s trusts only %s", a.name, a.running.Signer, b.name, b.running.Trusted)
			}
		}
	}
}

func (c *diskCluster) rotate() {
	switch s := &c.store; c.random.IntN(5) {
	case 0:
		s.ca++
	case 1:
		s.tokens++
	case 2:
		s.serial++
		s.retireBefore = s.keys
	default:
		s.serial++
		s.keys++
	}
}

func (c *diskCluster) unsettled() string {
	for _, s := range c.servers {
		want := c.store
		diskIsCurrent := s.tokens == want.tokens && s.disk.CAs == strconv.Itoa(want.ca) && want.next(s.disk.Keys) == nil
		runsDisk := !s.down && s.running == s.disk
		if s.read != want || !diskIsCurrent || !runsDisk {
			return fmt.Sprintf("%s runs %+v, the store has %+v, and sync says: %s", s.name, s.running, want, new(*s).observe().Reason)
		}
	}
	return ""
}

func TestServersWithTheirOwnFilesConvergeAndRefuseNoToken(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			c := &diskCluster{t: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0), store: diskStore{1, 1, 1, 1, 1}, signed: map[string]time.Time{}}
			first := Digests{Keys{"1", "1 2"}, "1"}
			if seed%3 == 0 {
				first.Trusted = "1" // imported
			}
			for n := range 1 + seed%5 {
				c.servers = append(c.servers, &diskServer{diskCluster: c, name: fmt.Sprint("server-", n), read: c.store, disk: first, running: first, tokens: 1})
			}
			for range 3000 {
				c.step(true)
			}
			for round := 0; c.unsettled() != ""; round++ {
				if round == 100 {
					t.Fatal(c.unsettled())
				}
				for range 100 {
					c.step(false)
				}
			}
		})
	}
}
