package k3snode

import (
	"context"
	"crypto/x509"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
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

// Open reads the configuration of the node that profile describes. The role is
// found on disk if profile has none.
func Open(h host.Host, finder *service.Finder, profile state.Profile, hostname string) (*Machine, error) {
	var err error
	if profile.Role == "" {
		profile.Role, err = detectRole(h, finder, profile)
		if err != nil {
			return nil, err
		}
	}
	m := &Machine{host: h, profile: profile, hostname: hostname}
	m.config, err = loadConfig(h.Disk, finder, profile)
	return m, err
}

func (m *Machine) isServer() bool { return m.profile.Role == identity.RoleServer }

func (m *Machine) isEtcdMember() bool { return m.host.Exists(m.config.Server("db/etcd/member")) }

// certificates gives nil for a file that is missing or damaged.
func (m *Machine) certificates(name string) []*x509.Certificate {
	text, _ := m.host.Read(name)
	certs, _ := pki.ParseCertificates(text)
	return certs
}

// serverRoots is the server CA file on this server's disk.
func (m *Machine) serverRoots() *x509.CertPool {
	return pki.Pool(m.certificates(m.config.CA(identity.PurposeServer))...)
}

// localClient returns a client of this server's own supervisor.
func (m *Machine) localClient() *supervisor.Client {
	return supervisor.New(m.config.Program(), "https://"+m.config.SupervisorAddress(), m.serverRoots())
}

// Observe implements syncer.Machine.
func (m *Machine) Observe(ctx context.Context, known syncer.Known) (syncer.Findings, error) {
	observed := observation{Machine: m, view: known.View, stored: known.Stored}
	var findings syncer.Findings
	var err error
	if m.isServer() {
		server := &serverObservation{observation: observed}
		findings, err = server.observe(ctx, known.Servers)
	} else {
		findings, err = observed.observeAgent(ctx)
	}
	findings.Problems = append(findings.Problems, observed.tokenProblems()...)
	return findings, err
}

// observation is a Machine at one moment, beside what the store holds.
type observation struct {
	*Machine

	view rollout.View
	// stored is nil without a store.
	stored *records.Records
}
