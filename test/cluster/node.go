package cluster

import (
	"context"
	"errors"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

const binDir = "/usr/local/bin"

// A Node is one machine. Its methods that return no error fail the test, and
// belong on the test's goroutine.
type Node struct {
	Name, IP string
	Root     string // stands for "/": the product's --root
	IsServer bool

	// Set these only while the node is not starting.

	PreStart   []string // a command that runs before every start and must succeed
	ServiceEnv []string // more variables for the service and for PreStart
	Args       []string // more arguments for the service
	Respawn    bool     // a start that fails is tried again, as by Restart=always

	cluster  *Cluster
	settings kube.Object
	removed  bool       // guarded by cluster.mu
	wasUp    bool       // likewise
	job      sync.Mutex // held for a whole start or stop
	process  atomic.Pointer[rig.Process]
	starts   atomic.Int32
	log      string
}

// AddServer adds a server that is not started yet. The cluster's first is set
// up to found it, and the others to join.
func (c *Cluster) AddServer(name string) *Node { return c.add(name, true) }

// AddAgent adds an agent that is not started yet.
func (c *Cluster) AddAgent(name string) *Node { return c.add(name, false) }

func (c *Cluster) add(name string, isServer bool) *Node {
	c.t.Helper()
	founder := len(c.Servers()) == 0
	n := &Node{Name: name, IsServer: isServer, Root: c.t.TempDir(), cluster: c, log: filepath.Join(c.t.TempDir(), "log")}
	c.mu.Lock()
	n.IP = c.network.Host(10 + len(c.nodes))
	c.nodes = append(c.nodes, n)
	c.mu.Unlock()
	c.t.Cleanup(n.cleanUp)

	program := c.realK3s()
	if program == "" {
		program = rig.Build(c.t, c.distro.program)
	}
	n.installRestartCommand()
	n.must(os.Symlink(program, n.Binary()))
	n.settings = c.distro.settings(n, founder)
	n.Configure(nil)
	return n
}

func (n *Node) must(err error) {
	n.cluster.t.Helper()
	if err != nil {
		n.cluster.t.Fatalf("%s: %v", n.Name, err)
	}
}

// Path returns where one of the node's absolute paths really is.
func (n *Node) Path(path string) string { return filepath.Join(n.Root, path) }

// DataPath returns where a path in the data directory, such as
// "server/tls/server-ca.crt", really is.
func (n *Node) DataPath(path string) string {
	return n.Path(filepath.Join(n.cluster.distro.dataDir, path))
}

// Address returns a port on the node's address.
func (n *Node) Address(port int) string { return net.JoinHostPort(n.IP, strconv.Itoa(port)) }

// JoinURL returns the URL of this server's own supervisor.
func (n *Node) JoinURL() string { return "https://" + n.Address(n.cluster.distro.joinPort) }

// Binary returns the distribution's program, which is in the node's /usr/local/bin.
func (n *Node) Binary() string {
	return n.Path(filepath.Join(binDir, n.cluster.options.Distribution))
}

// Configure changes keys of the node's main configuration file, and drops
// those set to nil. It takes effect at the next start.
func (n *Node) Configure(settings kube.Object) {
	n.cluster.t.Helper()
	maps.Copy(n.settings, settings)
	maps.DeleteFunc(n.settings, func(_ string, value any) bool { return value == nil })
	data, err := yaml.Marshal(n.settings)
	n.must(errors.Join(err, kube.WriteFile(n.Path(n.cluster.distro.config), data, 0o600)))
}

// Env returns the environment for a program on this node: [rig.Env], with the
// node's /usr/local/bin first on PATH, the cluster's Env, and then extra.
func (n *Node) Env(extra ...string) []string {
	env := rig.EnvAt(n.Path("/root"),
		"PATH="+n.Path(binDir)+string(os.PathListSeparator)+os.Getenv("PATH"),
		"STANDIN_ROOT="+n.Root, "STANDIN_HOSTNAME="+n.Name)
	if n.cluster.realK3s() != "" {
		env = append(env, "K3S_CONFIG_FILE="+n.Path(n.cluster.distro.config))
	}
	return append(append(env, n.cluster.options.Env...), extra...)
}

// Run runs the distribution's program on the node, as in
// Run("token", "rotate", "--server", n.JoinURL()). Always name the server: the
// default is 127.0.0.1, where no node listens.
func (n *Node) Run(args ...string) rig.Result {
	n.cluster.t.Helper()
	return rig.Run(n.cluster.t, rig.Command{Path: n.Binary(), Args: args, Env: n.Env()})
}

// Reset has a stopped server restore a snapshot, with the service's arguments
// and any further variables.
func (n *Node) Reset(snapshot string, env ...string) rig.Result {
	n.cluster.t.Helper()
	args := slices.Concat(n.cluster.distro.arguments(n), n.Args, []string{"--cluster-reset", "--cluster-reset-restore-path", snapshot})
	return rig.Run(n.cluster.t, rig.Command{Path: n.Binary(), Args: args, Env: n.Env(env...)})
}

// Log returns the output of all the service's runs and of its PreStart.
func (n *Node) Log() string {
	data, _ := os.ReadFile(n.log)
	return string(data)
}

// Admin returns a client of this server from its administrator's kubeconfig.
func (n *Node) Admin() kube.Client {
	n.cluster.t.Helper()
	admin, err := kube.ReadKubeconfig(n.Path(n.cluster.distro.kubeconfig))
	n.must(err)
	return admin
}

// Supervisor returns a client of this server's supervisor without credentials.
func (n *Node) Supervisor() kube.Client {
	n.cluster.t.Helper()
	return kube.Client{URL: n.JoinURL(), Roots: n.Admin().Roots}
}

func (n *Node) readyAdmin(ctx context.Context) (kube.Client, error) {
	admin, err := kube.ReadKubeconfig(n.Path(n.cluster.distro.kubeconfig))
	if err != nil {
		return admin, err
	}
	return admin, admin.Get(ctx, "/readyz", nil)
}

// ready passes once the node's last port is open and a server's API is ready.
func (n *Node) ready(ctx context.Context) error {
	if err := rig.Listening(n.Address(n.cluster.distro.lastPort))(); err != nil || !n.IsServer {
		return err
	}
	_, err := n.readyAdmin(ctx)
	return err
}
