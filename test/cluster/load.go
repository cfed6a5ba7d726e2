package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

const (
	requestInterval = 100 * time.Millisecond
	probeInterval   = time.Second

	// loadPath is read from etcd each time, so a lost quorum fails it too.
	loadPath = "/api/v1/namespaces/default"
)

// Credentials are what a pod and a person were given at one moment. Both
// clients call the balancer, and trust the bundle of that moment.
type Credentials struct{ Pod, Person kube.Client }

// Credentials returns a pod's token and a year's client certificate from the
// first server that is ready.
func (c *Cluster) Credentials() (credentials Credentials) {
	c.t.Helper()
	c.withAdmin("credentials", func(n *Node, admin kube.Client) error {
		token, err := admin.RequestToken(c.t.Context(), "load")
		if err != nil {
			return err
		}
		ca, err := kube.LoadCA(n.Path(c.distro.clientCA))
		if err != nil {
			return err
		}
		pair, err := ca.Issue(kube.Leaf{CN: "load", Usages: kube.ForClient}, kube.Validity{})
		anyone := kube.Client{URL: c.URL, Roots: admin.Roots}
		credentials = Credentials{anyone.WithToken(token), anyone.WithCert(pair)}
		return err
	})
	return credentials
}

// A Load makes ten requests a second through the balancer, with one of its
// clients. A request has its own connection and is never retried. Once a second
// the load also looks at the certificate on each open port of each node.
type Load struct {
	cluster *Cluster
	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	clients map[string]kube.Client
	report  Report
}

// StartLoad starts a load with the [Cluster.Credentials] of now, named "first".
func (c *Cluster) StartLoad() *Load {
	c.t.Helper()
	c.withAdmin("the load's rights", func(_ *Node, admin kube.Client) error {
		return admin.Grant(c.t.Context(), "load", kube.Subject{Kind: "Group", Name: "system:authenticated"},
			kube.Rule{Resources: []string{"namespaces"}, Verbs: []string{"get"}})
	})
	credentials := c.Credentials()
	// Each server learns of the grant in its own time.
	for _, n := range c.Servers() {
		direct := credentials.Pod
		direct.URL = "https://" + n.Address(APIPort)
		c.withAdmin("the load's rights on "+n.Name, func(*Node, kube.Client) error {
			if err := direct.Get(c.t.Context(), loadPath, nil); kube.Code(err) == http.StatusForbidden {
				return err
			}
			return nil
		})
	}
	ctx, stop := context.WithCancel(c.t.Context())
	l := &Load{cluster: c, stop: stop, clients: map[string]kube.Client{}}
	l.report = Report{Succeeded: map[string]int{}, Expired: map[string]time.Time{}}
	l.Add("first", credentials)
	l.every(ctx, requestInterval, l.request)
	l.every(ctx, probeInterval, l.probe)
	c.t.Cleanup(func() { l.Stop() })
	return l
}

// Add adds credentials as the clients NAME/pod and NAME/person, or replaces them.
func (l *Load) Add(name string, credentials Credentials) {
	l.AddClient(name+"/pod", credentials.Pod)
	l.AddClient(name+"/person", credentials.Person)
}

// AddClient adds any client that authenticates, or replaces it.
func (l *Load) AddClient(name string, client kube.Client) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.clients[name] = client
}

// Drop stops using what was added under a name, as before its trust is retired.
func (l *Load) Drop(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.clients, func(key string, _ kube.Client) bool { return key == name || strings.HasPrefix(key, name+"/") })
}

// every does not wait for one step before the next, so a stall hides nothing.
func (l *Load) every(ctx context.Context, interval time.Duration, step func(context.Context)) {
	l.running.Go(func() {
		for ctx.Err() == nil {
			l.running.Go(func() { step(l.cluster.t.Context()) })
			time.Sleep(interval)
		}
	})
}

func (l *Load) request(ctx context.Context) {
	l.mu.Lock()
	if len(l.clients) == 0 {
		l.mu.Unlock()
		return
	}
	// At random, since taking turns could fall into step with the balancer's.
	name := slices.Collect(maps.Keys(l.clients))[rand.IntN(len(l.clients))]
	client := l.clients[name]
	l.mu.Unlock()

	began := time.Now()
	err := client.Get(ctx, loadPath, nil)

	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.report.Succeeded[name]++
	} else if ctx.Err() == nil {
		l.report.Failures = append(l.report.Failures, Failure{began, name, err})
	}
}

func (l *Load) probe(ctx context.Context) {
	for _, n := range l.cluster.Nodes() {
		for _, port := range slices.Compact([]int{APIPort, l.cluster.distro.joinPort, KubeletPort, EtcdPort}) {
			began := time.Now()
			certs, err := kube.Client{URL: "https://" + n.Address(port)}.Served(ctx)
			if err == nil && began.After(certs[0].NotAfter) {
				l.mu.Lock()
				l.report.Expired[fmt.Sprintf("%s:%d", n.Name, port)] = certs[0].NotAfter
				l.mu.Unlock()
			}
		}
	}
}

// Report returns what has happened so far.
func (l *Load) Report() Report {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Report{maps.Clone(l.report.Succeeded), slices.Clone(l.report.Failures), maps.Clone(l.report.Expired)}
}

// Stop waits for the requests under way and returns the report.
func (l *Load) Stop() Report {
	l.stop()
	l.running.Wait()
	return l.Report()
}

// A Report is the outcome of a load.
type Report struct {
	Succeeded map[string]int // by client
	Failures  []Failure
	Expired   map[string]time.Time // by NODE:PORT, the end of a certificate served after it
}

// A Failure is one request that failed.
type Failure struct {
	Began  time.Time
	Client string
	Err    error
}

// Err describes what went wrong. A load in which nothing succeeded has failed.
func (r Report) Err() error {
	var errs []error
	if len(r.Succeeded) == 0 {
		errs = append(errs, errors.New("no request succeeded"))
	}
	if len(r.Failures) > 0 {
		errs = append(errs, fmt.Errorf("%d requests failed, beginning with", len(r.Failures)))
	}
	for _, f := range r.Failures[:min(len(r.Failures), 10)] {
		errs = append(errs, fmt.Errorf("%s %s: %w", f.Began.Format("15:04:05.000"), f.Client, f.Err))
	}
	for where, end := range r.Expired {
		errs = append(errs, fmt.Errorf("%s served a certificate that ended at %s", where, end.Local().Format(time.TimeOnly)))
	}
	return errors.Join(errs...)
}

// Check fails the test on [Report.Err].
func (r Report) Check(t testing.TB) {
	t.Helper()
	t.Logf("requests that succeeded: %v", r.Succeeded)
	if err := r.Err(); err != nil {
		t.Error(err)
	}
}
