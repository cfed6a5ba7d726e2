package main

import (
	"maps"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// candidate returns a stopped server, and the command with which it stands for election.
func candidate(t *testing.T) (root, install string) {
	root = t.TempDir()
	stopped(t, root, "")
	return root, "install --role server --elect-founder --join " + nowhere(t) + " --root " + root
}

func TestAFounderIsElectedOnADirectoryOnlyIfItIsShared(t *testing.T) {
	s := newSite(t, identity.K3s)
	root, install := candidate(t)
	node := snapshot(t, root)
	stored := snapshot(t, s.dir)
	s.want(exitFailure, install, "own copy", "K3SPKI_SHARED_STORE=true")
	if !maps.Equal(node, snapshot(t, root)) || !maps.Equal(stored, snapshot(t, s.dir)) {
		t.Fatal("a refused election wrote something")
	}

	s.env["K3SPKI_SHARED_STORE"] = "true"
	s.want(0, install, "this server founds the cluster")
	delete(s.env, "K3SPKI_SHARED_STORE")
	s.want(0, "install --root "+root, "this server founds the cluster")
	if profile := read(root, "var/lib/k3spki/node.json"); !strings.Contains(profile, `"shared_store": true`) {
		t.Errorf("the profile does not record it:\n%s", profile)
	}

	_, other := candidate(t)
	s.want(exitFailure, other+" --timeout 5s", "K3SPKI_SHARED_STORE=true")
}

func TestAClusterThatExistsNeedsNoSharedDirectory(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	s.want(0, "install --elect-founder --join "+p.URL+" --root "+p.root, "marking the cluster founded")

	root, _ := candidate(t)
	s.want(0, "install --role server --elect-founder --join "+p.URL+" --root "+root, "will only join")
	if config := read(root, dropIn); strings.Contains(config, "cluster-init") {
		t.Errorf("a second server founds:\n%s", config)
	}
}
