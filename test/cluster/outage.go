package cluster

import (
	"slices"
	"time"
)

// An Outage lasts from when a node is told to stop, or dies, until it is ready
// again or has been removed. Up is zero while it lasts. A node that has never
// been ready has none.
type Outage struct {
	Node     *Node
	Down, Up time.Time
}

func (c *Cluster) openOutage(n *Node) int {
	return slices.IndexFunc(c.outages, func(o *Outage) bool { return o.Node == n && o.Up.IsZero() })
}

func (c *Cluster) markDown(n *Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n.wasUp && c.openOutage(n) < 0 {
		c.outages = append(c.outages, &Outage{Node: n, Down: time.Now()})
	}
}

func (c *Cluster) markUp(n *Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n.wasUp = true
	if i := c.openOutage(n); i >= 0 {
		c.outages[i].Up = time.Now()
	}
}

// Outages returns every node's outages in the order in which they began.
func (c *Cluster) Outages() []Outage {
	c.mu.Lock()
	defer c.mu.Unlock()
	outages := make([]Outage, len(c.outages))
	for i, o := range c.outages {
		outages[i] = *o
	}
	return outages
}

// MostServersDown returns the most servers that were down at any one moment.
func (c *Cluster) MostServersDown() int {
	outages := slices.DeleteFunc(c.Outages(), func(o Outage) bool { return !o.Node.IsServer })
	most := 0
	for i, latest := range outages {
		down := 1
		for _, earlier := range outages[:i] {
			if earlier.Up.IsZero() || earlier.Up.After(latest.Down) {
				down++
			}
		}
		most = max(most, down)
	}
	return most
}
