package machine

import (
	"context"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

// AddMember adds a member to a running etcd cluster, unless one with its peer
// URL is there already, and returns it set up to join.
func AddMember(ctx context.Context, cluster kube.EtcdClient, m kube.EtcdMember, learner bool) (kube.EtcdMember, error) {
	members, err := cluster.Members(ctx)
	if err != nil {
		return m, err
	}
	isSelf := func(other kube.Member) bool { return slices.Contains(other.PeerURLs, m.PeerURL) }
	if !slices.ContainsFunc(members, isSelf) {
		var answer struct{ Members []kube.Member }
		request := kube.Object{"peerURLs": []string{m.PeerURL}, "isLearner": learner}
		if err := cluster.Call(ctx, "cluster/member/add", request, &answer); err != nil {
			return m, err
		}
		members = answer.Members
	}
	m.Joining, m.Cluster = true, []string{m.Name + "=" + m.PeerURL}
	for _, other := range slices.DeleteFunc(members, isSelf) {
		m.Cluster = append(m.Cluster, other.Name+"="+other.PeerURLs[0])
	}
	return m, nil
}

// Promote gives a learner its vote. It does nothing to a member that has one.
func Promote(ctx context.Context, cluster kube.EtcdClient, peerURL string) error {
	return changeMember(ctx, cluster, "promote", func(m kube.Member) bool {
		return m.IsLearner && slices.Contains(m.PeerURLs, peerURL)
	})
}

// RemoveMember removes the member that matches, if there is one.
func RemoveMember(ctx context.Context, cluster kube.EtcdClient, match func(kube.Member) bool) error {
	return changeMember(ctx, cluster, "remove", match)
}

func changeMember(ctx context.Context, cluster kube.EtcdClient, verb string, match func(kube.Member) bool) error {
	members, err := cluster.Members(ctx)
	if i := slices.IndexFunc(members, match); i >= 0 {
		return cluster.Call(ctx, "cluster/member/"+verb, kube.Object{"ID": members[i].ID}, nil)
	}
	return err
}
