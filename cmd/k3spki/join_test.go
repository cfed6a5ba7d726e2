package main

import (
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// halfway returns two servers of a cluster, of which only the second has restarted into a rotation.
func halfway(t *testing.T, kind identity.Kind) (s *site, behind, ahead *puppet) {
	s = newSite(t, identity.K3s)
	behind = s.puppet("")
	s.rotate(kind)
	ahead = s.puppet("")
	behind.listed = append(behind.listed, ahead.listed...)
	ahead.listed = behind.listed
	return s, behind, ahead
}

// A server that is let in with the old password or hash fails later.
func TestAServerDoesNotJoinWhileTheOthersDiffer(t *testing.T) {
	for _, kind := range []identity.Kind{identity.KindServerToken, identity.KindAgentToken, identity.KindCA} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			s, behind, ahead := halfway(t, kind)
			root := t.TempDir()
			if s.want(exitFailure, "install --role server --timeout 2s --join "+behind.URL+" --root "+root, "a rotation is under way"); len(snapshot(t, root)) != 0 {
				t.Error("something was written")
			}
			behind.Close() // a dead one does not keep its replacement out
			s.want(0, "install --role server --join "+ahead.URL+" --root "+root)
		})
	}
}

// Only the submitter's disk and the shared record show a token that is not live yet.
func TestAServerDoesNotJoinWithATokenThatTheDatastoreHasLost(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	s.rotate(identity.KindServerToken)
	p.sync(exitFailure, restartFails)
	s.want(exitFailure, "install --role server --timeout 2s --join "+p.URL+" --root "+t.TempDir(), "a round to rotate the server token")
}

func TestAJoiningServerGetsWhatTheClusterRunsAndNothingInCred(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	s.applyAll(identity.K3s, 2)
	root := t.TempDir()
	s.want(0, "install --role server --join "+p.URL+" --root "+root)
	for _, name := range []string{tokenFile, agentFile, serverDir + "tls/server-ca.crt", serverDir + "tls/service.key"} {
		if read(root, name) != read(p.root, name) {
			t.Errorf("%s is not the cluster's", name)
		}
	}
	// Anything more would turn k3s's comparison with the datastore on.
	for _, root := range []string{root, s.install("server")} {
		if made := pkitest.Must(os.ReadDir(filepath.Join(root, serverDir))); len(made) != 1 || made[0].Name() != "tls" {
			t.Error("seeded", made)
		}
	}
}

func TestNoPasswordGoesToAnAddressThatIsNotVouchedFor(t *testing.T) {
	t.Parallel()
	s := newSite(t, identity.K3s)
	own, foreign := s.puppet(""), newSite(t, identity.K3s).puppet("")
	for url, says := range map[string]string{
		foreign.URL: "no balancer ends TLS", strings.Replace(own.URL, "127.0.0.1", "localhost", 1): "tls-san",
	} {
		s.want(exitFailure, "install --role agent --timeout 2s --join "+url+" --root "+t.TempDir(), says)
	}
	if own.credentials+foreign.credentials != 0 {
		t.Error("a password was sent")
	}
}

func TestAServerOnSQLiteDoesNotJoinAnother(t *testing.T) {
	s := newSite(t, identity.K3s)
	p, root := s.puppet(""), s.install("server")
	write(t, root, map[string]string{serverDir + "db/state.db": ""})
	before := snapshot(t, root)
	if s.want(exitFailure, "install --join "+p.URL+" --root "+root, "would abandon"); !maps.Equal(before, snapshot(t, root)) {
		t.Error("something changed")
	}
}

// A running agent pins the hash that it saw, and any server may answer its restart.
func TestAnAgentFollowsOnlyOnceEveryServerHasMoved(t *testing.T) {
	for _, kind := range []identity.Kind{identity.KindAgentToken, identity.KindCA} {
		s, behind, ahead := halfway(t, kind)
		kubelet := pkitest.Must(net.Listen("tcp", "127.0.0.1:0"))
		defer kubelet.Close()
		go func() {
			for conn, err := kubelet.Accept(); err == nil; conn, err = kubelet.Accept() {
				_ = conn.Close()
			}
		}()
		root := t.TempDir()
		s.want(0, "install --role agent --join "+behind.URL+" --root "+root)
		write(t, root, map[string]string{
			dropIn:                        strings.Replace(read(root, dropIn), behind.URL, ahead.URL, 1),
			"etc/rancher/k3s/config.yaml": fmt.Sprintf("kubelet-arg: [port=%d]", kubelet.Addr().(*net.TCPAddr).Port),
		})
		write(t, filepath.Join(root, "var/lib/rancher/k3s/agent"), map[string]string{
			"server-ca.crt": behind.serverCA, "client-ca.crt": behind.clientCA,
			"client-kubelet.crt": read(behind.dir, "tls/client-admin.crt"), "client-kubelet.key": read(behind.dir, "tls/client-admin.key"),
		})
		sync, old := "sync --interval 20ms --restart-command false --root "+root, read(root, tokenFile)
		if s.want(exitUnfinished, sync, "the 2 servers do not all have the same"); read(root, tokenFile) != old {
			t.Errorf("%s: the token changed too early", kind)
		}
		ahead.listed = ahead.listed[1:]
		s.want(exitFailure, sync, "restarting k3s-agent failed")
		if read(root, tokenFile) != s.token(identity.KindAgentToken).Secure(s.trust().CAHash).Reveal()+"\n" {
			t.Errorf("%s: it was restarted with its old token", kind)
		}
	}
}

// k3s checks the hash at every start of a server with disable-etcd, and a mismatch is fatal.
func TestAServerWithoutAnEtcdMemberStartsWithItsPeersHash(t *testing.T) {
	s := newSite(t, identity.K3s)
	first, root := s.puppet(""), t.TempDir()
	stopped(t, root, "disable-etcd: true\n")
	s.want(0, "install --role server --join "+first.URL+" --root "+root)
	write(t, root, map[string]string{serverDir + "token": "", serverDir + "cred/passwd": read(first.dir, "cred/passwd")})

	s.rotate(identity.KindCA)
	moved := s.puppet("")
	first.serverCA, first.listener = moved.serverCA, moved.listener
	if s.want(0, "install --root "+root); read(root, tokenFile) != read(moved.root, tokenFile) {
		t.Error("it would start with the old hash")
	}
	// With cred empty, k3s restores nothing and may make new CAs.
	if len(snapshot(t, filepath.Join(root, serverDir, "cred"))) != 1 {
		t.Error("the last file in cred was removed")
	}
}

// If its call failed halfway, no peer would let it start again.
func TestAServerWithoutAnEtcdMemberNeverTakesTheCall(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("disable-etcd: true")
	pkitest.Must(0, os.RemoveAll(filepath.Join(p.dir, "db")))
	old := identity.TokenPassword(pki.NewSecret(read(p.root, tokenFile)))
	s.rotate(identity.KindServerToken)
	p.sync(exitUnfinished, restartFails, "a server with an etcd member is to rotate the server token")
	if p.wantCalls(t, 0, 0); !identity.TokenPassword(pki.NewSecret(read(p.root, tokenFile))).Equal(old) {
		t.Error("its token changed before the datastore's")
	}
}
