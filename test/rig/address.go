package rig

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// Ports come from below the range that the kernel gives to outgoing
// connections, so that none is taken between FreePort and its use.
const (
	firstPort = 20000
	portCount = 12000
	attempts  = 1000
)

// Loopback returns "127.0.0.1:port".
func Loopback(port int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
}

// FreePort returns a loopback TCP port that no other test process will be
// given until the test ends, even while nothing listens on it.
func FreePort(t testing.TB) int {
	t.Helper()
	for range attempts {
		port := firstPort + rand.IntN(portCount)
		if claim(t, Loopback(port)) {
			return port
		}
	}
	t.Fatal("found no free loopback port")
	return 0
}

// A Network is a /24 inside 127.0.0.0/8.
type Network struct{ prefix string }

// Host returns the network's nth address, for n from 1 to 254.
func (n Network) Host(i int) string { return n.prefix + strconv.Itoa(i) }

// Subnet returns a loopback network that no other test process will be given
// until the test ends, so that each node can have an address of its own and
// the standard ports. It needs Linux, where all of 127.0.0.0/8 is local.
func Subnet(t testing.TB) Network {
	t.Helper()
	for range attempts {
		n := Network{fmt.Sprintf("127.%d.%d.", 1+rand.IntN(254), rand.IntN(256))}
		if claim(t, net.JoinHostPort(n.Host(1), strconv.Itoa(firstPort-1))) {
			return n
		}
	}
	t.Fatal("found no free loopback network: this test needs all of 127.0.0.0/8 to be local, as on Linux")
	return Network{}
}

// claim holds the UDP twin of a free TCP address. That is a lock which every
// process sees and which the kernel drops when its holder dies.
func claim(t testing.TB, address string) bool {
	lock, err := net.ListenPacket("udp", address)
	if err != nil {
		return false
	}
	probe, err := net.Listen("tcp", address)
	if err != nil {
		_ = lock.Close()
		return false
	}
	_ = probe.Close()
	t.Cleanup(func() { _ = lock.Close() })
	return true
}
