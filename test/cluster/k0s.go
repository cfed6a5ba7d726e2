package cluster

import (
	"errors"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

const (
	k0sJoinPort = 9443
	k0sToken    = "/etc/k0s/invitation"
)

var k0s = distribution{
	program:    rig.StandinK0s,
	joinPort:   k0sJoinPort,
	lastPort:   k0sJoinPort,
	dataDir:    "/var/lib/k0s",
	config:     "/etc/k0s/k0s.yaml",
	kubeconfig: "/var/lib/k0s/pki/admin.conf",
	clientCA:   "/var/lib/k0s/pki/ca",
	settings: func(n *Node, _ bool) kube.Object {
		return kube.Object{"apiVersion": "k0s.k0sproject.io/v1beta1", "kind": "ClusterConfig", "spec": kube.Object{
			"api":     kube.Object{"address": n.IP, "externalAddress": n.cluster.network.Host(1)},
			"storage": kube.Object{"type": "etcd", "etcd": kube.Object{"peerAddress": n.IP}},
		}}
	},
	arguments: func(n *Node) []string {
		if !n.IsServer {
			return []string{"worker"} // which the stand-in refuses
		}
		if kube.Exists(n.Path(k0sToken)) {
			return []string{"controller", "--token-file=" + k0sToken}
		}
		return []string{"controller"}
	},
	forget: func(gone, by *Node, _ kube.Client) error {
		if result := by.Run("etcd", "leave", "--peer-address", gone.IP); result.Code != 0 {
			return errors.New(result.String())
		}
		return nil
	},
}

// Invite gives a k0s controller a token from "k0s token create" to join with.
// To join with another, put --token-file in [Node.Args] instead.
func (n *Node) Invite() {
	n.cluster.t.Helper()
	n.cluster.withAdmin("a join token", func(by *Node, _ kube.Client) error {
		result := by.Run("token", "create", "--role", "controller")
		if result.Code != 0 {
			return errors.New(result.String())
		}
		return kube.WriteFile(n.Path(k0sToken), []byte(result.Stdout), 0o600)
	})
}
