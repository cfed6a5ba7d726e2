package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/status"
)

func (a *app) statusCommand() *cobra.Command {
	var settings syncSettings
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show what is stored, on disk and served, and what sync does next",
		Long: `Show this node's identity in the store, in the datastore, on disk and as served,
its certificates with their renewal times, and the next action. It changes nothing,
and needs no store and no earlier install.

Exit status: 0 if the node is settled, 1 if it needs attention or a certificate has
expired, 3 if there is work that sync has yet to finish.`,
		Example: `  k3spki status
  k3spki status --json | jq -r '.certificates[] | [.renew_at, .path] | @tsv'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			node, err := a.node(cmd, &settings, true, true)
			if err != nil {
				return err
			}
			outlook, err := node.Look(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				encoder := json.NewEncoder(cmd.OutOrStdout())
				encoder.SetIndent("", "  ")
				err = encoder.Encode(outlook.Report)
			} else {
				err = outlook.Report.WriteTable(cmd.OutOrStdout(), time.Now())
			}
			if err != nil {
				return err
			}
			// That sync has a step for it does not make an expiry routine: sync may not be running.
			expired := func(c status.Certificate) bool { return time.Now().After(c.NotAfter) }
			if outlook.Verdict == rollout.Act && slices.ContainsFunc(outlook.Report.Certificates, expired) {
				return exitError(exitFailure)
			}
			return exitFor(outlook.Verdict)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "write JSON")
	settings.addFlags(cmd)
	return cmd
}

// exitUnfinished is the exit code of a node that is neither settled nor in trouble.
const exitUnfinished = 3

// exitError ends the program with a code, when all has been said.
type exitError int

func (e exitError) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

func exitFor(verdict rollout.Verdict) error {
	switch verdict {
	case rollout.Settled:
		return nil
	case rollout.Attention:
		return exitError(exitFailure)
	default:
		return exitError(exitUnfinished)
	}
}
