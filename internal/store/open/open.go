// Package open turns a user's settings into a store, in the same way for the
// provider and for the node program.
//
// A user names a store by its address, which is SCHEME or SCHEME:ARGUMENT. The
// table in backends.go maps each scheme to its back end.
package open

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/secretsmanager"
)

// AssumeRole is an AWS role to assume.
type AssumeRole = secretsmanager.AssumeRole

// Config is what a user can say about a store. Every field may be empty, and a
// back end ignores those that it has no use for.
type Config struct {
	// Spec is the store's address, such as "file:/srv/pki". The default is DefaultSpec.
	Spec string
	// Prefix comes before every name. The default is store.DefaultPrefix.
	Prefix string

	// Region, Profile and AssumeRole say how to reach AWS.
	Region     string
	Profile    string
	AssumeRole *AssumeRole
	// AllowedAccounts, unless empty, has the only AWS accounts that may be used.
	AllowedAccounts []string

	// Settings are given to the secrets that the store creates or configures.
	Settings store.Settings
	// Logger gets a message for each retry.
	Logger *slog.Logger
}

// Store opens the store that c describes. It makes no network call and creates
// nothing.
func Store(ctx context.Context, c Config) (store.Store, error) {
	addr, err := parse(c.Spec)
	if err != nil {
		return nil, err
	}
	c.Prefix = cmp.Or(c.Prefix, store.DefaultPrefix)
	opened, err := addr.backend.open(ctx, addr.argument, c)
	if err != nil {
		return nil, err
	}
	return opened, nil
}
