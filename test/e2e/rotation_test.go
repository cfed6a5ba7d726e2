package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

// Three servers and an agent, on Secrets Manager, under a load that never retries.
func TestEveryRotationUnderLoad(t *testing.T) {
	t.Parallel()
	s := newSite(t, cluster.Options{}, moto.New(t).Env()...)
	s.apply(nil)
	s.Up(3, 1, s.image)
	s.watch(s.Nodes()...)
	load := s.StartLoad()

	t.Log("every node is replaced by one from a new image")
	for _, old := range s.Nodes() {
		s.unwatch(old)
		s.watch(s.Replace(old, "new-"+old.Name, s.image))
	}
	s.converge()
	load.Add("after replacement", s.Credentials())

	t.Log("the server token, with a server launched in the middle and every sync killed")
	oldServer, oldAgent := s.passwords()
	s.apply(func(g *generations) { g.server++ })
	s.awaitPhase("saved")
	s.unwatch(s.Nodes()...)
	s.watch(s.Nodes()...)
	late := s.AddServer("late-server")
	s.image(late)
	startWithin(t, late)
	s.watch(late)
	s.converge()
	s.unwatch(late)
	s.Remove(late)
	s.refuse("server", oldServer)
	s.restartTwice()

	t.Log("the agent token, with an agent launched in the middle")
	s.apply(func(g *generations) { g.agent++ })
	s.awaitPhase("saved")
	s.launchAgent("late-agent")
	s.refuse("node", oldAgent)
	s.restartTwice()

	t.Log("the signing CAs and the service keys")
	s.apply(func(g *generations) { g.ca++; g.keys++ })
	s.converge()
	load.Add("second", s.Credentials())
	s.restartTwice()

	t.Log("the roots, with an agent launched while the CA hash changes")
	old := s.Credentials()
	s.apply(func(g *generations) { g.ca++; g.roots = g.ca; g.keys++ })
	s.awaitPhase("saved")
	s.launchAgent("later-agent")
	s.restartTwice()

	t.Log("retirement, which waits for an agent that has not published that it moved")
	load.Add("third", s.Credentials())
	for _, name := range []string{"first", "after replacement", "second"} {
		load.Drop(name)
	}
	silent := s.AddAgent("silent-agent")
	s.image(silent)
	silent.Start()
	s.apply(func(g *generations) { g.retireCA, g.retireKeys = g.ca, g.keys })
	s.awaitLog(s.Servers()[0], "node silent-agent has not published that it moved")
	if phase := s.phase(); phase != "" {
		t.Fatal("the retirement is", phase)
	}
	ignore := kube.Object{"metadata": kube.Object{"annotations": kube.Object{"k3spki/ignore": "true"}}}
	if err := s.Admin().Do(t.Context(), http.MethodPatch, kube.NodesPath+"/"+silent.Name, ignore, nil); err != nil {
		t.Fatal(err)
	}
	s.awaitPhase("saved")
	s.Remove(silent)
	s.converge()
	s.restartTwice()
	for name, client := range map[string]kube.Client{"token": old.Pod, "certificate": old.Person} {
		client.Roots = s.Admin().Roots
		if _, err := client.WhoAmI(t.Context()); kube.Code(err) != http.StatusUnauthorized {
			t.Errorf("a retired %s gets %v", name, err)
		}
	}
	s.check(load)
	s.checkFootprint()
}

// startWithin starts a server that has to wait for a rotation to end.
func startWithin(t *testing.T, n *cluster.Node) {
	t.Helper()
	rig.EventuallyWithin(t, convergence, n.Name+" to join", n.TryStart)
}

// launchAgent has a new agent join, lets the cluster converge, and removes it again.
func (s *site) launchAgent(name string) {
	s.t.Helper()
	n := s.AddAgent(name)
	s.image(n)
	n.Start()
	s.watch(n)
	s.converge()
	s.unwatch(n)
	s.Remove(n)
}

// checkFootprint looks at a sync that has been through every rotation, and at its metrics.
func (s *site) checkFootprint() {
	t, n := s.t, s.Servers()[0]
	checkMemory(t, "sync --watch", peakMemory(s.syncs[n].PID()))
	newcomer := s.AddServer("newcomer")
	command := s.command(newcomer, "install", "--role", "server", "--join", s.JoinURL)
	install, peak := rig.Start(t, command), 0
	for ; install.Running(); time.Sleep(time.Millisecond) {
		peak = max(peak, peakMemory(install.PID()))
	}
	if err := install.Wait(); err != nil {
		t.Error(err)
	}
	checkMemory(t, "install --join", peak)

	address := rig.Loopback(rig.FreePort(t))
	s.unwatch(n)
	s.watchWith(n, "--metrics-address", address)
	var metrics []byte
	rig.Eventually(t, "metrics", func() error {
		resp, err := http.Get("http://" + address + "/metrics")
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if metrics, err = io.ReadAll(resp.Body); err == nil && !regexp.MustCompile(`state="settled"} 1`).Match(metrics) {
			err = fmt.Errorf("not settled:\n%s", metrics)
		}
		return err
	})
	tf.Says(t, string(metrics), `k3spki_generation_lag{item="server-token"} 0`, "k3spki_failures_total 0",
		`k3spki_certificate_expiry_timestamp_seconds{kind="leaf",path="/var/lib/rancher/k3s/server/tls/dynamic-cert.json"}`)
	checkMemory(t, "sync --watch with metrics", peakMemory(s.syncs[n].PID()))
}

// peakMemory returns the most KiB that a process has had resident, or 0 if it has ended.
func peakMemory(pid int) (peak int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if found := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status); found != nil {
		peak, _ = strconv.Atoi(string(found[1]))
	}
	return peak
}

func checkMemory(t *testing.T, what string, peak int) {
	t.Helper()
	if t.Logf("%s has peaked at %.1f MiB", what, float64(peak)/1024); peak == 0 || peak > 40<<10 {
		t.Error("that is not under 40 MiB")
	}
}

// A failed restart holds the round open, so that the newcomer is sure to meet it.
func TestAServerJoinsWhileTheRootsChange(t *testing.T) {
	t.Parallel()
	s := newSite(t, cluster.Options{}, directoryStore(t))
	s.apply(nil)
	s.Up(1, 0, s.image)
	first := s.Servers()[0]
	s.apply(func(g *generations) { g.ca, g.roots = 2, 2 })
	s.run(first, 1, "sync --restart-command false", "restarting k3s failed")

	late := s.AddServer("late")
	s.run(late, 1, "install --role server --timeout 10s --join "+s.JoinURL, "has not restarted since")
	s.image(late)
	s.watchWith(first, "--retry")
	startWithin(t, late)
	s.watch(late)
	s.converge()
}
