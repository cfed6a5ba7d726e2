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

// memberOnPort2379 serves p's etcd member where other servers look for one, on a
// loopback address of its own, which it returns.
func (p *puppet) memberOnPort2379() (ip string) {
	port := closedPort()
	ip = fmt.Sprintf("127.231.%d.%d", port/250%250, 1+port%250)
	ca := pkitest.Must(pki.ParseCA(read(p.dir, "tls/etcd/server-ca.crt"), pki.NewSecret(read(p.dir, "tls/etcd/server-ca.key"))))
	key := pkitest.NewKey()
	cert := pkitest.Must(ca.Issue(pki.Leaf{
		CommonName:  "etcd-server",
		IPAddresses: []net.IP{net.ParseIP(ip)},
		Usages:      []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		Validity:    pki.Year,
	}, key.Public(), time.Now()))

	server := httptest.NewUnstartedServer(p.member.Config.Handler)
	pkitest.Must(0, server.Listener.Close())
	server.Listener = pkitest.Must(net.Listen("tcp", ip+":2379"))
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{cert.Raw}, PrivateKey: key}},
		ClientAuth:   tls.RequireAnyClientCert,
	}
	server.StartTLS()
	p.site.t.Cleanup(server.Close)
	return ip
}

func TestAServerWithoutAnAPIServerIsOnlyAsHealthyAsItsEtcdMember(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("disable-apiserver: true\n")
	s.want(0, "status --root "+p.root, "settled")
	p.memberError = "no leader"
	p.writeLeaf("client-scheduler", 20)
	p.sync(exitFailure, restartFails, "the service is not ready", "the etcd member is not healthy")
	p.wantCalls(t, 0, 0)

	t.Log("a restart has not succeeded while the member serves an old certificate")
	p.memberError = ""
	p.writeLeaf("client-scheduler", 300)
	p.memberPair = p.issue("etcd/server-ca", 20)
	p.sync(exitFailure, restartIsFutile, "a restart did not renew "+p.member.URL)
}

func TestNoServerRestartsWhileAnEtcdOnlyPeersMemberIsDown(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	peer := s.puppet("disable-apiserver: true\n")
	p.otherNodes = fmt.Sprintf(`, {"metadata": {"name": "etcd-1", "uid": "2", "labels": {"node-role.kubernetes.io/etcd": "true"}},
		"status": {"conditions": [{"type": "Ready", "status": "True"}], "addresses": [{"type": "InternalIP", "address": %q}]}}`, peer.memberOnPort2379())
	p.writeLeaf("client-scheduler", 20)
	peer.memberError = "no leader"
	p.sync(exitUnfinished, restartFails, "server etcd-1 is not healthy", "the etcd member is not healthy")
	p.wantCalls(t, 0, 0)
	peer.memberError = ""
	p.sync(exitFailure, restartFails, "restarting k3s failed")
}
