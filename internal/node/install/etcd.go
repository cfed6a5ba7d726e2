package install

import (
	"context"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/fetch"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/ostrust"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/profile"
)

// etcdEstablished is false if other settings were asked for, which a silent
// success would seem to have applied.
func (i Installer) etcdEstablished() bool {
	recorded, _ := profile.LoadEtcd(i.Host) // the zero Profile differs
	node, err := etcd.NewNode(i.Host, i.Profile, fetch.Material{}, i.Now())
	return err == nil && recorded.Role == i.Profile.Role && recorded.Etcd.Equal(i.Profile.Etcd) && node.Established()
}

// runEtcd installs either of standalone etcd's roles. It drops no trust, which
// takes a look at the cluster and is left to sync.
func (i Installer) runEtcd(ctx context.Context, material fetch.Material) (Result, error) {
	if err := material.Trust.CheckClock(i.Now()); err != nil && !i.established() {
		return Result{}, err
	}
	files, system, err := i.planEtcd(material)
	if err != nil {
		return Result{}, err
	}
	changed, err := i.Host.Changed(files)
	result := Result{Trust: material.Trust, Written: slices.Concat(changed, system.Write)}
	if err != nil || i.DryRun {
		return result, err
	}
	if err := i.Host.Write(changed); err != nil {
		return Result{}, err
	}
	if len(system.Write) > 0 {
		i.Log.Warn("the system now trusts the etcd CA, so whoever holds its key can pose as any TLS site to this host")
	}
	if system.Skipped != nil {
		i.Log.Warn("the trust store is not updated below --root; install does that when it runs on the host itself", "command", strings.Join(system.Skipped, " "))
	}
	return result, system.Apply(context.WithoutCancel(ctx))
}

func (i Installer) planEtcd(material fetch.Material) ([]host.File, ostrust.Change, error) {
	fail := func(err error) ([]host.File, ostrust.Change, error) { return nil, ostrust.Change{}, err }
	before, err := profile.LoadEtcd(i.Host)
	if err != nil {
		return fail(err)
	}
	node, err := etcd.NewNode(i.Host, i.Profile, material, i.Now())
	if err != nil {
		return fail(err)
	}
	settings, installed := &node.Profile.Etcd, len(i.Profile.Seen) > 0
	if !installed && i.Profile.Role == identity.RoleEtcd {
		settings.Inherited = node.Inherit()
	}
	plan, err := node.Plan(etcd.Leave{Reissue: installed && (!slices.Equal(before.Etcd.SANs, settings.SANs) || before.Etcd.Validity != settings.Validity)})
	if err != nil {
		return fail(err)
	}
	if plan.Fault != nil {
		i.Log.Warn("a certificate stays as it is", "reason", plan.Fault)
	}
	if plan.Withheld {
		i.Log.Warn("the members may not trust the new CA yet, so the certificates stay as they are; `k3spki sync` moves them")
	}
	datastore, err := node.DatastoreFiles()
	if err != nil {
		return fail(err)
	}
	system, err := node.SystemTrust(plan)
	if err != nil {
		return fail(err)
	}
	node.Profile.Distribution, node.Profile.Seen = identity.Etcd, material.Seen
	record, err := node.Profile.File()
	return slices.Concat(plan.Files, datastore, []host.File{record}), system, err
}
