package main

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// closedPort returns a loopback port that nothing listens on.
func closedPort() int {
	l := pkitest.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	return l.Addr().(*net.TCPAddr).Port
}

// stopped keeps a node's probes away from whatever runs on this machine.
func stopped(t *testing.T, root, more string) {
	write(t, root, map[string]string{"etc/rancher/k3s/config.yaml": fmt.Sprintf("https-listen-port: %d\nkubelet-arg: [port=%d]\n%s", closedPort(), closedPort(), more)})
}

// yearLeaf returns a leaf of a year's life with the given days left.
func yearLeaf(ca pkitest.CA, left int) string {
	end := time.Now().UTC().AddDate(0, 0, left)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: end.Add(-pki.Year), NotAfter: end}
	return pkitest.Block("CERTIFICATE", pkitest.Must(x509.CreateCertificate(rand.Reader, template, ca.Cert, ca.Key.Public(), ca.Key)))
}

// storeless returns a site with no store, and a stopped server whose cached listener has the given days left.
func storeless(t *testing.T, listener int) (*site, string, pkitest.CA) {
	root, ca := t.TempDir(), pkitest.Root("Example Corp")
	stopped(t, root, "")
	write(t, filepath.Join(root, serverDir, "tls"), map[string]string{
		"server-ca.crt": pkitest.Bundle(ca), "server-ca.key": pkitest.SEC1(ca.Key), "server-ca.nochain.crt": pkitest.Bundle(ca),
		"serving-kube-apiserver.crt": "\ufeff" + strings.ReplaceAll(yearLeaf(ca, 300), "\n", "\r\n"), "someone-elses.crt": yearLeaf(ca, -1),
		"dynamic-cert.json": string(pkitest.Must(json.Marshal(map[string]any{"data": map[string][]byte{"tls.crt": []byte(yearLeaf(ca, listener))}}))),
	})
	return &site{t: t}, root, ca
}

func TestStatusNeedsNoStoreAndChangesNothing(t *testing.T) {
	s, root, _ := storeless(t, 300)
	before := snapshot(t, root)
	s.want(exitFailure, "status --root "+root, "k3s server, no store", "serving-kube-apiserver.crt", "(in 299d)", "attention: the service is not ready: nothing listens")
	var report struct {
		Certificates []struct {
			Path      string
			NotBefore time.Time `json:"not_before"`
			RenewAt   time.Time `json:"renew_at"`
		}
	}
	if err := json.Unmarshal([]byte(s.want(exitFailure, "status --json --renew-between 60,60 --root "+root)), &report); err != nil || len(report.Certificates) != 2 {
		t.Fatalf("%+v, %v", report, err)
	}
	for _, c := range report.Certificates {
		if age := c.RenewAt.Sub(c.NotBefore); (age - 219*pki.Day).Abs() > time.Second {
			t.Errorf("%s is due after %s", c.Path, age)
		}
	}
	if !maps.Equal(before, snapshot(t, root)) {
		t.Error("something changed")
	}
}

func TestAnExpiredListenerIsRestartedForOnce(t *testing.T) {
	s, root, _ := storeless(t, -1)
	s.want(exitFailure, "status --root "+root, "next: restart", "dynamic-cert.json expired")
	s.want(exitFailure, "sync --root "+root, "--restart-command")
	script := filepath.Join(t.TempDir(), "restart")
	write(t, "/", map[string]string{script: fmt.Sprintf("cd %s/%stls; ls >>%s.saw; exit 1", root, serverDir, script)})
	if err := os.Chmod(script, 0o700); err != nil {
		t.Fatal(err)
	}
	before := snapshot(t, root)
	if s.want(0, "sync --dry-run --restart-command "+script+" --root "+root, "next: restart"); !maps.Equal(before, snapshot(t, root)) {
		t.Error("a dry run changed something")
	}
	s.want(exitFailure, "sync --restart-command "+script+" --root "+root, "restarting k3s failed", "the next try is at")
	s.want(exitFailure, "sync --restart-command "+script+" --root "+root, "the next try is at")
	if saw := read("/", script+".saw"); strings.Count(saw, "dynamic-cert-regenerate\n") != 1 || strings.Contains(saw, "serving-kube-apiserver.crt\n") || !strings.Contains(saw, "server-ca.key\n") {
		t.Errorf("the restarts saw:\n%s", saw)
	}
	if s.want(exitFailure, "sync --retry --restart-command "+script+" --root "+root); strings.Count(read("/", script+".saw"), "dynamic-cert-regenerate\n") != 2 {
		t.Error("--retry did not")
	}
}

func TestAnAgentOverlooksALeftoverServerDirectory(t *testing.T) {
	s, root, ca := storeless(t, -1)
	write(t, root, map[string]string{"var/lib/rancher/k3s/agent/client-kubelet.crt": yearLeaf(ca, 300)})
	long := time.Now().Add(-pki.Year)
	if err := os.Chtimes(filepath.Join(root, serverDir, "tls/server-ca.nochain.crt"), long, long); err != nil {
		t.Fatal(err)
	}
	if out := s.want(exitFailure, "status --root "+root, "k3s agent", "client-kubelet.crt"); strings.Contains(out, "expired") {
		t.Error(out)
	}
}

