package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// joinedAgent returns the root of a running agent that has joined through p, and has p's CAs.
func (p *puppet) joinedAgent() string {
	t := p.site.t
	kubelet := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(kubelet.Close)
	root := t.TempDir()
	p.site.want(0, "install --role agent --join "+p.URL+" --root "+root)
	write(t, root, map[string]string{
		"etc/rancher/k3s/config.yaml": fmt.Sprintf("kubelet-arg: [port=%d]", kubelet.Listener.Addr().(*net.TCPAddr).Port),
	})
	write(t, filepath.Join(root, agentDir), map[string]string{
		"server-ca.crt":      p.serverCA,
		"client-ca.crt":      p.clientCA,
		"client-kubelet.crt": read(p.dir, "tls/client-admin.crt"),
		"client-kubelet.key": read(p.dir, "tls/client-admin.key"),
	})
	return root
}

const agentDir = "var/lib/rancher/k3s/agent"

// k3s answers /ping, and checks passwords, before its API is up.
func TestAnAgentRestartsOnlyWhenAServerIsReady(t *testing.T) {
	for _, lacks := range []string{"nothing", "a store", "its kubelet's key"} {
		t.Run("it lacks "+lacks, func(t *testing.T) {
			s := newSite(t, identity.K3s)
			p := s.puppet("")
			root := p.joinedAgent()
			due := pkitest.Block("CERTIFICATE", p.issue("client-ca", 20).Certificate[0])
			write(t, filepath.Join(root, agentDir), map[string]string{"client-kube-proxy.crt": due})
			switch lacks {
			case "a store":
				s.env = nil
				pkitest.Must(0, os.RemoveAll(filepath.Join(root, "var/lib/k3spki")))
			case "its kubelet's key":
				pkitest.Must(0, os.Remove(filepath.Join(root, agentDir, "client-kubelet.key")))
			}
			sync := "sync --dry-run --restart-command false --root " + root
			p.starting = true
			if out := s.want(0, sync); strings.Contains(out, "restart:") || !strings.Contains(out, "that it is ready") {
				t.Errorf("while the server starts: %s", out)
			}
			p.starting = false
			s.want(0, sync, "restart:")
		})
	}
}

// A mockMember is the etcd member of a server without an API server.
type mockMember struct {
	ip      string
	healthy atomic.Bool
	serving atomic.Pointer[tls.Certificate]
}

// startLoneMember starts one with p's CAs, on a loopback address of its own, as its port is fixed.
func (p *puppet) startLoneMember() *mockMember {
	t := p.site.t
	port := closedPort()
	member := &mockMember{ip: fmt.Sprintf("127.231.%d.%d", port/250%250, 1+port%250)}
	member.serve(p)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"health": "%t"}`, member.healthy.Load() && len(r.TLS.PeerCertificates) > 0)
	}))
	pkitest.Must(0, server.Listener.Close())
	server.Listener = pkitest.Must(net.Listen("tcp", member.ip+":2379"))
	server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		return &tls.Config{Certificates: []tls.Certificate{*member.serving.Load()}, ClientAuth: tls.RequestClientCert}, nil
	}}
	server.Config.ErrorLog = p.Config.ErrorLog
	server.StartTLS()
	t.Cleanup(server.Close)
	return member
}

// serve gives the member a new certificate from p's CA.
func (m *mockMember) serve(p *puppet) {
	ca := pkitest.Must(pki.ParseCA(read(p.dir, "tls/etcd/server-ca.crt"), pki.NewSecret(read(p.dir, "tls/etcd/server-ca.key"))))
	key := pkitest.NewKey()
	cert := pkitest.Must(ca.Issue(pki.Leaf{
		CommonName:  "etcd-server",
		IPAddresses: []net.IP{net.ParseIP(m.ip)},
		Usages:      []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		Validity:    pki.Year,
	}, key.Public(), time.Now()))
	m.serving.Store(&tls.Certificate{Certificate: [][]byte{cert.Raw, ca.Cert.Raw}, PrivateKey: key})
}

func TestAServerWithoutAnAPIServerIsOnlyAsHealthyAsItsEtcdMember(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("disable-apiserver: true\n")
	member := p.startLoneMember()
	const config = "etc/rancher/k3s/config.yaml"
	write(t, p.root, map[string]string{config: read(p.root, config) + "node-ip: " + member.ip})
	s.want(exitFailure, "status --root "+p.root, "the etcd member at "+member.ip)
	member.healthy.Store(true)
	s.want(0, "status --root "+p.root, "settled")

	t.Log("a restart has not ended while the member serves its old certificate")
	s.rotate(identity.KindCA)
	p.listener = s.puppet("").listener
	p.sync(exitFailure, restartLoads, "a restart did not renew https://"+member.ip+":2379")
	member.serve(p)
	p.sync(0, restartFails)
}

func TestNoServerRestartsWhileAnEtcdOnlyPeersMemberIsDown(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	member := p.startLoneMember()
	p.otherNodes = fmt.Sprintf(`, {"metadata": {"name": "etcd-1", "uid": "2", "labels": {"node-role.kubernetes.io/etcd": "true"}},
		"status": {"conditions": [{"type": "Ready", "status": "True"}], "addresses": [{"type": "InternalIP", "address": %q}]}}`, member.ip)
	p.writeLeaf("client-scheduler", 20)
	p.sync(exitUnfinished, restartFails, "server etcd-1 is not healthy", "the etcd member at "+member.ip)
	p.wantCalls(t, 0, 0)
	member.healthy.Store(true)
	p.sync(exitFailure, restartFails, "restarting k3s failed")
}
