package k3snode

import (
	"cmp"
	"net"
	"slices"
	"strings"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
)

// Facts implements syncer.Machine.
func (m *Machine) Facts() syncer.Facts {
	isServer := m.isServer()
	facts := syncer.Facts{
		Self:         kube.Self{Name: m.nodeName(), Port: m.config.APIPort(), Nodes: true},
		Distribution: m.config.Distribution,
		Program:      m.config.Program(),
		IsAgent:      !isServer,
		Service:      m.config.Command.Service,
		StartMark:    m.config.StartMark(m.host.Disk, isServer),
		Leaves:       m.config.Leaves(isServer),
		Backdate:     time.Hour,
	}
	if isServer {
		return m.withServerFacts(facts)
	}
	return m.withAgentFacts(facts)
}

func (m *Machine) withAgentFacts(facts syncer.Facts) syncer.Facts {
	config := m.config
	facts.Address = config.KubeletAddress()
	facts.APIs = []string{cmp.Or(m.kubeletsAPI(), config.Get("server"))}
	facts.Access = m.kubeletAccess()
	return facts
}

func (m *Machine) kubeletAccess() kube.Access {
	return kube.Access{
		CA:          m.config.Agent("server-ca.crt"),
		Certificate: m.config.Agent("client-kubelet.crt"),
		Key:         m.config.Agent("client-kubelet.key"),
		Proxy:       m.config.Proxy(m.config.Get("server")),
	}
}

func (m *Machine) withServerFacts(facts syncer.Facts) syncer.Facts {
	config := m.config
	facts.Address = config.SupervisorAddress()
	facts.APIs = m.serverAPIs()
	facts.Nodeless = config.Is("disable-agent")
	facts.CheckMember = m.checkPeerMember
	m.awaitMemberCertificate(facts.Leaves)
	if address := m.publishedAddress(); address != "" {
		switch {
		case !config.Is("disable-apiserver"):
			facts.API = "https://" + address
		case facts.Nodeless:
			facts.Supervisor = "https://" + config.SupervisorOf(address)
		}
	}
	facts.Access = kube.Access{
		CA:          config.TLS("server-ca.crt"),
		Certificate: config.TLS("client-admin.crt"),
		Key:         config.TLS("client-admin.key"),
	}
	facts.Aside = []string{config.Server(supervisor.Passwd)}
	return facts
}

// serverAPIs returns the URLs at which a server reaches the Kubernetes API, its own first.
func (m *Machine) serverAPIs() []string {
	urls := []string{"https://" + m.config.APIAddress()}
	if url := m.kubeletsAPI(); url != "" && m.config.Is("disable-apiserver") {
		urls = append(urls, url) // a founder knows of no other
	}
	if join := m.config.Get("server"); join != "" {
		urls = append(urls, m.apiBeside(join))
	}
	// This leads to kube-apiserver's own port, which still works when the listener's
	// certificate is stale. See genClientCerts in k3s-io/k3s,
	// pkg/daemons/control/deps/deps.go.
	kubeconfig, _ := m.host.Read(m.config.Server("cred/admin.kubeconfig")) // absent before the first start
	if inner := distro.KubeconfigServer(kubeconfig); inner != "" && !slices.Contains(urls, inner) {
		urls = append(urls, inner)
	}
	return urls
}

// defaultAddress finds a node's address as k3s does, from the routing table. See
// GetHostnameAndIPs in k3s-io/k3s, pkg/util/net.go.
var defaultAddress = utilnet.ChooseHostInterface

// publishedAddress returns the host and API port at which other servers reach
// this one. It is empty where the Node's address serves, or none is known.
func (m *Machine) publishedAddress() string {
	address := m.config.BindAddress()
	if address == "" && m.config.Is("disable-agent") {
		address = m.advertisedIP()
	}
	if address == "" {
		return ""
	}
	return net.JoinHostPort(address, m.config.APIPort())
}

// advertisedIP returns the address that the server gives as its own, or "". See run in
// k3s-io/k3s, pkg/cli/server/server.go.
func (m *Machine) advertisedIP() string {
	configured := cmp.Or(m.config.Get("advertise-address"), m.config.Get("node-ip"))
	if first, _, _ := strings.Cut(configured, ","); first != "" {
		return first
	}
	ip, err := defaultAddress()
	if err != nil {
		return ""
	}
	return ip.String()
}

// kubeletsAPI returns the URL through which the kubelet reaches the API, or "".
func (m *Machine) kubeletsAPI() string {
	kubeconfig, _ := m.host.Read(m.config.Agent("kubelet.kubeconfig")) // absent until it has joined
	return distro.KubeconfigServer(kubeconfig)
}

// apiBeside returns the URL of the Kubernetes API on a supervisor's host.
func (m *Machine) apiBeside(supervisorURL string) string {
	withoutPort, hasRKE2Port := strings.CutSuffix(strings.TrimSuffix(supervisorURL, "/"), ":9345")
	if hasRKE2Port && m.config.Distribution == identity.RKE2 {
		return withoutPort + ":" + m.config.APIPort()
	}
	return supervisorURL
}

// nodeName prefers the name in the kubelet's certificate, which is the one in use.
func (m *Machine) nodeName() string {
	if certs := m.certificates(m.config.Agent("client-kubelet.crt")); certs != nil {
		if name, found := strings.CutPrefix(certs[0].Subject.CommonName, "system:node:"); found {
			return name
		}
	}
	return strings.ToLower(cmp.Or(m.config.Get("node-name"), m.hostname))
}
