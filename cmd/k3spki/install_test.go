package main

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func TestServersGetTheSameFilesOnce(t *testing.T) {
	s := newSite(t, identity.K3s)
	root := t.TempDir()
	if s.want(0, "install --dry-run --role server --root "+root, "would write", "service.key"); len(pkitest.Must(os.ReadDir(root))) != 0 {
		t.Fatal("a dry run wrote something")
	}
	s.want(0, "install --role server --root "+root)
	tls := snapshot(t, filepath.Join(root, serverDir, "tls"))
	if len(tls) != 13 || !maps.Equal(tls, snapshot(t, filepath.Join(s.install("server"), serverDir, "tls"))) {
		t.Errorf("two servers differ, or %d files are not 13", len(tls))
	}
	for name, file := range tls {
		if want := map[string]string{".crt": "644 2000-", ".key": "600 2000-"}[filepath.Ext(name)]; !strings.HasPrefix(file, want) {
			t.Errorf("%s is %.24s, want %s", name, file, want)
		}
	}
	if read(root, tokenFile) != s.token(identity.KindServerToken).Secure(s.trust().CAHash).Reveal()+"\n" ||
		read(root, agentFile) != s.token(identity.KindAgentToken).Current().Reveal()+"\n" ||
		!strings.HasSuffix(read(root, dropIn), "\nagent-token-file: /"+agentFile+"\ntoken-file: /"+tokenFile+"\n") {
		t.Errorf("wrong tokens, or a wrong drop-in:\n%s", read(root, dropIn))
	}

	before := snapshot(t, root)
	s.env = nil // install recorded it all
	if s.want(0, "install --root "+root, "nothing to change"); !maps.Equal(before, snapshot(t, root)) {
		t.Error("a second run changed something")
	}
}

func TestAnAgentNeedsOnlyTrustAndItsToken(t *testing.T) {
	s := newSite(t, identity.RKE2)
	for _, name := range []string{"roots", "ca", "service-keys", "server-token"} {
		write(t, "/", map[string]string{s.secret(name): "unreadable"})
	}
	root := s.install("agent")
	if got := read(root, "etc/rancher/rke2/k3spki/token"); got != "K10"+s.trust().CAHash+"::node:"+s.token(identity.KindAgentToken).Current().Reveal()+"\n" {
		t.Error("wrong token")
	}
	if _, err := os.Stat(filepath.Join(root, "var/lib/rancher")); err == nil || len(snapshot(t, root)) != 3 {
		t.Errorf("an agent got %d files, or a data directory", len(snapshot(t, root)))
	}
}

func TestAServerThatHasRunKeepsWhatItHas(t *testing.T) {
	for _, sign := range []string{"db/state.db", "token", "cred/passwd"} {
		s := newSite(t, identity.K3s)
		root, baked := s.install("server"), s.install("server")
		write(t, root, map[string]string{serverDir + sign: ""})
		tls, etc := snapshot(t, filepath.Join(root, serverDir)), snapshot(t, filepath.Join(root, "etc"))
		s.applyAll(identity.K3s, 2)
		s.want(0, "install --root "+root, "left alone", "k3spki sync")
		if !maps.Equal(tls, snapshot(t, filepath.Join(root, serverDir))) || !maps.Equal(etc, snapshot(t, filepath.Join(root, "etc"))) {
			t.Errorf("with %s, bootstrap files or tokens changed", sign)
		}
		if s.want(0, "install --root "+baked); read(baked, serverDir+"tls/server-ca.crt") != s.trust().Bundle() {
			t.Error("an image that never ran kept its old CAs")
		}

		write(t, "/", map[string]string{s.secret("ca"): "oops"})
		s.want(0, "install --root "+root, "starts with what it has")
	}
}

func TestAServerOfAnotherClusterIsRefused(t *testing.T) {
	s, root := newSite(t, identity.K3s), foreignServer(t, pkitest.Default, "")
	before := snapshot(t, root)
	if s.want(exitFailure, "install --role server --root "+root, "never had", "k3spki import"); !maps.Equal(before, snapshot(t, root)) {
		t.Error("something changed")
	}
}

