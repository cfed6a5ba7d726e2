package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/profile"
)

// node returns what sync and status look after. A Kubernetes node that has an
// etcd role too is looked after in both, unless one cluster was named.
func (a *app) node(cmd *cobra.Command, s *syncSettings, inherit, readOnly bool) (loop.Node, error) {
	first, err := a.mainNode(cmd, s, inherit, readOnly)
	if _, isEtcd := first.(etcd.Keeper); err != nil || isEtcd || a.source.Cluster != "" {
		return first, err
	}
	p, err := profile.LoadEtcd(a.host)
	if err != nil || p.Role == "" {
		return first, err
	}
	second, err := a.etcdNode(cmd, s, p, readOnly)
	second.Restarter.Name = "" // --service names the other
	return loop.Both{first, second}, err
}

func (a *app) etcdNode(cmd *cobra.Command, s *syncSettings, p profile.Profile, readOnly bool) (etcd.Keeper, error) {
	if p.Role == "" && p.Cluster != "" {
		return etcd.Keeper{}, usagef("this host has no role in cluster %q; run `k3spki install` first, or name no cluster", p.Cluster)
	}
	renewal, open, err := s.parse()
	if err != nil {
		return etcd.Keeper{}, err
	}
	source, err := a.poller(cmd, p, s.interval, readOnly)
	return etcd.Keeper{
		Host: a.host, Profile: p, Source: source, Restarter: s.restarter,
		Renewal: renewal, Window: open, Pause: s.pause, Grace: s.grace, Now: time.Now,
	}, err
}
