package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/drivers"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

const storeDuty = "k3spki-duty-store"

// watchByDefault runs `sync --watch` with no --interval but what env gives.
func (p *puppet) watchByDefault(env map[string]string) watcher {
	args := []string{"sync", "--watch", "--restart-command", "false", "--root", p.root}
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan int)
	go func() {
		ended <- run(ctx, args, func(name string) string { return env[name] }, nil, io.Discard, io.Discard)
	}()
	p.site.t.Cleanup(func() {
		stop()
		<-ended
	})
	return watcher{t: p.site.t}
}

func (p *puppet) lease(name string) (text string) {
	p.change(func() { text = string(p.leases[name]) })
	return text
}

func (w watcher) awaitLease(p *puppet, name, want string) {
	w.t.Helper()
	w.await(want, func() (string, bool) {
		got := p.lease(name)
		return got, strings.Contains(got, want)
	})
}

func TestOneServerReadsTheStoreForAll(t *testing.T) {
	t.Parallel()
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	s.want(0, "sync --restart-command false --root "+p.root)
	if p.lease(storeDuty) != "" {
		t.Error("a sync that ends took the duty")
	}
	w := p.watchByDefault(nil)
	lineage := s.token(identity.KindAgentToken).Lineage
	w.awaitLease(p, storeDuty, "agent-token="+lineage+"/1")

	// Another server has the duty from here on, and reads a new token.
	s.rotate(identity.KindAgentToken)
	var lease map[string]any
	note := strings.Replace(p.lease(storeDuty), lineage+"/1", lineage+"/2", 1)
	pkitest.Must(0, json.Unmarshal([]byte(note), &lease))
	lease["spec"] = map[string]any{"holderIdentity": "other", "leaseDurationSeconds": 110, "renewTime": time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")}
	p.change(func() { p.leases[storeDuty] = pkitest.Must(json.Marshal(lease)) })
	w.awaitLease(p, "k3spki", "rotate the agent token to generation 2")
	if duty := p.lease(storeDuty); !strings.Contains(duty, `"other"`) {
		t.Errorf("it took the duty from a live server: %s", duty)
	}
}

func TestAServerWithAnIntervalReadsForItself(t *testing.T) {
	t.Parallel()
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	w := p.watchByDefault(map[string]string{"K3SPKI_INTERVAL": "20ms"})
	w.awaitLease(p, "k3spki-server-puppet", "running")
	s.rotate(identity.KindAgentToken)
	w.awaitLease(p, "k3spki", "rotate the agent token to generation 2")
	if duty := p.lease(storeDuty); duty != "" {
		t.Errorf("it took the duty: %s", duty)
	}
}

// question returns what the agent below root asks its servers.
func question(t *testing.T, root string) records.Question {
	target := node.Target{Host: host.New(root), Drivers: drivers.All(), Log: slog.New(slog.DiscardHandler)}
	agent := pkitest.Must(target.Open(t.Context(), node.SyncOptions{ReadOnly: true})).(*syncer.Syncer)
	known := syncer.Known{Stored: pkitest.Must(agent.Source.Latest(t.Context()))}
	known.View.Now = time.Now()
	machine := pkitest.Must(agent.Open())
	return pkitest.Must(machine.Observe(t.Context(), known)).Question
}

func TestAnAgentsQuestionShowsEachRotation(t *testing.T) {
	t.Parallel()
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	root := t.TempDir()
	s.want(0, "install --role agent --join "+p.URL+" --root "+root)
	write(t, filepath.Join(root, "var/lib/rancher/k3s/agent"), map[string]string{"server-ca.crt": p.serverCA, "client-ca.crt": p.clientCA})
	write(t, root, map[string]string{"etc/rancher/k3s/config.yaml": fmt.Sprintf("kubelet-arg: [port=%d]", closedPort())})
	ask := question(t, root)

	heard := map[string]bool{"": true}
	wantNews := func(what string, inStep bool) {
		t.Helper()
		answer := ask(t.Context())
		if heard[answer.Digest] || answer.InStep != inStep || ask(t.Context()) != answer {
			t.Errorf("%s: %+v", what, answer)
		}
		heard[answer.Digest] = true
	}
	wantNews("at first", true)

	s.rotate(identity.KindCA)
	moved := s.puppet("")
	p.change(func() {
		p.serverCA = moved.serverCA
		p.listener = moved.listener
	})
	wantNews("new CAs", true)

	p.change(func() { p.passwords["node"] = "another" })
	wantNews("a new agent token", false)

	stranger := newSite(t, identity.K3s).puppet("")
	p.change(func() {
		p.listener = stranger.listener
		p.credentials = 0
	})
	wantNews("roots that are not cross-signed", false)
	p.Close()
	if p.credentials > 0 {
		t.Error("a password went to a server that could not be verified")
	}
	if answer := ask(t.Context()); answer != (records.Answer{}) {
		t.Errorf("with no server: %+v", answer)
	}
}
