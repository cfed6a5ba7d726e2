package node

import (
	"context"
	"path/filepath"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/specs"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
)

// Export writes the whole current tls tree to dir/tls and returns its files.
// All are written anew, even if unchanged: rotate-ca stores their modification
// times, and a server whose own files are newer than those does not start again.
func (t Target) Export(ctx context.Context, dir string, dryRun bool) ([]host.File, error) {
	profile, cluster, err := t.Cluster(ctx)
	if err != nil {
		return nil, err
	}
	tree, err := readTree(ctx, records.Fetcher{Ledger: cluster, Seen: profile.Seen, Log: t.Log})
	if err != nil {
		return nil, err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	for _, checker := range each[ExportChecker](t.Drivers) {
		if err := checker.CheckExport(dir); err != nil {
			return nil, err
		}
	}
	out := host.New(dir)
	files := host.Place("/tls", tree, time.Time{})
	// This fails for what stands in the way, before anything is written.
	if _, err := out.Changed(files); err != nil || dryRun {
		return files, err
	}
	return files, out.Write(files)
}

// readTree returns the cluster's CAs and, if it has any, its service keys.
func readTree(ctx context.Context, from records.Fetcher) ([]distro.File, error) {
	stored, err := from.Await(ctx, identity.KindCA)
	if err != nil {
		return nil, err
	}
	spec := specs.Of(stored.CA.Distribution)
	tree := spec.RenderCAs(stored.CA)
	if spec.KeyFiles == nil {
		return tree, nil
	}
	if stored, err = from.Await(ctx, identity.KindServiceKeys); err != nil {
		return nil, err
	}
	keys, err := spec.KeyFiles(stored.ServiceKeys)
	return append(tree, keys...), err
}
