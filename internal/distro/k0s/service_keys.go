package k0s

import (
	"crypto"
	"errors"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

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
	others := slices.DeleteFunc(slices.Clone(trusted), func(other crypto.PublicKey) bool { return pki.SameKey(signer.Public(), other) })
	if len(others) == len(trusted) {
		return pki.Secret{}, errors.New("sa.pub lacks the public half of sa.key, so this controller refuses its own tokens")
	}
	return identity.ServiceKeyFile(signer, others)
}
