package etcd

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

// alone starts a cluster of one member, from the applied configuration.
func (c *cluster) alone(args ...string) *host {
	h := c.hosts[0]
	c.hosts, h.Cluster, h.Args = c.hosts[:1], nil, slices.Concat(args, kube.QuickElection)
	c.install(h, "--role", "etcd", "--san", h.address())
	c.start()
	return h
}

func TestWithoutTheGatewayTheRestartIsLeftToTheOperator(t *testing.T) {
	for _, closed := range []string{"by flag", "by the user database"} {
		c := newCluster(newSite(t, tf.Tofu))
		c.Write(fmt.Sprintf(authority, 1, 1, 1))
		c.Apply()
		h := c.alone(fmt.Sprint("--enable-grpc-gateway=", closed != "by flag"))
		if closed != "by flag" {
			admin := kube.EtcdClient{URLs: []string{h.ClientURL}, TLS: files(h.root, "admin")}
			must(0, admin.Call(t.Context(), "auth/user/add", kube.Object{"name": "root", "options": kube.Object{"no_password": true}}, nil))
			must(0, admin.Call(t.Context(), "auth/user/grant", kube.Object{"user": "root", "role": "root"}, nil))
			must(0, admin.Call(t.Context(), "auth/enable", kube.Object{}, nil))
		}
		c.run(h.root, "sync")
		address := rig.Loopback(rig.FreePort(t))
		watcher := c.watch(h.root, "--health-address", address)
		rig.AwaitHealth(t, address, "200 ok")
		watcher.Stop()

		c.Write(fmt.Sprintf(authority, 2, 2, 1))
		c.Apply()
		result := rig.Run(t, c.k3spki(h.root, "sync", "--restart-command", "touch "+h.request()))
		if result.Code != 1 || !strings.Contains(result.Stdout, "restart the members yourself") || h.restarts.Load() > 0 {
			t.Errorf("closed %s: %s", closed, result)
		}
		if err := h.healthy(t.Context()); err != nil || !strings.HasPrefix(leaf(h.root, "member").Issuer.CommonName, "etcd-ca@2") {
			t.Errorf("closed %s, the member does not serve a new certificate: %v", closed, err)
		}
	}
}
