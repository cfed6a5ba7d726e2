package vault

import (
	"cmp"
	"strings"

	api "github.com/k3spki/terraform-provider-k3spki/internal/vault"
)

// Scheme starts the address of this store, as in vault:kv.
const Scheme = "vault"

// An Address is what follows the scheme: MOUNT, or MOUNT?NAME=VALUE&NAME=VALUE.
// It holds no secret.
type Address struct {
	Mount    string
	Settings api.Settings
}

// ParseAddress reads what follows the scheme and its colon.
func ParseAddress(argument string) (Address, error) {
	mount, query, _ := strings.Cut(argument, "?")
	// Vault lists its mounts with a slash at the end.
	mount = strings.TrimSuffix(mount, "/")
	if err := api.CheckMount(mount); err != nil {
		return Address{}, err
	}
	settings, err := api.ParseQuery(query)
	if err != nil {
		return Address{}, err
	}
	return Address{Mount: mount, Settings: settings}, nil
}

// Argument is the reverse of ParseAddress.
func (a Address) Argument() string {
	query := a.Settings.Query()
	if query == "" {
		return a.Mount
	}
	return a.Mount + "?" + query
}

// String returns the whole address, with its scheme.
func (a Address) String() string { return Scheme + ":" + a.Argument() }

// Over returns a with the settings that it lacks taken from recorded. It takes
// none if a names another store, which must not be sent recorded's credentials.
func (a Address) Over(recorded Address) Address {
	own := a.Settings
	earlier := recorded.Settings
	server := strings.TrimRight(own.Address, "/")
	sameServer := server == "" || server == strings.TrimRight(earlier.Address, "/")
	if a.Mount != recorded.Mount || !sameServer {
		return a
	}
	merged := earlier
	if own.HasLogin() {
		merged = own
	}
	merged.Address = earlier.Address
	merged.Namespace = cmp.Or(own.Namespace, earlier.Namespace)
	merged.CACert = cmp.Or(own.CACert, earlier.CACert)
	return Address{Mount: a.Mount, Settings: merged}
}

// WithoutLogin returns a with only the settings that lead to the server.
func (a Address) WithoutLogin() Address {
	a.Settings = api.Settings{Address: a.Settings.Address, Namespace: a.Settings.Namespace, CACert: a.Settings.CACert}
	return a
}
