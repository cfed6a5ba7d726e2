package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

// nodesAPI is a mock of the routes that a NodeCache uses. Its Nodes are called agent-0 and so on.
type nodesAPI struct {
	// events feeds the watch of all Nodes. An empty one ends it.
	events chan string

	mu           sync.Mutex
	size         int
	version      string
	notReady     string
	lists, reads int
}

func (a *nodesAPI) node(name string) string {
	status := "True"
	if name == a.notReady {
		status = "False"
	}
	return fmt.Sprintf(`{"metadata": {"name": %q}, "status": {"conditions": [{"type": "Ready", "status": %q}]}}`, name, status)
}

func (a *nodesAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if r.URL.Query().Has("watch") {
		a.watch(w, r)
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	var items []string
	switch r.URL.Path {
	case leasesPath:
	case nodesPath:
		a.lists++
		for i := range a.size {
			items = append(items, a.node(fmt.Sprint("agent-", i)))
		}
	default:
		a.reads++
		fmt.Fprint(w, a.node(path.Base(r.URL.Path)))
		return
	}
	fmt.Fprintf(w, `{"metadata": {"resourceVersion": %q}, "items": [%s]}`, a.version, strings.Join(items, ","))
}

func (a *nodesAPI) watch(w http.ResponseWriter, r *http.Request) {
	events := a.events
	if r.URL.Query().Has("labelSelector") {
		events = nil
	}
	for {
		_ = http.NewResponseController(w).Flush()
		select {
		case <-r.Context().Done():
			return
		case event := <-events:
			if event == "" {
				return
			}
			fmt.Fprintln(w, event)
		}
	}
}

func (a *nodesAPI) send(kind, name, status string) {
	a.events <- fmt.Sprintf(`{"type": %q, "object": {"metadata": {"resourceVersion": "10"}, "rows": [{"cells": [%q, %q, "<none>"]}]}}`, kind, name, status)
}

func TestNodesAreListedOnceAndReadOnlyIfTheyMayMatter(t *testing.T) {
	api := &nodesAPI{events: make(chan string), size: 300, version: "10"}
	server := httptest.NewServer(api)
	defer server.Close()
	cache := NodeCache{Watch: true}
	defer cache.Close()
	// await reads the cache until done holds, which it calls with the mock locked.
	await := func(what string, done func([]rollout.AgentNode) bool) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
			nodes, err := cache.Read(t.Context(), Client{server.URL, server.Client()}, func(rollout.AgentNode) bool { return false })
			api.mu.Lock()
			finished := err == nil && done(nodes.Agents)
			api.mu.Unlock()
			if finished {
				return
			}
		}
		t.Fatal("it never showed", what)
	}
	change := func(do func()) {
		api.mu.Lock()
		defer api.mu.Unlock()
		do()
	}
	await("every agent", func(agents []rollout.AgentNode) bool { return len(agents) == 300 })

	for i := range 300 {
		api.send("MODIFIED", fmt.Sprint("agent-", i), "Ready")
	}
	change(func() { api.notReady = "agent-99" })
	api.send("MODIFIED", "agent-99", "NotReady,SchedulingDisabled")
	api.send("DELETED", "agent-0", "Ready")
	api.send("ADDED", "agent-new", "Ready")
	await("a failure and a newcomer among heartbeats", func(agents []rollout.AgentNode) bool {
		return len(agents) == 300 && !agents[298].Ready && agents[299].Name == "agent-new"
	})

	api.events <- ""
	<-cache.all.ended
	await("what it knew, after its watch ended", func(agents []rollout.AgentNode) bool { return agents[299].Name == "agent-new" })
	change(func() {
		if api.lists != 1 || api.reads > 2*spareReadBurst {
			t.Errorf("it took %d lists and %d reads", api.lists, api.reads)
		}
		api.size = 2
		api.version = "9"
	})

	api.events <- ""
	await("a restored datastore's Nodes", func(agents []rollout.AgentNode) bool { return len(agents) == 2 })
}

func FuzzAnAgentsAnnotations(f *testing.F) {
	f.Add(`{"format": 1, "trust": "t"}`, `{"format": 1, "ticket": "7", "problem": "p"}`)
	f.Add(`{"trust": "`+strings.Repeat("t", 100)+`"}`, `{"format": 99, "ticket": "7"}`)
	f.Add(`null`, `{"ticket": "7\"", "leaf_expiry": "0000-01-01T00:00:00+23:00"}`)
	f.Fuzz(func(t *testing.T, report, turn string) {
		var n node
		n.Metadata.Annotations = map[string]string{reportAnnotation: report, turnKey: turn}
		agent := n.asAgent()
		if agent.Report != nil && len(agent.Report.Trust) > maxDigest {
			t.Errorf("it keeps %+v", agent.Report)
		}
		if agent.Turn != nil && *agent.Turn != agent.Turn.Bounded() {
			t.Errorf("it keeps %+v", agent.Turn)
		}
	})
}
