package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
)

// Secrets Manager's range of recovery windows.
const minRecoveryDays, maxRecoveryDays = 7, 30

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
--undo restores them within the recovery window.

"terraform destroy" deletes no secret. This command is the only one that does.`,
		Example: `  k3spki purge --cluster old
  k3spki purge --cluster old --yes --recovery-days 7
  k3spki purge --cluster old --undo`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.days < minRecoveryDays || options.days > maxRecoveryDays {
				return usagef("--recovery-days is from %d to %d, not %d", minRecoveryDays, maxRecoveryDays, options.days)
			}
			if options.yes && !options.undo && a.source.Cluster == "" {
				return usagef("--yes deletes only a cluster that is named; give --cluster")
			}
			_, l, err := a.open(cmd.Context())
			if err != nil {
				return err
			}
			return options.run(cmd, l)
		},
	}
	cmd.Flags().IntVar(&options.days, "recovery-days", maxRecoveryDays, "for how many `days` --undo works")
	cmd.Flags().BoolVar(&options.undo, "undo", false, "restore the secrets")
	cmd.Flags().BoolVarP(&options.yes, "yes", "y", false, "do not ask for confirmation")
	addDryRun(cmd, &options.dryRun)
	return cmd
}

func (p purge) run(cmd *cobra.Command, l *ledger.Ledger) error {
	ctx := cmd.Context()
	names, err := l.Secrets(ctx)
	if err != nil {
		return err
	}
	location, err := l.Store.Location(ctx)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return fmt.Errorf("cluster %q has no secrets in %s; check its name, the store and the region", l.Cluster, location)
	}
	act, verb := l.Store.Restore, tense(p.dryRun, "restored", "would restore")
	if !p.undo {
		act = func(ctx context.Context, name string) error { return l.Store.Delete(ctx, name, p.days) }
		verb = tense(p.dryRun, "scheduled for deletion:", "would schedule for deletion:")
		if !p.yes && !p.dryRun {
			if err := confirm(cmd, l.Cluster, location, names); err != nil {
				return err
			}
		}
	}
	for _, name := range names {
		if !p.dryRun {
			if err := act(ctx, name); err != nil {
				return fmt.Errorf("%w; running this again finishes the rest", err)
			}
		}
		cmd.Println(verb, name)
	}
	return nil
}

func confirm(cmd *cobra.Command, cluster, location string, names []string) error {
	if !typesName(cmd, cluster, fmt.Sprintf("These secrets in %s will be deleted, and no node can join %q without them:\n  %s", location, cluster, strings.Join(names, "\n  "))) {
		return errors.New("not confirmed, so nothing was deleted; type the cluster's name, or pass --yes")
	}
	return nil
}

// typesName prints a warning, and reports whether the answer is the cluster's name.
func typesName(cmd *cobra.Command, cluster, warning string) bool {
	cmd.PrintErrf("%s\nType the cluster's name to go on: ", warning)
	answer := make(chan string, 1)
	go func() {
		lines := bufio.NewScanner(cmd.InOrStdin())
		lines.Scan()
		answer <- strings.TrimSpace(lines.Text())
	}()
	select {
	case text := <-answer:
		return text == cluster
	case <-cmd.Context().Done():
		return false
	}
}
