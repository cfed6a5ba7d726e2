// Package ended deletes the Nodes of EC2 instances that are terminated. k3s then
// removes their etcd members and node passwords; by itself it takes every
// instance to exist. See InstanceExists in k3s-io/k3s, pkg/cloudprovider/instances.go.
//
// A Node's instance is the one in its name. Unlike a label or an annotation, that
// cannot be changed, so a node that lies can have only its own Node deleted.
package ended

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/ec2"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
)

// Cluster is the Nodes as one server sees them.
type Cluster interface {
	// NotReady lists the other Nodes that are not Ready. It makes no request.
	NotReady() []kube.DownNode
	// MemberAnswers reports whether a healthy etcd member is at a host.
	MemberAnswers(ctx context.Context, host string) bool
	// DeleteIfNotReady reports whether it deleted the Node.
	DeleteIfNotReady(ctx context.Context, name string) (bool, error)
}

// Sweeper is one server's part in that.
type Sweeper struct {
	// States returns the states of those of the instances that EC2 lists.
	States func(ctx context.Context, ids []string) (map[string]ec2.State, error)
	// Every is the least time between two questions to EC2.
	Every time.Duration
	Log   *slog.Logger

	askedAt time.Time
	// unlisted names the Nodes whose instances EC2's last answer lacked.
	unlisted map[string]bool
}

// Sweep makes no call while every Node is Ready. It only logs a failure, which must hold up no rotation.
func (s *Sweeper) Sweep(ctx context.Context, cluster Cluster, now time.Time) {
	suspects := slices.DeleteFunc(cluster.NotReady(), func(node kube.DownNode) bool { return ec2.IDIn(node.Name) == "" })
	if len(suspects) == 0 || now.Sub(s.askedAt).Abs() < s.Every {
		return
	}
	s.askedAt = now
	ids := make([]string, len(suspects))
	for i, node := range suspects {
		ids[i] = ec2.IDIn(node.Name)
	}
	states, err := s.States(ctx, ids)
	if err != nil {
		s.Log.Warn("EC2 does not say which instances have ended, so their Nodes stay", "reason", err,
			"fix", "attach the iam_policy of k3spki_node, and let this server reach EC2's API")
		return
	}
	warned := s.unlisted
	s.unlisted = map[string]bool{}
	for _, node := range suspects {
		state, listed := states[ec2.IDIn(node.Name)]
		s.unlisted[node.Name] = !listed
		switch {
		case state == ec2.Terminated:
			s.remove(ctx, cluster, node)
		case !listed && !warned[node.Name]:
			s.Log.Warn("EC2 does not list a Node's instance, which may have ended over an hour ago or be in another account, so the Node stays",
				"node", node.Name, "fix", byHand(node))
		}
	}
}

func byHand(node kube.DownNode) string {
	return "if that machine is gone for good, run `kubectl delete node " + node.Name + "`"
}

// remove cannot cost a quorum: without a member that is down, as many vote and no more are needed.
func (s *Sweeper) remove(ctx context.Context, cluster Cluster, node kube.DownNode) {
	if node.EtcdHost != "" && cluster.MemberAnswers(ctx, node.EtcdHost) {
		// Its disk may have been moved to another instance, or a new server may have its address.
		s.Log.Warn("a server is named after a terminated instance, but its etcd member answers, so its Node stays",
			"node", node.Name, "fix", byHand(node))
		return
	}
	deleted, err := cluster.DeleteIfNotReady(ctx, node.Name)
	switch {
	case err != nil:
		s.Log.Warn("the Node of a terminated instance stays for now", "reason", err)
	case deleted:
		s.Log.Info("deleted the Node of a terminated instance", "node", node.Name)
	}
}
