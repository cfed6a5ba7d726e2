package kube

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

// Nodes is a cluster's Nodes at one moment.
type Nodes struct {
	// Agents is sorted by name.
	Agents  []rollout.AgentNode
	servers map[string]node
}

// NodeCache keeps what a server needs to know of every Node, from one list and then
// from watches. The zero NodeCache is empty, and ready for use by one goroutine.
//
// Every kubelet rewrites its Node's status each five minutes, and a Node's metadata
// alone is several kilobytes. So the watches carry only the rows that kubectl prints,
// which say that a Node has changed but not how. A changed Node is then read in full
// if it may matter, and otherwise as a small allowance permits.
type NodeCache struct {
	// Watch is set if the cache is certain to be read again. Otherwise the watches
	// begin only with the second Read.
	Watch bool

	mu      sync.Mutex
	entries map[string]*nodeEntry
	// version is where the watch of all Nodes resumes. It is empty if they must be listed.
	version   string
	lastEvent time.Time

	// all watches every Node, and asking those of agents that want a turn.
	all, asking *nodeWatch
	allowance   *rate.Limiter
}

// nodeEntry has either a server's Node or an agent's, or neither if it has yet to be read.
type nodeEntry struct {
	server *node
	agent  rollout.AgentNode
	// changedAt is when the Node first changed after it was read, or zero.
	changedAt time.Time
	// urgent is set if a change is known to matter.
	urgent bool
}

func (e *nodeEntry) fill(n node) {
	e.server = nil
	e.agent = rollout.AgentNode{}
	if n.isServer() {
		e.server = &n
	} else {
		e.agent = n.asAgent()
	}
}

// The allowance for reading Nodes whose change is probably just a heartbeat. It keeps
// a small cluster wholly up to date.
const (
	spareReadEvery = 5 * time.Second
	spareReadBurst = 20
)

// parallelReads is how many Nodes are read at once.
const parallelReads = 4

// Read brings the cache up to date through c. expects says of which agents any change matters.
func (n *NodeCache) Read(ctx context.Context, c Client, expects func(rollout.AgentNode) bool) (Nodes, error) {
	if !n.Watch {
		n.Watch = true
		err := n.list(ctx, c)
		return n.snapshot(), err
	}
	if err := n.keepWatching(ctx, c); err != nil {
		return Nodes{}, err
	}
	if err := n.readChanged(ctx, c, n.takeChanged(expects)); err != nil {
		return Nodes{}, err
	}
	return n.snapshot(), nil
}

func (n *NodeCache) list(ctx context.Context, c Client) error {
	c, done := c.keepingConnections()
	defer done()
	entries := map[string]*nodeEntry{}
	version, err := listAt(ctx, c, nodesPath, "", func(item node) bool {
		entry := &nodeEntry{}
		entry.fill(item)
		entries[item.name()] = entry
		return true
	})
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.entries = entries
	n.version = version
	return nil
}

// takeChanged returns the names of the Nodes to read now.
func (n *NodeCache) takeChanged(expects func(rollout.AgentNode) bool) []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	var needed, spare []string
	for name, entry := range n.entries {
		switch {
		case entry.changedAt.IsZero():
		case entry.urgent, entry.server != nil, expects(entry.agent):
			needed = append(needed, name)
		default:
			spare = append(spare, name)
		}
	}
	if n.allowance == nil {
		n.allowance = rate.NewLimiter(rate.Every(spareReadEvery), spareReadBurst)
	}
	slices.SortFunc(spare, func(a, b string) int { return n.entries[a].changedAt.Compare(n.entries[b].changedAt) })
	for _, name := range spare {
		if !n.allowance.Allow() {
			break
		}
		needed = append(needed, name)
	}
	return needed
}

func (n *NodeCache) readChanged(ctx context.Context, c Client, names []string) error {
	c, done := c.keepingConnections()
	defer done()
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelReads)
	for _, name := range names {
		reads.Go(func() error { return n.readOne(ctx, c, name) })
	}
	return reads.Wait()
}

func (n *NodeCache) readOne(ctx context.Context, c Client, name string) error {
	// The marks go first, so that a change during the request sets them again.
	n.update(name, func(entry *nodeEntry) {
		entry.changedAt = time.Time{}
		entry.urgent = false
	})
	var fresh node
	err := c.call(ctx, http.MethodGet, nodesPath+"/"+name, nil, nil, &fresh)
	switch {
	case apierrors.IsNotFound(err):
		n.update(name, func(entry *nodeEntry) {
			if entry.changedAt.IsZero() {
				delete(n.entries, name)
			}
		})
	case err != nil:
		n.update(name, func(entry *nodeEntry) { entry.markChanged(true) })
		return fmt.Errorf("reading the Node %s: %w", name, err)
	default:
		n.update(name, func(entry *nodeEntry) { entry.fill(fresh) })
	}
	return nil
}

// update changes an entry, unless its Node has been deleted.
func (n *NodeCache) update(name string, change func(*nodeEntry)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if entry := n.entries[name]; entry != nil {
		change(entry)
	}
}

func (e *nodeEntry) markChanged(urgent bool) {
	e.urgent = e.urgent || urgent
	if e.changedAt.IsZero() {
		e.changedAt = time.Now()
	}
}

func (n *NodeCache) snapshot() Nodes {
	n.mu.Lock()
	defer n.mu.Unlock()
	nodes := Nodes{servers: map[string]node{}, Agents: make([]rollout.AgentNode, 0, len(n.entries))}
	for _, entry := range n.entries {
		switch {
		case entry.server != nil:
			nodes.servers[entry.server.name()] = *entry.server
		case entry.agent.Name != "":
			nodes.Agents = append(nodes.Agents, entry.agent)
		}
	}
	slices.SortFunc(nodes.Agents, func(a, b rollout.AgentNode) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}
