package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

// The ports on each node's address.
const (
	APIPort     = 6443
	EtcdPort    = 2379
	KubeletPort = 10250
)

// Options describes a cluster. The zero value is k3s on embedded etcd.
type Options struct {
	Distribution      string   // "k3s", "rke2" or "k0s"
	ExternalDatastore bool     // one plain etcd, in each server's datastore-endpoint
	Token, AgentToken string   // written into each node's configuration, if set
	Env               []string // for every node's service, such as STANDIN_LEAF_LIFETIME=90s
}

// A Cluster is a set of nodes behind a balancer. It ends with its test.
type Cluster struct {
	URL       string // the Kubernetes API, through the balancer
	JoinURL   string // the supervisors, through the balancer
	Datastore string // the external etcd, if there is one

	t       testing.TB
	options Options
	distro  distribution
	network rig.Network
	manager string // the service manager's URL

	mu      sync.Mutex
	nodes   []*Node // also the removed ones
	outages []*Outage
}

// New starts the balancer and the service manager of a cluster with no nodes.
func New(t testing.TB, options Options) *Cluster {
	t.Helper()
	rig.Tool(t, "kube-apiserver")
	options.Distribution = cmp.Or(options.Distribution, "k3s")
	distro, ok := distributions[options.Distribution]
	if !ok {
		t.Fatalf("there is no stand-in for %q", options.Distribution)
	}
	c := &Cluster{t: t, options: options, distro: distro, network: rig.Subnet(t)}
	c.URL = c.balance(APIPort)
	if c.JoinURL = c.URL; distro.joinPort != APIPort {
		c.JoinURL = c.balance(distro.joinPort)
	}
	c.startManager()
	if etcd := rig.Tool(t, "etcd"); options.ExternalDatastore {
		c.Datastore = "http://" + c.address(EtcdPort)
		command := kube.EtcdMember{
			Name: "datastore", DataDir: filepath.Join(t.TempDir(), "etcd"), Args: kube.QuickElection,
			ClientURL: c.Datastore, PeerURL: "http://" + c.address(EtcdPort+1),
		}.Command()
		command.Path = etcd
		rig.Start(t, command).Await(t, "the datastore", rig.Listening(c.address(EtcdPort)))
	}
	return c
}

// address returns a port on the address that the cluster keeps for itself.
func (c *Cluster) address(port int) string {
	return net.JoinHostPort(c.network.Host(1), strconv.Itoa(port))
}

func (c *Cluster) listen(port int) net.Listener {
	l, err := net.Listen("tcp", c.address(port))
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { _ = l.Close() })
	return l
}

// balance spreads a port over all servers, running or not.
func (c *Cluster) balance(port int) string {
	go rig.Balance(c.listen(port), func() (addresses []string) {
		for _, n := range c.Servers() {
			addresses = append(addresses, n.Address(port))
		}
		return addresses
	})
	return "https://" + c.address(port)
}

// Nodes returns the nodes that have not been removed, oldest first.
func (c *Cluster) Nodes() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *Node) bool { return n.removed })
}

// Servers returns those of [Cluster.Nodes] that are servers.
func (c *Cluster) Servers() []*Node {
	return slices.DeleteFunc(c.Nodes(), func(n *Node) bool { return !n.IsServer })
}

// Up adds nodes named server-1, agent-1 and so on, calls prepare on each if it
// is not nil, and starts them one by one.
func (c *Cluster) Up(servers, agents int, prepare func(*Node)) {
	c.t.Helper()
	for i := range servers + agents {
		name, isServer := fmt.Sprintf("server-%d", i+1), i < servers
		if !isServer {
			name = fmt.Sprintf("agent-%d", i-servers+1)
		}
		c.bringUp(name, isServer, prepare)
	}
}

func (c *Cluster) bringUp(name string, isServer bool, prepare func(*Node)) *Node {
	c.t.Helper()
	n := c.add(name, isServer)
	if prepare != nil {
		prepare(n)
	}
	if c.options.Distribution == "k0s" && len(c.Servers()) > 1 && len(n.Args) == 0 {
		n.Invite()
	}
	n.Start()
	return n
}

// Remove stops a node for good and deletes its Node, upon which the servers
// drop its etcd member and its node password. On k0s it runs "etcd leave".
func (c *Cluster) Remove(n *Node) {
	c.t.Helper()
	n.Stop()
	c.mu.Lock()
	n.removed = true
	c.mu.Unlock()
	c.withAdmin("the removal of "+n.Name, func(by *Node, admin kube.Client) error { return c.distro.forget(n, by, admin) })
	c.markUp(n)
}

// Replace starts a new node in the role of an old one, after calling prepare on
// it if that is not nil, and then removes the old one.
func (c *Cluster) Replace(old *Node, name string, prepare func(*Node)) *Node {
	c.t.Helper()
	n := c.bringUp(name, old.IsServer, prepare)
	c.Remove(old)
	return n
}

// Admin returns an administrator's client of a server that is ready now. Get
// another after that server has restarted.
func (c *Cluster) Admin() (client kube.Client) {
	c.t.Helper()
	c.withAdmin("a ready server", func(_ *Node, admin kube.Client) error {
		client = admin
		return nil
	})
	return client
}

// withAdmin repeats a step, on whichever server is ready, until it succeeds.
func (c *Cluster) withAdmin(what string, step func(*Node, kube.Client) error) {
	c.t.Helper()
	rig.Eventually(c.t, what, func() error {
		err := errors.New("there is no server")
		for _, n := range c.Servers() {
			var admin kube.Client
			if admin, err = n.readyAdmin(c.t.Context()); err == nil {
				return step(n, admin)
			}
		}
		return err
	})
}
