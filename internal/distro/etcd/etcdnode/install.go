package etcdnode

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd/etcdnode/ostrust"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
)

// HasJoined is false if other settings were asked for, which a silent success
// would seem to have applied.
func (Driver) HasJoined(in node.Install) bool {
	n, err := NewNode(in.Host, in.Profile, records.Records{}, in.Now())
	if err != nil {
		return false
	}
	if in.ProfileLost {
		// Which pairs it should hold is lost too.
		_, key := n.Layout().CA()
		hasRole := in.Host.Exists(key) == (in.Profile.Role == identity.RoleEtcd)
		return hasRole && len(n.diskBundle()) > 0
	}
	recorded, _ := state.LoadEtcdProfile(in.Host) // the zero Profile differs
	sameSettings := recorded.Role == in.Profile.Role && recorded.Etcd.Equal(in.Profile.Etcd)
	return sameSettings && n.Established()
}

// OwnFiles lists none: a host may have had all of its certificates before k3spki.
func (Driver) OwnFiles(node.Install) []string { return nil }

// Plan serves both roles. It drops no trust, which takes an observation of the
// cluster and is left to sync.
func (Driver) Plan(_ context.Context, in node.Install, stored records.Records) (node.Plan, error) {
	recorded, err := state.LoadEtcdProfile(in.Host)
	if err != nil && !in.ProfileLost {
		return node.Plan{}, err
	}
	n, err := NewNode(in.Host, in.Profile, stored, in.Now())
	if err != nil {
		return node.Plan{}, err
	}
	installed := in.Profile.Installed()
	if !installed && in.Profile.Role == identity.RoleEtcd {
		n.Profile.Etcd.Inherited = n.Inherit()
	}
	otherNames := !slices.Equal(recorded.Etcd.SANs, in.Profile.Etcd.SANs)
	otherValidity := recorded.Etcd.Validity != in.Profile.Etcd.Validity
	plan, err := n.Plan(Permission{Reissue: installed && (otherNames || otherValidity)})
	if err != nil {
		return node.Plan{}, err
	}
	if plan.RenewalError != nil {
		in.Log.Warn("a certificate stays as it is", "reason", plan.RenewalError)
	}
	if plan.Withheld {
		in.Log.Warn("the members may not trust the new CA yet, so the certificates stay as they are; `k3spki sync` moves them")
	}
	if in.Profile.Role == identity.RoleEtcd {
		services := n.findServices(in.Finder.Unnamed().Find(etcd.Spec), in.Finder.Name())
		for _, finding := range services.foreign {
			in.Log.Warn("etcd may not use the files that install writes", "reason", finding.Advice())
		}
	}
	datastore, err := n.DatastoreFiles()
	if err != nil {
		return node.Plan{}, err
	}
	system, err := n.SystemTrust(plan)
	if err != nil {
		return node.Plan{}, err
	}
	n.Profile.Seen = stored.Seen
	return node.Plan{
		Files:     append(plan.Files, datastore...),
		Profile:   n.Profile,
		Finishing: system.Write,
		Finish:    func(ctx context.Context) error { return trustSystemWide(ctx, in.Log, system) },
	}, nil
}

func trustSystemWide(ctx context.Context, log *slog.Logger, change ostrust.Change) error {
	if len(change.Write) > 0 {
		log.Warn("the system now trusts the etcd CA, so whoever holds its key can pose as any TLS site to this host")
	}
	if change.Skipped != nil {
		log.Warn("the trust store is not updated below --root; install does that when it runs on the host itself", "command", strings.Join(change.Skipped, " "))
	}
	return change.Apply(ctx)
}
