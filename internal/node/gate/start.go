package gate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
)

// Start is what install knows when a service's start waits for it.
type Start struct {
	gate     Gate
	env      *Environment
	settings Variables
	// ignored has the variables with which install would succeed and install nothing.
	ignored Variables
	// unread is why the settings could not be read. That alone keeps no service from starting.
	unread error
}

// Install is the work that a start waits for.
type Install struct {
	Log *slog.Logger
	// BelowRoot is set for a node under --root, which this machine's manager knows nothing of.
	BelowRoot bool
	// CanReadStore tries the store with the variables as they are now.
	CanReadStore func(context.Context) bool
	Run          func(context.Context) error
}

// Run runs install as k3spki's own principal, until the service is stopped.
func (s *Start) Run(ctx context.Context, install Install) error {
	if s.unread != nil {
		install.Log.Warn("the file of settings is not used", "reason", s.unread)
	}
	if names := s.ignored.Names(); names != "" {
		install.Log.Warn("a service waits for this install, so these variables are ignored", "variables", names)
	}
	ctx, cancel := s.gate.Follow(ctx)
	defer cancel()
	unused := s.choosePrincipal(ctx, install)
	err := install.Run(ctx)
	if errors.Is(context.Cause(ctx), ErrStopped) {
		return ErrStopped
	}
	if unused != "" && errors.Is(err, store.ErrDenied) {
		return fmt.Errorf("%w; the service's own variables (%s) cannot read the store either; put k3spki's in %s", err, unused, SettingsPath)
	}
	return err
}

// choosePrincipal has install read the store as sync does, and not with AWS variables
// that are the service's. Those are the last resort, for a node that has no others.
// If neither can read the store, it returns the names of the service's.
func (s *Start) choosePrincipal(ctx context.Context, install Install) (unused string) {
	var manager Variables
	if !install.BelowRoot {
		manager = ManagerVariables(ctx)
	}
	service, own := SplitPrincipal(s.env.Get, manager, s.settings)
	if len(service) == 0 {
		return ""
	}
	s.env.set(own)
	if install.CanReadStore(ctx) {
		return ""
	}
	s.env.set(service)
	if install.CanReadStore(ctx) {
		install.Log.Warn("only the service's own AWS variables can read the store, and sync does not have them",
			"variables", service.Names(), "fix", "put k3spki's in "+SettingsPath)
		return ""
	}
	s.env.set(own)
	return service.Names()
}
