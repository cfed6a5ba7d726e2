package main

import (
	"github.com/spf13/cobra"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

func (a *app) importCommand() *cobra.Command {
	var (
		distribution identity.Distribution
		server       serverFlags
		dryRun       bool
	)
	cmd := &cobra.Command{
		Use:   "import",
		Short: "Store a running cluster's CAs, keys and tokens as generation 1",
		Long: `Read a server's data directory, or a copy of it, into the store, byte for byte.
Nothing on the server changes. Terraform then adopts the records with a minimal
configuration, and replaces nothing.

With --server, read them from a running k3s or RKE2 server with embedded etcd
instead. The token is sent only once its CA hash, or --ca-file, verifies the server.
Such an import cannot see the server's arguments, so run status on a server to
learn of any keys of your own that it uses.

Another identity under the same name is never overwritten. Where agents join with
the server's token, a new agent token is stored as pending, and sync introduces it.
On k0s both tokens are new, and install or sync on the controllers introduces them.

This needs write access to the store, which nodes usually lack.`,
		Example: `  k3spki import --cluster prod
  k3spki import --cluster prod --data-dir ./copy-of-k3s --dry-run
  k3spki import --cluster prod --server https://10.0.0.10:6443 --token-file ./token`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			profile, cluster, err := a.Cluster(cmd.Context())
			if err != nil {
				return err
			}
			imported, err := a.readImport(cmd, profile, distribution, server)
			if err != nil {
				return err
			}
			results, err := cluster.Import(cmd.Context(), imported, dryRun)
			if err != nil {
				return err
			}
			for _, result := range results {
				verb := "already stored"
				if result.Written {
					verb = tense(dryRun, "stored", "would store")
				}
				summary, _ := result.Record.Describe()
				cmd.Printf("%s %s. %s\n", verb, cluster.Name(result.Record.Head().Kind), summary)
			}
			return nil
		},
	}
	addChoice(cmd, &distribution, "distribution", "the distribution, if its files do not show which it is", identity.Distributions())
	addServiceFlag(cmd.Flags(), &a.Service)
	server.add(cmd.Flags())
	addDryRun(cmd, &dryRun)
	return cmd
}
