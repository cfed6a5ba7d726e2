package identity

import (
	"crypto"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Publication is what an OIDC issuer serves to those who verify the cluster's
// tokens from outside. Servers follow the store and never look at it, so the
// store must not get ahead of it.
type Publication struct {
	KeyIDs []string
}

// nextPublicKey returns the key that will sign in the next generation, or nil.
func (k *ServiceKeys) nextPublicKey() crypto.PublicKey {
	trusted, _ := k.Trusted() // verify has checked that the file parses
	i := slices.Index(k.generations, k.Generation+1)
	if i < 0 {
		return nil
	}
	return trusted[i]
}

// Announces reports whether q gives record the next key that an import lacks, so
// that it can be published before it signs. record may be an outline.
func (q ServiceKeysRequest) Announces(record Primary) bool {
	keys, isKeys := record.(*ServiceKeys)
	return isKeys && q.Published != nil && keys.nextPublicKey() == nil
}

// AwaitsPublication reports whether a rotation of record would sign with a key
// that the issuer does not serve. record may be an outline.
func (q ServiceKeysRequest) AwaitsPublication(record Primary) bool {
	keys, isKeys := record.(*ServiceKeys)
	if !isKeys || q.Published == nil {
		return false
	}
	next := keys.nextPublicKey()
	if next == nil {
		return true
	}
	id, err := pki.KeyID(next)
	return err != nil || !slices.Contains(q.Published.KeyIDs, id)
}

// checkPublished refuses a rotation of old to a key that is not published.
func (q ServiceKeysRequest) checkPublished(old *ServiceKeys, at Attempt) error {
	if outline, ok := at.outline.(*ServiceKeys); ok {
		old = outline
	}
	if !q.AwaitsPublication(old) {
		return nil
	}
	return Refuse("generation", "The next signing key is not published yet",
		"Generation %d of cluster %q would sign with a key that is not in published_jwks_wo, so whatever relies on the issuer would refuse its tokens. "+
			"Apply with generation = %d first, which publishes the key, and then rotate.",
		q.Generation, q.Cluster, old.Generation)
}

// announce adds a next key to an imported record, which keeps all that it trusts.
func (q ServiceKeysRequest) announce(old *ServiceKeys, at Attempt) (Primary, error) {
	signer, err := old.Signer()
	if err != nil {
		return nil, err
	}
	imported, err := old.Trusted()
	if err != nil {
		return nil, err
	}
	successor, successorText, err := at.newKey(q.Algorithm)
	if err != nil {
		return nil, err
	}
	others := []crypto.PublicKey{successor.Public()}
	generations := []int{old.Generation, old.Generation + 1} // of signer and successor
	for i, key := range imported {
		if !pki.SameKey(key, signer.Public()) && !containsKey(others, key) {
			others = append(others, key)
			generations = append(generations, old.generations[i])
		}
	}

	next := *old
	next.Header = old.nextSerial(Change{Step: StepAnnounced}, at.Now)
	next.NextKey = successorText
	next.generations = generations
	next.ServiceKey, err = ServiceKeyFile(signer, others)
	if err != nil {
		return nil, err
	}
	return &next, nil
}
