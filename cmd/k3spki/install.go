package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/founder"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
)

func (a *app) installCommand() *cobra.Command {
	var (
		options      = node.InstallOptions{Now: time.Now}
		join         string
		electFounder bool
		sharedStore  bool
		reports      bool
		autoscaling  bool
		trustRetired bool
		etcd         = etcdFlags(&state.Etcd{})
	)
	cmd := &cobra.Command{
		Use:   "install --role ROLE",
		Short: "Write this node's CAs, keys and tokens, before its service starts",
		Long: `Fetch this node's share of the cluster's identity, verify it, and write all of it
or nothing. A second run changes nothing.

A server gets the CAs, the service keys and both tokens. An agent gets its own
token and no key. On a server that has run, the bootstrap files are left alone.

With --join, install asks the running servers which CA and passwords they have, so
a node that is launched in the middle of a rotation joins. Run it before every
start of the service. With --elect-founder too, the first servers agree on the one
that founds the cluster.

On k0s, a controller is a server and a worker an agent. --join gives the token its
address; start a joining controller with --token-file /etc/k0s/k3spki/token.

A host of a standalone etcd gets the CA and issues its own member, admin and node
pairs. An etcd-client gets ca.pem and a stored certificate, and no other key.

If the store cannot be reached, install waits for --timeout and then fails, so
that the service does not start with keys of its own. A node that is part of its
cluster already starts with what it has, after waiting at most ten seconds for
the store. On such a node install writes damaged files again where it can, and
fails only in these cases:

  - The server is another cluster's, or a founder whose claim is not confirmed.
  - --token-generation or --new-lineage cannot be done.
  - The store is away and the service could not run: an etcd member has no valid
    certificate, or a k0s controller lacks a key.
  - Everything that named a moved data directory is lost. Give --data-dir again.`,
		Example: `  k3spki install --cluster prod --role server
  k3spki install --cluster prod --role agent --join https://api.example.com:6443
  k3spki install --cluster prod-etcd --role etcd --san etcd.example.com --owner etcd
  k3spki install --cluster prod-etcd --role etcd-client --certificate apiserver

  # Try it in a scratch directory, on a directory store.
  k3spki install --cluster dev --role server --store file:./pki --root /tmp/node1

  # Restore an etcd snapshot that was taken under the first server token.
  k3spki install --token-generation 1`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			written, err := a.Install(cmd.Context(), options, func(profile *state.Profile) error {
				if cmd.Flags().Changed("elect-founder") {
					profile.ElectFounder = electFounder
				}
				if cmd.Flags().Changed("shared-store") {
					profile.SharedStore = sharedStore
				}
				if cmd.Flags().Changed("report") {
					profile.Report = reports
				}
				if cmd.Flags().Changed("autoscaling") {
					profile.Autoscaling = autoscaling
				}
				if cmd.Flags().Changed("trust-retired-ca") {
					profile.TrustRetiredCA = trustRetired
				}
				if err := applyEtcdFlags(etcd, profile); err != nil {
					return err
				}
				if cmd.Flags().Changed("join") {
					return applyJoinFlag(join, profile)
				}
				return nil
			})
			if err != nil {
				return err
			}
			printFiles(cmd, a.Host, written, options.DryRun)
			if len(written) == 0 {
				cmd.Println("nothing to change")
			}
			return nil
		},
	}
	flags := cmd.Flags()
	addChoice(cmd, &a.Role, "role", "what this node is", identity.Roles())
	flags.StringVar(&join, "join", "", "join the servers at this `URL`, with the CA and passwords that they have now")
	flags.BoolVar(&trustRetired, "trust-retired-ca", false, "with --join, send the current token to a server under a retired root; never after a leak")
	flags.BoolVar(&electFounder, "elect-founder", false, "agree with the other servers on the one that founds the cluster; see k3spki founder --help")
	flags.BoolVar(&sharedStore, "shared-store", false, "every server mounts this same directory store, so a founder can be elected on it")
	flags.BoolVar(&reports, "report", false, "on a server or an etcd host, have sync write the cluster's report to the store; see k3spki report --help")
	flags.BoolVar(&autoscaling, "autoscaling", false, "in an EC2 autoscaling group: name the node after its instance, and have sync leave with it; see k3spki leave --help")
	addDuration(flags, &options.FounderTerm, "founder-timeout", founder.DefaultTerm, "how long this server gets to come up as the founder")
	flags.IntVar(&options.TokenGeneration, "token-generation", 0, "configure the server token of generation `N`, to restore an old snapshot")
	flags.BoolVar(&options.NewLineage, "new-lineage", false, "accept secrets that were made anew, as by import after a loss")
	addServiceFlag(flags, &a.Service)
	flags.AddFlagSet(etcd)
	addTimeout(cmd, &options.Timeout)
	addDryRun(cmd, &options.DryRun)
	return cmd
}

// applyJoinFlag records the address to join. An empty one forgets it.
func applyJoinFlag(address string, profile *state.Profile) error {
	if address == "" {
		profile.Join = ""
		return nil
	}
	var err error
	if profile.Join, err = distro.ParseServerURL(address); err != nil {
		return node.Usagef("--join: %w", err)
	}
	return nil
}
