package identity

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// ImportCAs makes generation 1 from a running cluster's CA files, byte for
// byte. Check each pair with CheckCAPair first to name a file that is at fault.
func ImportCAs(cluster string, distribution Distribution, bundles map[Purpose]string, keys map[Purpose]pki.Secret, now time.Time) (*Roots, error) {
	if _, err := ParseDistribution(string(distribution)); err != nil {
		return nil, err
	}
	header := firstHeader(Target{Kind: KindRoots, Cluster: cluster}, StepImported, now)
	roots := emptyRoots(header, distribution)
	for _, purpose := range distribution.Purposes() {
		if err := CheckCAPair(bundles[purpose], keys[purpose]); err != nil {
			return nil, fmt.Errorf("the %s CA: %w", purpose, err)
		}
		imported, err := importAuthority(bundles[purpose], keys[purpose])
		if err != nil {
			return nil, fmt.Errorf("the %s CA: %w", purpose, err)
		}
		roots.authorities[purpose] = imported
	}
	if err := roots.recordHashAndSigner(now); err != nil {
		return nil, err
	}
	if !fits(roots, headerSpare) || !roots.leavesRoomAfterImport(now) {
		return nil, errors.New("the CA files together exceed the 64 KiB that a secret holds, or leave no room for a rotation; " +
			"take unused certificates out of them with `k3s certificate rotate-ca` first")
	}
	return roots, nil
}

// SpareCA makes the certificate and key of a CA that an imported cluster lacks,
// such as the etcd CA of k0s on kine. It is for distributions that take no chains.
func SpareCA(distribution Distribution, purpose Purpose, now time.Time) (string, pki.Secret, error) {
	spare, err := NewCARequest("", distribution).newAuthority(purpose, Attempt{Now: now})
	return spare.bundle(1), spare.key, err
}

// CheckCAPair checks that a CA's certificate file and key file can be stored
// byte for byte and belong together.
func CheckCAPair(bundle string, key pki.Secret) error {
	if err := checkText(bundle + key.Reveal()); err != nil {
		return err
	}
	if pki.HasPrivateKey(bundle) {
		return errors.New("the certificate file holds a private key, which every node could then read; take it out")
	}
	if err := verifyBundle(bundle); err != nil {
		return err
	}
	_, err := pki.ParseCA(bundle, key)
	return err
}

// checkText refuses what a JSON string cannot hold unchanged.
func checkText(text string) error {
	if !utf8.ValidString(text) {
		return errors.New("the file is not UTF-8 text, so it cannot be stored byte for byte")
	}
	return nil
}

// ImportServiceKeys makes generation 1 from a running cluster's service.key,
// byte for byte. An empty kubelet key is replaced with a new one.
func ImportServiceKeys(cluster string, serviceKey, servingKubeletKey, clientKubeletKey pki.Secret, now time.Time) (*ServiceKeys, error) {
	if err := checkText(serviceKey.Reveal()); err != nil {
		return nil, err
	}
	trusted, err := verifyServiceKey(serviceKey)
	if err != nil {
		return nil, err
	}
	keys := &ServiceKeys{
		Header:            firstHeader(Target{Kind: KindServiceKeys, Cluster: cluster}, StepImported, now),
		ServiceKey:        serviceKey,
		ServingKubeletKey: servingKubeletKey,
		ClientKubeletKey:  clientKubeletKey,
		RetireBefore:      1,
		generations:       slices.Repeat([]int{1}, len(trusted)),
	}
	if err := keys.generateKubeletKeys(); err != nil {
		return nil, err
	}
	if !fits(keys, headerSpare) || !keys.leavesRoomAfterImport() {
		return nil, errors.New("the keys together exceed the 64 KiB that a secret holds, or leave no room for a rotation; take unused ones out first")
	}
	return keys, keys.verify()
}

// ImportToken makes generation 1 from a running cluster's password. Where the
// cluster has no password of this kind, pass none: a new one is made, and is pending.
func ImportToken(kind Kind, cluster string, password pki.Secret, now time.Time) (*Token, error) {
	request := TokenRequest{Kind: kind, Cluster: cluster, Password: password}
	token, err := request.newToken(firstHeader(request.Target(), StepImported, now), nil)
	if err != nil {
		return nil, err
	}
	token.Pending = password.IsZero()
	return token, nil
}

// Reimport returns what the store should hold when found, just read from a
// server, is imported over stored. That is stored itself, unless it is a pending
// password that the server now has, which stops being pending. Reimport fails if
// the two are different identities. Rotations since the first import do not
// make them different.
func Reimport(stored, found Primary, now time.Time) (Primary, error) {
	if !sameIdentity(stored, found) {
		header := stored.Head()
		return nil, fmt.Errorf("the %s secret of cluster %q holds another identity than this server's, and is never overwritten; "+
			"import under another cluster name, or run `k3spki purge` if nothing uses the stored one", header.Kind, header.Cluster)
	}
	storedToken, isToken := stored.(*Token)
	if !isToken || !storedToken.Pending {
		return stored, nil
	}
	foundToken, err := As[*Token](found)
	if err != nil {
		return nil, err
	}
	if !storedToken.Current().Equal(foundToken.Current()) {
		return stored, nil
	}
	confirmed := *storedToken
	confirmed.Header = storedToken.nextSerial(storedToken.Change, now)
	confirmed.Pending = false
	return &confirmed, nil
}

func sameIdentity(stored, found Primary) bool {
	switch found := found.(type) {
	case *Roots:
		stored, ok := stored.(*Roots)
		return ok && sameCAs(stored, found)
	case *ServiceKeys:
		stored, ok := stored.(*ServiceKeys)
		return ok && sameServiceKeys(stored, found)
	case *Token:
		stored, ok := stored.(*Token)
		return ok && sameToken(stored, found)
	}
	return false
}

func sameCAs(stored, found *Roots) bool {
	if stored.Distribution != found.Distribution || !slices.Contains(stored.Signers, found.Signers[0]) {
		return false
	}
	// After a rotation, only the first CA's earlier signers are still on record.
	rotated := stored.Generation > 1
	if rotated || stored.Distribution.Shape().SharesOnlyFirstCA {
		return true
	}
	return maps.Equal(stored.Trust().Fingerprints(), found.Trust().Fingerprints())
}

func sameServiceKeys(stored, found *ServiceKeys) bool {
	signer, err := found.Signer()
	return err == nil && stored.GenerationOf(signer.Public()) != 0
}

func sameToken(stored, found *Token) bool {
	// A pending password was just generated, because the server has none to compare.
	return found.Pending || stored.GenerationOf(found.Current()) != 0
}
