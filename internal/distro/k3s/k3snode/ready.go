package k3snode

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/health"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/leaves"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Ready implements syncer.Machine. An agent is ready once its kubelet listens.
func (m *Machine) Ready(ctx context.Context, api kube.Client) error {
	if !m.isServer() {
		return nil
	}
	client := m.localClient()
	defer client.Close()
	err := client.Ping(ctx)
	if isUnknownAuthority(err) {
		return fmt.Errorf("%w: %w", syncer.ErrStaleListener, err)
	}
	if err != nil {
		return err
	}
	if !m.config.Is("disable-apiserver") {
		return api.Ready(ctx)
	}
	served := m.config.TLS("etcd/server-client.crt")
	if leaves.Locate(m.host, served) != served {
		// The member may be unable to shake hands while its certificate is set
		// aside. Only a Ready server puts that back if the restart never came.
		return nil
	}
	return m.checkMember(ctx, m.config.MemberAddress(m.host.Disk))
}

// checkMember fails unless the etcd member at address is healthy. Where there is no API
// server, nothing else shows that: on RKE2 the member is a static pod, which is
// replaced only once the supervisor and the kubelet are up. See ETCD in
// rancher/rke2, pkg/executor/staticpod/staticpod.go.
func (m *Machine) checkMember(ctx context.Context, address string) error {
	certificate, certificateErr := m.host.Read(leaves.Locate(m.host, m.config.TLS("etcd/client.crt")))
	key, keyErr := m.host.Read(leaves.Locate(m.host, m.config.TLS("etcd/client.key")))
	if err := cmp.Or(certificateErr, keyErr); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	if err != nil {
		return fmt.Errorf("%s: %w", m.config.TLS("etcd/client.crt"), err)
	}
	roots := pki.Pool(m.certificates(m.config.CA(identity.PurposeEtcdServer))...)
	ctx, cancel := context.WithTimeout(ctx, memberTimeout)
	defer cancel()
	if err := health.EtcdVoter(ctx, address, roots, pair); err != nil {
		return fmt.Errorf("at %s, %w", address, err)
	}
	return nil
}

const memberTimeout = 10 * time.Second

// checkPeerMember is checkMember for another server. See listenClientURLs in
// k3s-io/k3s, pkg/etcd/etcd.go.
func (m *Machine) checkPeerMember(ctx context.Context, host string) error {
	return m.checkMember(ctx, net.JoinHostPort(host, "2379"))
}

// awaitMemberCertificate makes a restart last until the etcd member serves its new
// certificate, where the member can outlive the service or no API server depends on it.
func (m *Machine) awaitMemberCertificate(all []distro.Leaf) {
	isStaticPod := m.config.Distribution == identity.RKE2
	runsMember := m.isEtcdMember() && !m.config.Is("disable-etcd")
	if !runsMember || !isStaticPod && !m.config.Is("disable-apiserver") {
		return
	}
	for i, leaf := range all {
		if leaf.Path == m.config.TLS("etcd/server-client.crt") {
			all[i].Address = m.config.MemberAddress(m.host.Disk)
			all[i].Cached = true
		}
	}
}
