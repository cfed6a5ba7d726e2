package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func link(root, name, target string) {
	name = filepath.Join(root, name)
	pkitest.Must(0, os.MkdirAll(filepath.Dir(name), 0o755))
	pkitest.Must(0, os.Symlink(target, name))
}

func TestNoLinkLeadsOutOfTheRoot(t *testing.T) {
	s := newSite(t, identity.K3s)
	for _, name := range []string{
		"var", "var/lib/rancher", "var/lib/rancher/k3s/server/tls/etcd", "etc/rancher/k3s/k3spki", "etc/rancher/k3s/config.yaml.d",
		"var/lib/k3spki", tokenFile, "var/lib/k3spki/sync.lock",
	} {
		for _, climb := range []string{"", strings.Repeat("/..", 20)[1:]} {
			root, outside := t.TempDir(), t.TempDir()
			pkitest.Must(0, os.Remove(outside))
			link(root, name, climb+outside)
			if path := filepath.Base(name); path != "token" && path != "sync.lock" {
				pkitest.Must(0, os.Mkdir(outside, 0o755))
			}
			s.want(0, "install --role server --root "+root)
			s.want(0, "install --root "+root, "nothing to change")
			s.want(exitFailure, "sync --retry --root "+root, "nothing listens")
			if entries, err := os.ReadDir(outside); len(entries) > 0 || err != nil && !os.IsNotExist(err) {
				t.Errorf("through %s -> %s, something was written outside: %v %v", name, climb+outside, entries, err)
			}
		}
	}
}

func TestLinksWithinTheRootResolveAsOnThatMachine(t *testing.T) {
	s := newSite(t, identity.K3s)
	for _, target := range []string{"/data/rancher", "../../data/rancher", "ROOT/data/rancher", "/via/rancher"} {
		root := t.TempDir()
		link(root, "via", "/data")
		link(root, "var/lib/rancher", strings.Replace(target, "ROOT", root, 1))
		s.want(0, "install --role server --root "+root)
		if read(root, "data/rancher/k3s/server/tls/server-ca.crt") != s.trust().Bundle() {
			t.Errorf("through %s, the CA went elsewhere", target)
		}
		s.want(exitFailure, "check-image --root "+root, "data/rancher/k3s/server/tls/server-ca.key")
	}
}

func TestNothingOutsideTheRootIsRead(t *testing.T) {
	s := newSite(t, identity.K3s)
	root, outside := t.TempDir(), t.TempDir()
	write(t, outside, map[string]string{"config.yaml": "data-dir: /from-outside\n"})
	link(root, "etc/rancher/k3s/config.yaml", filepath.Join(outside, "config.yaml"))
	s.want(0, "install --role server --root "+root, serverDir+"tls/server-ca.key")
}

func TestALoopOfLinksIsRefused(t *testing.T) {
	s := newSite(t, identity.K3s)
	root := t.TempDir()
	link(root, "var/lib/rancher", "/var/lib/rancher")
	s.want(exitFailure, "install --role server --root "+root, "too many levels of symbolic links")
	if files := snapshot(t, root); len(files) > 0 {
		t.Errorf("it wrote %d files", len(files))
	}
}

func TestTheJournalChangesOnlyUnderTheLock(t *testing.T) {
	s := newSite(t, identity.K3s)
	root := s.install("agent")
	const failed = `{"memory": {"spent": ["renew"]}}`
	write(t, root, map[string]string{journalFile: failed})
	lock := flock.New(filepath.Join(root, "var/lib/k3spki/sync.lock"))
	pkitest.Must(0, lock.Lock())
	defer lock.Close()
	for _, flags := range []string{"--retry", "--watch --grace 1s"} {
		// It waits for the lock until it is interrupted.
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		run(ctx, strings.Fields("sync --root "+root+" "+flags), func(string) string { return "" }, nil, io.Discard, io.Discard)
		cancel()
		if got := read(root, journalFile); got != failed {
			t.Errorf("sync %s wrote %s", flags, got)
		}
	}
}
