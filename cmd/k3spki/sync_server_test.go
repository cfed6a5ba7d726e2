package main

import (
	"crypto/x509"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

const k3sUnit = "etc/systemd/system/k3s.service"

// wantRow checks the exit status of status, and a row of its table.
func (p *puppet) wantRow(code int, row string) {
	p.site.t.Helper()
	if out := strings.Join(strings.Fields(p.site.want(code, "status --root "+p.root)), " "); !strings.Contains(out, row) {
		p.site.t.Fatalf("no row %q in: %s", row, out)
	}
}

func TestARotationIsDoneOnlyOnceItIsServed(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	p.wantRow(0, "ca 1 1 1 1 ")
	s.rotate(identity.KindCA)
	p.wantRow(exitUnfinished, "ca 2 1 1 1 ")

	p.sync(exitFailure, restartFails)
	p.wantRow(exitFailure, "ca 2 2 1 1 ")

	p.sync(exitFailure, restartLoads, "a restart did not renew "+p.URL)
	p.wantRow(exitFailure, "ca 2 2 2 listener of another CA ")

	p.listener = p.issue("server-ca", 300)
	p.sync(0, restartFails)
	p.wantRow(0, "ca 2 2 2 2 ")
	p.wantCalls(t, 1, 3) // the failed one, the round's, and one for the listener
}

func TestARestartThatLoadsNothingIsNoSuccessAndIsNotRepeated(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	s.rotate(identity.KindCA)
	for range 3 {
		p.sync(exitFailure, restartIsFutile, "the server restarted to switch to the new CAs, but runs")
	}
	p.wantCalls(t, 1, 1)
}

func TestTwoReasonsForARestartDoNotTakeTurnsAtACommandThatFails(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	p.writeLeaf("client-scheduler", 20)
	s.rotate(identity.KindCA)
	for range 2 {
		p.sync(exitFailure, restartFails, "the next try is at")
	}
	p.wantCalls(t, 1, 1)
}

func TestAListenerThatARestartDoesNotRenewIsNoSuccess(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	p.listener = p.issue("server-ca", 20)
	for range 2 {
		p.sync(exitFailure, restartIsFutile, "a restart did not renew "+p.URL)
	}
	p.wantCalls(t, 0, 1)
}

func TestWhichReleasesRotateTheCAs(t *testing.T) {
	for name, c := range map[string]struct {
		running, installed string
		sqlite             bool
		refusal            string
	}{
		"peers answer from disk":     {running: "v1.31.6+k3s1", refusal: "upgrade every server to v1.31.7"},
		"the same without peers":     {running: "v1.31.6+k3s1", sqlite: true},
		"upgraded but not restarted": {running: "v1.31.1+k3s1", installed: "v1.34.3+k3s1", sqlite: true, refusal: "upgrade every server to v1.31.2"},
		"no Node, and no program":    {refusal: "is not known"},
		"no Node":                    {installed: "v1.34.3+k3s1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, identity.K3s)
			p := s.puppet(fmt.Sprintf("disable-agent: %t", c.running == ""))
			if p.version = c.running; c.sqlite {
				p.datastore = nil
			}
			p.script("usr/local/bin/k3s", "echo k3s version "+c.installed)
			s.rotate(identity.KindCA)
			if p.sync(exitFailure, restartFails, c.refusal); c.refusal != "" {
				p.wantCalls(t, 0, 0)
			} else {
				p.wantCalls(t, 1, 1)
			}
		})
	}
}