func TestAFailedInstallWritesNothing(t *testing.T) {
	for want, spoil := range map[string]func(s *site, root string){
		"waiting for secret \"prod/service-keys\"": func(s *site, _ string) { _ = os.Remove(s.secret("service-keys")) },
		"\"prod/ca\" is damaged":                   func(s *site, _ string) { write(t, "/", map[string]string{s.secret("ca"): "marker"}) },
		"upgrade k3spki":                           func(s *site, _ string) { write(t, "/", map[string]string{s.secret("ca"): `{"format":"9"}`}) },
		"purge --undo":                             func(s *site, _ string) { s.want(0, "purge --yes") },
		"99-mine.yaml sets token-file": func(_ *site, root string) {
			write(t, root, map[string]string{"etc/rancher/k3s/config.yaml.d/99-mine.yaml": "token-file: /mine"})
		},
		"not a regular file": func(_ *site, root string) { write(t, root, map[string]string{serverDir + "tls/service.key/x": ""}) },
		"equals the server token": func(s *site, _ string) {
			for _, kind := range []identity.Kind{identity.KindServerToken, identity.KindAgentToken} {
				// Two applies that race can come to this.
				elsewhere := emptySite(t)
				elsewhere.apply(identity.TokenRequest{Kind: kind, Cluster: "prod", Generation: 1, Password: pki.NewSecret("marker")})
				write(t, "/", map[string]string{s.secret(string(kind)): read("/", elsewhere.secret(string(kind)))})
			}
		},
		"set the clock": func(s *site, _ string) {
			s.ledger.Now = func() time.Time { return time.Now().Add(pki.Day) }
			s.applyAll(identity.K3s, 2)
		},
	} {
		s, root := newSite(t, identity.K3s), t.TempDir()
		spoil(s, root)
		before := snapshot(t, root)
		if s.want(exitFailure, "install --timeout 2s --role server --root "+root, want); !maps.Equal(before, snapshot(t, root)) {
			t.Errorf("%s: something was written", want)
		}
	}
}

func TestANodeNeverGoesBackOrSideways(t *testing.T) {
	s, other := newSite(t, identity.K3s), newSite(t, identity.K3s)
	old := read("/", s.secret("agent-token"))
	s.applyAll(identity.K3s, 2)
	root := s.install("agent")
	write(t, "/", map[string]string{s.secret("agent-token"): old})
	s.want(exitFailure, "install --timeout 2s --root "+root, "has seen 2")
	write(t, "/", map[string]string{s.secret("agent-token"): read("/", other.secret("agent-token"))})
	s.want(exitFailure, "install --root "+root, "another identity")
}

func TestANewLineageIsAcceptedOnRequest(t *testing.T) {
	s, other := newSite(t, identity.K3s), newSite(t, identity.K3s)
	old := read("/", s.secret("agent-token"))
	s.applyAll(identity.K3s, 2)
	root := t.TempDir()
	s.want(0, "install --role agent --data-dir /data/k3s --root "+root)
	before := snapshot(t, root)

	write(t, "/", map[string]string{s.secret("agent-token"): old})
	s.want(exitFailure, "install --new-lineage --timeout 2s --root "+root, "has seen 2")
	write(t, "/", map[string]string{s.secret("agent-token"): read("/", other.secret("agent-token"))})
	s.want(exitFailure, "install --root "+root, "--new-lineage")
	if s.want(0, "install --new-lineage --dry-run --root "+root, "token"); !maps.Equal(before, snapshot(t, root)) {
		t.Error("something was written")
	}
	s.want(0, "install --new-lineage --root "+root, "token")
	s.want(0, "install --root "+root, "nothing to change")
	if !strings.Contains(read(root, dropIn), "\ndata-dir: /data/k3s\n") {
		t.Errorf("a recorded setting was lost:\n%s", read(root, dropIn))
	}
}

func TestTheDataDirectoryReachesK3s(t *testing.T) {
	s, given, configured := newSite(t, identity.K3s), t.TempDir(), t.TempDir()
	s.want(0, "install --role server --data-dir /data/k3s --root "+given, "data/k3s/server/tls/service.key")
	if !strings.Contains(read(given, dropIn), "\ndata-dir: /data/k3s\n") {
		t.Error(read(given, dropIn))
	}
	write(t, configured, map[string]string{"etc/rancher/k3s/config.yaml": "data-dir: /mine\r\n"})
	s.want(exitFailure, "install --role server --data-dir /data/k3s --root "+configured, "config.yaml sets another")
	s.want(0, "install --role server --root "+configured, "mine/server/tls/service.key")
}

