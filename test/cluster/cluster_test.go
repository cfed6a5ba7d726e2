package cluster_test

import (
	"slices"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/cluster"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

func TestRestartsAndReplacementFailNoRequest(t *testing.T) {
	c := cluster.New(t, cluster.Options{Token: "for-servers", AgentToken: "for-agents"})
	c.Up(3, 1, nil)
	load := c.StartLoad()

	for _, n := range c.Nodes() {
		rig.MustRun(t, rig.Command{Path: n.RestartCommand()})
		if n.Starts() != 2 {
			t.Errorf("%s started %d times, want 2", n.Name, n.Starts())
		}
	}
	fresh := c.Replace(c.Servers()[0], "server-4", nil)

	load.Stop().Check(t)
	if down := c.MostServersDown(); down != 1 {
		t.Errorf("%d servers were down at once, want 1", down)
	}
	nodes, err := c.Admin().Nodes(t.Context())
	var ready []string
	for _, node := range nodes {
		if node.Ready() {
			ready = append(ready, node.Metadata.Name+node.Metadata.Labels[kube.ControlPlaneLabel])
		}
	}
	if want := []string{"agent-1", "server-2true", "server-3true", "server-4true"}; !slices.Equal(ready, want) {
		t.Errorf("ready nodes: %v, error %v; want %v", ready, err, want)
	}
	etcd := kube.EtcdClient{URLs: []string{"https://" + fresh.Address(cluster.EtcdPort)}, TLS: kube.EtcdClientTLS(fresh.DataPath("server/tls"))}
	if members, err := etcd.Members(t.Context()); len(members) != 3 {
		t.Errorf("etcd members: %v, error %v; want three", members, err)
	}

	for _, n := range c.Servers()[:2] {
		n.Kill()
	}
	if down := c.MostServersDown(); down != 2 {
		t.Errorf("after two were killed, %d servers were down at once", down)
	}
}
