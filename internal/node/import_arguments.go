package node

import (
	"context"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/served"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
)

// argumentLister is an opened node whose service can be given certificates and keys of the user's.
type argumentLister interface {
	ForeignArguments() ([]served.Finding, error)
}

// WarnOfForeignArguments names what the server is configured to use and import does not store.
func (t Target) WarnOfForeignArguments(ctx context.Context, profile state.Profile, distribution identity.Distribution) {
	findings, err := t.foreignArguments(ctx, profile, distribution)
	if err != nil {
		t.Log.Warn("whether the service uses keys or certificates beside these is unchecked", "reason", err)
	}
	for _, finding := range findings {
		t.Log.Warn("this is not imported", "reason", finding.Advice())
	}
}

func (t Target) foreignArguments(ctx context.Context, profile state.Profile, distribution identity.Distribution) ([]served.Finding, error) {
	found, err := t.detect(t.newFinder(), distribution, profile.DataDir)
	if err != nil {
		return nil, err
	}
	server := state.Profile{Role: identity.RoleServer, Distribution: found.Distribution, DataDir: found.DataDir}
	options := SyncOptions{withoutStore: true}
	options.Restarter.Name = t.Service
	opened, err := t.open(ctx, server, options)
	if lister, ok := opened.(argumentLister); ok {
		return lister.ForeignArguments()
	}
	return nil, err
}
