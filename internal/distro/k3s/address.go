package k3s

import (
	"cmp"
	"net"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// BindAddress is the one address that the node listens on, or "" for all.
func (c Config) BindAddress() string {
	address := strings.Trim(c.Get("bind-address"), "[]")
	if net.ParseIP(address).IsUnspecified() {
		return ""
	}
	return address
}

// localHost is the address at which the node reaches its own listeners.
func (c Config) localHost() string { return cmp.Or(c.BindAddress(), "127.0.0.1") }

// APIPort is the port of the Kubernetes API. RKE2 fixes it, and its supervisor's
// port too. See Set in rancher/rke2, pkg/cli/defaults/defaults.go.
func (c Config) APIPort() string {
	if c.Distribution == identity.RKE2 {
		return "6443"
	}
	return cmp.Or(c.Get("https-listen-port"), "6443")
}

// APIAddress is where this server's own Kubernetes API listens.
func (c Config) APIAddress() string { return net.JoinHostPort(c.localHost(), c.APIPort()) }

// SupervisorAddress is where this server's own supervisor listens.
func (c Config) SupervisorAddress() string { return c.SupervisorOf(c.APIAddress()) }

// SupervisorOf returns the supervisor's address on the server whose API is at address.
func (c Config) SupervisorOf(address string) string {
	port := c.Get("supervisor-port")
	if c.Distribution == identity.RKE2 {
		port = "9345"
	}
	host, _, err := net.SplitHostPort(address)
	if err != nil || port == "" {
		return address
	}
	return net.JoinHostPort(host, port)
}

// KubeletAddress is where this node's kubelet listens.
func (c Config) KubeletAddress() string {
	host := c.localHost()
	port := "10250"
	for argument := range strings.SplitSeq(c.Get("kubelet-arg"), ",") {
		name, value, _ := strings.Cut(strings.TrimLeft(argument, "-"), "=")
		switch {
		case name == "port":
			port = value
		case name == "address" && !net.ParseIP(value).IsUnspecified():
			host = value
		}
	}
	return net.JoinHostPort(host, port)
}
