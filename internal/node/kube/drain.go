package kube

import (
	"context"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// This file has the requests of a drain. A kubelet may make each for its own Node: see
// NodeRules in kubernetes/kubernetes, plugin/pkg/auth/authorizer/rbac/bootstrappolicy/policy.go.

const mirrorAnnotation = "kubernetes.io/config.mirror"

// Cordon keeps new pods off a Node, and reports whether that was not so before.
func (c Client) Cordon(ctx context.Context, name string) (bool, error) {
	var current node
	if err := c.call(ctx, http.MethodGet, nodesPath+"/"+name, nil, nil, &current); err != nil {
		return false, fmt.Errorf("reading the Node %s: %w", name, err)
	}
	if current.Spec.Unschedulable {
		return false, nil
	}
	return true, c.setUnschedulable(ctx, name, true)
}

// Uncordon undoes [Client.Cordon].
func (c Client) Uncordon(ctx context.Context, name string) error {
	return c.setUnschedulable(ctx, name, false)
}

func (c Client) setUnschedulable(ctx context.Context, name string, unschedulable bool) error {
	patch := map[string]any{"spec": map[string]bool{"unschedulable": unschedulable}}
	if err := c.call(ctx, http.MethodPatch, nodesPath+"/"+name, nil, patch, nil); err != nil {
		return fmt.Errorf("changing whether the Node %s takes pods: %w", name, err)
	}
	return nil
}

// Pod is one that a drain moves.
type Pod struct {
	Namespace, Name string
	UID             types.UID
	// Terminating is set once it has been evicted or deleted.
	Terminating bool
}

// PodsToDrain lists a Node's pods, but for static ones, those of DaemonSets and those that have finished.
func (c Client) PodsToDrain(ctx context.Context, name string) ([]Pod, error) {
	var listed struct {
		Items []struct {
			Metadata metav1.ObjectMeta
			Status   struct{ Phase string }
		}
	}
	if err := c.call(ctx, http.MethodGet, "/api/v1/pods", map[string]string{"fieldSelector": "spec.nodeName=" + name}, nil, &listed); err != nil {
		return nil, fmt.Errorf("listing the pods of %s: %w", name, err)
	}
	var pods []Pod
	for _, item := range listed.Items {
		metadata := item.Metadata
		_, static := metadata.Annotations[mirrorAnnotation]
		owner := metav1.GetControllerOf(&metadata)
		ofDaemonSet := owner != nil && owner.Kind == "DaemonSet"
		finished := item.Status.Phase == "Succeeded" || item.Status.Phase == "Failed"
		if !static && !ofDaemonSet && !finished {
			pods = append(pods, Pod{Namespace: metadata.Namespace, Name: metadata.Name, UID: metadata.UID, Terminating: metadata.DeletionTimestamp != nil})
		}
	}
	return pods, nil
}

// Evict asks for a pod's deletion, which a disruption budget may refuse for now.
func (c Client) Evict(ctx context.Context, pod Pod) error {
	eviction := map[string]any{
		"apiVersion":    "policy/v1",
		"kind":          "Eviction",
		"metadata":      map[string]string{"namespace": pod.Namespace, "name": pod.Name},
		"deleteOptions": metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}
	err := c.call(ctx, http.MethodPost, "/api/v1/namespaces/"+pod.Namespace+"/pods/"+pod.Name+"/eviction", nil, eviction, nil)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