// A file beats a plain token wherever that is set, so only another file is in the way.
func TestATokenThatIsConfiguredElsewhere(t *testing.T) {
	for _, c := range []struct {
		file, text string
		refused    bool
	}{
		{"etc/rancher/k3s/config.yaml.d/99-mine.yaml", "token: marker", false},
		{k3sUnit + ".env", "K3S_TOKEN=marker\nK3S_TOKEN_FILE=/mine", false},
		{k3sUnit, "ExecStart=k3s server --token marker", false},
		{"etc/rancher/k3s/config.yaml.d/99-mine.yaml", "token-file: /mine", true},
		{k3sUnit, "ExecStart=k3s server --token-file=/mine", true},
	} {
		s := newSite(t, identity.K3s)
		p := s.puppet("token: marker")
		// It has only ever gone by its own configuration.
		for _, name := range []string{tokenFile, agentFile, dropIn} {
			pkitest.Must(0, os.Remove(filepath.Join(p.root, name)))
		}
		write(t, p.root, map[string]string{c.file: c.text})
		s.rotate(identity.KindServerToken)
		if c.refused {
			p.sync(exitFailure, restartFails, "cannot rotate the server token to generation 2: /"+c.file+" sets token-file")
			p.wantCalls(t, 0, 0)
			continue
		}
		p.sync(exitFailure, restartFails, "restarting k3s failed")
		p.wantCalls(t, 1, 1)
		next := s.token(identity.KindServerToken).Current().Reveal()
		if p.tokens[0] != `{"newToken":"`+next+`"}` || !strings.HasSuffix(read(p.root, tokenFile), "::server:"+next+"\n") ||
			!strings.Contains(read(p.root, dropIn), "\ntoken-file: /"+tokenFile) {
			t.Errorf("with %q in %s, the new token was not sent bare, or is not configured", c.text, c.file)
		}
	}
}

// Without the drop-in, the next start takes whatever old token is configured.
func TestADropInThatWasRemovedComesBack(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("token: marker")
	before := read(p.root, dropIn)
	pkitest.Must(0, os.Remove(filepath.Join(p.root, dropIn)))
	s.want(exitUnfinished, "status --root "+p.root, "bring the token files up to date")
	if p.sync(0, restartFails); read(p.root, dropIn) != before {
		t.Error(read(p.root, dropIn))
	}
	p.wantCalls(t, 0, 0)
}

func TestOnlyTheServiceKeyOfAnImportedClusterIsSent(t *testing.T) {
	s, root := emptySite(t), t.TempDir()
	write(t, root, map[string]string{
		"etc/rancher/k3s/config.yaml": "data-dir: /data/k3s", "data/k3s/server/token": "marker", "data/k3s/server/agent-token": "marker-agent",
	})
	write(t, filepath.Join(root, "data/k3s/server/tls"), pkitest.K3sTree(pkitest.Default))
	s.want(0, "import --root "+root)
	p := s.startPuppet(root, "data/k3s/server", "data-dir: /data/k3s")
	s.want(0, "install --role server --root "+root)
	s.rotate(identity.KindServiceKeys)
	p.sync(exitFailure, restartFails, "restarting k3s failed")
	p.wantCalls(t, 1, 1)
	if sent := slices.Collect(maps.Keys(p.rotations[0])); !slices.Equal(sent, []string{"ServiceKey"}) {
		t.Error("sent", sent)
	}
}

// A server whose file is three seconds newer than the stored time does not start again.
func TestTheTimeThatIsStoredIsNoOlderThanAnyServersFiles(t *testing.T) {
	for _, written := range []time.Duration{-time.Hour, time.Hour} {
		s := newSite(t, identity.K3s)
		p := s.puppet("")
		setTime(filepath.Join(p.dir, "tls/etcd/peer-ca.key"), written)
		earliest := time.Now().Add(max(0, written) - time.Second)
		s.rotate(identity.KindCA)
		p.sync(exitFailure, restartFails)
		p.wantCalls(t, 1, 1)
		if stored := p.rotations[0]["ETCDPeerCAKey"].Timestamp; stored.Before(earliest) || stored.After(time.Now().Add(max(0, written))) {
			t.Errorf("with a file of %s from now, the time is %s from now", written, time.Until(stored))
		}
	}
}

// `k3s certificate rotate-ca` stores the times of the files that it is given.
func TestAServerThatIsNewerThanItsDatastoreIsNotRestarted(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	p.datastore["tls/service.key"], p.stamps["tls/service.key"] = pkitest.SEC1(pkitest.NewKey()), time.Now().Add(-pki.Day)
	p.writeLeaf("client-scheduler", 20)
	p.sync(exitFailure, restartFails, "service.key is newer than the one in the datastore")
	p.wantCalls(t, 0, 0)
}

func TestTheCallGoesToTheServerWhoseDiskWasChecked(t *testing.T) {
	s := newSite(t, identity.K3s)
	other := s.puppet("")
	p := s.puppet("server: " + other.URL)
	write(t, p.root, map[string]string{k3sUnit + ".env": "K3S_URL=" + other.URL})
	t.Setenv("K3S_URL", other.URL)
	s.rotate(identity.KindCA)
	p.sync(exitFailure, restartFails)
	p.wantCalls(t, 1, 1)
	other.wantCalls(t, 0, 0)
}

