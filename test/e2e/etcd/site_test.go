// Package etcd runs a real standalone etcd from k3spki's files, and tries the
// other certificates that k3spki issues on the programs that take them.
package etcd

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

// site is cluster "prod" in a directory store, and the workspace that manages it.
type site struct {
	*tf.Workspace

	t *testing.T
}

func newSite(t *testing.T, cli tf.CLI) site {
	return site{tf.New(t, cli, "K3SPKI_STORE=file:"+t.TempDir(), "K3SPKI_CLUSTER=prod"), t}
}

// k3spki returns the command that runs the node program on the host below root.
func (s site) k3spki(root string, args ...string) rig.Command {
	return rig.Command{Path: rig.Build(s.t, rig.K3spki), Args: append(args, "--root", root), Env: s.Env}
}

func (s site) run(root string, args ...string) string {
	s.t.Helper()
	return rig.MustRun(s.t, s.k3spki(root, args...))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read(path ...string) []byte { return must(os.ReadFile(filepath.Join(path...))) }
