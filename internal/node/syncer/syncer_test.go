package syncer_test

import (
	"context"
	"crypto/x509"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// worker is a node of no real distribution, with one leaf that has expired.
type worker struct {
	findings syncer.Findings
	// observed runs in the middle of an observation.
	observed func()
}

func (worker) Facts() syncer.Facts {
	return syncer.Facts{
		IsAgent: true, Service: "worker", StartMark: "/started", Aside: []string{"/cache"},
		Leaves: []distro.Leaf{{Path: "/leaf.crt", Remove: []string{"/leaf.crt"}}},
	}
}

func (worker) Ready(context.Context, kube.Client) error { return nil }

func (w worker) Observe(context.Context, syncer.Known) (syncer.Findings, error) {
	if w.observed != nil {
		w.observed()
	}
	return w.findings, nil
}

func put(h host.Host, name, text string) {
	pkitest.Must(0, h.Update(host.File{Path: name, Content: pki.NewSecret(text), Mode: 0o600}))
}

// newSyncer's restart command lists the node's files in /saw.
func newSyncer(t *testing.T, leafEnds time.Duration, machine *worker) *syncer.Syncer {
	h := host.New(t.TempDir())
	put(h, "/cache", "")
	put(h, "/leaf.crt", pkitest.Bundle(pkitest.Root("leaf", func(c *x509.Certificate) {
		c.NotBefore, c.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(leafEnds)
	})))
	restarter := service.Restarter{Host: h, Timeout: time.Minute, Command: "cd '" + h.Path("/") + "' && ls >saw"}
	return &syncer.Syncer{
		Settings: syncer.Settings{Restarter: restarter, Renewal: pki.DefaultRenewalWindow(), Now: time.Now},
		Host:     h,
		Open:     func() (syncer.Machine, error) { return machine, nil },
	}
}

func TestARestartIsPreparedAndSeesNoOldLeaf(t *testing.T) {
	machine := &worker{}
	s := newSyncer(t, -time.Minute, machine)
	machine.findings.BeforeRestart = func() error {
		put(s.Host, "/prepared", "")
		return nil
	}
	observation := pkitest.Must(s.Observe(t.Context()))
	if !observation.Restarts || s.Host.Exists("/prepared") {
		t.Fatalf("observing gave %s, or changed the node", observation.Report.Conclusion())
	}
	pkitest.Must(0, observation.Apply(t.Context()))
	saw := strings.Fields(pkitest.Must(s.Host.Read("/saw")))
	if !slices.Contains(saw, "prepared") || slices.Contains(saw, "leaf.crt") || slices.Contains(saw, "cache") {
		t.Errorf("the restart saw %v", saw)
	}
}

func TestWhatADistributionFindsReachesTheDecision(t *testing.T) {
	for want, c := range map[string]struct {
		leafEnds time.Duration
		findings syncer.Findings
	}{
		"would not start":            {-time.Minute, syncer.Findings{RestartBlocker: "it would not start"}},
		"not ready: it does not say": {pki.Year, syncer.Findings{UnhealthyReason: "it does not say"}},
	} {
		observation := pkitest.Must(newSyncer(t, c.leafEnds, &worker{findings: c.findings}).Observe(t.Context()))
		if observation.Verdict != rollout.Attention || !strings.Contains(observation.Report.Next, want) {
			t.Errorf("got %s, want %s", observation.Report.Conclusion(), want)
		}
	}
}

func TestAServiceThatStartsWhileItIsObservedIsNotReady(t *testing.T) {
	machine := &worker{}
	s := newSyncer(t, pki.Year, machine)
	if observation := pkitest.Must(s.Observe(t.Context())); observation.Verdict != rollout.Settled {
		t.Fatal(observation.Report.Conclusion())
	}
	machine.observed = func() { put(s.Host, "/started", "") }
	if observation := pkitest.Must(s.Observe(t.Context())); !strings.Contains(observation.Report.Next, "it is starting") {
		t.Error(observation.Report.Conclusion())
	}
}
