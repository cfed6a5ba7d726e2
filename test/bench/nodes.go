package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

const (
	trafficTime = 90 * time.Second
	// meteredPort is where sync is told that its server listens.
	meteredPort = 7443
)

// nodes has one server's sync look after many Nodes, of which one never takes the last rotation.
func (b *bench) nodes() {
	w := b.oneIdentity()
	w.rotateCAs()
	// The stand-in's own sweep of the Nodes would be counted with sync's lists.
	l := b.live(w, 1, 1, cluster.Options{Env: []string{"STANDIN_NODE_SWEEP=24h"}})
	server := l.Nodes()[0]
	agent := l.Nodes()[1]
	defer server.Kill()

	fleet := b.newFleet(server, l.publishedBy(agent))
	agent.Kill() // The stand-in lists the Nodes whenever its agent asks for the servers.
	b.must(fleet.create(b.t.Context()))
	b.t.Logf("created %d Nodes of about %d bytes", b.nodeCount, fleet.nodeSize)
	ctx, stopKubelets := context.WithCancel(b.t.Context())
	defer stopKubelets()
	kubelets := make(chan error, 1)
	go func() { kubelets <- fleet.postStatuses(ctx) }()

	traffic := b.meterTraffic(server)
	listsBefore := b.nodeLists(fleet)
	sync := l.watch(server)
	defer sync.Kill()
	l.awaitLog(sync, fleet.laggard())
	listsAtStart := b.nodeLists(fleet)
	atStart := traffic.Swap(0)
	fleet.posted.Store(0)
	time.Sleep(trafficTime)
	perMinute := float64(traffic.Load()) / trafficTime.Minutes() / 1e6
	// A busy machine may take fewer statuses than were due, which must not flatter the result.
	due := float64(b.nodeCount) * float64(trafficTime) / float64(statusEvery)
	posted := fleet.posted.Load()
	b.t.Logf("%d of %.0f statuses were written", posted, due)
	perMinute *= max(1, due/float64(max(1, posted)))
	lists := b.nodeLists(fleet) - listsAtStart
	peak := b.peakOf(sync)
	stopKubelets()
	b.must(<-kubelets)

	sawFirstList := listsAtStart > listsBefore && atStart > int64(b.nodeCount*fleet.nodeSize/100)
	b.report(fmt.Sprintf("A server's lists of %d Nodes, with one laggard", b.nodeCount), sawFirstList && lists == 0, "none after the first",
		"%d after the first, which took %d calls and %.1f MB", lists, listsAtStart-listsBefore, float64(atStart)/1e6)
	b.report("Its API traffic", perMinute > 0 && perMinute < 1, "under 1 MB a minute", "%.2f MB a minute", perMinute)
	b.report("The peak memory of its sync --watch", peak < 64, "under 64 MiB", "%.0f MiB", peak)
}

// publishedBy returns the Node of an agent, once its own sync has written to it.
func (l live) publishedBy(agent *cluster.Node) (node kube.Node) {
	sync := l.watch(agent)
	defer sync.Kill()
	l.awaitLog(sync, "settled")
	sync.Await(l.b.t, "the agent's report", func() (err error) {
		node, err = l.Admin().Node(l.b.t.Context(), agent.Name)
		if err == nil && node.Metadata.Annotations["k3spki/report"] == "" {
			return errors.New("its Node has none")
		}
		return err
	})
	return node
}

// meterTraffic counts the bytes that sync exchanges with a running server, TLS
// included. It changes the port in the server's settings, which only sync reads again.
func (b *bench) meterTraffic(server *cluster.Node) *atomic.Int64 {
	bytes := new(atomic.Int64)
	// The supervisor's port is followed by kube-apiserver's own.
	for offset := range 2 {
		listener, err := net.Listen("tcp", server.Address(meteredPort+offset))
		b.must(err)
		b.t.Cleanup(func() { _ = listener.Close() })
		go rig.Balance(meteredListener{Listener: listener, bytes: bytes}, func() []string { return []string{server.Address(cluster.APIPort + offset)} })
	}
	server.Configure(kube.Object{"https-listen-port": meteredPort})
	return bytes
}

type meteredListener struct {
	net.Listener

	bytes *atomic.Int64
}

func (l meteredListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return meteredConn{Conn: conn, bytes: l.bytes}, err
}

type meteredConn struct {
	net.Conn

	bytes *atomic.Int64
}

func (c meteredConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	c.bytes.Add(int64(n))
	return n, err
}

func (c meteredConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	c.bytes.Add(int64(n))
	return n, err
}

var (
	nodeListsMetric = regexp.MustCompile(`(?m)^apiserver_request_total\{.*resource="nodes".*verb="LIST".*\} (\d+)$`)
	peakLine        = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)
)

// nodeLists returns the API server's own count of the calls that listed Nodes.
func (b *bench) nodeLists(f *fleet) (lists int) {
	var metrics []byte
	b.must(f.api.Get(b.t.Context(), "/metrics", &metrics))
	for _, match := range nodeListsMetric.FindAllSubmatch(metrics, -1) {
		count, err := strconv.Atoi(string(match[1]))
		b.must(err)
		lists += count
	}
	return lists
}

// peakOf returns the largest resident size that a running process has had, in MiB.
func (b *bench) peakOf(p *rig.Process) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	b.must(err)
	match := peakLine.FindSubmatch(status)
	if match == nil {
		b.t.Fatalf("sync has ended:\n%s", p.Log())
	}
	kilobytes, err := strconv.Atoi(string(match[1]))
	b.must(err)
	return float64(kilobytes) / 1024
}
