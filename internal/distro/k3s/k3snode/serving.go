package k3snode

import (
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/served"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
)

// Serving implements syncer.Server.
func (m *Machine) Serving() (syncer.Serving, error) {
	config := m.config
	serving := syncer.Serving{
		Configured: served.Configured{Arguments: config.Arguments(m.isServer()), Doubt: config.Command.Doubt, OurFiles: config.DerivedFiles()},
		Listeners:  m.kubeletListener(),
		Front:      config.KubeletAddress(),
	}
	if !m.isServer() {
		return serving, nil
	}
	serving.Front = config.SupervisorAddress()
	serving.Etcd = m.member()
	serving.Listeners = append(serving.Listeners, syncer.Listener{
		Name:    "the supervisor",
		Part:    served.SupervisorCertificate,
		Address: config.SupervisorAddress(),
		CA:      config.CA(identity.PurposeServer),
	})
	if config.Is("disable-apiserver") {
		return serving, nil
	}
	serving.SigningKey = config.TLS(k3s.ServiceKey)
	serving.TrustedKeys = config.TLS(k3s.ServiceKey)
	if config.APIAddress() != config.SupervisorAddress() {
		serving.Listeners = append(serving.Listeners, syncer.Listener{
			Name:        "the API server",
			Part:        served.APICertificate,
			Address:     config.APIAddress(),
			Certificate: config.TLS("serving-kube-apiserver.crt"),
			CA:          config.CA(identity.PurposeServer),
		})
	}
	return serving, nil
}

// kubeletListener is empty on a node whose kubelet was never given a certificate.
func (m *Machine) kubeletListener() []syncer.Listener {
	certificate := m.config.Agent("serving-kubelet.crt")
	if m.config.Is("disable-agent") || !m.host.Exists(certificate) {
		return nil
	}
	return []syncer.Listener{{
		Name:        "the kubelet",
		Part:        served.KubeletCertificate,
		Address:     m.config.KubeletAddress(),
		Certificate: certificate,
		CA:          m.config.Agent("server-ca.crt"),
	}}
}

// member returns nil for a server that has no etcd member, and is not meant to have one.
func (m *Machine) member() *syncer.Member {
	config := m.config
	foundsOrJoins := config.Is("cluster-init") || config.Get("server") != "" || config.Distribution == identity.RKE2
	meantToBeMember := embedsEtcd(config) && foundsOrJoins
	joined := m.isEtcdMember() && !config.Is("disable-etcd")
	if !joined && !meantToBeMember {
		return nil
	}
	return &syncer.Member{
		Joined: joined,
		// See setName in k3s-io/k3s, pkg/etcd/etcd.go.
		NameFile: config.Server("db/etcd/name"),
		Listener: syncer.Listener{
			Name:        "etcd",
			Part:        served.EtcdCertificates,
			Address:     config.MemberAddress(m.host.Disk),
			Certificate: config.TLS("etcd/server-client.crt"),
			CA:          config.CA(identity.PurposeEtcdServer),
			Client:      kube.Access{Certificate: config.TLS("etcd/client.crt"), Key: config.TLS("etcd/client.key")},
		},
	}
}
