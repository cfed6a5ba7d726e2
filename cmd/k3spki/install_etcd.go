package main

import (
	"github.com/spf13/pflag"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd/etcdnode"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
)

// etcdFlags returns install's flags for the two etcd roles, bound to settings.
func etcdFlags(settings *state.Etcd) *pflag.FlagSet {
	flags := pflag.NewFlagSet("etcd", pflag.ContinueOnError)
	flags.StringSliceVar(&settings.Certificates, "certificate", settings.Certificates, "etcd-client: the `name` of the stored certificate for the node pair; a second one is the member pair")
	flags.StringSliceVar(&settings.SANs, "san", settings.SANs, "etcd: another DNS `name` or address for this host's certificates; repeat it for more")
	flags.Var(lifetime{&settings.Validity}, "validity", "etcd: how long this host's certificates last (default 1y)")
	flags.StringVar(&settings.NodeName, "node-name", settings.NodeName, "etcd roles: this host's `name` (default: its host name)")
	flags.BoolVar(&settings.PerHostNames, "per-host-names", settings.PerHostNames, "etcd roles: name files member-HOST.pem and so on, as Kubespray does today")
	flags.StringVar(&settings.Owner, "owner", settings.Owner, "etcd roles: the `user` who owns the files")
	flags.StringVar(&settings.Group, "group", settings.Group, "etcd roles: the files' `group`, which may then read the pairs' keys")
	flags.BoolVar(&settings.Calico, "calico", settings.Calico, "etcd roles: create Calico's copies in /etc/calico/certs; existing ones are always kept current")
	flags.StringSliceVar(&settings.Datastore, "datastore-endpoint", settings.Datastore, "etcd roles: give k3s its datastore-* settings, with these `URLs`")
	flags.StringVar(&settings.Endpoint, "endpoint", settings.Endpoint, "etcd roles: the client `URL` at which sync checks this host's member (default https://127.0.0.1:2379), or on a client any member")
	flags.BoolVar(&settings.TrustOS, "trust-os", settings.TrustOS, "etcd roles: add the CA to the system's trust store; whoever holds its key can then pose as any TLS site to this host")
	return flags
}

// applyEtcdFlags lays those of the etcd roles' flags that were given over a profile.
func applyEtcdFlags(given *pflag.FlagSet, profile *state.Profile) error {
	var changed []*pflag.Flag
	given.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			changed = append(changed, flag)
		}
	})
	if !profile.Role.OfEtcd() {
		if len(changed) > 0 {
			return node.Usagef("--%s is for the roles etcd and etcd-client, not %s", changed[0].Name, profile.Role)
		}
		return nil
	}
	if profile.Role == identity.RoleEtcd {
		profile.Etcd.Certificates = nil // recorded, if the host was a client before
	}
	recorded := etcdFlags(&profile.Etcd)
	for _, flag := range changed {
		if err := copyFlag(recorded.Lookup(flag.Name).Value, flag.Value); err != nil {
			return err
		}
	}
	if err := etcdnode.Check(profile.Role, profile.Etcd); err != nil {
		return node.UsageError{Err: err}
	}
	return nil
}

func copyFlag(to, from pflag.Value) error {
	list, toList := to.(pflag.SliceValue)
	items, fromList := from.(pflag.SliceValue)
	if toList && fromList {
		return list.Replace(items.GetSlice())
	}
	return to.Set(from.String())
}