func TestAnEarlierTokenCanBeConfigured(t *testing.T) {
	s := newSite(t, identity.K3s)
	first := s.token(identity.KindServerToken).Current().Reveal()
	s.applyAll(identity.K3s, 2)
	s.applyAll(identity.K3s, 3)
	root := s.install("server")
	s.want(exitFailure, "install --token-generation 4 --root "+root, "generations 1 to 3")
	if s.want(0, "install --token-generation 1 --root "+root); read(root, tokenFile) != first+"\n" {
		t.Error("the first token is not configured")
	}
}

// A snapshot is most likely restored when a rotation has gone wrong.
func TestAResetEndsTheRotationThatAServerWasIn(t *testing.T) {
	s := newSite(t, identity.K3s)
	root, first := s.install("server"), s.token(identity.KindServerToken).Current().Reveal()
	s.applyAll(identity.K3s, 2)
	s.applyAll(identity.K3s, 3)
	write(t, root, map[string]string{
		"etc/rancher/k3s/config.yaml": "bind-address: 127.0.0.1\nhttps-listen-port: 1",
		"var/lib/k3spki/sync.json":    `{"memory": {"round": "lost", "passwords": [2, 3], "planned": 3}, "flags": {"grace": "1h"}}`,
		serverDir + "cred/ipsec.psk":  "kept",
		serverDir + "token":           "",
	})
	s.want(0, "install --token-generation 1 --root "+root)
	write(t, root, map[string]string{serverDir + "db/reset-flag": "", serverDir + "cred/passwd": first + ",server,server,k3s:server"})

	s.want(0, "install --root "+root, "dynamic-cert-regenerate")
	if journal := read(root, "var/lib/k3spki/sync.json"); strings.Contains(journal, "lost") || !strings.Contains(journal, "grace") {
		t.Errorf("the journal is %s", journal)
	}
	if _, err := os.Stat(filepath.Join(root, serverDir, "cred/passwd")); err == nil {
		t.Error("cred/passwd would stop the start")
	}
	pkitest.Must(0, os.Remove(filepath.Join(root, serverDir, "db/reset-flag")))
	if s.want(0, "install --root "+root, "nothing to change"); read(root, tokenFile) != first+"\n" {
		t.Error("the second start does not have the snapshot's token")
	}
}

func TestExportIsFreshAndNeverLive(t *testing.T) {
	s := newSite(t, identity.K3s)
	root, out, start := s.install("server"), t.TempDir(), time.Now().Add(-time.Minute)
	s.want(0, "export --out "+out+" --root "+root)
	for name := range snapshot(t, filepath.Join(root, serverDir)) {
		if read(out, name) != read(root, serverDir+name) || pkitest.Must(os.Stat(filepath.Join(out, name))).ModTime().Before(start) {
			t.Errorf("%s differs from a server's, or is old", name)
		}
	}
	write(t, root, map[string]string{serverDir + "token": ""})
	s.want(exitFailure, "export --out "+filepath.Join(root, serverDir)+" --root "+root, "has run")
}

func TestTheWrongRoleIsRefusedAtOnce(t *testing.T) {
	s := newSite(t, identity.K3s)
	s.want(exitFailure, "install --role agent --root "+s.install("server"), "would keep the cluster's keys")

	s = emptySite(t)
	s.apply(identity.NewCARequest("prod", identity.Etcd))
	s.want(exitFailure, "install --timeout 1h --role server --root "+t.TempDir(), `runs etcd, which has no role "server"`)
}

func TestStatusKnowsTheTokensOfAServerThatHasYetToStart(t *testing.T) {
	s := newSite(t, identity.K3s)
	if out := s.want(exitFailure, "status --root "+s.install("server"), "server-token"); strings.Contains(out, "other") {
		t.Error(out)
	}
}

func TestFounderNoticesAMistypedCluster(t *testing.T) {
	s := newSite(t, identity.K3s)
	s.env["K3SPKI_ROOT"] = t.TempDir()
	s.want(0, "founder", "no founder on record")
	s.want(exitFailure, "founder --cluster typo", "check the cluster's name")
	write(t, "/", map[string]string{s.secret("founder"): "oops"})
	s.want(exitFailure, "founder", "damaged")
	s.want(0, "founder mark", "was marked founded")
}
