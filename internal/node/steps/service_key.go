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
	next, move, err := nextServiceKey(have, want)
	if err != nil || move == stay {
		return have, "", err
	}
	return next, move.describe("service keys"), nil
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
	generation := want.GenerationOf(signer.Public())
	// A key of no generation may be a retired one, if any has been retired.
	neverStored := generation == 0 && want.RetireBefore == 1
	if neverStored || generation > want.Generation {
		return pki.Secret{}, stay, fmt.Errorf("%w: the signing key is not of generation %d or an earlier one", ErrOtherCluster, want.Generation)
	}

	surplus := keysWithout(held, wanted...)
	nextSigns := pki.SameKey(signer.Public(), next.Public())
	nextTrusted := len(keysWithout(held, next.Public())) < len(held)
	switch {
	case nextSigns && len(surplus) == 0:
		return have, stay, nil
	case nextSigns:
		// As with a bundle, nothing is added within a generation.
		notHeld := keysWithout(wanted, held...)
		return serviceKeyStep(have, dropTrust, next, keysWithout(wanted, notHeld...))
	case nextTrusted:
		return serviceKeyStep(have, switchSigner, next, slices.Concat(wanted, surplus))
	}
	return serviceKeyStep(have, addTrust, signer, slices.Concat(wanted, surplus))
}

// serviceKeyStep returns the file that follows have, if rotate-ca would take it.
func serviceKeyStep(have pki.Secret, made move, signer crypto.Signer, trusted []crypto.PublicKey) (pki.Secret, move, error) {
	file, err := identity.ServiceKeyFile(signer, keysWithout(trusted, signer.Public()))
	if err != nil {
		return pki.Secret{}, stay, err
	}
	return file, made, identity.CheckServiceKeyRotation(have, file)
}

func keysWithout(all []crypto.PublicKey, drop ...crypto.PublicKey) []crypto.PublicKey {
	return slices.DeleteFunc(slices.Clone(all), func(key crypto.PublicKey) bool {
		return slices.ContainsFunc(drop, func(other crypto.PublicKey) bool { return pki.SameKey(key, other) })
	})
}
