package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

const rowFormat = "%-5s %-9s %5s  %-3s %-13s %-13s %-12s %8v %7v\n"

// progress is a table with a row for each restart of a node.
type progress struct {
	*demo

	load  *cluster.Load
	began time.Time
	shown map[cluster.Outage]bool
}

func (d *demo) newProgress(load *cluster.Load) *progress {
	fmt.Println("After each restart, k3spki status on that node says which generations it runs.")
	fmt.Printf(rowFormat, "TIME", "NODE", "DOWN", "CA", "SERVICE KEYS", "SERVER TOKEN", "AGENT TOKEN", "REQUESTS", "FAILED")
	return &progress{demo: d, load: load, began: time.Now(), shown: map[cluster.Outage]bool{}}
}

func (p *progress) clock(at time.Time) string {
	seconds := int(at.Sub(p.began).Seconds())
	return fmt.Sprintf("%d:%02d", seconds/60, seconds%60)
}

func (p *progress) followUntil(done <-chan struct{}) {
	for {
		select {
		case <-done:
			p.showNewRestarts()
			return
		case <-time.After(200 * time.Millisecond):
			p.showNewRestarts()
		}
	}
}

func (p *progress) showNewRestarts() {
	outages := p.Outages()
	slices.SortFunc(outages, func(a, b cluster.Outage) int { return a.Up.Compare(b.Up) })
	for _, outage := range outages {
		if outage.Up.IsZero() || p.shown[outage] {
			continue
		}
		p.shown[outage] = true
		runs := p.generations(outage.Node)
		cell := func(item string) string { return cmp.Or(runs[item], "-") }
		down := fmt.Sprintf("%.1fs", outage.Up.Sub(outage.Down).Seconds())
		load := p.load.Report()
		fmt.Printf(rowFormat, p.clock(outage.Up), outage.Node.Name, down,
			cell("ca"), cell("service-keys"), cell("server-token"), cell("agent-token"), requests(load), len(load.Failures))
	}
}

// generations returns what a node says that it runs, by item.
func (d *demo) generations(n *cluster.Node) map[string]string {
	var status struct {
		Identity []struct{ Name, Disk, Served string }
	}
	result := rig.Run(d.t, d.k3spki(n, "status", "--json"))
	if err := json.Unmarshal([]byte(result.Stdout), &status); err != nil {
		d.t.Fatalf("k3spki status on %s: %s", n.Name, result)
	}
	runs := map[string]string{}
	for _, item := range status.Identity {
		// A node that has just started runs what is on its disk.
		runs[item.Name] = cmp.Or(item.Served, item.Disk)
	}
	return runs
}
