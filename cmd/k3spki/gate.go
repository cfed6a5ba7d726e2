package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/gate"
	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

const (
	settingsVariable = "K3SPKI_SETTINGS_FILE"
	dryRunVariable   = "K3SPKI_DRY_RUN"
	rootVariable     = "K3SPKI_ROOT"
)

// beforeStart is what install knows when a service's start waits for it.
type beforeStart struct {
	gate     gate.Gate
	settings gate.Variables
	// ignored has the variables with which install would succeed and install nothing.
	ignored gate.Variables
	// unread is why the settings could not be read. That alone keeps no service from starting.
	unread error
}

// readSettings adds the file of settings to the environment. Before a start the
// file wins, as the other variables are the service's. Elsewhere they win.
func (a *app) readSettings(cmd *cobra.Command) error {
	if cmd.Name() == "install" {
		if found, gated := gate.Find(cmd.Context(), a.getenv); gated {
			a.readSettingsBeforeStart(found)
			return nil
		}
	}
	path := a.getenv(settingsVariable)
	if path == "" {
		return nil
	}
	settings, err := gate.ReadSettings(path)
	maps.DeleteFunc(settings, func(name, _ string) bool { return a.getenv(name) != "" })
	a.setenv(settings)
	return err
}

func (a *app) readSettingsBeforeStart(found gate.Gate) {
	// Version 1 of the user data names no file, and has read the usual one itself.
	named := a.getenv(settingsVariable)
	settings, err := gate.ReadSettings(cmp.Or(named, gate.SettingsPath))
	ignored := gate.Variables{
		dryRunVariable: cmp.Or(settings[dryRunVariable], a.getenv(dryRunVariable)),
		rootVariable:   settings[rootVariable],
	}
	root := a.getenv(rootVariable)
	if root == settings[rootVariable] {
		root = ""
	}
	if named != "" {
		a.setenv(settings)
	} else if root != "" {
		settings, err = gate.ReadSettings(filepath.Join(root, gate.SettingsPath))
	}
	a.setenv(gate.Variables{dryRunVariable: "", rootVariable: root})
	a.beforeStart = &beforeStart{gate: found, settings: settings, ignored: ignored, unread: err}
}

// setenv changes the variables for this program's flags, and for the AWS SDK.
func (a *app) setenv(variables gate.Variables) {
	variables.Export()
	previous := a.getenv
	a.getenv = func(name string) string {
		if value, set := variables[name]; set {
			return value
		}
		return previous(name)
	}
}

// gated gives install the rules that hold before a start.
func (a *app) gated(install *cobra.Command) *cobra.Command {
	run := install.RunE
	install.RunE = func(cmd *cobra.Command, args []string) error {
		start := a.beforeStart
		if start == nil {
			return run(cmd, args)
		}
		if dryRun, _ := cmd.Flags().GetBool("dry-run"); dryRun {
			return node.Usagef("a service waits for this install, and after --dry-run it would start with keys of its own; take the flag out")
		}
		if start.unread != nil {
			a.Log.Warn("the file of settings is not used", "reason", start.unread)
		}
		if names := start.ignored.Names(); names != "" {
			a.Log.Warn("a service waits for this install, so these variables are ignored", "variables", names)
		}
		ctx, cancel := start.gate.Follow(cmd.Context())
		defer cancel()
		cmd.SetContext(ctx)
		unused := a.choosePrincipal(ctx)
		err := run(cmd, args)
		if errors.Is(context.Cause(ctx), gate.ErrStopped) {
			return gate.ErrStopped
		}
		if unused != "" && errors.Is(err, store.ErrDenied) {
			return fmt.Errorf("%w; the service's own variables (%s) cannot read the store either; put k3spki's in %s", err, unused, gate.SettingsPath)
		}
		return err
	}
	return install
}

// choosePrincipal has install read the store as sync does, and not with AWS variables
// that are the service's. Those are the last resort, for a node that has no others.
// It returns the names of those that it set aside.
func (a *app) choosePrincipal(ctx context.Context) (unused string) {
	var manager gate.Variables
	if a.root == "" {
		manager = gate.ManagerVariables(ctx)
	}
	service, own := gate.SplitPrincipal(a.getenv, manager, a.beforeStart.settings)
	if len(service) == 0 {
		return ""
	}
	a.setenv(own)
	if a.canReadStore(ctx) {
		return ""
	}
	a.setenv(service)
	if a.canReadStore(ctx) {
		a.Log.Warn("only the service's own AWS variables can read the store, and sync does not have them",
			"variables", service.Names(), "fix", "put k3spki's in "+gate.SettingsPath)
		return ""
	}
	a.setenv(own)
	return service.Names()
}

// probeTimeout is short, since a node that has joined may be waiting to start.
const probeTimeout = 5 * time.Second

func (a *app) canReadStore(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, cluster, err := a.Cluster(ctx)
	if err == nil {
		_, err = ledger.Read[*identity.Trust](ctx, cluster, identity.KindTrust)
	}
	return err == nil || errors.Is(err, store.ErrNotFound)
}
