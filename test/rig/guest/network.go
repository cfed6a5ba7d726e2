package guest

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

const awsPort = 4566

var networks atomic.Int32

// A Network is a switch with guests on it, and the test at its first address.
// It has no router.
type Network struct {
	t      testing.TB
	number int32

	mu     sync.Mutex
	guests []*Guest
}

// NewNetwork returns a network that lasts as long as the test.
func NewNetwork(t testing.TB) *Network {
	t.Helper()
	if os.Getenv(cgroupVariable) == "" {
		t.Fatal("TestMain must call guest.Isolate first")
	}
	n := &Network{t: t, number: networks.Add(1)}
	host(t, "ip", "link", "add", n.bridge(), "up", "type", "bridge")
	host(t, "ip", "address", "add", n.IP()+"/24", "dev", n.bridge())
	return n
}

// host runs a command outside the guests.
func host(t testing.TB, program string, args ...string) {
	t.Helper()
	rig.MustRun(t, rig.Command{Path: program, Args: args, Env: os.Environ()})
}

func (n *Network) bridge() string { return fmt.Sprint("switch", n.number) }

func (n *Network) address(i int) string {
	return fmt.Sprintf("10.%d.%d.%d", 100+n.number/256, n.number%256, i)
}

// IP is the address at which guests reach the test.
func (n *Network) IP() string { return n.address(1) }

// Guests returns the network's guests, oldest first.
func (n *Network) Guests() []*Guest {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.guests)
}

// Balance spreads a port of [Network.IP] over backends, each HOST:PORT, and
// returns its address. Stop closes the port.
func (n *Network) Balance(port int, backends func() []string) (address string, stop func()) {
	n.t.Helper()
	address = net.JoinHostPort(n.IP(), strconv.Itoa(port))
	listener, err := net.Listen("tcp", address)
	if err != nil {
		n.t.Fatal(err)
	}
	stop = func() { _ = listener.Close() }
	n.t.Cleanup(stop)
	go rig.Balance(listener, backends)
	return address, stop
}

// ServeAWS makes the mock at a URL the guests' AWS, until stop is called.
// Without it, their connections to AWS are refused.
func (n *Network) ServeAWS(url string) (stop func()) {
	n.t.Helper()
	_, stop = n.Balance(awsPort, func() []string { return []string{strings.TrimPrefix(url, "http://")} })
	return stop
}

// env is what every process of a guest gets from its init system.
func (n *Network) env() []string {
	return []string{
		"AWS_EC2_METADATA_DISABLED=true",
		fmt.Sprintf("AWS_ENDPOINT_URL=http://%s:%d", n.IP(), awsPort),
		"CHECKPOINT_DISABLE=1",
	}
}

// connect gives a guest a network namespace with one interface on the switch.
func (n *Network) connect(g *Guest) {
	n.t.Helper()
	n.mu.Lock()
	defer n.mu.Unlock()
	index := 10 + len(n.guests)
	g.IP = n.address(index)
	g.id = fmt.Sprintf("guest%d-%d", n.number, index)
	host(n.t, "ip", "netns", "add", g.id)
	host(n.t, "ip", "link", "add", g.id, "master", n.bridge(), "up", "type", "veth", "peer", "eth0", "netns", g.id)
	host(n.t, "ip", "-netns", g.id, "address", "add", g.IP+"/24", "dev", "eth0")
	host(n.t, "ip", "-netns", g.id, "link", "set", "eth0", "up")
	host(n.t, "ip", "-netns", g.id, "link", "set", "lo", "up")
	n.guests = append(n.guests, g)
}
