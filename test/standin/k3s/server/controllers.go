package server

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/agent"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/machine"
)

// applyRoles gives the agents' controller certificate its rights to read.
func (s *server) applyRoles(ctx context.Context) error {
	name := "system:" + s.Name + "-controller"
	return s.api.Grant(ctx, name, kube.Subject{Kind: "User", Name: name},
		kube.Rule{Resources: []string{"nodes"}, Verbs: []string{"get", "list", "watch"}},
		kube.Rule{Resources: []string{"namespaces", "endpoints", "pods"}, Verbs: []string{"list", "watch"}})
}

func (s *server) etcdAnnotation(name string) string { return "etcd." + s.Name + ".cattle.io/" + name }

func (s *server) memberAnnotation() string { return s.etcdAnnotation("node-name") }

// labelNode sets what NodeRestriction forbids a kubelet to set.
func (s *server) labelNode(ctx context.Context) error {
	labels, annotations := kube.Object{kube.ControlPlaneLabel: "true"}, kube.Object{}
	if s.embedded() {
		name, err := s.memberName()
		if err != nil {
			return err
		}
		labels["node-role.kubernetes.io/etcd"] = "true"
		annotations[s.memberAnnotation()] = name
		annotations[s.etcdAnnotation("node-address")] = s.NodeIP
	}
	patch := kube.Object{"metadata": kube.Object{"labels": labels, "annotations": annotations}}
	return s.api.Do(ctx, http.MethodPatch, kube.NodesPath+"/"+s.NodeName, patch, nil)
}

// watchNodes cleans up after deleted Nodes, removes the members that ask for it and
// marks silent Nodes. Every server does it; each step can be repeated.
func (s *server) watchNodes(ctx context.Context) error {
	nodes, err := s.api.Nodes(ctx)
	if err != nil {
		return err
	}
	asked := time.Now()
	leases, err := s.api.Leases(ctx)
	if err != nil {
		return err
	}
	silent := map[string]bool{}
	for _, lease := range leases {
		silent[lease.Metadata.Name] = asked.Sub(lease.Spec.RenewTime) > s.NodeGrace
	}
	var errs []error
	for _, node := range nodes {
		if name := node.Metadata.Name; node.Metadata.DeletionTimestamp != nil {
			errs = append(errs, s.forget(ctx, node))
		} else if s.asksForRemoval(node) {
			errs = append(errs, s.removeMember(ctx, node))
		} else if silent[name] && node.Ready() {
			patch := kube.Object{"status": agent.ReadyStatus("Unknown", "NodeStatusUnknown")}
			errs = append(errs, s.api.Do(ctx, http.MethodPatch, kube.NodesPath+"/"+name+"/status", patch, nil))
		}
	}
	return errors.Join(errs...)
}

func (s *server) asksForRemoval(node kube.Node) bool {
	annotations := node.Metadata.Annotations
	_, done := annotations[s.etcdAnnotation("removed-node-name")]
	return strings.EqualFold(annotations[s.etcdAnnotation("remove")], "true") && !done && annotations[s.memberAnnotation()] != ""
}

// removeMember leaves the Node in place, and notes on it which member is gone. Like
// k3s, it does not count who would be left, and a server may remove its own. See
// sync in k3s-io/k3s, pkg/etcd/member_controller.go.
func (s *server) removeMember(ctx context.Context, node kube.Node) error {
	member := node.Metadata.Annotations[s.memberAnnotation()]
	if err := machine.RemoveMember(ctx, s.etcd, func(m kube.Member) bool { return m.Name == member }); err != nil {
		return err
	}
	annotations := kube.Object{s.etcdAnnotation("removed-node-name"): member, s.memberAnnotation(): nil, s.etcdAnnotation("node-address"): nil}
	patch := kube.Object{"metadata": kube.Object{"annotations": annotations}}
	return s.api.Do(ctx, http.MethodPatch, kube.NodesPath+"/"+node.Metadata.Name, patch, nil)
}

// forget removes a deleted Node's etcd member, password and heartbeat.
func (s *server) forget(ctx context.Context, node kube.Node) error {
	name := node.Metadata.Name
	if member := node.Metadata.Annotations[s.memberAnnotation()]; member != "" {
		if name == s.NodeName {
			return nil // another server must do it
		}
		if err := machine.RemoveMember(ctx, s.etcd, func(m kube.Member) bool { return m.Name == member }); err != nil {
			return err
		}
	}
	for _, path := range []string{secrets + "/" + s.passwordSecret(name), kube.NodeLeasesPath + "/" + name} {
		if err := s.api.Do(ctx, http.MethodDelete, path, nil, nil); err != nil && kube.Code(err) != http.StatusNotFound {
			return err
		}
	}
	return s.api.Do(ctx, http.MethodPatch, kube.NodesPath+"/"+name, kube.Object{"metadata": kube.Object{"finalizers": nil}}, nil)
}
