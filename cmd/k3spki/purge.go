package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

type purge struct {
	days              int
	undo, yes, dryRun bool
}

func (a *app) purgeCommand() *cobra.Command {
	var options purge
	cmd := &cobra.Command{
		Use:   "purge",
		Short: "Schedule a cluster's secrets for deletion, or undo that",
		Long: `Schedule all of a cluster's secrets for deletion. They cannot be read from then
on, so no node can join, and their names stay taken until they are gone.
--undo restores them within the recovery window. Vault has no such window: it
keeps them hidden until you run the commands that purge prints. Replicas are
removed at once, because AWS does not delete a secret that has any.

"terraform destroy" deletes no secret. This command is the only one that does.`,
		Example: `  k3spki purge --cluster old
  k3spki purge --cluster old --yes --recovery-days 7
  k3spki purge --cluster old --undo`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.days < store.MinRecoveryDays || options.days > store.MaxRecoveryDays {
				return node.Usagef("--recovery-days is from %d to %d, not %d", store.MinRecoveryDays, store.MaxRecoveryDays, options.days)
			}
			if options.yes && !options.undo && a.Source.Cluster == "" {
				return node.Usagef("--yes deletes only a cluster that is named; give --cluster")
			}
			_, cluster, err := a.Cluster(cmd.Context())
			if err != nil {
				return err
			}
			return options.run(cmd, cluster)
		},
	}
	cmd.Flags().IntVar(&options.days, "recovery-days", store.MaxRecoveryDays, "for how many `days` --undo works")
	cmd.Flags().BoolVar(&options.undo, "undo", false, "restore the secrets")
	cmd.Flags().BoolVarP(&options.yes, "yes", "y", false, "do not ask for confirmation")
	addDryRun(cmd, &options.dryRun)
	return cmd
}

func (p purge) run(cmd *cobra.Command, cluster *ledger.Ledger) error {
	ctx := cmd.Context()
	names, err := cluster.Secrets(ctx)
	if err != nil {
		return err
	}
	location, err := cluster.Store.Location(ctx)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return fmt.Errorf("cluster %q has no secrets in %s; check its name, the store and the region", cluster.Cluster, location)
	}
	if !p.undo && !p.yes && !p.dryRun {
		if err := confirm(cmd, cluster.Cluster, location, names); err != nil {
			return err
		}
	}
	for _, name := range names {
		if err := p.apply(ctx, cluster, name); err != nil {
			return fmt.Errorf("%w; running this again finishes the rest", err)
		}
		if p.undo {
			cmd.Println(tense(p.dryRun, "restored", "would restore"), name)
		} else {
			cmd.Println(tense(p.dryRun, "scheduled for deletion:", "would schedule for deletion:"), name)
		}
	}
	if manual, ok := cluster.Store.(store.ManualRemoval); ok && !p.undo && !p.dryRun {
		cmd.Println("This store keeps them, and --undo works, until you run:")
		for _, name := range names {
			cmd.Println(" ", manual.RemovalCommand(name))
		}
	}
	return nil
}

func (p purge) apply(ctx context.Context, cluster *ledger.Ledger, name string) error {
	switch {
	case p.dryRun:
		return nil
	case p.undo:
		return cluster.Store.Restore(ctx, name)
	}
	return cluster.Store.Delete(ctx, name, p.days)
}

func confirm(cmd *cobra.Command, cluster, location string, names []string) error {
	warning := fmt.Sprintf("These secrets in %s will be deleted, and no node can join %q without them:\n  %s", location, cluster, strings.Join(names, "\n  "))
	if !typesName(cmd, cluster, warning) {
		return errors.New("not confirmed, so nothing was deleted; type the cluster's name, or pass --yes")
	}
	return nil
}
