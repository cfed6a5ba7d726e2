// Package vault keeps secrets in a KV version 2 mount of Vault or OpenBao, at
// MOUNT/PREFIX/NAME.
//
// Get needs read on MOUNT/data/…, and Put adds create and update. Probe and
// Describe need read on MOUNT/metadata/…, List needs list, and tags need patch.
// Delete and Restore add update on MOUNT/delete/… and MOUNT/undelete/….
package vault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	api "github.com/k3spki/terraform-provider-k3spki/internal/vault"
)

// Config says where the secrets are and how to reach them. What Address leaves
// out comes from Vault's variables.
type Config struct {
	Address Address
	Prefix  string
	// AWSProfile holds the credentials for an AWS login.
	AWSProfile string
	// Settings may have tags, which become custom_metadata, and nothing else.
	Settings store.Settings
	// Logger gets retries and warnings, and never a value. It may be nil.
	Logger *slog.Logger
	// Backoff is the longest wait before the first retry.
	Backoff time.Duration
}

// Store is a store.Store in Vault.
type Store struct {
	client *api.Client
	mount  string
	prefix string
	tags   map[string]string
	log    *slog.Logger

	// mu guards checked.
	mu      sync.Mutex
	checked checkedMount
	// warned has the versions whose coming deletion has been logged.
	warned sync.Map
}

var _ store.Store = (*Store)(nil)

// New checks c and reads Vault's variables. It makes no network call.
func New(c Config) (*Store, error) {
	if err := store.CheckName(c.Prefix); err != nil {
		return nil, fmt.Errorf("name prefix: %w", err)
	}
	if err := cmp.Or(api.CheckMount(c.Address.Mount), checkSettings(c.Settings)); err != nil {
		return nil, err
	}
	log := cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	client, err := api.New(api.Config{Settings: c.Address.Settings, AWSProfile: c.AWSProfile, Logger: log, Backoff: c.Backoff})
	if err != nil {
		return nil, err
	}
	return &Store{client: client, mount: c.Address.Mount, prefix: c.Prefix, tags: c.Settings.Tags, log: log}, nil
}

// Location implements store.Store. The mount's own id tells it from a mount of
// the same name in another Vault or namespace, at whatever address it is reached.
func (s *Store) Location(ctx context.Context) (string, error) {
	id, err := s.checkMount(ctx)
	if err != nil {
		return "", classify(err)
	}
	return fmt.Sprintf("%s:%s:%s:%s", Scheme, s.mount, id, s.prefix), nil
}

// A key is one secret, or a folder of them.
type key struct {
	mount string
	// path is the name with its prefix.
	path string
}

func (s *Store) key(name string) key { return key{mount: s.mount, path: s.prefix + "/" + name} }

// String is the name that `vault kv` takes.
func (k key) String() string { return k.mount + "/" + k.path }

// under returns the key's path in one part of the API, such as "data".
func (k key) under(part string) string { return k.mount + "/" + part + "/" + k.path }

// withKey calls do with a secret's key. It adds the activity and the key to any error.
func (s *Store) withKey(activity, name string, do func(key) error) error {
	if err := store.CheckName(name); err != nil {
		return fmt.Errorf("%s a secret: %w", activity, err)
	}
	k := s.key(name)
	if err := do(k); err != nil {
		return fmt.Errorf("%s secret %q: %w", activity, k, classify(err))
	}
	return nil
}

// classified is an error that also counts as one of package store's.
type classified struct{ cause, kind error }

func (c classified) Error() string   { return c.cause.Error() }
func (c classified) Unwrap() []error { return []error{c.cause, c.kind} }

func classify(err error) error {
	switch {
	case errors.Is(err, api.ErrDenied):
		return classified{cause: err, kind: store.ErrDenied}
	case errors.Is(err, api.ErrUnavailable):
		return classified{cause: err, kind: store.ErrUnavailable}
	}
	return err
}
