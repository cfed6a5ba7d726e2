package cluster_test

import (
	"fmt"
	"net/http"
	"os"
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

func TestK0sControllersJoinAndRestart(t *testing.T) {
	const token = `{apiVersion: v1, kind: Secret, type: bootstrap.kubernetes.io/token,
  metadata: {name: bootstrap-token-abcdef, namespace: kube-system},
  stringData: {token-id: abcdef, token-secret: 0123456789abcdef, usage-bootstrap-authentication: "true"}}`
	c := cluster.New(t, cluster.Options{Distribution: "k0s"})
	c.Up(2, 0, nil)
	leader, second := c.Servers()[0], c.Servers()[1]
	pod, before := c.Credentials().Pod, second.Admin()

	rig.MustRun(t, rig.Command{Path: second.RestartCommand()})
	second.Start()
	if second.Starts() != 2 || slices.Equal(before.Cert.Cert, second.Admin().Cert.Cert) {
		t.Errorf("after %d starts, want two and a new admin.conf", second.Starts())
	}
	pod.URL = before.URL
	if _, err := pod.WhoAmI(t.Context()); err != nil {
		t.Errorf("the first controller's token at the second: %v", err)
	}

	manifest := leader.DataPath("manifests/tokens/worker.yaml")
	if err := kube.WriteFile(manifest, []byte(token), 0o600); err != nil {
		t.Fatal(err)
	}
	worker := pod.WithToken("abcdef.0123456789abcdef")
	rig.Eventually(t, "the token to work", func() error {
		_, err := worker.WhoAmI(t.Context())
		return err
	})
	worker.URL = leader.JoinURL()
	if err := worker.Get(t.Context(), "/v1beta1/ca", nil); kube.Code(err) != http.StatusUnauthorized {
		t.Errorf("a worker's token asked for the CA: %v, want 401", err)
	}
	if err := os.Remove(manifest); err != nil {
		t.Fatal(err)
	}
	rig.Eventually(t, "the token to go with its file", func() error {
		if err := before.Get(t.Context(), "/api/v1/namespaces/kube-system/secrets/bootstrap-token-abcdef", nil); kube.Code(err) != http.StatusNotFound {
			return fmt.Errorf("status %d", kube.Code(err))
		}
		return nil
	})
}
