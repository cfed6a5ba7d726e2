package open

import (
	"cmp"
	"context"
	"os"

	"github.com/k3spki/terraform-provider-k3spki/internal/store"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/vault"
	api "github.com/k3spki/terraform-provider-k3spki/internal/vault"
)

// VaultAddress is the address of a Vault store.
type VaultAddress = vault.Address

// VaultSettings say where a Vault is and how to log in.
type VaultSettings = api.Settings

// Vault returns the address in spec, if it is a valid one of a Vault store.
func Vault(spec string) (VaultAddress, bool) {
	addr, err := parse(spec)
	if err != nil || addr.backend.scheme != vault.Scheme {
		return VaultAddress{}, false
	}
	parsed, err := vault.ParseAddress(addr.argument)
	return parsed, err == nil
}

// Resolve returns the address for a node to use and to record, from the one that
// it is given now and the one that it has recorded. Either may be empty.
//
// A Vault store takes what its address leaves out from Vault's variables, and
// then from the record. So a later run needs neither the flag nor the variables.
func Resolve(given, recorded string) string {
	spec := cmp.Or(given, recorded)
	address, isVault := Vault(spec)
	if !isVault {
		return spec
	}
	settings, err := address.Settings.WithVariables(os.Getenv).Absolute()
	if err != nil || settings.Check() != nil {
		return spec // Opening the store names the variable that is at fault.
	}
	address.Settings = settings
	if earlier, wasVault := Vault(recorded); wasVault {
		address = address.Over(earlier)
	}
	return address.String()
}

// PreferOwnToken takes the login out of a resolved address if the caller has
// VAULT_TOKEN and gave no login. So an operator on a node can act with more
// rights than the node has.
func PreferOwnToken(resolved, given string) string {
	address, isVault := Vault(resolved)
	own, _ := Vault(given)
	if !isVault || own.Settings.HasLogin() || os.Getenv(api.TokenVariable) == "" {
		return resolved
	}
	return address.WithoutLogin().String()
}

func checkVault(argument string) (string, error) {
	_, err := vault.ParseAddress(argument)
	return argument, err
}

func absoluteVault(argument string) (string, error) {
	address, err := vault.ParseAddress(argument)
	if err != nil {
		return "", err
	}
	address.Settings, err = address.Settings.Absolute()
	return address.Argument(), err
}

func openVault(_ context.Context, argument string, c Config) (store.Store, error) {
	address, err := vault.ParseAddress(argument)
	if err != nil {
		return nil, err
	}
	return vault.New(vault.Config{Address: address, Prefix: c.Prefix, AWSProfile: c.Profile, Settings: c.Settings, Logger: c.Logger})
}
