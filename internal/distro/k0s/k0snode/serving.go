package k0snode

import (
	"cmp"
	"net"
	"path"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/served"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
)

// Serving implements syncer.Server.
func (m Machine) Serving() (syncer.Serving, error) {
	components, err := m.setup.Components()
	if err != nil {
		return syncer.Serving{}, err
	}
	serving := syncer.Serving{Configured: served.Configured{Arguments: components.Arguments, Doubt: m.setup.Command.Doubt}}
	if m.facts.IsAgent {
		// A worker's kubelet gets and renews its certificate by itself.
		serving.Front = kubeletAddress(components)
		return serving, nil
	}

	ca := m.layout.PKI("ca.crt")
	serving.Front = m.facts.Address
	serving.SigningKey = m.layout.PKI(k0s.ServiceKey)
	serving.TrustedKeys = m.layout.PKI(k0s.ServicePublicKey)
	serving.Listeners = append(m.kubeletListener(components), syncer.Listener{
		Name:        "the API server",
		Part:        served.APICertificate,
		Address:     m.facts.Address,
		Certificate: m.layout.PKI("server.crt"),
		CA:          ca,
	})
	if !m.setup.OwnEtcd {
		return serving, nil
	}
	ownHost, _, _ := net.SplitHostPort(m.facts.Address) // Open has joined the two
	serving.Etcd = m.member(distro.MemberAddress(components.Value(distro.EtcdMember, "listen-client-urls"), ownHost))
	serving.Listeners = append(serving.Listeners, syncer.Listener{
		Name:        "k0s's own API",
		Part:        served.SupervisorCertificate,
		Address:     net.JoinHostPort(ownHost, components.JoinPort),
		Certificate: m.layout.PKI("k0s-api.crt"),
		CA:          ca,
		Optional:    true, // the user may have disabled it
	})
	return serving, nil
}

func kubeletAddress(components k0s.Components) string {
	host := components.Value(distro.Kubelet, "address")
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, cmp.Or(components.Value(distro.Kubelet, "port"), "10250"))
}

// kubeletListener is empty unless the controller is a worker too.
func (m Machine) kubeletListener(components k0s.Components) []syncer.Listener {
	for _, leaf := range m.facts.Leaves {
		if path.Base(leaf.Path) != "kubelet-server-current.pem" || !m.host.Exists(leaf.Path) {
			continue
		}
		return []syncer.Listener{{
			Name:        "the kubelet",
			Part:        served.KubeletCertificate,
			Address:     kubeletAddress(components),
			Certificate: leaf.Path,
			CA:          m.layout.PKI("ca.crt"),
		}}
	}
	return nil
}

// member describes the controller's etcd. See k0sproject/k0s, pkg/component/controller/etcd.go.
func (m Machine) member(address string) *syncer.Member {
	return &syncer.Member{
		Joined: m.host.Exists(path.Join(m.layout.DataDir, "etcd/member")),
		Listener: syncer.Listener{
			Name:        "etcd",
			Part:        served.EtcdCertificates,
			Address:     address,
			Certificate: m.layout.PKI("etcd/server.crt"),
			CA:          m.layout.PKI("etcd/ca.crt"),
			Client:      kube.Access{Certificate: m.layout.PKI("apiserver-etcd-client.crt"), Key: m.layout.PKI("apiserver-etcd-client.key")},
		},
	}
}
