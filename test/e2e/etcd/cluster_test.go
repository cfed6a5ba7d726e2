package etcd

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/report"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

func files(root, pair string) kube.EtcdTLS {
	base := filepath.Join(root, sslDir, pair)
	return kube.EtcdTLS{CAFile: filepath.Join(root, sslDir, "ca.pem"), CertFile: base + ".pem", KeyFile: base + "-key.pem"}
}

// credentials reads a pair as a client does that meets it between two renames: again.
func credentials(root, pair string) kube.Client {
	paths := files(root, pair)
	for attempt := 0; ; attempt++ {
		c := kube.Client{Roots: read(paths.CAFile), Cert: kube.Pair{Cert: read(paths.CertFile), Key: read(paths.KeyFile)}}
		if _, err := c.Cert.TLS(); err == nil || attempt == 1000 {
			return c
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func leaf(root, pair string) *x509.Certificate {
	c := credentials(root, pair)
	return must(tls.X509KeyPair(c.Cert.Cert, c.Cert.Key)).Leaf
}

// host runs a real etcd member, and stands in for its service manager.
type host struct {
	kube.EtcdMember

	root     string
	service  string
	restarts atomic.Int32
	// restarting is set from the stop until the member is healthy.
	restarting, stopping atomic.Bool
	// held keeps the member down, once it has been stopped.
	held atomic.Bool
}

type cluster struct {
	site

	hosts []*host
}

// newCluster picks three hosts' addresses. Each is on a loopback address of its own.
func newCluster(s site) *cluster {
	c, network := &cluster{site: s}, rig.Subnet(s.t)
	var members []string
	for i := range 3 {
		h := &host{root: s.t.TempDir(), service: "etcd"}
		h.EtcdMember = kube.EtcdMember{
			Name: fmt.Sprint("etcd", i), DataDir: filepath.Join(h.root, "var/lib/etcd"), Client: files(h.root, "member"), Peer: files(h.root, "member"),
			ClientURL: "https://" + network.Host(i+1) + ":2379", PeerURL: "https://" + network.Host(i+1) + ":2380",
		}
		c.hosts, members = append(c.hosts, h), append(members, h.Name+"="+h.PeerURL)
	}
	for _, h := range c.hosts {
		h.Cluster = members
	}
	return c
}

// eventsOn returns a second cluster, whose one member runs on h's files as Kubespray's etcd-events does.
func (c *cluster) eventsOn(h *host) *cluster {
	events := &host{root: h.root, service: "etcd-events", EtcdMember: h.EtcdMember}
	events.Name += "-events"
	events.DataDir += "-events"
	events.ClientURL = "https://" + h.address() + ":2383"
	events.PeerURL = "https://" + h.address() + ":2382"
	events.Cluster = nil
	events.Args = kube.QuickElection
	for name, text := range map[string]string{
		"etc/systemd/system/etcd-events.service": "[Service]\nEnvironmentFile=-/etc/etcd-events.env\nExecStart=/usr/local/bin/etcd\n",
		"etc/etcd-events.env":                    "ETCD_LISTEN_CLIENT_URLS=" + events.ClientURL + "\nETCD_TRUSTED_CA_FILE=/etc/ssl/etcd/ssl/ca.pem\n",
	} {
		must(0, kube.WriteFile(filepath.Join(h.root, name), []byte(text), 0o644))
	}
	return &cluster{site: c.site, hosts: []*host{events}}
}

func (h *host) address() string { return h.ClientURL[len("https://") : len(h.ClientURL)-len(":2379")] }

// install gives a host its files.
func (c *cluster) install(h *host, args ...string) {
	c.run(h.root, append([]string{"install", "--node-name", h.Name, "--endpoint", h.ClientURL}, args...)...)
}

func (h *host) healthy(ctx context.Context) error {
	client := credentials(h.root, "node")
	client.URL = h.ClientURL
	return client.Get(ctx, "/health", nil)
}

// start runs the members, and restarts each when its sync asks.
func (c *cluster) start() {
	etcd := rig.Tool(c.t, "etcd")
	var group sync.WaitGroup
	c.t.Cleanup(group.Wait)
	for _, h := range c.hosts {
		command := h.Command()
		command.Path, command.Log = etcd, filepath.Join(h.root, h.service+".log")
		group.Go(func() { c.supervise(c.t.Context(), h, command) })
	}
	for _, h := range c.hosts {
		rig.Eventually(c.t, h.Name+" to be healthy", func() error { return h.healthy(c.t.Context()) })
	}
}

func (h *host) request() string { return filepath.Join(h.root, "restart-"+h.service) }

func (c *cluster) supervise(ctx context.Context, h *host, command rig.Command) {
	process := must(rig.Launch(command))
	defer func() {
		if c.t.Failed() {
			c.t.Logf("%s is running: %v, healthy: %v; end of its log:\n%s", h.Name, process.Running(), h.healthy(context.WithoutCancel(ctx)), rig.Tail(command.Log))
		}
		process.Kill()
	}()
	for rig.Poll(ctx, func() error { return os.Remove(h.request()) }) == nil {
		for _, other := range c.hosts {
			// A member that has quorum again may be ahead of its supervisor's next look.
			if other.restarting.Load() && (other.stopping.Load() || other.healthy(ctx) != nil) {
				c.t.Errorf("%s restarts while %s is not back", h.Name, other.Name)
			}
		}
		h.restarting.Store(true)
		h.stopping.Store(true)
		process.Stop()
		h.stopping.Store(false)
		h.restarts.Add(1)
		for h.held.Load() && ctx.Err() == nil {
			time.Sleep(20 * time.Millisecond)
		}
		process = must(rig.Launch(command))
		_ = rig.Poll(ctx, func() error { return h.healthy(ctx) })
		h.restarting.Store(false)
	}
}

// watch runs sync as a service.
func (c *cluster) watch(root string, args ...string) *rig.Process {
	return rig.Start(c.t, c.k3spki(root, append([]string{
		"sync", "--watch", "--restart-command", "touch " + filepath.Join(root, "restart-$K3SPKI_SERVICE"),
		"--interval", "500ms", "--pause", "0s", "--grace", "2s",
	}, args...)...))
}

func (c *cluster) restarts() []int32 {
	var counts []int32
	for _, h := range c.hosts {
		counts = append(counts, h.restarts.Load())
	}
	return counts
}

// settle waits until each member has restarted so often, and each root's status has nothing to do.
func (c *cluster) settle(restarts int32, clients ...string) {
	c.t.Helper()
	rig.Eventually(c.t, "each member to restart", func() error {
		if counts := c.restarts(); slices.Min(counts) < restarts {
			return fmt.Errorf("the members have restarted %v times", counts)
		}
		return nil
	})
	for _, h := range c.hosts {
		clients = append(clients, h.root)
	}
	for _, root := range clients {
		c.awaitStatus(root, `"state": "settled"`, `"lag": 0`)
	}
	if counts := c.restarts(); slices.Max(counts) != restarts {
		c.t.Fatalf("the members have restarted %v times, want %d each", counts, restarts)
	}
}

func (c *cluster) awaitStatus(root string, patterns ...string) {
	c.t.Helper()
	rig.Eventually(c.t, fmt.Sprintf("status to say %q", patterns), func() error {
		result := rig.Run(c.t, c.k3spki(root, "status", "--json"))
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(result.Stdout) {
				return errors.New(result.String())
			}
		}
		return nil
	})
}

// awaitReport returns the cluster's first report that is in one of states.
func (c *cluster) awaitReport(states ...report.State) report.Reading {
	c.t.Helper()
	var reading report.Reading
	command := c.k3spki(c.t.TempDir(), "report", "--json")
	rig.Eventually(c.t, fmt.Sprint("the report to be ", states), func() error {
		result := rig.Run(c.t, command)
		reading = report.Reading{}
		must(0, json.Unmarshal([]byte(result.Stdout), &reading))
		if !slices.Contains(states, reading.State) {
			return errors.New(result.String())
		}
		return nil
	})
	return reading
}

// writer writes without a pause, over a new connection each time. Like etcd's
// own client, it goes on to the next member if one does not take a write.
type writer struct {
	mu      sync.Mutex
	written int
	// lost has the writes that no member took, and refused every failure of TLS.
	lost, refused []error
}

var tlsFailure = regexp.MustCompile(`tls:|x509:`)

func (c *cluster) write(name string, client func() kube.Client) *writer {
	w, ctx := &writer{}, c.t.Context()
	var group sync.WaitGroup
	c.t.Cleanup(group.Wait)
	group.Go(func() {
		for n := 0; ctx.Err() == nil; n++ {
			w.put(ctx, c, n, client, kube.Object{"key": []byte(name), "value": fmt.Append(nil, n)})
			time.Sleep(40 * time.Millisecond)
		}
	})
	return w
}

func (w *writer) put(ctx context.Context, c *cluster, n int, client func() kube.Client, request kube.Object) {
	var errs []error
	for i := range c.hosts {
		to := client()
		to.URL = c.hosts[(n+i)%len(c.hosts)].ClientURL
		err := to.Do(ctx, "POST", "/v3/kv/put", request, nil)
		if err == nil {
			break
		}
		errs = append(errs, err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.written++; len(errs) == len(c.hosts) {
		w.lost = append(w.lost, errors.Join(errs...))
	}
	w.refused = append(w.refused, slices.DeleteFunc(errs, func(err error) bool { return !tlsFailure.MatchString(err.Error()) })...)
}

// check waits for writes to every member, and then judges all since the last check.
func (w *writer) check(t *testing.T, during string, mayRetry int) {
	t.Helper()
	count := func() int {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.written
	}
	before := count()
	rig.Eventually(t, "more writes", func() error {
		if count() < before+4 {
			return errors.New("too few")
		}
		return nil
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.lost) > 0 || len(w.refused) > mayRetry {
		t.Fatalf("during %s, %d of %d writes and %d handshakes failed:\n%v", during, len(w.lost), w.written, len(w.refused), errors.Join(slices.Concat(w.lost, w.refused)...))
	}
	w.refused = nil
}
