package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/profile"
)

// etcdFlags returns install's flags for the two etcd roles, bound to settings.
func etcdFlags(settings *profile.Etcd) *pflag.FlagSet {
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
	flags.StringVar(&settings.Endpoint, "endpoint", settings.Endpoint, "etcd roles: the client `URL` at which sync looks at this host's member (default https://127.0.0.1:2379), or a client at any")
	flags.BoolVar(&settings.TrustOS, "trust-os", settings.TrustOS, "etcd roles: add the CA to the system's trust store; whoever holds its key can then pose as any TLS site to this host")
	return flags
}

// addEtcdFlags adds the flags of the etcd roles to install. It returns a
// function that lays those which were given over a profile.
func addEtcdFlags(cmd *cobra.Command) func(*profile.Profile) error {
	given := etcdFlags(&profile.Etcd{})
	cmd.Flags().AddFlagSet(given)
	return func(p *profile.Profile) error {
		applies := p.Role.OfEtcd()
		if p.Role == identity.RoleEtcd {
			p.Etcd.Certificates = nil // recorded, if the host was a client before
		}
		var err error
		etcdFlags(&p.Etcd).VisitAll(func(recorded *pflag.Flag) {
			switch flag := given.Lookup(recorded.Name); {
			case !flag.Changed || err != nil:
			case !applies:
				err = usagef("--%s is for the roles etcd and etcd-client, not %s", flag.Name, p.Role)
			default:
				err = copyFlag(recorded.Value, flag.Value)
			}
		})
		if err != nil || !applies {
			return err
		}
		if err := etcd.Check(p.Role, p.Etcd); err != nil {
			return usageError{err}
		}
		return nil
	}
}

func copyFlag(to, from pflag.Value) error {
	list, ok := to.(pflag.SliceValue)
	if items, isList := from.(pflag.SliceValue); ok && isList {
		return list.Replace(items.GetSlice())
	}
	return to.Set(from.String())
}
