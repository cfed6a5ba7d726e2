//go:build unix

package main

import (
	"maps"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

// The limit on a file's size holds for a whole process, so the test runs install in one of its own.
func TestAFullDiskKeepsNoJoinedNodeFromStarting(t *testing.T) {
	if args := os.Getenv("RUN_K3SPKI"); args != "" {
		os.Exit(run(t.Context(), strings.Fields(args), func(string) string { return "" }, nil, os.Stdout, os.Stderr))
	}
	install := func(root string) (string, error) {
		cmd := exec.Command("/bin/sh", "-c", `ulimit -f 0 && exec "$0" -test.run "^$1$"`, os.Args[0], t.Name())
		cmd.Env = append(os.Environ(), "RUN_K3SPKI=install --root "+root)
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	s := newSite(t, identity.K3s)
	joined := []string{s.joinedNode("server", ""), s.joinedNode("agent", "")}
	neverStarted := s.install("server")
	s.applyAll(identity.K3s, 2)
	for _, root := range joined {
		before := snapshot(t, root)
		if output, err := install(root); err != nil || !strings.Contains(output, "free some space") || !maps.Equal(before, withoutTrigger(snapshot(t, root))) {
			t.Errorf("%v, or a file was changed:\n%s", err, output)
		}
	}
	if output, err := install(neverStarted); err == nil {
		t.Errorf("a new node was let start:\n%s", output)
	}
}
