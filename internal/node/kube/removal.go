package kube

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file is how Nodes, and with them etcd members, are taken out of a cluster.

// memberAnnotation names one of the annotations of k3s's or RKE2's member
// controller. See sync in k3s-io/k3s, pkg/etcd/member_controller.go.
func memberAnnotation(program, name string) string { return "etcd." + program + ".cattle.io/" + name }

// ServerNode is what a server's Node says of its etcd member.
type ServerNode struct {
	Name string
	// Member is empty if it has none, or once that has been removed.
	Member   string
	EtcdHost string
	// Going is set once the member's removal has been asked for, in either way.
	Going bool
}

// ReadServerNodes lists the servers' Nodes, and no agent's.
func (c Client) ReadServerNodes(ctx context.Context) (Nodes, error) {
	nodes := Nodes{servers: map[string]node{}}
	for _, label := range []string{controlPlaneLabel, etcdLabel} {
		labelled, err := listByName(ctx, c, nodesPath, label, node.name)
		if err != nil {
			return Nodes{}, err
		}
		maps.Copy(nodes.servers, labelled)
	}
	return nodes, nil
}

// Servers returns the servers' Nodes, sorted by name. program is "k3s" or "rke2".
func (n Nodes) Servers(program string) []ServerNode {
	var servers []ServerNode
	for _, name := range slices.Sorted(maps.Keys(n.servers)) {
		metadata := n.servers[name].Metadata
		asked := strings.EqualFold(metadata.Annotations[memberAnnotation(program, "remove")], "true")
		servers = append(servers, ServerNode{
			Name:     name,
			Member:   metadata.Annotations[memberAnnotation(program, "node-name")],
			EtcdHost: n.servers[name].etcdHost(),
			Going:    asked || metadata.DeletionTimestamp != nil,
		})
	}
	return servers
}

// DownNode is a Node that is not Ready.
type DownNode struct {
	Name string
	// EtcdHost is empty for an agent.
	EtcdHost string
}

// NotReady returns the Nodes that are not Ready, servers first.
func (n Nodes) NotReady() []DownNode {
	var down []DownNode
	for _, name := range slices.Sorted(maps.Keys(n.servers)) {
		if server := n.servers[name]; !server.ready() {
			down = append(down, DownNode{Name: name, EtcdHost: server.etcdHost()})
		}
	}
	for _, agent := range n.Agents {
		if !agent.Ready {
			down = append(down, DownNode{Name: agent.Name})
		}
	}
	return down
}

// RequestMemberRemoval asks the distribution to take a server's member out of etcd.
func (c Client) RequestMemberRemoval(ctx context.Context, program, name string) error {
	annotations := map[string]string{memberAnnotation(program, "remove"): "true"}
	patch := map[string]any{"metadata": map[string]any{"annotations": annotations}}
	if err := c.call(ctx, http.MethodPatch, nodesPath+"/"+name, nil, patch, nil); err != nil {
		return fmt.Errorf("annotating the Node %s: %w", name, err)
	}
	return nil
}

// DeleteNode succeeds too if there is no such Node.
func (c Client) DeleteNode(ctx context.Context, name string) error {
	err := c.call(ctx, http.MethodDelete, nodesPath+"/"+name, nil, nil, nil)
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("deleting the Node %s: %w", name, err)
	}
	return nil
}

// DeleteIfNotReady reads the Node anew, and reports whether it deleted that very version.
func (c Client) DeleteIfNotReady(ctx context.Context, name string) (bool, error) {
	var fresh node
	err := c.call(ctx, http.MethodGet, nodesPath+"/"+name, nil, nil, &fresh)
	if err == nil {
		if fresh.ready() || fresh.Metadata.DeletionTimestamp != nil {
			return false, nil
		}
		same := metav1.Preconditions{UID: &fresh.Metadata.UID, ResourceVersion: &fresh.Metadata.ResourceVersion}
		err = c.call(ctx, http.MethodDelete, nodesPath+"/"+name, nil, metav1.DeleteOptions{Preconditions: &same}, nil)
	}
	switch {
	case apierrors.IsNotFound(err), apierrors.IsConflict(err):
		return false, nil // another server came first, or the Node has changed
	case err != nil:
		return false, fmt.Errorf("deleting the Node %s: %w", name, err)
	}
	return true, nil
}
