package main

import (
	"maps"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// afterLeak returns a server under a retired root, which would take the current tokens.
func afterLeak(t *testing.T) (leaked *puppet, agentRoot string) {
	s := newSite(t, identity.K3s)
	leaked = s.puppet("")
	agentRoot = leaked.joinedAgent()
	s.rotate(identity.KindServerToken)
	s.rotate(identity.KindAgentToken)
	s.retireRoots()
	leaked.passwords["server"] = s.token(identity.KindServerToken).Current().Reveal()
	leaked.passwords["node"] = s.token(identity.KindAgentToken).Current().Reveal()
	leaked.datastore = nil
	leaked.credentials = 0
	return leaked, agentRoot
}

func TestANewNodeSendsNoTokenToAServerUnderARetiredRoot(t *testing.T) {
	for name, c := range map[string]struct{ flags, config string }{
		"an agent":                          {flags: "--role agent"},
		"a server":                          {flags: "--role server"},
		"a server on an external datastore": {flags: "--role server", config: "datastore-endpoint: https://127.0.0.1:1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			leaked, _ := afterLeak(t)
			s := leaked.site
			root := t.TempDir()
			stopped(t, root, c.config)
			before := snapshot(t, root)
			install := "install --timeout 2s " + c.flags + " --join " + leaked.URL + " --root " + root
			s.want(exitFailure, install, "the store has retired", "--trust-retired-ca")
			if leaked.credentials != 0 || !maps.Equal(before, snapshot(t, root)) {
				t.Fatalf("%d passwords were sent, or something was written", leaked.credentials)
			}

			s.want(0, install+" --trust-retired-ca", "the store has retired")
			// The hook before the first start has no flags.
			s.want(0, "install --timeout 2s --root "+root)
			s.want(exitFailure, "install --timeout 1s --trust-retired-ca=false --root "+root, "the store has retired")
		})
	}
}

// Servers share the listener's certificate, so it can be ahead of a server's own CA.
func TestANewNodeDoesNotPinARetiredRoot(t *testing.T) {
	leaked, _ := afterLeak(t)
	leaked.listener = leaked.site.puppet("").listener
	for _, role := range []string{"agent", "server"} {
		leaked.site.want(exitFailure, "install --timeout 1s --role "+role+" --join "+leaked.URL+" --root "+t.TempDir(), "the store has retired")
	}
}

func TestAListedServerUnderARetiredRootGetsNoToken(t *testing.T) {
	leaked, _ := afterLeak(t)
	s := leaked.site
	current := s.puppet("")
	current.listed = leaked.listed
	s.want(0, "install --role agent --join "+current.URL+" --root "+t.TempDir())
	s.want(exitFailure, "install --timeout 1s --role server --join "+current.URL+" --root "+t.TempDir(), "a rotation is under way")
	if leaked.credentials != 0 {
		t.Errorf("%d passwords were sent", leaked.credentials)
	}
}

func TestAJoinedAgentSendsNoNewTokenToAServerUnderARetiredRoot(t *testing.T) {
	leaked, root := afterLeak(t)
	s := leaked.site
	old := read(root, tokenFile)
	s.want(0, "install --root "+root, "starts with what it has")
	s.want(exitUnfinished, "sync --restart-command false --root "+root, "the store has retired")
	// Had the current token been sent, the server would have taken it.
	if read(root, tokenFile) != old {
		t.Fatal("the agent has followed the server to the current token")
	}

	t.Log("the flag counts once on a node that has joined")
	s.want(0, "install --trust-retired-ca --root "+root)
	if read(root, tokenFile) == old {
		t.Error("the agent has kept its old token")
	}
	if strings.Contains(read(root, "var/lib/k3spki/node.json"), "trust_retired_ca") {
		t.Error("the flag was remembered")
	}
	s.want(0, "install --root "+root, "joining it all the same")

	t.Log("it can still start with an earlier password, as after the restore of a snapshot")
	leaked.passwords["node"] = identity.TokenPassword(pki.NewSecret(old)).Reveal()
	s.want(0, "install --root "+root)
	if read(root, tokenFile) != old {
		t.Error("the agent has not got the token that the server takes")
	}
}
