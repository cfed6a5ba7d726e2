package main

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// Up to v1.22.3, k3s does not restore a missing cred/passwd, and invents a
// password if none is configured.
func TestWhenARestartGoesWithoutPasswd(t *testing.T) {
	renew := func(p *puppet) { p.writeLeaf("client-scheduler", 20) }
	rewritePasswd := func(p *puppet) {
		renew(p)
		setTime(filepath.Join(p.dir, "cred/passwd"), -time.Hour)
	}
	for name, c := range map[string]struct {
		distribution identity.Distribution
		noToken      bool
		change       func(*puppet)
		setAside     bool
	}{
		"a renewal":                           {change: renew},
		"new CAs":                             {change: func(p *puppet) { p.site.rotate(identity.KindCA) }},
		"a new server token":                  {change: func(p *puppet) { p.site.rotate(identity.KindServerToken) }, setAside: true},
		"a new agent token":                   {change: func(p *puppet) { p.site.rotate(identity.KindAgentToken) }, setAside: true},
		"a start has taken an unsaved token":  {change: rewritePasswd, setAside: true},
		"the same with no token configured":   {change: rewritePasswd, noToken: true},
		"the same on k3os":                    {change: rewritePasswd, distribution: identity.K3os},
		"a renewal with the token of its own": {change: renew, noToken: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, cmp.Or(c.distribution, identity.K3s))
			p := s.startPuppet(s.install("server"), serverDir, "")
			if c.noToken {
				pkitest.Must(0, os.Remove(filepath.Join(p.root, dropIn)))
				pkitest.Must(0, os.Remove(filepath.Join(p.root, tokenFile)))
			}
			c.change(p)
			p.sync(exitFailure, restartFails, "restarting k3s")
			kept := slices.Contains(strings.Fields(p.restarts()[0]), "./cred/passwd")
			if kept == c.setAside {
				t.Errorf("cred/passwd was in place at the restart: %t", kept)
			}
		})
	}
}

func TestInstallNeverRemovesPasswdOnK3os(t *testing.T) {
	s := newSite(t, identity.K3os)
	p := s.startPuppet(s.install("server"), serverDir, "")
	p.sync(0, restartFails)
	p.Close()
	setTime(filepath.Join(p.dir, "cred/passwd"), -time.Hour)
	write(t, "/", map[string]string{s.secret("agent-token"): "unreadable"})
	s.want(0, "install --root "+p.root, "starts with what it has")
	if p.disk()["cred/passwd"] == "" {
		t.Error("cred/passwd is gone")
	}
}
