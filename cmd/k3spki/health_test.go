package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// watcher is a running `sync --watch`, with its metrics and its health check on one port.
type watcher struct {
	t       *testing.T
	address string
}

func (s *site) watch(root string, flags ...string) watcher {
	w := watcher{t: s.t, address: fmt.Sprint("127.0.0.1:", closedPort())}
	args := append([]string{"sync", "--watch", "--interval=20ms", "--root", root, "--health-address", w.address, "--metrics-address", w.address}, flags...)
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan int)
	go func() { ended <- run(ctx, args, func(string) string { return "" }, nil, io.Discard, io.Discard) }()
	s.t.Cleanup(func() {
		stop()
		<-ended
	})
	return w
}

// get returns the status and the body, or the error.
func (w watcher) get(path string) string {
	response, err := http.Get("http://" + w.address + path)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	return fmt.Sprint(response.StatusCode, " ", string(pkitest.Must(io.ReadAll(response.Body))))
}

func (w watcher) await(what string, done func() (got string, ok bool)) {
	w.t.Helper()
	deadline := time.Now().Add(time.Minute)
	for {
		got, ok := done()
		if ok {
			return
		}
		if time.Now().After(deadline) {
			w.t.Fatalf("got %q, want %s", got, what)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (w watcher) awaitHealth(want string) {
	w.t.Helper()
	w.await(want, func() (string, bool) {
		got := w.get("/healthz")
		return got, got == want+"\n"
	})
}

// awaitObservations counts them by their calls to /readyz.
func (w watcher) awaitObservations(p *puppet, more int) {
	w.t.Helper()
	count := func() (n int) {
		p.change(func() { n = p.readyChecks })
		return n
	}
	want := count() + more
	w.await("more observations", func() (string, bool) { return "too few", count() >= want })
}

func TestHealthFollowsTheServiceWhileSyncIsBlocked(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	s.rotate(identity.KindCA)
	hang := p.script("restart", `touch "$0.began"; exec sleep 600`)
	w := s.watch(p.root, "--restart-command", "exec "+hang)
	w.await("a restart", func() (string, bool) {
		_, err := os.Stat(hang + ".began")
		return "none", err == nil
	})
	pkitest.Must(0, os.RemoveAll(s.dir))
	w.awaitHealth("200 ok")
	if metrics := w.get("/metrics"); !strings.Contains(metrics, "k3spki_state") {
		t.Errorf("the same port has no metrics: %s", metrics)
	}

	p.change(func() { p.notReady = true })
	w.awaitHealth("503 the API server is not ready")
	p.change(func() { p.memberError = "etcdserver: rpc not supported for learner" })
	w.awaitHealth("503 the etcd member is a learner, and has no vote yet")
	p.change(func() { p.memberError = "etcdserver: no leader" })
	w.awaitHealth("503 the etcd member is not healthy")
	p.Close()
	w.awaitHealth("503 the service does not listen")
}

func TestHealthOfEachKindOfServer(t *testing.T) {
	for config, want := range map[string]string{
		"":                                      "200 ok",
		"cluster-init: true":                    "503 this server has not joined etcd",
		"server: @URL@":                         "503 this server has not joined etcd",
		"server: @URL@\ndisable-etcd: true":     "200 ok",
		"datastore-endpoint: postgres://db/k3s": "200 ok",
	} {
		t.Run(config, func(t *testing.T) {
			s := newSite(t, identity.K3s)
			p := s.startPuppet(s.install("server"), serverDir, "")
			write(t, p.root, map[string]string{"etc/rancher/k3s/config.yaml.d/kind.yaml": strings.ReplaceAll(config, "@URL@", p.URL)})
			p.signer = pkitest.NewKey().Public() // which needs attention, and serves all the same
			s.watch(p.root).awaitHealth(want)
		})
	}
	t.Run("etcd only", func(t *testing.T) {
		s := newSite(t, identity.K3s)
		p := s.puppet("disable-apiserver: true")
		p.notReady = true
		w := s.watch(p.root)
		w.awaitHealth("200 ok")
		p.member.Close()
		w.awaitHealth("503 the etcd member does not answer, or has no quorum")
	})
}

func TestAnAgentIsHealthyWhileItsKubeletListens(t *testing.T) {
	s := newSite(t, identity.K3s)
	kubelet := s.puppet("") // any TLS listener will do
	root := s.install("agent")
	_, port, _ := strings.Cut(kubelet.Listener.Addr().String(), ":")
	write(t, root, map[string]string{"etc/rancher/k3s/config.yaml": "kubelet-arg: [port=" + port + "]"})
	w := s.watch(root)
	w.awaitHealth("200 ok")
	kubelet.Close()
	w.awaitHealth("503 the service does not listen")
	s.want(exitUsage, "sync --watch --health-address 9479 --root "+root, "HOST:PORT")
}

func TestAK0sWorkerIsHealthyWhileItsKubeletListens(t *testing.T) {
	kubelet := newSite(t, identity.K3s).puppet("") // any TLS listener will do
	_, port, _ := strings.Cut(kubelet.Listener.Addr().String(), ":")
	s := newSite(t, identity.K0s)
	root := s.install("agent --join " + nowhere(t))
	write(t, root, map[string]string{
		"etc/systemd/system/k0sworker.service": "[Service]\nExecStart=/usr/local/bin/k0s worker --kubelet-extra-args=--port=" + port + "\n",
	})
	w := s.watch(root)
	w.awaitHealth("200 ok")
	kubelet.Close()
	w.awaitHealth("503 the service does not listen")
}

func TestAnIdleWatcherAsksForOneTokenAStart(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	p.signer = pkitest.NewKey().Public()
	w := s.watch(p.root, "--user-managed", "service-keys")
	wantTokens := func(want int) {
		t.Helper()
		w.awaitObservations(p, 5)
		p.change(func() {
			if len(p.issued) != want {
				t.Errorf("%d tokens were issued, want %d", len(p.issued), want)
			}
		})
	}
	wantTokens(1)
	setTime(filepath.Join(p.dir, "tls/server-ca.nochain.crt"), -30*time.Minute)
	wantTokens(2)
	p.status(0, "", "--user-managed says") // by the watcher's recorded setting
}
