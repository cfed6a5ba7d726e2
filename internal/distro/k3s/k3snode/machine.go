package k3snode

import (
	"cmp"
	"context"
	"crypto/x509"
	"net"
	"strings"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Machine implements syncer.Machine.
type Machine struct {
	host     host.Host
	profile  state.Profile
	config   k3s.Config
	hostname string
}

// Open reads the configuration of the node that p describes. Its role is found
// on disk if p has none.
func Open(h host.Host, p state.Profile, hostname string) (*Machine, error) {
	var err error
	if p.Role == "" {
		if p.Role, err = detectRole(h, p); err != nil {
			return nil, err
		}
	}
	m := &Machine{host: h, profile: p, hostname: hostname}
	m.config, err = k3s.LoadConfig(h.Disk, p.Distribution, m.isServer(), p.DataDir)
	return m, err
}

// detectRole does not go by the server directory alone, which an agent may have
// left over. Restarting an agent renews nothing in there.
func detectRole(h host.Host, p state.Profile) (identity.Role, error) {
	// Each role has a unit of its own, which may name another data directory.
	config, err := k3s.LoadConfig(h.Disk, p.Distribution, true, p.DataDir)
	agentConfig, agentErr := k3s.LoadConfig(h.Disk, p.Distribution, false, p.DataDir)
	if err := cmp.Or(err, agentErr); err != nil {
		return "", err
	}
	unit := func(server bool) bool {
		name := config.Service(server)
		return h.Exists("/etc/systemd/system/"+name+".service") || h.Exists("/etc/init.d/"+name) ||
			h.Exists("/etc/systemd/system/multi-user.target.wants/"+name+".service")
	}
	// A server's start rewrites both marks, an agent's only its own.
	asServer, serverErr := h.Stat(config.StartMark(h.Disk, true))
	asAgent, agentErr := h.Stat(agentConfig.StartMark(h.Disk, false))
	agent := false
	switch {
	case !h.Exists(config.TLS("server-ca.key")):
		agent = true
	case unit(false) != unit(true):
		agent = unit(false)
	case agentErr == nil && serverErr == nil:
		agent = asAgent.ModTime().Sub(asServer.ModTime()) > pki.Day
	case agentErr == nil:
		agent = !config.ServerHasRun(h.Disk) && agentConfig.Get("server") != ""
	}
	if agent {
		return identity.RoleAgent, nil
	}
	return identity.RoleServer, nil
}

func (m *Machine) isServer() bool { return m.profile.Role == identity.RoleServer }

// Facts implements syncer.Machine.
func (m *Machine) Facts() syncer.Facts {
	c, server := m.config, m.isServer()
	facts := syncer.Facts{
		Self:         kube.Self{Name: m.name(), Port: c.APIPort(), Nodes: true},
		Distribution: c.Distribution, IsAgent: !server, Service: c.Service(server),
		StartMark: c.StartMark(m.host.Disk, server), Leaves: c.Leaves(server), Backdate: time.Hour,
	}
	if !server {
		facts.Address, facts.APIs = c.KubeletAddress(), []string{cmp.Or(m.kubeletsAPI(), c.Get("server"))}
		facts.Access = kube.Access{CA: c.Agent("server-ca.crt"), Certificate: c.Agent("client-kubelet.crt"), Key: c.Agent("client-kubelet.key")}
		return facts
	}
	facts.Address, facts.APIs, facts.Nodeless = c.SupervisorAddress(), []string{"https://" + c.APIAddress()}, c.Is("disable-agent")
	if url := m.kubeletsAPI(); url != "" && c.Is("disable-apiserver") {
		facts.APIs = append(facts.APIs, url) // a founder knows of no other
	}
	if join := c.Get("server"); join != "" {
		facts.APIs = append(facts.APIs, m.apiOf(join))
	}
	switch address := m.publishedAddress(); {
	case address == "":
	case !c.Is("disable-apiserver"):
		facts.API = "https://" + address
	case facts.Nodeless:
		facts.Supervisor = "https://" + c.SupervisorOf(address)
	}
	facts.Access = kube.Access{CA: c.TLS("server-ca.crt"), Certificate: c.TLS("client-admin.crt"), Key: c.TLS("client-admin.key")}
	// A passwd that k3s rewrote from its configuration stops the next start. A
	// missing one is taken from the datastore.
	facts.Aside = []string{c.Server(supervisor.Passwd)}
	return facts
}

// defaultAddress finds a node's address as k3s does, from the routing table.
var defaultAddress = utilnet.ChooseHostInterface

// publishedAddress returns the host and API port at which other servers reach
// this one. It is empty where the Node's address serves, or none is known.
func (m *Machine) publishedAddress() string {
	c := m.config
	address := c.BindAddress()
	if address == "" && c.Is("disable-agent") {
		if address, _, _ = strings.Cut(cmp.Or(c.Get("advertise-address"), c.Get("node-ip")), ","); address == "" {
			if ip, err := defaultAddress(); err == nil {
				address = ip.String()
			}
		}
	}
	if address == "" {
		return ""
	}
	return net.JoinHostPort(address, c.APIPort())
}

// kubeletsAPI returns the URL through which the kubelet reaches the API, or "".
func (m *Machine) kubeletsAPI() string {
	kubeconfig, _ := m.host.Read(m.config.Agent("kubelet.kubeconfig")) // absent until it has joined
	return distro.KubeconfigServer(kubeconfig)
}

// apiOf returns the URL of the Kubernetes API beside a supervisor.
func (m *Machine) apiOf(url string) string {
	if host, cut := strings.CutSuffix(strings.TrimSuffix(url, "/"), ":9345"); cut && m.config.Distribution == identity.RKE2 {
		return host + ":" + m.config.APIPort()
	}
	return url
}

// name is that of the Node, which the kubelet's certificate knows best.
func (m *Machine) name() string {
	if certs := m.certificates(m.config.Agent("client-kubelet.crt")); certs != nil {
		if name, found := strings.CutPrefix(certs[0].Subject.CommonName, "system:node:"); found {
			return name
		}
	}
	return strings.ToLower(cmp.Or(m.config.Get("node-name"), m.hostname))
}

// certificates gives nil for a file that is missing or damaged.
func (m *Machine) certificates(name string) []*x509.Certificate {
	text, _ := m.host.Read(name)
	certs, _ := pki.ParseCertificates(text)
	return certs
}

// local returns a client of this server's own supervisor.
func (m *Machine) local() *supervisor.Client {
	return supervisor.New(m.config.Program(), "https://"+m.config.SupervisorAddress(), pki.Pool(m.certificates(m.config.TLS("server-ca.crt"))...))
}

// Ready implements syncer.Machine. An agent is ready once its kubelet listens.
func (m *Machine) Ready(ctx context.Context, api kube.Client) error {
	if !m.isServer() {
		return nil
	}
	client := m.local()
	defer client.Close()
	if err := client.Ping(ctx); err != nil || m.config.Is("disable-apiserver") {
		return err
	}
	return api.Ready(ctx)
}

// Observe implements syncer.Machine.
func (m *Machine) Observe(ctx context.Context, known syncer.Known) (syncer.Findings, error) {
	observed := observation{Machine: m, view: known.View, stored: known.Stored}
	if m.isServer() {
		server := &serverObservation{observation: observed}
		return server.observe(ctx, known.Servers.Version)
	}
	return observed.observeAgent(ctx)
}

// observation is a Machine at one moment, beside what the store holds.
type observation struct {
	*Machine

	view rollout.View
	// stored is nil without a store.
	stored *records.Records
}

// listenerTrigger has the next start renew the listener's certificate. Nothing else does, not even a new CA.
func (m *Machine) listenerTrigger() host.File {
	return host.File{Path: m.config.ListenerTrigger(), Mode: 0o600}
}
