package steps

import (
	"crypto"
	"fmt"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// NextServiceKey returns the next step for the service keys alone. Its summary
// is empty if there is none.
func NextServiceKey(have pki.Secret, want *identity.ServiceKeys) (next pki.Secret, summary string, err error) {
	next, m, err := nextServiceKey(have, want)
	if err != nil || m == stay {
		return have, "", err
	}
	return next, m.describe("service keys"), nil
}

// nextServiceKey returns what service.key becomes next. A key signs only once
// every server verifies it, and leaves only in a later step than its last use.
func nextServiceKey(have pki.Secret, want *identity.ServiceKeys) (pki.Secret, move, error) {
	if have.Equal(want.ServiceKey) {
		return have, stay, nil
	}
	signer, err := pki.ParseKey(have)
	if err != nil {
		return pki.Secret{}, stay, fmt.Errorf("its file on this server: %w", err)
	}
	held, err := pki.ParsePublicKeys(have.Reveal())
	if err != nil {
		return pki.Secret{}, stay, fmt.Errorf("its file on this server: %w", err)
	}
	next, err := want.Signer()
	if err != nil {
		return pki.Secret{}, stay, err
	}
	wanted, err := want.Trusted()
	if err != nil {
		return pki.Secret{}, stay, err
	}
	// A key of no generation may be a retired one, if any has been retired.
	if g := want.GenerationOf(signer.Public()); g > want.Generation || g == 0 && want.RetireBefore == 1 {
		return pki.Secret{}, stay, fmt.Errorf("%w: the signing key is not of generation %d or an earlier one", ErrOtherCluster, want.Generation)
	}

	surplus := keysWithout(held, wanted...)
	m := switchSigner
	switch {
	case pki.SameKey(signer.Public(), next.Public()):
		// As with a bundle, nothing is added within a generation.
		if len(surplus) == 0 {
			return have, stay, nil
		}
		m, surplus, wanted = dropTrust, nil, keysWithout(wanted, keysWithout(wanted, held...)...)
	case len(keysWithout([]crypto.PublicKey{next.Public()}, held...)) > 0:
		m, next = addTrust, signer
	}
	file, err := identity.ServiceKeyFile(next, keysWithout(slices.Concat(wanted, surplus), next.Public()))
	if err == nil {
		err = identity.CheckServiceKeyRotation(have, file)
	}
	return file, m, err
}

func keysWithout(all []crypto.PublicKey, drop ...crypto.PublicKey) []crypto.PublicKey {
	return slices.DeleteFunc(slices.Clone(all), func(key crypto.PublicKey) bool {
		return slices.ContainsFunc(drop, func(other crypto.PublicKey) bool { return pki.SameKey(key, other) })
	})
}
