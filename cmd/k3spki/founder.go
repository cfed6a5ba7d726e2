package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/founder"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
)

func (a *app) founderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "founder",
		Short: "Show or change which server founded the cluster",
		Long: `Servers that run "install --elect-founder --join URL" can all be launched alike.
One claims the right to create the embedded etcd, and "founder confirm", which must
run beside it, marks the cluster founded. The others wait for that mark and join.

A claim that is not confirmed expires, and another server takes over. A mark never
does: only "founder reset" lets the cluster be founded again. An identity that was
imported or rotated counts as marked.

Without a subcommand, this prints what the store says.`,
		Example: `  k3spki founder --cluster prod
  k3spki founder reset --cluster prod`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, cluster, err := a.Cluster(cmd.Context())
			if err != nil {
				return err
			}
			stored, err := founder.ReadExisting(cmd.Context(), cluster)
			if err != nil {
				return err
			}
			cmd.Printf("cluster %q %s\n", cluster.Cluster, stored.Record)
			if stored.State == founder.Claimed && cluster.Now().After(stored.ExpiresAt) {
				cmd.Println("that time has passed, so the next server to run install takes over")
			}
			return nil
		},
	}
	cmd.AddCommand(a.confirmCommand(), a.markCommand(), a.resetCommand())
	return cmd
}

func (a *app) confirmCommand() *cobra.Command {
	restarter := service.Restarter{Timeout: 2 * time.Minute}
	cmd := &cobra.Command{
		Use:   "confirm",
		Short: "Mark the cluster founded once this server answers, or stop the server",
		Long: `Start this after each install, beside the service; k3spki_node's user data does.
It ends at once on a server that holds no claim.

If the mark cannot be written within --founder-timeout, it takes the server's token
file away and restarts the service, which then cannot come up until install has
found out whether it is still the founder.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !a.Host.Exists(founder.ClaimPath) {
				cmd.Println("this server holds no claim")
				return nil
			}
			guard, err := a.FounderGuard(cmd.Context(), restarter)
			if err != nil {
				return err
			}
			if guard.Restarter.Check() != nil {
				a.Log.Warn("no service manager is known, so if the cluster is not marked founded in time, you must stop this server by hand; to have that done for you, give --restart-command or --service-manager")
			}
			record, err := guard.Run(cmd.Context())
			if record.State == founder.Founded {
				cmd.Printf("cluster %q %s\n", guard.Ledger.Cluster, record)
			}
			return err
		},
	}
	addRestartFlags(cmd.Flags(), &restarter)
	return cmd
}

func (a *app) markCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "mark",
		Short: "Record that the cluster exists, so that no server founds it",
		Long: `Run this before giving --elect-founder to a cluster that was founded by hand.
Without it, a new server learns that the cluster exists only if a server answers.`,
		Example: "  k3spki founder mark --cluster prod",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.changeFounder(cmd, dryRun, func(_ *ledger.Ledger, old founder.Record) (founder.Record, error) {
				return old.MarkByHand(founder.HostName(), time.Now())
			})
		},
	}
	addDryRun(cmd, &dryRun)
	return cmd
}

func (a *app) resetCommand() *cobra.Command {
	var dryRun, yes bool
	cmd := &cobra.Command{
		Use:   "reset",
		Short: "Let the next server found an empty cluster",
		Long: `Run this when every server and its data are gone for good, as after a destroy.
The next server founds an empty cluster with the same keys. An old server that came
back would be a second cluster, so terminate them all first. To get the data back,
restore an etcd snapshot instead; that needs no reset.`,
		Example: "  k3spki founder reset --cluster prod",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.changeFounder(cmd, dryRun, func(cluster *ledger.Ledger, old founder.Record) (founder.Record, error) {
				if old.State == founder.Open {
					return old, nil
				}
				warning := fmt.Sprintf("Cluster %q %s. After a reset, the next server founds an empty one.", cluster.Cluster, old)
				if !yes && !dryRun && !typesName(cmd, cluster.Cluster, warning) {
					return old, errors.New("not confirmed, so nothing was changed; type the cluster's name, or pass --yes")
				}
				return old.Reset(founder.HostName(), time.Now()), nil
			})
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask for confirmation")
	addDryRun(cmd, &dryRun)
	return cmd
}

func (a *app) changeFounder(cmd *cobra.Command, dryRun bool, change func(*ledger.Ledger, founder.Record) (founder.Record, error)) error {
	ctx := cmd.Context()
	_, cluster, err := a.Cluster(ctx)
	if err != nil {
		return err
	}
	next, err := founder.Change(ctx, cluster, dryRun, func(old founder.Record) (founder.Record, error) { return change(cluster, old) })
	if err != nil {
		return err
	}
	cmd.Printf("%scluster %q %s\n", tense(dryRun, "", "would record: "), cluster.Cluster, next)
	return nil
}
