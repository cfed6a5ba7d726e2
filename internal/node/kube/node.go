package kube

import (
	"cmp"
	"net"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	nodesPath = "/api/v1/nodes"

	// A kubelet may not put these labels on its own Node.
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
	etcdLabel         = "node-role.kubernetes.io/etcd"
)

// node is the part of a Kubernetes Node that k3spki uses. The zero node stands for one that does not exist.
type node struct {
	Metadata struct {
		Name                string
		UID                 types.UID
		ResourceVersion     string
		Labels, Annotations map[string]string
		DeletionTimestamp   *metav1.Time
	}
	Spec struct {
		Taints        []taint
		Unschedulable bool
	}
	Status struct {
		Conditions []condition
		Addresses  []struct{ Type, Address string }
		NodeInfo   struct{ KubeletVersion string }
	}
}

type condition struct {
	Type, Status       string
	LastTransitionTime metav1.Time
}

type taint struct{ Key string }

func (n node) name() string { return n.Metadata.Name }

func (n node) exists() bool { return n.Metadata.UID != "" }

func (n node) ready() bool { return n.readyCondition().Status == "True" }

// readyCondition is zero if the Node has none.
func (n node) readyCondition() condition {
	for _, c := range n.Status.Conditions {
		if c.Type == "Ready" {
			return c
		}
	}
	return condition{}
}

func (n node) isServer() bool {
	_, runsEtcd := n.Metadata.Labels[etcdLabel]
	return runsEtcd || n.runsAPIServer()
}

func (n node) runsAPIServer() bool {
	_, labelled := n.Metadata.Labels[controlPlaneLabel]
	return labelled
}

// internalIP returns the Node's address, or "".
func (n node) internalIP() string {
	for _, address := range n.Status.Addresses {
		if address.Type == "InternalIP" {
			return address.Address
		}
	}
	return ""
}

// api returns the URL of the API server at the Node's address, or "".
func (n node) api(port string) string {
	if n.internalIP() == "" {
		return ""
	}
	return "https://" + net.JoinHostPort(n.internalIP(), port)
}

// etcdHost returns the address of the Node's etcd member. See NodeAddressAnnotation
// in k3s-io/k3s, pkg/etcd/etcd.go.
func (n node) etcdHost() string {
	annotations := n.Metadata.Annotations
	return cmp.Or(annotations["etcd.k3s.cattle.io/node-address"], annotations["etcd.rke2.cattle.io/node-address"], n.internalIP())
}
