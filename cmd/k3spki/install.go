package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/install"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/profile"
)

func (a *app) installCommand() *cobra.Command {
	var applyEtcdFlags, applyFounderFlags func(*profile.Profile) error
	var join string
	installer := install.Installer{Now: time.Now}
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
cluster already starts with what it has.`,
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
			p, l, err := a.open(cmd.Context())
			if err != nil {
				return err
			}
			if p.Role == identity.RoleServer && a.role == identity.RoleAgent {
				return fmt.Errorf("this node was installed as a server, and as an agent would keep the cluster's keys; use a fresh machine, or delete what `k3spki check-image` names and %s", a.host.Path(profile.Path))
			}
			if p.Role = cmp.Or(a.role, p.Role); p.Role == "" {
				return usagef("the node's role is not known; give --role, one of %v", identity.Roles())
			}
			if err := applyEtcdFlags(&p); err != nil {
				return err
			}
			if cmd.Flags().Changed("join") {
				if p.Join = ""; join != "" {
					if p.Join, err = supervisor.ParseURL(join); err != nil {
						return usagef("--join: %w", err)
					}
				}
			}
			if err := applyFounderFlags(&p); err != nil {
				return err
			}
			installer.Host, installer.Ledger, installer.Profile, installer.Log = a.host, l, p, a.log
			result, err := installer.Run(cmd.Context())
			if err != nil {
				return err
			}
			printFiles(cmd, a.host, result.Written, installer.DryRun)
			if len(result.Written) == 0 {
				cmd.Println("nothing to change")
			}
			return nil
		},
	}
	addChoice(cmd, &a.role, "role", "what this node is", identity.Roles())
	cmd.Flags().StringVar(&join, "join", "", "join the servers at this `URL`, with the CA and passwords that they have now")
	cmd.Flags().IntVar(&installer.TokenGeneration, "token-generation", 0, "configure the server token of generation `N`, to restore an old snapshot")
	cmd.Flags().BoolVar(&installer.NewLineage, "new-lineage", false, "accept secrets that were made anew, as by import after a loss")
	applyEtcdFlags = addEtcdFlags(cmd)
	applyFounderFlags = addFounderFlags(cmd, &installer)
	addTimeout(cmd, &installer.Timeout)
	addDryRun(cmd, &installer.DryRun)
	return cmd
}
