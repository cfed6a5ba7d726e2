package identity

import (
	"crypto"
	"maps"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// This file has the trust that a retirement has dropped. A cluster may still run
// on it, but it may have leaked, so it is handed out only on request.

// WithRetired returns t with the retired roots back in its bundles.
func (t *Trust) WithRetired() *Trust {
	both := *t
	both.Bundles = maps.Clone(t.Bundles)
	for purpose, retired := range t.Retired {
		both.Bundles[purpose] += retired
	}
	return &both
}

// maxRetiredKeys bounds a record, and is more than a cluster is likely to fall behind.
const maxRetiredKeys = 8

// Retired returns the public keys that were retired last, the newest first.
func (k *ServiceKeys) Retired() []crypto.PublicKey {
	keys, _ := pki.ParsePublicKeys(k.retired) // there are none before a retirement
	return keys
}

// keepRetired notes, in a record that is still being made, the keys of old that it no longer trusts.
func (k *ServiceKeys) keepRetired(old *ServiceKeys) error {
	trusted, err := k.Trusted()
	if err != nil {
		return err
	}
	earlier, _ := old.Trusted() // there are none before generation 1
	retired := slices.DeleteFunc(append(earlier, old.Retired()...), func(key crypto.PublicKey) bool {
		return containsKey(trusted, key)
	})
	k.retired, err = pki.EncodePublicKeys(retired[:min(len(retired), maxRetiredKeys)]...)
	if err != nil {
		return err
	}
	// They only help a cluster that is behind, so they must never block a change.
	if k.retired != "" && !fits(k, headerSpare) {
		k.retired = ""
	}
	return nil
}
