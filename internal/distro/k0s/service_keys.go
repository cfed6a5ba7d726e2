package k0s

import (
	"crypto"
	"errors"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// The service-account files: the signing key, and the public keys that are trusted.
const (
	ServiceKey       = "sa.key"
	ServicePublicKey = "sa.pub"
)

func keyFiles(keys *identity.ServiceKeys) ([]distro.File, error) {
	signer, err := keys.Signer()
	if err != nil {
		return nil, err
	}
	private, err := pki.EncodeKey(signer)
	if err != nil {
		return nil, err
	}
	trusted, err := keys.Trusted()
	if err != nil {
		return nil, err
	}
	public, err := pki.EncodePublicKeys(trusted...)
	if err != nil {
		return nil, err
	}
	return []distro.File{
		{Path: ServiceKey, Content: private, Mode: KeyMode},
		{Path: ServicePublicKey, Content: pki.NewSecret(public), Mode: distro.PublicMode},
	}, nil
}

// JoinServiceKeys returns sa.key and sa.pub as the one file that the store keeps.
func JoinServiceKeys(key pki.Secret, public string) (pki.Secret, error) {
	signer, err := pki.ParseKey(key)
	if err != nil {
		return pki.Secret{}, err
	}
	trusted, err := pki.ParsePublicKeys(public)
	if err != nil {
		return pki.Secret{}, err
	}
	isSigner := func(other crypto.PublicKey) bool { return pki.SameKey(signer.Public(), other) }
	others := slices.DeleteFunc(slices.Clone(trusted), isSigner)
	if len(others) == len(trusted) {
		return pki.Secret{}, errors.New("sa.pub lacks the public half of sa.key, so this controller refuses its own tokens")
	}
	return identity.ServiceKeyFile(signer, others)
}
