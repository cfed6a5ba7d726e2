package k3s

import (
	"cmp"
	"net"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// ListenerTrigger is the file whose presence at a start renews the listener's certificate.
func (l Layout) ListenerTrigger() string { return l.TLS("dynamic-cert-regenerate") }

// StartMark is a file that every start rewrites, and nothing else does.
func (l Layout) StartMark(disk distro.Disk, server bool) string {
	if !server {
		return l.Agent("client-kubelet.crt")
	}
	if mark := l.TLS("server-ca.nochain.crt"); disk.Exists(mark) {
		return mark
	}
	// Releases before February 2023 lack that file. They also lack the token
	// rotation that rewrites this one between starts.
	return l.Server("token")
}

// BindAddress is the one address that the node listens on, or "" for all.
func (c Config) BindAddress() string {
	address := strings.Trim(c.Get("bind-address"), "[]")
	if ip := net.ParseIP(address); ip != nil && ip.IsUnspecified() {
		return ""
	}
	return address
}

func (c Config) local(port string) string {
	return net.JoinHostPort(cmp.Or(c.BindAddress(), "127.0.0.1"), port)
}

// APIPort is the port of the Kubernetes API.
func (c Config) APIPort() string {
	if c.Distribution == identity.RKE2 {
		return "6443"
	}
	return cmp.Or(c.Get("https-listen-port"), "6443")
}

// APIAddress is where this server's own Kubernetes API listens.
func (c Config) APIAddress() string { return c.local(c.APIPort()) }

// SupervisorAddress is where this server's own supervisor listens.
func (c Config) SupervisorAddress() string { return c.SupervisorOf(c.APIAddress()) }

// SupervisorOf returns the supervisor's address on the server whose API is at address.
func (c Config) SupervisorOf(address string) string {
	port := c.Get("supervisor-port")
	if c.Distribution == identity.RKE2 {
		port = "9345"
	}
	if host, _, err := net.SplitHostPort(address); err == nil && port != "" {
		return net.JoinHostPort(host, port)
	}
	return address
}

// KubeletAddress is where this node's kubelet listens.
func (c Config) KubeletAddress() string {
	host, port, _ := net.SplitHostPort(c.local("10250"))
	for argument := range strings.SplitSeq(c.Get("kubelet-arg"), ",") {
		switch name, value, _ := strings.Cut(strings.TrimLeft(argument, "-"), "="); {
		case name == "port":
			port = value
		case name == "address" && !net.ParseIP(value).IsUnspecified():
			host = value
		}
	}
	return net.JoinHostPort(host, port)
}

// Leaves lists the certificates that a start can renew. It is a fixed list, as
// no restart renews any other file that lies in these directories.
func (c Config) Leaves(server bool) []distro.Leaf {
	controller := "client-" + c.Program() + "-controller"
	var all []distro.Leaf
	if server {
		all = append(all, distro.Leaf{Path: c.TLS("dynamic-cert.json"), CA: c.TLS("server-ca.crt"), Address: c.SupervisorAddress(), Cached: true})
		for _, group := range []struct {
			ca    string
			names []string
		}{
			{"server-ca", []string{"serving-kube-apiserver", "kube-scheduler/kube-scheduler", "kube-controller-manager/kube-controller-manager"}},
			{"client-ca", []string{
				"client-admin", "client-supervisor", "client-controller", "client-scheduler", "client-kube-apiserver",
				"client-" + c.Program() + "-cloud-controller", "client-kube-proxy", controller,
			}},
			{"request-header-ca", []string{"client-auth-proxy"}},
			{"etcd/server-ca", []string{"etcd/client", "etcd/server-client"}},
			{"etcd/peer-ca", []string{"etcd/peer-server-client"}},
		} {
			for _, name := range group.names {
				leaf := distro.Leaf{
					Path: c.TLS(name + ".crt"), CA: c.TLS(group.ca + ".crt"), Remove: []string{c.TLS(name + ".crt"), c.TLS(name + ".key")},
					// Since 2025 the first two are signed on request.
					Optional: name == "client-kube-proxy" || name == controller || name == "etcd/server-client" && c.Is("disable-etcd"),
				}
				if strings.HasPrefix(name, "kube-") {
					// Before May 2025 Rancher has these two components sign their own.
					// Where k3s signs them, a start follows a new CA unasked.
					leaf.CA = ""
				}
				if name == "serving-kube-apiserver" && c.Distribution == identity.RKE2 && !c.Is("disable-apiserver") {
					// The old static pod outlives the service, and with it the old certificate.
					leaf.Address, leaf.Cached = c.APIAddress(), true
				}
				all = append(all, leaf)
			}
		}
		if c.Is("disable-agent") {
			return all
		}
	}
	// Every start asks a server for these anew.
	all = append(all, distro.Leaf{Path: c.Agent("serving-kubelet.crt"), CA: c.Agent("server-ca.crt"), Address: c.KubeletAddress()})
	for _, name := range []string{"client-kubelet", "client-kube-proxy", controller} {
		all = append(all, distro.Leaf{Path: c.Agent(name + ".crt"), CA: c.Agent("client-ca.crt")})
	}
	return all
}
