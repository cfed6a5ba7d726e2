package kube

import (
	"context"
	"net/http"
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

// A Lease is a heartbeat in [NodeLeasesPath].
type Lease struct {
	Metadata struct{ Name string }
	Spec     struct{ RenewTime time.Time }
}

// Leases lists the heartbeats.
func (c Client) Leases(ctx context.Context) ([]Lease, error) {
	var list struct{ Items []Lease }
	err := c.Get(ctx, NodeLeasesPath, &list)
	return list.Items, err
}

// RenewLease sends a heartbeat, creating its Lease if need be.
func (c Client) RenewLease(ctx context.Context, name string, seconds int) error {
	lease := Object{"metadata": Object{"name": name}, "spec": Object{
		"holderIdentity": name, "leaseDurationSeconds": seconds,
		"renewTime": time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"),
	}}
	if err := c.Do(ctx, http.MethodPatch, NodeLeasesPath+"/"+name, lease, nil); Code(err) != http.StatusNotFound {
		return err
	}
	return c.Create(ctx, NodeLeasesPath, lease)
}
