package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

const listenerTrigger = serverDir + "tls/dynamic-cert-regenerate"

// retireRoots has the store replace its first roots, and retire them.
func (s *site) retireRoots() {
	s.rotate(identity.KindCA)
	request := identity.NewCARequest("prod", identity.K3s)
	request.Generation = 2
	request.RootGeneration = 2
	request.RetireBefore = 2
	s.apply(request)
}

// A starting server offers its cached certificate to all the others, and may have missed a switch.
func TestEveryStartRenewsTheListenerOnceTheCAsHaveRotated(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	p.sync(0, restartFails)
	p.Close()
	start := func() (triggered bool) {
		s.want(0, "install --root "+p.root)
		return os.Remove(filepath.Join(p.root, listenerTrigger)) == nil
	}
	if start() {
		t.Error("a cluster with its first CAs needs no new certificate")
	}
	s.rotate(identity.KindCA)
	for range 2 {
		if !start() {
			t.Error("the cached certificate may be from the old CA")
		}
	}
	write(t, "/", map[string]string{s.secret("agent-token"): "unreadable"})
	if !start() {
		t.Error("without the store, the CAs may have rotated")
	}
}

// staleServer returns a server that runs the new CAs alone, with a listener from the retired ones.
func staleServer(t *testing.T) *puppet {
	s := newSite(t, identity.K3s)
	old := s.puppet("")
	s.retireRoots()
	p := s.puppet("")
	p.listener = old.listener
	return p
}

func TestAListenerThatCannotBeVerifiedGetsOneRestart(t *testing.T) {
	p := staleServer(t)
	restart := p.script("restart", fmt.Sprintf("cd '%s'; { echo restart; find . -type f; } >>\"$0.saw\"; %s", p.dir, restartIsFutile))
	sync := "sync --interval 20ms --restart-timeout 2s --restart-command " + restart + " --root " + p.root
	for range 2 {
		p.site.want(exitFailure, sync, "a CA that this server does not trust, even after a restart")
	}
	p.wantCalls(t, 0, 1)
	if !strings.Contains(p.restarts()[0], "dynamic-cert-regenerate") {
		t.Error("the restart was not asked for a new certificate")
	}
	p.site.want(exitFailure, sync+" --retry")
	p.wantCalls(t, 0, 2)

	p.listener = p.issue("server-ca", 300)
	p.site.want(0, sync)
}

// All servers get the stale certificate at the same moment.
func TestServersWithAStaleListenerTakeTurns(t *testing.T) {
	p := staleServer(t)
	// kube-apiserver's own port has another certificate.
	inner := p.site.puppet("")
	write(t, p.dir, map[string]string{"cred/admin.kubeconfig": "clusters: [{cluster: {server: '" + inner.URL + "'}}]"})
	now := time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")
	peerAt := func(url string) []byte {
		return fmt.Appendf(nil, `{"metadata": {"annotations": {"k3spki/api": %q}}, "spec": {"holderIdentity": "other", "renewTime": %q}}`, url, now)
	}

	inner.leases["k3spki-server-other"] = peerAt(fmt.Sprintf("https://127.0.0.1:%d", closedPort()))
	p.sync(exitUnfinished, restartFails, "server other is not healthy")

	inner.leases["k3spki-server-other"] = peerAt(p.URL)
	inner.leases["k3spki"] = fmt.Appendf(nil, `{"spec": {"holderIdentity": "other", "renewTime": %q, "leaseDurationSeconds": 600}}`, now)
	p.sync(exitUnfinished, restartFails, "other holds the lease")
	p.wantCalls(t, 0, 0)

	delete(inner.leases, "k3spki")
	p.sync(exitFailure, restartFails, "restarting k3s failed")
	p.wantCalls(t, 0, 1)
}

func TestAServerCAThatWasSwappedByHandIsNotTakenForAStaleListener(t *testing.T) {
	p := newSite(t, identity.K3s).puppet("")
	foreign := pkitest.K3sTree(pkitest.Default)
	write(t, p.dir, map[string]string{"tls/server-ca.crt": foreign["server-ca.crt"], "tls/server-ca.key": foreign["server-ca.key"]})
	p.sync(exitFailure, restartFails, "server-ca.crt was replaced under the running server")
	p.wantCalls(t, 0, 0)
}

// withoutTrigger leaves out of a snapshot the empty file that install writes before every start after a rotation.
func withoutTrigger(files map[string]string) map[string]string {
	delete(files, listenerTrigger)
	return files
}
