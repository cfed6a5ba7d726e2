package node

import (
	"context"

	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/reporter"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
)

// reporter returns nil for a node that does not write its cluster's report.
func (t Target) reporter(profile state.Profile, source *records.Poller, options SyncOptions) *reporter.Reporter {
	if source == nil || !profile.Report || !profile.Role.Reports() {
		return nil
	}
	path := state.ReporterPath
	if profile.Role.OfEtcd() {
		path = state.EtcdReporterPath
	}
	return &reporter.Reporter{Ledger: source.Ledger, Host: t.Host, Path: path, Log: t.Log, OneShot: !options.watched}
}

// Clusters returns the ledger of the cluster that was named or installed here.
// If there is none, it returns those of all clusters in the store, and sets listed.
func (t Target) Clusters(ctx context.Context) (clusters []*ledger.Ledger, listed bool, err error) {
	profile, err := t.Profile()
	if err != nil {
		return nil, false, err
	}
	if profile.Cluster != "" {
		cluster, err := t.openLedger(ctx, profile.Source)
		return []*ledger.Ledger{cluster}, false, err
	}
	backEnd, err := t.openStore(ctx, profile.Source)
	if err != nil {
		return nil, false, err
	}
	clusters, err = ledger.All(ctx, backEnd)
	return clusters, true, err
}