func TestStatusShowsHowFarBehindTheDiskIs(t *testing.T) {
	s := newSite(t, identity.K3s)
	root := s.install("server")
	stopped(t, root, "")
	s.applyAll(identity.K3s, 2)
	if out := strings.Join(strings.Fields(s.want(exitFailure, "status --root "+root)), " "); !strings.Contains(out, "SERVED ca 2 - 1 - service-keys 2 - 1 -") {
		t.Error(out)
	}
	write(t, "/", map[string]string{s.secret("ca"): "marker"})
	s.want(exitFailure, "status --root "+root, "the store cannot be read", "server-ca.crt")
}

func TestMistakesInSyncsSettings(t *testing.T) {
	s, root, _ := storeless(t, 300)
	for args, want := range map[string]string{
		"--renew-between 80,50": "the lower first", "--renew-between 50": "two percentages", "--renew-between 1,2,3": "two percentages",
		"--maintenance-window soon": "one span", "--interval 0s": "above zero", "--service-manager upstart": "systemd", "--watch --dry-run": "watch",
		"--max-unavailable 0": "from 1 up", "--max-unavailable 101%": "to 100%",
		"--grace -1h": "not a duration", "--watch --metrics-address 9478": "HOST:PORT", "--watch --metrics-address 127.0.0.1:99999": "HOST:PORT",
	} {
		s.want(exitUsage, "sync --root "+root+" "+args, want)
	}
	s.want(exitFailure, "status --root "+t.TempDir(), "found no k3s")
}

func TestAnAbsentDataDirectoryIsNamed(t *testing.T) {
	s := newSite(t, identity.K3s)
	agent := s.install("agent --data-dir /data")
	stopped(t, agent, "")
	for _, root := range []string{t.TempDir(), agent} {
		s.want(exitFailure, "status --data-dir /nope --root "+root, "/nope does not exist")
	}
	s.want(exitUnfinished, "status --data-dir /data --root "+agent, "k3s agent, cluster prod")
}

func TestStatusKnowsTheCAOfAK0sWorkerThatHasYetToJoin(t *testing.T) {
	s := newSite(t, identity.K0s)
	root := s.install("agent --join " + nowhere(t))
	shows := func(want string) {
		t.Helper()
		if out := strings.Join(strings.Fields(s.want(0, "status --root "+root)), " "); !strings.Contains(out, want) {
			t.Errorf("%s\nlacks %q", out, want)
		}
	}
	shows("ca 1 - 1 -")
	pkitest.Must(0, os.Remove(filepath.Join(root, k0sDir, "kubelet-bootstrap.conf")))
	shows("ca 1 - - -")
}

func TestJoiningWaitsForAServer(t *testing.T) {
	s, root, url := newSite(t, identity.K3s), t.TempDir(), fmt.Sprint("https://127.0.0.1:", closedPort())
	s.want(exitUsage, "install --role agent --join http://user:marker@lb --root "+root, "https://HOST:PORT")
	if s.want(exitFailure, "install --role server --timeout 1s --join "+url+" --root "+root, "no server answers"); len(snapshot(t, root)) != 0 {
		t.Error("a server was set up although it could not ask")
	}
	stopped(t, root, "datastore-endpoint: postgres://db/k3s\n")
	if s.want(0, "install --role server --join "+url+" --root "+root, "the store alone"); strings.Contains(read(root, dropIn), "server:") {
		t.Error("the address is more than a probe")
	}
}

func TestAStartInARotationLosesOnlyItsPasswd(t *testing.T) {
	s := newSite(t, identity.K3s)
	root := s.install("server")
	stopped(t, root, "")
	s.applyAll(identity.K3s, 2)
	write(t, root, map[string]string{
		serverDir + "cred/passwd": "stale", serverDir + "cred/ipsec.psk": "psk", serverDir + "token": "",
		"var/lib/k3spki/sync.json": `{"memory":{"round":"r","passwords":[1,2]}}`,
	})
	tls, token := snapshot(t, filepath.Join(root, serverDir, "tls")), s.token(identity.KindServerToken)
	for _, want := range []int{1, 2, 1} {
		s.want(0, "install --root "+root)
		if got := token.GenerationOf(identity.TokenPassword(pki.NewSecret(read(root, tokenFile)))); got != want {
			t.Errorf("it starts with generation %d, want %d", got, want)
		}
		write(t, "/", map[string]string{s.secret("ca"): "the store is of no use from here on"})
	}
	if len(snapshot(t, filepath.Join(root, serverDir, "cred"))) != 1 || !maps.Equal(tls, snapshot(t, filepath.Join(root, serverDir, "tls"))) {
		t.Error("cred/passwd is still there, or something else changed")
	}
}
