package k3snode

import (
	"context"
	"errors"
	"fmt"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
)

// joinsByURL reports whether the node gets into its cluster through a server,
// and not through an external datastore.
func (i installer) joinsByURL(config k3s.Config) bool {
	return !i.IsServer() || config.Get("datastore-endpoint") == ""
}

// hasJoined reports whether the node can start without being let in. A server
// that was turned away halfway has run, but has not joined. See IsInitialized in
// k3s-io/k3s, pkg/etcd/etcd.go.
func (i installer) hasJoined(config k3s.Config) bool {
	if i.IsServer() && embedsEtcd(config) {
		return i.Host.Exists(config.Server("db/etcd/member/wal"))
	}
	return i.hasRun(config.Layout)
}

func (i installer) joiner(config k3s.Config, stored records.Records) joiner {
	return joiner{config: config, url: i.Profile.Join, stored: stored, log: i.Log, trustRetired: i.Profile.TrustRetiredCA}
}

// queryCluster finds out which CA and passwords the servers at the join address
// have. It returns nothing where the node can do without their answer.
func (i installer) queryCluster(ctx context.Context, config k3s.Config, stored records.Records) (joinSettings, error) {
	restoresSnapshot := i.TokenGeneration != 0
	if i.Profile.Join == "" || i.Founds || restoresSnapshot {
		return joinSettings{}, nil
	}
	joined := i.hasJoined(config)
	switch {
	case joined && i.IsServer():
		return joinSettings{}, nil
	case joined:
		return i.queryAsJoinedAgent(ctx, config, stored), nil
	case i.IsServer() && i.joinsByURL(config) && i.Host.Exists(config.Server("db/state.db")):
		return joinSettings{}, fmt.Errorf("this server has a datastore of its own in %s, which joining %s would abandon; leave --join out", i.Host.Path(config.Server("db")), i.Profile.Join)
	}
	return i.awaitCluster(ctx, config, stored)
}

// queryAsJoinedAgent gives up soon, as the agent can start with the token that it has.
func (i installer) queryAsJoinedAgent(ctx context.Context, config k3s.Config, stored records.Records) joinSettings {
	ctx, cancel := context.WithTimeout(ctx, node.JoinedTimeout)
	defer cancel()
	join := i.joiner(config, stored)
	settings, err := join.asAgent(ctx)
	if errors.Is(err, errRetired) {
		// A restored snapshot brings back a retired root, and the agent cannot start
		// without its hash. It offers no current password but the one that it has.
		machine := &Machine{host: i.Host, profile: i.Profile, config: config}
		own := identity.TokenPassword(machine.effectiveToken())
		join.trustRetired = true
		join.withholdCurrent = !own.Equal(stored.AgentToken.Current())
		settings, err = join.asAgent(ctx)
	}
	if err != nil {
		i.Log.Warn("the servers cannot be asked, so this node starts with what it has", "reason", err)
		return joinSettings{}
	}
	return settings
}

// awaitCluster waits until the cluster can take a new node.
func (i installer) awaitCluster(ctx context.Context, config k3s.Config, stored records.Records) (joinSettings, error) {
	join := i.joiner(config, stored)
	var settings joinSettings
	err := records.Retry(ctx, i.Log, "the cluster at "+i.Profile.Join, func() (again bool, err error) {
		if i.IsServer() {
			settings, err = join.asServer(ctx)
		} else {
			settings, err = join.asAgent(ctx)
		}
		switch {
		case errors.Is(err, errNoAnswer) && !i.joinsByURL(config):
			// This may be the first server, and the datastore settles that.
			i.Log.Warn("going by the store alone", "reason", err)
			return false, nil
		case errors.Is(err, supervisor.ErrRefused):
			// The cluster may have taken a new password since the store was read.
			if fresh, err := i.Fetcher(stored).Once(ctx, i.Profile.Role.Reads()...); err == nil {
				join.stored = fresh
			}
		}
		return true, err
	})
	return settings, err
}