// Either call would write the server's disk over what `k3s secrets-encrypt` or
// `k3s certificate rotate-ca` has stored.
func TestAServerBehindItsDatastoreRestartsBeforeItSaves(t *testing.T) {
	for _, kind := range []identity.Kind{identity.KindServerToken, identity.KindServiceKeys} {
		for _, file := range []string{"cred/encryption-config.json", "tls/etcd/peer-ca.crt"} {
			s := newSite(t, identity.K3s)
			p := s.puppet("")
			p.datastore[file] += pkitest.Bundle(pkitest.Root("newer"))
			s.rotate(kind)
			p.sync(exitFailure, restartIsFutile, "other bootstrap data than this server's disk, even after a restart")
			p.wantCalls(t, 0, 1)
		}
	}
}

func TestAFileThatWasSwappedByHandStopsEveryRestart(t *testing.T) {
	for _, embedded := range []bool{true, false} {
		for _, names := range [][]string{{"client-ca.crt", "client-ca.key"}, {"etcd/peer-ca.crt", "etcd/peer-ca.key"}, {"service.key"}} {
			t.Run(fmt.Sprint(names[0], ", embedded etcd: ", embedded), func(t *testing.T) {
				s := newSite(t, identity.K3s)
				p := s.puppet("")
				if !embedded {
					p.datastore = nil
				}
				p.writeLeaf("client-scheduler", 20)
				original, foreign := p.disk(), pkitest.K3sTree(pkitest.Default)
				for _, name := range names {
					write(t, p.dir, map[string]string{"tls/" + name: foreign[name]})
				}
				p.sync(exitFailure, restartFails, names[0]+" was replaced under the running server")
				p.wantCalls(t, 0, 0)

				write(t, p.dir, original) // which leaves them newer than the start
				p.sync(exitFailure, restartFails, "restarting k3s failed")
			})
		}
	}
}

// The datastore overwrites what install seeded, and k3s reports no error.
func TestAServerThatCameUpWithOtherKeysIsLeftAlone(t *testing.T) {
	for says, change := range map[string]func(*puppet){
		"never had the CA": func(p *puppet) {
			write(t, filepath.Join(p.dir, "tls"), pkitest.K3sTree(pkitest.Default))
			p.boot()
			p.listener, p.datastore = p.issue("server-ca", 300), p.disk()
		},
		"a server token that cluster \"prod\" never had": func(p *puppet) { p.passwords["server"] = "marker" },
	} {
		s := newSite(t, identity.K3s)
		p := s.puppet("")
		change(p)
		s.applyAll(identity.K3s, 2)
		p.sync(exitFailure, restartFails, says, "k3spki import")
		p.wantCalls(t, 0, 0)
	}
}

func TestAChangeThatWouldTakeForceIsNeverSent(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	limited := pkitest.Root("for clients", func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} })
	write(t, p.dir, map[string]string{"tls/client-ca.crt": pkitest.Bundle(limited), "tls/client-ca.key": pkitest.SEC1(limited.Key)})
	p.boot()
	p.datastore = p.disk()
	p.sync(exitFailure, restartFails, "tls/client-ca.crt", "rotate-ca would refuse", "key usage")
	p.wantCalls(t, 0, 0)
}

func TestAServerThatIsStartingOrBusyRefusesNoPassword(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	s.applyAll(identity.K3s, 2)
	before := read(p.root, tokenFile)
	for _, p.busy = range []int{http.StatusServiceUnavailable, http.StatusTooManyRequests} {
		p.sync(exitFailure, restartFails, "the service is not ready", fmt.Sprint("answered ", p.busy))
	}
	if p.wantCalls(t, 0, 0); read(p.root, tokenFile) != before {
		t.Error("the token changed")
	}
}

