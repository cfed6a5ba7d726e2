// Package open turns a user's settings into a store, in the same way for the
// provider and for the node program.
package open

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/dir"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/secretsmanager"
)

// DefaultSpec names the store that is used when none is set.
const DefaultSpec = "secretsmanager"

// AssumeRole is an AWS role to take on.
type AssumeRole = secretsmanager.AssumeRole

// Config is what a user can say about a store. Every field may be empty, and a
// directory store looks only at the first two.
type Config struct {
	// Spec is "secretsmanager", the default, or "file:PATH".
	Spec string
	// Prefix comes before every name. The default is store.DefaultPrefix.
	Prefix     string
	Region     string
	Profile    string
	AssumeRole *AssumeRole
	Settings   store.Settings
	// Logger hears what is being retried.
	Logger *slog.Logger
}

// Store opens the store that c describes. It makes no network call and creates
// nothing.
func Store(ctx context.Context, c Config) (store.Store, error) {
	path, err := Directory(c.Spec)
	if err != nil {
		return nil, err
	}
	prefix := cmp.Or(c.Prefix, store.DefaultPrefix)
	var s store.Store
	if path != "" {
		s, err = dir.New(path, prefix)
	} else {
		s, err = secretsmanager.New(ctx, secretsmanager.Config{
			Prefix:     prefix,
			Region:     c.Region,
			Profile:    c.Profile,
			AssumeRole: c.AssumeRole,
			Settings:   c.Settings,
			Logger:     c.Logger,
		})
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Directory checks a spec and returns its path, or "" for Secrets Manager.
func Directory(spec string) (string, error) {
	if spec == "" || spec == DefaultSpec {
		return "", nil
	}
	path, ok := strings.CutPrefix(spec, "file:")
	if !ok || path == "" {
		return "", fmt.Errorf(`%q is not a store: use "secretsmanager", or "file:PATH" for a directory`, spec)
	}
	// Neither a shell nor Terraform expands a tilde after "file:", and keys in
	// a directory named "~" invite a disastrous cleanup.
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("store %q: %w", spec, err)
		}
		return filepath.Join(home, path[1:]), nil
	}
	return path, nil
}
