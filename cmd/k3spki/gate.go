package main

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/drivers"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/gate"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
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

// startsDespite reports whether a service that waits for this install may start
// although a flag or a variable is wrong. None of them is used then, but --root.
func (a *app) startsDespite(ctx context.Context, cmd *cobra.Command, mistake error) bool {
	if cmd.Name() != "install" {
		return false
	}
	if _, gated := gate.Find(ctx, a.env.Get); !gated {
		return false
	}
	recorded := node.Target{
		Host:    host.New(cmp.Or(a.root, a.env.Get(gate.RootVariable))),
		Drivers: drivers.All(),
		Log:     slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)),
		Role:    a.Role,
	}
	return recorded.StartIfJoined(ctx, mistake)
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