func TestEachLeafOfACompanyCAIsRenewedWithNoSharedFileTouched(t *testing.T) {
	for due := range serverLeaves {
		s := newSite(t, identity.K3s)
		root := t.TempDir()
		write(t, filepath.Join(root, serverDir, "tls"), pkitest.K3sTree(pkitest.SharedRoot))
		p := s.startPuppet(root, serverDir, "")
		s.env = nil
		p.sync(0, restartFails, "nothing to do")
		shared := p.disk()
		delete(shared, "cred/passwd")

		p.writeLeaf(due, 20)
		p.sync(exitFailure, restartFails, due+".crt is due")
		p.wantCalls(t, 0, 1)
		saw := strings.Fields(p.restarts()[0])
		for name := range serverLeaves {
			if slices.Contains(saw, "./tls/"+name+".crt") || slices.Contains(saw, "./tls/"+name+".key") {
				t.Errorf("k3s would keep %s", name)
			}
		}
		// Without one of these, k3s may make new CAs.
		for name, text := range shared {
			if !slices.Contains(saw, "./"+name) || read(p.dir, name) != text {
				t.Errorf("%s was touched", name)
			}
		}
		if !slices.Contains(saw, "./cred/passwd") || !slices.Contains(saw, "./tls/dynamic-cert-regenerate") {
			t.Errorf("the restart saw %v", saw)
		}
	}
}

// A leaf may outlive its CA, and a bundle may keep a root that has ended.
func TestTheEndOfACA(t *testing.T) {
	ends := func(days int) pkitest.CA {
		return pkitest.Root("old", func(c *x509.Certificate) {
			c.NotBefore, c.NotAfter = time.Now().Add(-10*pki.Year), time.Now().AddDate(0, 0, days)
		})
	}
	for name, c := range map[string]struct {
		bundle []pkitest.CA
		leaf   int
		code   int
		says   string
	}{
		"an old root has ended": {[]pkitest.CA{pkitest.Root("new"), ends(-1)}, 300, 0, "settled"},
		"within a year":         {[]pkitest.CA{ends(200)}, 300, 0, "peer-ca.crt ends on"},
		"soon":                  {[]pkitest.CA{ends(30)}, 300, exitFailure, "peer-ca.crt ends on"},
		"it has ended":          {[]pkitest.CA{ends(-1)}, 20, exitFailure, "which no restart mends"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, identity.K3s)
			root := t.TempDir()
			tree := pkitest.K3sTree(pkitest.Default)
			tree["etcd/peer-ca.crt"], tree["etcd/peer-ca.key"] = pkitest.Bundle(c.bundle...), pkitest.SEC1(c.bundle[0].Key)
			write(t, filepath.Join(root, serverDir, "tls"), tree)
			p := s.startPuppet(root, serverDir, "")
			p.writeLeaf("etcd/peer-server-client", c.leaf)
			s.env = nil
			p.sync(c.code, restartFails, c.says)
			p.wantCalls(t, 0, 0)
		})
	}
}

func TestTheRoleOfANodeThatWasNeverInstalled(t *testing.T) {
	const agentUnit = "etc/systemd/system/k3s-agent.service"
	for name, c := range map[string]struct {
		dataDir string
		files   map[string]string
		want    string
	}{
		"a server that became an agent today": {"var/lib/rancher/k3s", map[string]string{agentUnit: "ExecStart=k3s agent"}, "agent"},
		"a server":                            {"var/lib/rancher/k3s", map[string]string{k3sUnit: "ExecStart=k3s server"}, "server"},
		"a data directory in the unit":        {"data", map[string]string{k3sUnit: "ExecStart=k3s server --data-dir /data"}, "server"},
		"a data directory in its environment": {"data", map[string]string{k3sUnit: "ExecStart=k3s server", k3sUnit + ".env": "K3S_DATA_DIR=/data"}, "server"},
		"the same for an agent":               {"data", map[string]string{agentUnit: "ExecStart=k3s agent --data-dir /data"}, "agent"},
	} {
		t.Run(name, func(t *testing.T) {
			s, root, ca := &site{t: t}, t.TempDir(), pkitest.Root("Example Corp")
			stopped(t, root, "")
			write(t, root, c.files)
			write(t, filepath.Join(root, c.dataDir), map[string]string{
				"server/tls/server-ca.key": pkitest.SEC1(ca.Key), "server/tls/server-ca.nochain.crt": pkitest.Bundle(ca),
				"server/tls/client-admin.crt": yearLeaf(ca, -1), "agent/client-kubelet.crt": yearLeaf(ca, 300),
			})
			s.want(exitFailure, "status --root "+root, "k3s "+c.want, "client-kubelet.crt")
			if out := s.want(0, "sync --dry-run --restart-command false --root "+root); strings.Contains(out, "next: restart") != (c.want == "server") {
				t.Error(out)
			}
		})
	}
}
