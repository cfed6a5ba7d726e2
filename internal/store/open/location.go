package open

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/dir"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/secretsmanager"
)

// Location opens the store whose Location is the given one, with the credentials
// of c. It fails if those lead anywhere else, such as to another account.
func Location(ctx context.Context, location string, c Config) (store.Store, error) {
	scheme, rest, _ := strings.Cut(location, ":")
	parts := strings.Split(rest, ":")
	c.Settings = store.Settings{}
	c.AllowedAccounts = nil
	switch {
	case scheme == dir.Scheme:
		c.Spec = scheme + ":" + filepath.Dir(rest)
		c.Prefix = filepath.Base(rest)
	case len(parts) != 3:
		return nil, fmt.Errorf("%q is not the location of a store", location)
	case scheme == secretsmanager.Scheme: // ACCOUNT:REGION:PREFIX
		c.Spec = scheme
		c.Region = parts[1]
		c.Prefix = parts[2]
	default: // MOUNT:ID:PREFIX
		c.Spec = otherMount(c.Spec, scheme, parts[0])
		c.Prefix = parts[2]
	}
	opened, err := Store(ctx, c)
	if err != nil {
		return nil, err
	}
	found, err := opened.Location(ctx)
	if err != nil {
		return nil, err
	}
	if found != location {
		return nil, fmt.Errorf("the provider's credentials lead to %q instead", found)
	}
	return opened, nil
}

// otherMount returns the address of a mount, with the options of spec if that has
// the same scheme.
func otherMount(spec, scheme, mount string) string {
	address := scheme + ":" + mount
	if _, options, found := strings.Cut(spec, "?"); found && strings.HasPrefix(spec, scheme+":") {
		return address + "?" + options
	}
	return address
}
