package main

import (
	"encoding/json"
	"time"

	"github.com/spf13/cobra"

	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
)

func (a *app) statusCommand() *cobra.Command {
	var settings syncFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show what is stored, on disk and served, and what sync does next",
		Long: `Show which generation of the CAs, keys and tokens is in the store, in the
datastore, on disk and being served, when each certificate is renewed, and what
sync does next. It changes nothing, and needs no store and no earlier install.
To see which key signs, it has a server's API issue one short-lived token.

The last line is the node's state: "settled" is up to date, "waiting" and "working"
need only time, "next" ("act" in JSON) is a step that is due, and "attention"
needs you. A server is settled only if every other server and agent is up to date
too. Settings default to those of the node's last "sync --watch".

In place of a generation, the first table may have:

  -               it does not apply, or could not be read
  other           a value that is not in the store
  unchecked       the API server could not be asked which key signs
  2, other trust  generation 2 signs, but the trusted keys are not those on disk
  2 + retired     generation 2, with old trust that has not been dropped yet

Of a certificate, "earlier CA" says that a previous CA signed it, "renewed
elsewhere" that sync does not renew it, and "served" that a handshake showed it.

Exit status: 0 if the node is settled, 1 if it needs attention or a certificate has
expired, 3 if there is work that sync has yet to finish.`,
		Example: `  k3spki status
  k3spki status --json | jq -r '.certificates[] | [.renew_at, .path] | @tsv'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := settings.inherit(a.Target); err != nil {
				return err
			}
			options, err := settings.parse()
			if err != nil {
				return err
			}
			options.ReadOnly = true
			options.Advisory = true
			opened, err := a.Open(cmd.Context(), options)
			if err != nil {
				return err
			}
			observation, err := opened.Observe(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				encoder := json.NewEncoder(cmd.OutOrStdout())
				encoder.SetIndent("", "  ")
				err = encoder.Encode(observation.Report)
			} else {
				err = observation.Report.WriteTable(cmd.OutOrStdout(), time.Now())
			}
			if err != nil {
				return err
			}
			// An expiry is a failure even if sync has a step for it, as sync may not be running.
			if observation.Verdict == rollout.Act && observation.Report.HasExpiredLeaf(time.Now()) {
				return exitError(exitFailure)
			}
			return exitFor(observation.Verdict)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "write JSON")
	settings.addTo(cmd)
	return cmd
}

func exitFor(verdict rollout.Verdict) error {
	switch verdict {
	case rollout.Settled:
		return nil
	case rollout.Waiting, rollout.Working, rollout.Act:
		return exitError(exitUnfinished)
	case rollout.Attention:
	}
	return exitError(exitFailure)
}
