package kube

import (
	"context"
	"time"
)

// The collections of Nodes and of their heartbeats.
const (
	NodesPath      = "/api/v1/nodes"
	NodeLeasesPath = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
)

// ControlPlaneLabel marks the Nodes of servers.
const ControlPlaneLabel = "node-role.kubernetes.io/control-plane"

// A Node is the part of a Kubernetes Node that the rigs read.
type Node struct {
	Metadata struct {
		Name                string
		Labels, Annotations map[string]string
		DeletionTimestamp   *time.Time
	}
	Status struct {
		Addresses  []struct{ Type, Address string }
		Conditions []struct{ Type, Status string }
	}
}

// Ready reports whether the Node's Ready condition is true.
func (n Node) Ready() bool {
	for _, condition := range n.Status.Conditions {
		if condition.Type == "Ready" {
			return condition.Status == "True"
		}
	}
	return false
}

// Node gets one Node.
func (c Client) Node(ctx context.Context, name string) (Node, error) {
	var node Node
	err := c.Get(ctx, NodesPath+"/"+name, &node)
	return node, err
}

// Nodes lists the Nodes.
func (c Client) Nodes(ctx context.Context) ([]Node, error) {
	var list struct{ Items []Node }
	err := c.Get(ctx, NodesPath, &list)
	return list.Items, err
}
