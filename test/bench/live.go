package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

// A live is a cluster of stand-in nodes, on real etcd and kube-apiserver, whose identity is a workspace's.
type live struct {
	*cluster.Cluster
	workspace
}

func (b *bench) live(w workspace, servers, agents int, options cluster.Options) live {
	l := live{Cluster: cluster.New(b.t, options), workspace: w}
	l.Up(servers, agents, func(n *cluster.Node) { n.InstallBeforeStart(w.aws.Env(), "--cluster", "c0") })
	return l
}

// watch starts `sync --watch` with every default. Its calls to the store have the node's name as their access key.
func (l live) watch(n *cluster.Node) *rig.Process {
	return rig.Start(l.b.t, rig.Command{
		Path: rig.Build(l.b.t, rig.K3spki),
		Args: []string{"sync", "--watch", "--root", n.Root, "--restart-command", n.RestartCommand()},
		Env:  n.Env(l.aws.EnvAs(n.Name)...),
	})
}

func (l live) awaitLog(sync *rig.Process, text string) {
	sync.Await(l.b.t, "sync to log "+text, func() error {
		if !strings.Contains(sync.Log(), text) {
			return fmt.Errorf("its log is:\n%s", sync.Log())
		}
		return nil
	})
}

// rotateCAs applies generation 2 of the CAs.
func (w workspace) rotateCAs() {
	const override = `resource "k3spki_cluster_ca" "this" { generation = 2 }`
	w.b.must(os.WriteFile(filepath.Join(w.dir, "override.tf"), []byte(override), 0o600))
	w.apply()
}
