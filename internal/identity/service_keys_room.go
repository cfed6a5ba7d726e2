package identity

import (
	"crypto"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// generationRoom is one entry of key_generations.
const generationRoom = len("99999,")

// roomForOldKeys returns the bytes that a record has for the public keys of
// earlier generations. It counts the current keys as the largest, so that the
// algorithm can change at any time.
func roomForOldKeys(h Header) int {
	const largest = pki.RSA4096
	signerAndNext := 2*(largest.KeySize()+generationRoom) + largest.PublicKeySize()
	kubeletKeys := 2 * pki.ECDSAP256.KeySize()
	return MaxSize - roomFor(h) - signerAndNext - kubeletKeys
}

// PlainRotations returns how many rotations fit with no retirement between them,
// if every key has q's algorithm.
func (q ServiceKeysRequest) PlainRotations() int {
	header := Header{Cluster: q.Cluster, Owner: q.Owner}
	return roomForOldKeys(header) / (q.Algorithm.PublicKeySize() + generationRoom)
}

// checkRoom refuses a rotation of old that would not fit.
func (q ServiceKeysRequest) checkRoom(old *ServiceKeys, at Attempt) error {
	room := roomForOldKeys(old.Header)
	if outline, ok := at.outline.(*ServiceKeys); ok {
		old = outline
	}
	lowest, err := old.lowestRetirement(room)
	if err != nil || lowest <= q.RetireBefore {
		return err
	}
	const title = "The service-key record would be too large"
	const cause = "Generation %d of cluster %q would exceed the 64 KiB that a secret holds. "
	if lowest > old.Generation {
		return Refuse("generation", title, cause+"The imported keys leave no room for new ones. Set incident, which replaces and retires them in one step.",
			q.Generation, q.Cluster)
	}
	return Refuse("retire_before", title, cause+"To go on, set retire_before = %d, or any higher number up to %d. Tokens that the retired keys signed are then refused.",
		q.Generation, q.Cluster, lowest, old.Generation)
}

// lowestRetirement returns the lowest retire_before with which the keys that
// the next rotation keeps take no more than room.
func (k *ServiceKeys) lowestRetirement(room int) (int, error) {
	trusted, err := k.Trusted()
	if err != nil {
		return 0, err
	}
	sizes := map[int]int{} // by generation
	for i, key := range trusted {
		size, err := oldKeySize(key)
		if err != nil {
			return 0, err
		}
		sizes[k.generations[i]] += size
	}
	for generation := k.Generation; generation >= k.RetireBefore; generation-- {
		room -= sizes[generation]
		if room < 0 {
			return generation + 1, nil
		}
	}
	return k.RetireBefore, nil
}

func oldKeySize(key crypto.PublicKey) (int, error) {
	block, err := pki.EncodePublicKeys(key)
	escapes := strings.Count(block, "\n")
	return len(block) + escapes + generationRoom, err
}

// leavesRoomAfterImport reports whether a rotation fits beside imported keys.
func (k *ServiceKeys) leavesRoomAfterImport() bool {
	lowest, err := k.lowestRetirement(roomForOldKeys(k.Header))
	return err == nil && lowest <= k.Generation
}
