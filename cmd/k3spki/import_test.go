package main

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// foreignServer returns the root of a server that ran without k3spki. With no
// agent password, agents use the server's.
func foreignServer(t *testing.T, shape pkitest.Shape, agent string) string {
	root := t.TempDir()
	dir := filepath.Join(root, serverDir)
	write(t, filepath.Join(dir, "tls"), pkitest.K3sTree(shape))
	write(t, dir, map[string]string{"token": "K10abc::server:marker\n"})
	if agent != "" {
		write(t, dir, map[string]string{"agent-token": "K10abc::node:" + agent + "\n"})
	} else if err := os.Symlink("/"+serverDir+"token", filepath.Join(dir, "agent-token")); err != nil {
		t.Fatal(err)
	}
	return root
}

func TestImportThenInstallGivesTheSameBytes(t *testing.T) {
	for _, shape := range pkitest.Shapes() {
		s, old := emptySite(t), foreignServer(t, shape, "marker-agent")
		if s.want(0, "import --dry-run --root "+old, "would store prod/roots"); len(snapshot(t, s.dir)) != 0 {
			t.Fatal("a dry run wrote something")
		}
		s.want(0, "import --data-dir "+filepath.Join(old, serverDir)+" --root /", "stored prod/roots", "running k3s cluster")
		fresh := s.install("server")
		for name := range pkitest.K3sTree(shape) {
			if read(fresh, serverDir+"tls/"+name) != read(old, serverDir+"tls/"+name) {
				t.Errorf("%s: %s changed", shape, name)
			}
		}
		before := snapshot(t, filepath.Join(old, serverDir))
		if s.want(0, "install --role server --root "+old); !maps.Equal(before, snapshot(t, filepath.Join(old, serverDir))) {
			t.Errorf("%s: install touched the imported server's data", shape)
		}
		for _, root := range []string{fresh, old} {
			if read(root, tokenFile) != "K10"+s.trust().CAHash+"::server:marker\n" || read(root, agentFile) != "marker-agent\n" {
				t.Errorf("%s: wrong tokens", shape)
			}
		}
	}
}

func TestImportNeverOverwritesAndFinishesWhatItBegan(t *testing.T) {
	s, root := emptySite(t), foreignServer(t, pkitest.Default, "")
	s.want(0, "import --root "+root)
	before := snapshot(t, s.dir)
	s.want(exitFailure, "import --root "+foreignServer(t, pkitest.Default, ""), "another identity")
	if out := s.want(0, "import --root "+root); strings.Count(out, "already stored") != 4 || !maps.Equal(before, snapshot(t, s.dir)) {
		t.Errorf("the store changed:\n%s", out)
	}
	_, _ = os.Remove(s.secret("ca")), os.Remove(s.secret("service-keys"))
	s.want(0, "import --root "+root)
	s.install("server")
}

func TestAServerFollowsAnImportAfterALoss(t *testing.T) {
	s, root := emptySite(t), foreignServer(t, pkitest.Default, "marker-agent")
	s.want(0, "import --root "+root)
	s.want(0, "install --role server --root "+root)
	before := snapshot(t, filepath.Join(root, serverDir))
	if err := os.Remove(s.secret("service-keys")); err != nil {
		t.Fatal(err)
	}
	s.want(0, "import --root "+root, "stored prod/service-keys")
	s.want(0, "install --root "+root, "starts with what it has", "--new-lineage")
	s.want(0, "install --new-lineage --root "+root, "node.json")
	if s.want(0, "install --new-lineage --root "+root, "nothing to change"); !maps.Equal(before, snapshot(t, filepath.Join(root, serverDir))) {
		t.Error("the server's data changed")
	}
}

func TestAgentsNeverGetTheServersPassword(t *testing.T) {
	s, root := emptySite(t), foreignServer(t, pkitest.Default, "")
	s.want(0, "import --root "+root, "a separate password for agents")
	if strings.Contains(read("/", s.secret("agent-token")), "marker") || strings.Contains(read(s.install("server"), dropIn), "agent-token") {
		t.Error("the agent token is the server's, or a server configures it too early")
	}
	s.want(exitFailure, "install --timeout 2s --role agent --root "+t.TempDir(), "waiting for", "pending")

	learnt := s.token(identity.KindAgentToken).Current().Reveal()
	write(t, root, map[string]string{serverDir + "cred/passwd": "marker,server,server,k3s:server\n" + learnt + ",node,node,k3s:agent\n"})
	s.want(0, "import --root "+root, "stored prod/agent-token")
	if !strings.HasSuffix(read(s.install("agent"), tokenFile), learnt+"\n") {
		t.Error("the agent has another token")
	}
}

func TestImportNamesEveryFileAtFault(t *testing.T) {
	s, root := emptySite(t), foreignServer(t, pkitest.Default, "")
	dir := filepath.Join(root, serverDir)
	_ = os.Remove(filepath.Join(dir, "tls/service.key"))
	write(t, dir, map[string]string{
		"tls/client-ca.key":         pkitest.SEC1(pkitest.NewKey()),
		"tls/etcd/peer-ca.crt":      "",
		"tls/request-header-ca.crt": "\ufeff" + read(dir, "tls/request-header-ca.crt"),
		"token":                     "marker.0123456789abcdef",
	})
	s.want(exitFailure, "import --root "+root,
		"service.key is missing", "client-ca.key: the private key does not match", "peer-ca.crt is empty", "byte order mark", "bootstrap token")
	if s.want(exitFailure, "import --root "+t.TempDir(), "--data-dir"); len(snapshot(t, s.dir)) != 0 {
		t.Error("something was stored")
	}
}

func TestPurgeAsksAndCanBeUndone(t *testing.T) {
	s := newSite(t, identity.K3s)
	s.env["K3SPKI_ROOT"], s.env["K3SPKI_YES"] = t.TempDir(), "true"
	hash := s.trust().CAHash
	s.want(exitFailure, "purge", "not confirmed")
	s.want(0, "purge --dry-run", "would schedule")
	s.install("agent")
	s.stdin = "prod\r\n"
	if out := s.want(0, "purge"); strings.Count(out, "scheduled") != 6 {
		t.Error(out)
	}
	s.want(exitFailure, "install --role agent", "scheduled for deletion")
	if s.want(0, "purge --undo", "restored prod/roots"); s.trust().CAHash != hash {
		t.Error("another identity came back")
	}
	installed := s.install("agent")
	delete(s.env, "K3SPKI_CLUSTER")
	s.want(exitUsage, "purge --yes --root "+installed, "give --cluster")
	s.want(exitFailure, "purge --yes --cluster typo", "has no secrets")
}
