package identity

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// ImportCAs makes generation 1 from a running cluster's CA files, byte for
// byte. Check each pair with CheckCAPair first to name a file that is at fault.
func ImportCAs(cluster string, distribution Distribution, bundles map[Purpose]string, keys map[Purpose]pki.Secret, now time.Time) (*Roots, error) {
	if _, err := ParseDistribution(string(distribution)); err != nil {
		return nil, err
	}
	roots := &Roots{
		Header:      firstHeader(Target{Kind: KindRoots, Cluster: cluster}, StepImported, now),
		Lineup:      Lineup{Distribution: distribution, RootGeneration: 1, RetireBefore: 1},
		authorities: map[Purpose]authority{},
	}
	for _, purpose := range distribution.Purposes() {
		err := CheckCAPair(bundles[purpose], keys[purpose])
		if err == nil {
			roots.authorities[purpose], err = importAuthority(bundles[purpose], keys[purpose])
		}
		if err != nil {
			return nil, fmt.Errorf("the %s CA: %w", purpose, err)
		}
	}
	if err := roots.seal(now); err != nil {
		return nil, err
	}
	if !fits(roots, Attempt{Now: now}) {
		return nil, errors.New("the CA files together pass the 64 KiB that a secret holds; take unused certificates out of them with `k3s certificate rotate-ca` first")
	}
	return roots, nil
}

// SpareCA makes the two files of a CA that a cluster to be imported does
// without, such as k0s's etcd CA on kine. The distribution must take no chains.
func SpareCA(distribution Distribution, purpose Purpose, now time.Time) (string, pki.Secret, error) {
	spare, err := NewCARequest("", distribution).newAuthority(purpose, now)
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

// ImportServiceKeys makes generation 1 from a running cluster's service.key,
// byte for byte. A kubelet key that is empty is made anew.
func ImportServiceKeys(cluster string, serviceKey, servingKubeletKey, clientKubeletKey pki.Secret, now time.Time) (*ServiceKeys, error) {
	if err := checkText(serviceKey.Reveal()); err != nil {
		return nil, err
	}
	trusted, err := verifyServiceKey(serviceKey)
	if err != nil {
		return nil, err
	}
	keys := &ServiceKeys{
		Header:     firstHeader(Target{Kind: KindServiceKeys, Cluster: cluster}, StepImported, now),
		ServiceKey: serviceKey, ServingKubeletKey: servingKubeletKey, ClientKubeletKey: clientKubeletKey,
		RetireBefore: 1, generations: slices.Repeat([]int{1}, len(trusted)),
	}
	if err := fillKeys(map[*pki.Secret]pki.Algorithm{&keys.ServingKubeletKey: pki.ECDSAP256, &keys.ClientKubeletKey: pki.ECDSAP256}); err != nil {
		return nil, err
	}
	if !fits(keys, Attempt{Now: now}) {
		return nil, errors.New("the keys together pass the 64 KiB that a secret holds; take unused ones out first")
	}
	return keys, keys.verify()
}

// ImportToken makes generation 1 from a running cluster's password. Where the
// cluster has no password of this kind, pass none: a new one is made, and is pending.
func ImportToken(kind Kind, cluster string, password pki.Secret, now time.Time) (*Token, error) {
	request := TokenRequest{Kind: kind, Cluster: cluster, Password: password}
	token, err := request.extend(firstHeader(request.Target(), StepImported, now), &Token{})
	if err != nil {
		return nil, err
	}
	token.Pending = password.IsZero()
	return token, nil
}

// Reimport returns what the store should hold when found, fresh from a server,
// is imported over stored: stored itself, or stored with its pending mark
// cleared if the server has learnt that password. It fails if they are not the
// same identity. A server that has since followed rotations still counts as the same.
func Reimport(stored, found Primary, now time.Time) (Primary, error) {
	same := false
	switch found := found.(type) {
	case *Roots:
		old, ok := stored.(*Roots)
		same = ok && old.Distribution == found.Distribution && slices.Contains(old.Signers, found.Signers[0]) &&
			(old.Generation > 1 || old.Distribution.Shape().SharesOnlyFirstCA || maps.Equal(old.Trust().Fingerprints(), found.Trust().Fingerprints()))
	case *ServiceKeys:
		old, ok := stored.(*ServiceKeys)
		signer, err := found.Signer()
		same = ok && err == nil && old.GenerationOf(signer.Public()) != 0
	case *Token:
		old, ok := stored.(*Token)
		if ok && old.Pending && old.Current().Equal(found.Current()) {
			next := *old
			next.Header, next.Pending = old.amended(old.Change, now), false
			return &next, nil
		}
		same = ok && (found.Pending || old.GenerationOf(found.Current()) != 0)
	}
	if header := stored.Head(); !same {
		return nil, fmt.Errorf("the %s secret of cluster %q holds another identity than this server's, and is never overwritten; import under another cluster name, or run `k3spki purge` if nothing uses the stored one",
			header.Kind, header.Cluster)
	}
	return stored, nil
}
