package k0snode

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"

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
	layout  k0s.Layout
	facts   syncer.Facts
	changes changes
}

// Open reads the node whose data is in dataDir. hostname names it if nothing better does.
func Open(h host.Host, dataDir, hostname string) (*Machine, error) {
	layout := k0s.Layout{DataDir: dataDir}
	controller := layout.IsController(h.Disk)
	facts := syncer.Facts{
		Self: kube.Self{Name: hostname}, Distribution: identity.K0s, IsAgent: !controller, Service: k0s.Spec.Services[roleOnDisk(h, layout)], Backdate: k0s.Backdate,
	}
	if !controller {
		// A kubelet renews its own certificates, so only a renewed CA is worth a restart.
		facts.Leaves, facts.StartMark = layout.Leaves(false, ""), k0s.KubeletMark
		return &Machine{host: h, layout: layout, facts: facts}, nil
	}
	text, err := h.ReadIfPresent(layout.AdminConfig())
	if err != nil {
		return nil, err
	}
	api, err := url.Parse(cmp.Or(distro.KubeconfigServer(text), "https://localhost:6443"))
	if err != nil {
		return nil, errors.New(layout.AdminConfig() + " names no valid server; k0s writes it anew at its next start")
	}
	facts.Address, facts.APIs = net.JoinHostPort(api.Hostname(), cmp.Or(api.Port(), "443")), []string{api.String()}
	facts.StartMark, facts.Leaves, facts.PresencePrefix = layout.AdminConfig(), layout.Leaves(true, facts.Address), k0s.ControllerLeases
	facts.Access = kube.Access{CA: layout.PKI("ca.crt"), Certificate: layout.PKI("admin.crt"), Key: layout.PKI("admin.key")}
	// A controller has no Node. Its etcd peer address is its own, and the others can reach it.
	peer, _ := h.Read(leaves.Locate(h, layout.PKI("etcd/peer.crt")))
	if certs, err := pki.ParseCertificates(peer); err == nil && net.ParseIP(certs[0].Subject.CommonName) != nil {
		facts.Name = certs[0].Subject.CommonName
		facts.API = "https://" + net.JoinHostPort(facts.Name, cmp.Or(api.Port(), "443"))
	}
	return &Machine{host: h, layout: layout, facts: facts}, nil
}

// Facts implements syncer.Machine.
func (m *Machine) Facts() syncer.Facts { return m.facts }

// Ready is the test that k0s itself makes.
func (*Machine) Ready(ctx context.Context, api kube.Client) error { return api.Ready(ctx) }
