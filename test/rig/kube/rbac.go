package kube

import (
	"context"
	"errors"
)

// A Subject is a "User" or a "Group".
type Subject struct{ Kind, Name string }

// A Rule allows verbs on resources of the core API group.
type Rule struct{ Resources, Verbs []string }

// Grant creates a cluster role and its binding, unless they exist.
func (c Client) Grant(ctx context.Context, name string, to Subject, rules ...Rule) error {
	const group = "rbac.authorization.k8s.io"
	var allowed []Object
	for _, rule := range rules {
		allowed = append(allowed, Object{"apiGroups": []string{""}, "resources": rule.Resources, "verbs": rule.Verbs})
	}
	metadata := Object{"name": name}
	return errors.Join(
		c.Create(ctx, "/apis/"+group+"/v1/clusterroles", Object{"metadata": metadata, "rules": allowed}),
		c.Create(ctx, "/apis/"+group+"/v1/clusterrolebindings", Object{
			"metadata": metadata,
			"roleRef":  Object{"apiGroup": group, "kind": "ClusterRole", "name": name},
			"subjects": []Object{{"apiGroup": group, "kind": to.Kind, "name": to.Name}},
		}))
}
