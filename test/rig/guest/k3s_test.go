package guest

import (
	"os"
	"path/filepath"
	"testing"
)

func TestGuestsGoWhereK3sGetsItsControllers(t *testing.T) {
	const own = "/tests.scope/command"
	for name, c := range map[string]struct {
		k3s, handedDown, parent string
		delegated               bool
	}{
		"the stand-in":     {handedDown: "cpuset cpu memory pids\n", parent: own},
		"k3s":              {k3s: "/k3s", handedDown: "cpuset cpu io memory pids\n", parent: "/tests.scope", delegated: true},
		"k3s, without cpu": {k3s: "/k3s", handedDown: "cpuset memory pids\n", parent: own},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(K3sVariable, c.k3s)
			mount := t.TempDir()
			if err := os.MkdirAll(mount+own, 0o700); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(filepath.Join(mount, "tests.scope/cgroup.subtree_control"), []byte(c.handedDown), 0o600); err != nil {
				t.Fatal(err)
			}
			if parent, delegated := parentCgroup(mount, own); parent != c.parent || delegated != c.delegated {
				t.Errorf("got %s, %t", parent, delegated)
			}
		})
	}
}

func TestTheNamedK3sMustBeAProgram(t *testing.T) {
	for path, accepted := range map[string]bool{"": true, "/bin/sh": true, "sh": false, t.TempDir(): false, "/no/k3s": false} {
		t.Setenv(K3sVariable, path)
		if err := checkNamedK3s(); (err == nil) != accepted {
			t.Errorf("%q: %v", path, err)
		}
	}
}
