package open

import (
	"context"
	"path/filepath"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/dir"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/secretsmanager"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/vault"
)

// DefaultSpec is the address of the store that is used when none is set.
const DefaultSpec = secretsmanager.Scheme

// A backend is one kind of store.
type backend struct {
	// scheme is the part of the address before the colon.
	scheme string
	// placeholder stands for the argument in messages, as in "file:PATH". It is
	// empty if the address is the scheme alone.
	placeholder string
	// purpose says in messages what the back end is for, if the scheme does not.
	purpose string
	// shared is set if one address is the same store on every machine.
	shared bool

	// expand, if set, checks or rewrites the argument whenever an address is parsed.
	expand func(argument string) (string, error)
	// absolute, if set, makes the argument independent of the working directory.
	absolute func(argument string) (string, error)
	// open returns the store. It must make no network call and create nothing.
	open func(ctx context.Context, argument string, c Config) (store.Store, error)
}

// backends lists every kind of store, in the order that messages name them. To
// add one, implement store.Store in a package beside this one and add a row.
var backends = []backend{
	{
		scheme: secretsmanager.Scheme,
		shared: true,
		open: func(ctx context.Context, _ string, c Config) (store.Store, error) {
			return secretsmanager.New(ctx, secretsmanager.Config{
				Prefix:          c.Prefix,
				Region:          c.Region,
				Profile:         c.Profile,
				AssumeRole:      c.AssumeRole,
				AllowedAccounts: c.AllowedAccounts,
				Settings:        c.Settings,
				Logger:          c.Logger,
			})
		},
	},
	{
		scheme:      dir.Scheme,
		placeholder: "PATH",
		purpose:     "a directory",
		expand:      dir.ExpandHome,
		absolute:    filepath.Abs,
		open: func(_ context.Context, path string, c Config) (store.Store, error) {
			return dir.New(path, c.Prefix)
		},
	},
	{
		scheme:      vault.Scheme,
		placeholder: "MOUNT",
		shared:      true,
		expand:      checkVault,
		absolute:    absoluteVault,
		open:        openVault,
	},
}
