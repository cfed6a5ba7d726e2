package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/gate"
)

// readSettings adds the file of settings to the variables that flags are read from.
func (a *app) readSettings(cmd *cobra.Command) error {
	if cmd.Name() != "install" {
		return a.env.AddSettings()
	}
	found, gated := gate.Find(cmd.Context(), a.env.Get)
	if !gated {
		return a.env.AddSettings()
	}
	a.start = a.env.AddSettingsBeforeStart(found)
	return nil
}

// gated gives install the rules that hold before a start.
func (a *app) gated(install *cobra.Command) *cobra.Command {
	run := install.RunE
	install.RunE = func(cmd *cobra.Command, args []string) error {
		if a.start == nil {
			return run(cmd, args)
		}
		if dryRun, _ := cmd.Flags().GetBool("dry-run"); dryRun {
			return node.Usagef("a service waits for this install, and after --dry-run it would start with keys of its own; take the flag out")
		}
		return a.start.Run(cmd.Context(), gate.Install{
			Log:          a.Log,
			BelowRoot:    a.root != "",
			CanReadStore: a.CanReadStore,
			Run: func(ctx context.Context) error {
				cmd.SetContext(ctx)
				return run(cmd, args)
			},
		})
	}
	return install
}
