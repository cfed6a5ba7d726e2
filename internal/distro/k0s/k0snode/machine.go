package k0snode

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/url"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/leaves"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Machine implements syncer.Machine.
type Machine struct {
	host    host.Host
	setup   k0s.Setup
	layout  k0s.Layout
	kubelet k0s.Kubelet
	facts   syncer.Facts
}

// Open reads the node that setup describes. hostname names it if nothing better does.
func Open(h host.Host, setup k0s.Setup, hostname string) (Machine, error) {
	layout := setup.Layout
	role := setup.Role
	kubelet := k0s.ReadKubelet(h.Disk, setup)
	m := Machine{host: h, setup: setup, layout: layout, kubelet: kubelet}
	m.facts = syncer.Facts{
		Self:         kube.Self{Name: hostname, Hostname: cmp.Or(kubelet.NodeName, hostname)},
		Distribution: identity.K0s,
		IsAgent:      role == identity.RoleAgent,
		Service:      setup.Command.Service,
		Backdate:     k0s.Backdate,
		Leaves:       kubelet.Leaves(),
	}
	if m.facts.IsAgent {
		// A kubelet renews its own certificates, so only a renewed CA is worth a restart.
		m.facts.StartMark = k0s.KubeletMark
		m.facts.EmbeddedCAs = m.kubeletCA()
		m.useKubeletsAPI()
		return m, nil
	}

	api, err := m.apiServer()
	if err != nil {
		return Machine{}, err
	}
	port := cmp.Or(api.Port(), "443")
	m.facts.Address = net.JoinHostPort(api.Hostname(), port)
	m.facts.APIs = []string{api.String()}
	m.facts.StartMark = layout.AdminConfig()
	m.facts.Leaves = append(layout.ControllerLeaves(m.facts.Address), m.facts.Leaves...)
	m.facts.PresencePrefix = k0s.ControllerLeases
	m.facts.Access = kube.Access{
		CA:          layout.PKI("ca.crt"),
		Certificate: layout.PKI("admin.crt"),
		Key:         layout.PKI("admin.key"),
	}
	// A controller has no Node. Its etcd peer address is its own, and the others can reach it.
	if address := m.peerAddress(); address != "" {
		m.facts.Name = address
		m.facts.API = "https://" + net.JoinHostPort(address, port)
		m.facts.ListMembers = m.listMembers
	}
	return m, nil
}

// kubeletCA returns the CA in a worker's kubeconfig, or nothing before it has joined.
func (m Machine) kubeletCA() []leaves.Authority {
	text, _ := m.host.Read(m.layout.KubeletConfig())
	bundle, err := pki.ParseCertificates(k0s.KubeconfigCA(text))
	if err != nil {
		return nil
	}
	return []leaves.Authority{{Path: m.layout.KubeletConfig(), Bundle: bundle}}
}

// useKubeletsAPI has a worker reach the API as its kubelet does, once that has joined.
func (m *Machine) useKubeletsAPI() {
	server, access := m.kubeletAccess()
	pair, _ := m.host.Read(access.Certificate)
	block, _ := pem.Decode([]byte(pair))
	if server == "" || block == nil {
		return
	}
	cert, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return
	}
	name, isKubelet := strings.CutPrefix(cert.Subject.CommonName, "system:node:")
	if !isKubelet {
		return
	}
	m.facts.Name = name
	m.facts.APIs = []string{server}
	m.facts.Access = access
}

// kubeletAccess returns the kubelet's API server and credentials. The server is empty until it has joined.
func (m Machine) kubeletAccess() (server string, access kube.Access) {
	kubeconfig, _ := m.host.Read(m.layout.KubeletConfig())
	pair := m.kubelet.ClientFile()
	return distro.KubeconfigServer(kubeconfig), kube.Access{Bundle: k0s.KubeconfigCA(kubeconfig), Certificate: pair, Key: pair}
}

// apiServer returns the URL at which a controller reaches its own API server.
func (m Machine) apiServer() (*url.URL, error) {
	text, err := m.host.ReadIfPresent(m.layout.AdminConfig())
	if err != nil {
		return nil, err
	}
	api, err := url.Parse(cmp.Or(distro.KubeconfigServer(text), "https://localhost:6443"))
	if err != nil {
		return nil, errors.New(m.layout.AdminConfig() + " names no valid server; k0s writes it anew at its next start")
	}
	return api, nil
}

// peerAddress returns the IP address of the controller's etcd member, or "" if it
// has none. k0s makes that the common name of the peer certificate.
// See k0sproject/k0s, pkg/component/controller/etcd.go.
func (m Machine) peerAddress() string {
	text, _ := m.host.Read(leaves.Locate(m.host, m.layout.PKI("etcd/peer.crt")))
	certs, err := pki.ParseCertificates(text)
	if err != nil {
		return ""
	}
	name := certs[0].Subject.CommonName
	if net.ParseIP(name) == nil {
		return ""
	}
	return name
}

// Facts implements syncer.Machine.
func (m Machine) Facts() syncer.Facts { return m.facts }

// Ready asks /readyz, as k0s itself does.
// See Ready in k0sproject/k0s, pkg/component/controller/apiserver.go.
func (Machine) Ready(ctx context.Context, api kube.Client) error { return api.Ready(ctx) }
