package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
)

const (
	monthDays = 30
	month     = monthDays * 24 * time.Hour
	// idleServers and idleAgents run. The agents' calls are scaled to billedAgents.
	idleServers  = 3
	idleAgents   = 2
	billedAgents = 1000
	// quietTime without a call is taken for the end of a reading.
	quietTime = time.Second
)

// An idleCluster runs sync on every node, and notes each call of theirs to the store.
type idleCluster struct {
	live

	syncs []*rig.Process

	mu    sync.Mutex
	calls []timedCall
}

type timedCall struct {
	moto.Call

	at time.Time
}

// A tally counts calls by what they are for.
type tally struct{ servers, agents, report int }

// idleCluster starts the cluster that the parts idle and start share.
func (b *bench) idleCluster() *idleCluster {
	if b.idling != nil {
		return b.idling
	}
	c := &idleCluster{live: b.live(b.oneIdentity(), idleServers, idleAgents, cluster.Options{})}
	c.aws.Inject(moto.Rule{Before: func(call moto.Call) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.calls = append(c.calls, timedCall{Call: call, at: time.Now()})
	}})
	c.restartSyncs()
	b.idling = c
	return c
}

// restartSyncs starts sync anew on every node, and the list of calls with it.
func (c *idleCluster) restartSyncs() {
	for _, process := range c.syncs {
		process.Kill()
	}
	c.syncs = nil
	c.mu.Lock()
	c.calls = nil
	c.mu.Unlock()
	for _, n := range c.Nodes() {
		process := c.watch(n)
		c.awaitLog(process, "next=")
		c.syncs = append(c.syncs, process)
	}
}

func (c *idleCluster) turnReportsOn() {
	for _, n := range c.Servers() {
		args := append(slices.Clone(n.PreStart[1:]), "--report")
		rig.MustRun(c.b.t, rig.Command{Path: n.PreStart[0], Args: args, Env: n.Env(n.ServiceEnv...)})
	}
	c.restartSyncs()
	rig.Eventually(c.b.t, "the first report", func() error {
		for _, process := range c.syncs {
			if strings.Contains(process.Log(), "wrote the cluster's report") {
				return nil
			}
		}
		return errors.New("no server has written one")
	})
}

func (call timedCall) isOfReport() bool { return strings.HasSuffix(call.Secret, "/status") }

func (call timedCall) isOfServer() bool {
	return strings.HasPrefix(call.AccessKey, "server") && !call.isOfReport()
}

func (c *idleCluster) tally() (t tally) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, call := range c.calls {
		switch {
		case call.isOfReport():
			t.report++
		case call.isOfServer():
			t.servers++
		default:
			t.agents++
		}
	}
	return t
}

// readingTimes returns when a server first and last read the records.
func (c *idleCluster) readingTimes() (first, last time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, call := range c.calls {
		if !call.isOfServer() {
			continue
		}
		if first.IsZero() {
			first = call.at
		}
		last = call.at
	}
	return first, last
}

// awaitReading returns just after a server has read the store, at earliest or later.
func (c *idleCluster) awaitReading(earliest time.Time) (at time.Time) {
	time.Sleep(time.Until(earliest))
	rig.EventuallyWithin(c.b.t, 2*records.DefaultInterval, "a server to read the store", func() error {
		_, at = c.readingTimes()
		if at.Before(earliest) || time.Since(at) < quietTime {
			return errors.New("none has finished a reading")
		}
		return nil
	})
	return at
}

func (b *bench) idle() {
	c := b.idleCluster()
	c.countMonth("without reports")
	c.turnReportsOn()
	c.countMonth("with reports")
}

// countMonth counts from the first reading to a later one, so that no pause is cut
// short. No run lasts until the rarer calls, so each is charged what the first cost.
func (c *idleCluster) countMonth(variant string) {
	atStart := c.tally()
	began, _ := c.readingTimes()
	elapsed := c.awaitReading(began.Add(c.b.idleTime)).Sub(began)
	atEnd := c.tally()
	servers := atEnd.servers - atStart.servers
	agents := atEnd.agents - atStart.agents

	const scale = billedAgents / idleAgents
	counted := float64(servers+scale*agents) * float64(month) / float64(elapsed)
	rareReadings := (atStart.servers + scale*atStart.agents) * int(month/records.RareInterval)
	// A report is read back and written less often than its quota allows writes.
	reports := atEnd.report * report.MaxWrites * monthDays
	total := int(counted) + rareReadings + reports

	c.b.t.Logf("in %.0f s the servers made %d calls, and %d agents %d; the first readings took %d and %d, and reports %d",
		elapsed.Seconds(), servers, idleAgents, agents, atStart.servers, atStart.agents, atEnd.report)
	sawCalls := servers > 0 && atStart.agents > 0
	c.b.report(fmt.Sprintf("Store calls a month, %d servers and %d idle agents, %s", idleServers, billedAgents, variant),
		sawCalls && total < 500_000, "under 500,000", "%d", total)
}

// start applies a rotation just after a reading, which is the worst moment.
func (b *bench) start() {
	c := b.idleCluster()
	c.awaitReading(time.Now().Add(-2 * quietTime))
	c.rotateCAs()
	applied := time.Now()
	rig.EventuallyWithin(b.t, 2*records.DefaultInterval, "the first restart", func() error {
		if len(c.Outages()) == 0 {
			return errors.New("no node has stopped")
		}
		return nil
	})
	delay := c.Outages()[0].Down.Sub(applied)
	b.report("From the end of an apply to the first restart", delay > 0 && delay < 90*time.Second, "under 90 s", "%.0f s", delay.Seconds())
}
