package steps

import (
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// PlaceCAs returns the generation that all of the set's CAs have reached, or 0 if
// that is not known, and whether the set trusts a certificate that the store does not.
func (s Set) PlaceCAs(trust *identity.Trust) (generation int, hasSurplus bool) {
	allCurrent := true
	for i, purpose := range trust.Distribution.Purposes() {
		held, err := pki.ParseCertificates(s.Bundles[purpose])
		if err != nil {
			return 0, true
		}
		if i == 0 {
			generation = trust.GenerationOf(held[0])
		}
		wanted, _ := trust.Certificates(purpose)
		allCurrent = allCurrent && held[0].Equal(wanted[0])
		hasSurplus = hasSurplus || len(without(held, wanted)) > 0
	}
	// The store numbers the first CA alone, and another may take a step more than that.
	if generation == trust.Generation && !allCurrent {
		return 0, hasSurplus
	}
	return generation, hasSurplus
}

// PlaceServiceKey is [Set.PlaceCAs] for a file of service keys.
func PlaceServiceKey(file pki.Secret, stored *identity.ServiceKeys) (generation int, hasSurplus bool) {
	signer, err := pki.ParseKey(file)
	if err != nil {
		return 0, true
	}
	held, _ := pki.ParsePublicKeys(file.Reveal()) // it has the signer at least
	wanted, _ := stored.Trusted()                 // verified when it was read
	return stored.GenerationOf(signer.Public()), len(keysWithout(held, wanted...)) > 0
}
