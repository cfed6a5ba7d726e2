// Package install gives a node its share of a cluster's identity before its
// service starts: it fetches, verifies, and writes everything or nothing.
package install

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/fetch"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/profile"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Installer installs one node.
type Installer struct {
	Host   host.Host
	Ledger *ledger.Ledger
	// Profile is the recorded one, with what was asked for now laid over it.
	Profile profile.Profile
	// TokenGeneration picks an earlier server password, to restore a snapshot. 0 is the current one.
	TokenGeneration int
	// NewLineage accepts records that were made anew since the last install.
	NewLineage bool
	// FounderTerm is how long this server gets to come up, if it is elected to found the cluster.
	FounderTerm time.Duration
	// Timeout bounds all waiting.
	Timeout time.Duration
	DryRun  bool
	Now     func() time.Time
	Log     *slog.Logger

	// founds is set once this server has been elected.
	founds bool
}

// Result is what was installed.
type Result struct {
	// Trust is nil if the store was away and the node could do without it.
	Trust *identity.Trust
	// Written has the files that changed, or would in a dry run.
	Written []host.File
}

// restartPatience is how long a node that can start without the store waits for it.
const restartPatience = 10 * time.Second

// Run installs the node. A second run changes nothing.
func (i Installer) Run(ctx context.Context) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, i.Timeout)
	defer cancel()
	founderSecret := i.readFounder(ctx)
	material, err := i.fetch(ctx)
	if err != nil {
		return Result{}, err
	}
	if material.Trust == nil {
		return i.rescueWithoutStore(ctx)
	}
	if i.Profile.Role.OfEtcd() {
		return i.runEtcd(ctx, material)
	}
	i.Profile.Distribution, i.Profile.Seen = material.Trust.Distribution, material.Seen
	elected, err := i.elect(ctx, material, founderSecret)
	if err != nil {
		return Result{}, err
	}
	i.founds = elected.Founds
	files, err := i.plan(ctx, material)
	if err != nil {
		return Result{}, err
	}
	record, err := i.Profile.File()
	if err != nil {
		return Result{}, err
	}
	result := Result{Trust: material.Trust}
	if result.Written, err = i.Host.Changed(append(files, record)); err != nil || i.DryRun {
		return result, err
	}
	return result, i.Host.Write(result.Written)
}

// fetch returns no material and no error if the store fails a node that is
// part of its cluster already: the store's outage must not become the cluster's.
func (i Installer) fetch(ctx context.Context) (fetch.Material, error) {
	established := i.TokenGeneration == 0 && !i.NewLineage && i.established() && !i.holdsClaim()
	if established {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, restartPatience)
		defer cancel()
	}
	material, err := fetch.Fetcher{Ledger: i.Ledger, Seen: i.Profile.Seen, NewLineage: i.NewLineage, Log: i.Log, Check: i.checkRole}.
		Await(ctx, i.Profile.Role.Reads(i.Profile.Etcd.Certificates...)...)
	if err != nil && established {
		i.Log.Warn("the store cannot be used, so this node starts with what it has", "reason", err)
		return fetch.Material{}, nil
	}
	if errors.Is(err, store.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%w; nothing was written, and --timeout sets how long to wait", err)
	}
	return material, err
}

// checkRole fails if the cluster's distribution has no such role as this node's.
func (i Installer) checkRole(trust *identity.Trust) error {
	if d, role := trust.Distribution, i.Profile.Role; role.OfEtcd() != (d == identity.Etcd) {
		return fmt.Errorf("cluster %q runs %s, which has no role %q; etcd and etcd-client are for a cluster with distribution = \"etcd\", and server and agent for the others", i.Profile.Cluster, d, role)
	}
	return nil
}

// established reports whether the node was installed for this cluster and has run since.
func (i Installer) established() bool {
	if i.Profile.Role.OfEtcd() {
		return len(i.Profile.Seen) > 0 && i.etcdEstablished()
	}
	if i.Profile.Distribution == identity.K0s {
		return len(i.Profile.Seen) > 0 && i.k0sEstablished()
	}
	return len(i.Profile.Seen) > 0 && k3s.Runs(i.Profile.Distribution) && i.k3sEstablished()
}

// plan returns the node's files as they should be.
func (i Installer) plan(ctx context.Context, material fetch.Material) ([]host.File, error) {
	if err := material.Trust.CheckClock(i.Now()); err != nil {
		if !i.established() {
			return nil, err
		}
		i.Log.Warn("the stored CAs are not valid now", "reason", err)
	}
	if material.Trust.Distribution == identity.K0s {
		return i.planK0s(ctx, material)
	}
	return i.planK3s(ctx, material)
}
