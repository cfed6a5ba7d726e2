package e2e

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

// A renewal is how short the leaves are, and how long a test runs.
type renewal struct {
	lifetime time.Duration
	// from is the earliest that a leaf is due, in per cent. What is left of its
	// life must let three servers take their turns on an overloaded machine.
	from     int
	restarts int
	duration time.Duration
}

// shortLeaves shuts the stand-in's own renewal window, so only a forced reissue renews.
func shortLeaves(life time.Duration) []string {
	return []string{"STANDIN_LEAF_LIFETIME=" + life.String(), "STANDIN_RENEWAL_WINDOW=1s"}
}

// closedWindow is an hour that begins half a day from now.
func closedWindow() string {
	start := time.Now().Add(12 * time.Hour)
	return start.Format("15:04") + "-" + start.Add(time.Hour).Format("15:04")
}

// renew starts nodes with a sync each, and lets them renew under load.
func (s *site) renew(r renewal, servers, agents int, prepare func(*cluster.Node)) {
	s.t.Helper()
	began, window := time.Now(), fmt.Sprintf("--renew-between=%d,%d", r.from, r.from*3/2)
	s.Up(servers, agents, func(n *cluster.Node) {
		if prepare != nil {
			prepare(n)
		}
		if all := s.Nodes(); len(all) > 1 {
			s.watchWith(all[len(all)-2], window)
		}
	})
	s.watchWith(s.Nodes()[servers+agents-1], window)
	load := s.StartLoad()
	rig.EventuallyWithin(s.t, convergence, "renewals", func() error {
		for _, n := range s.Nodes() {
			if n.Starts() <= r.restarts || time.Since(began) < r.duration {
				return fmt.Errorf("%s has started %d times", n.Name, n.Starts())
			}
		}
		return nil
	})
	s.check(load)
	for _, n := range s.Nodes() {
		// The stand-ins backdate a leaf by less than five per cent.
		if most := 2 + int(time.Since(began)/(r.lifetime/100*time.Duration(r.from-5))); n.Starts() > most {
			s.t.Errorf("%s has started %d times, more than %d", n.Name, n.Starts(), most)
		}
	}
}

func TestShortLeavesAreRenewedWithoutAStore(t *testing.T) {
	t.Parallel()
	r := renewal{lifetime: 3 * time.Minute, from: 35, restarts: 3, duration: 6 * time.Minute}
	newSite(t, cluster.Options{Token: "password", Env: shortLeaves(r.lifetime)}).renew(r, 3, 1, nil)
}

// This release of k0s keeps every leaf of a CA that does not bear its own name.
func TestK0sRenewsUnderACompanyCA(t *testing.T) {
	t.Parallel()
	r := renewal{lifetime: 10 * time.Minute, from: 15, restarts: 1}
	s := newSite(t, cluster.Options{Distribution: "k0s", Env: shortLeaves(r.lifetime)})
	s.renew(r, 3, 0, func(n *cluster.Node) {
		if len(s.Nodes()) > 1 {
			n.Invite()
			return
		}
		for _, name := range []string{"ca", "etcd/ca", "front-proxy-ca"} {
			key, keyPEM := kube.NewKey()
			cert, err := kube.SelfSign("Example Corp "+name, key, time.Now().Add(-time.Hour))
			if err := errors.Join(err, kube.Pair{Cert: cert, Key: keyPEM}.Write(n.DataPath("pki/"+name))); err != nil {
				t.Fatal(err)
			}
		}
	})
}

// The leaves fall due in the default part of their life.
func TestRKE2Renews(t *testing.T) {
	t.Parallel()
	s := newSite(t, cluster.Options{Distribution: "rke2", Token: "password", Env: []string{"STANDIN_RENEWAL_WINDOW=1s"}})
	s.Up(1, 1, func(n *cluster.Node) { n.ServiceEnv = []string{"STANDIN_LEAF_LIFETIME=2m"} })
	for i, leaf := range []string{"server/tls/serving-kube-apiserver", "agent/client-kubelet"} {
		n := s.Nodes()[i]
		rig.EventuallyWithin(t, convergence, n.Name+" to be due", func() error {
			if result := rig.Run(t, s.command(n, "status")); !strings.Contains(result.Stdout, "next: restart") {
				return fmt.Errorf("it is not:\n%s", result)
			}
			return nil
		})
		n.ServiceEnv = nil
		s.sync(n, 0)
		certs, err := kube.ParseCerts(kube.MustReadPair(t, n.DataPath(leaf)).Cert)
		if err != nil {
			t.Fatal(err)
		}
		if left := time.Until(certs[0].NotAfter); left < time.Hour || n.Starts() != 2 {
			t.Errorf("%s has started %d times, and %s has %s left", n.Name, n.Starts(), leaf, left)
		}
	}
}

func TestAnExpiredClusterRecoversWithItsAPIDown(t *testing.T) {
	t.Parallel()
	s := newSite(t, cluster.Options{Token: "password", Env: []string{"STANDIN_RENEWAL_WINDOW=1s"}})
	s.Up(1, 1, func(n *cluster.Node) { n.ServiceEnv = []string{"STANDIN_LEAF_LIFETIME=45s"} })
	server, agent := s.Nodes()[0], s.Nodes()[1]
	rig.Eventually(t, "the agent's certificates to expire", func() error {
		pair, err := kube.ReadPair(agent.DataPath("agent/client-kubelet"))
		if certs, _ := kube.ParseCerts(pair.Cert); err != nil || time.Now().Before(certs[0].NotAfter) {
			return errors.Join(err, errors.New("they have not"))
		}
		return nil
	})
	if err := server.Admin().Ready(t.Context()); err == nil {
		t.Fatal("the API still answers")
	}
	server.ServiceEnv = nil
	s.run(server, 1, "status", "expired, served", "next: restart")
	// An expired node does not wait for its window.
	s.run(server, 0, "sync --restart-command "+server.RestartCommand()+" --maintenance-window "+closedWindow())
	s.sync(agent, 0)
	s.converge()
	if s.sync(server, 0, "nothing to do"); server.Starts() != 2 || agent.Starts() != 2 {
		t.Errorf("the server has started %d times and the agent %d", server.Starts(), agent.Starts())
	}
	if left, _ := filepath.Glob(server.DataPath("server/*/*.k3spki-old")); len(left) > 0 {
		t.Errorf("%v were left behind", left)
	}
}
