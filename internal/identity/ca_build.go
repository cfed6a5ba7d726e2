package identity

import (
	"slices"
	"sync"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// authorityMaker makes the CA for one purpose. It is called concurrently.
type authorityMaker func(Purpose) (authority, error)

// build completes next, a record that is still being made, with an authority
// for each purpose. The caller has settled the issuer's chain, and checked it.
func (q CARequest) build(next *Roots, at Attempt, makeOne authorityMaker) (*Roots, error) {
	authorities, err := makeAuthorities(q.Distribution.Purposes(), makeOne)
	if err != nil {
		return nil, err
	}
	next.authorities = authorities
	next.issuer = q.Issuer.id()
	next.Change.Retires = q.RetireBefore > next.RetireBefore
	next.retire(q.RetireBefore)
	if err := next.recordHashAndSigner(at.Now); err != nil {
		return nil, err
	}
	if !next.shrinkToFit() {
		// The forecast, which the caller has checked, is there to prevent this.
		return nil, Refuse("generation", caTooLarge, "Generation %d of cluster %q would exceed the 64 KiB that a secret holds.", next.Generation, next.Cluster)
	}
	return next, nil
}

// makeAuthorities works concurrently, because RSA keys are slow to generate.
// If several purposes fail, the error is always that of the first.
func makeAuthorities(purposes []Purpose, makeOne authorityMaker) (map[Purpose]authority, error) {
	made := make([]authority, len(purposes))
	errs := make([]error, len(purposes))
	var group sync.WaitGroup
	for i, purpose := range purposes {
		group.Go(func() { made[i], errs[i] = makeOne(purpose) })
	}
	group.Wait()

	authorities := map[Purpose]authority{}
	for i, purpose := range purposes {
		if errs[i] != nil {
			return nil, errs[i]
		}
		authorities[purpose] = made[i]
	}
	return authorities, nil
}

// recordHashAndSigner fills in the fields that follow from a new generation's first CA.
func (r *Roots) recordHashAndSigner(now time.Time) error {
	first := r.authorities[r.Distribution.firstPurpose()]
	hash, err := first.hash(r.RetireBefore, now)
	if err != nil {
		return err
	}
	r.Change.NewHash = r.CAHash != "" && r.CAHash != hash
	r.CAHash = hash
	r.Signers = append(slices.Clone(r.Signers), signerID(first.signerCert()))
	return nil
}

// retire stops trusting the generations below before. Retired roots and
// cross-certificates stay in the record, so that a cluster that is behind can
// catch up. Retired signers are dropped, because such a cluster already has them.
func (r *Roots) retire(before int) {
	r.RetireBefore = before
	r.dropEntries(func(e entry) bool { return e.role == certSigner && e.retired(before) })
}

// newAuthority makes a CA that has no link to an earlier generation.
func (q CARequest) newAuthority(purpose Purpose, at Attempt) (authority, error) {
	if q.Issuer.signs(purpose) {
		return q.signerUnderIssuer(purpose, at)
	}
	key, keyPEM, err := at.newKey(q.Algorithm)
	if err != nil {
		return authority{}, err
	}
	if !q.Distribution.TakesChains() {
		ca, err := pki.NewRoot(q.Distribution.caName(purpose, "ca", q.Generation), key, at.Now, q.Validity)
		return selfSignedAuthority(ca.Cert, keyPEM), err
	}
	root, err := pki.NewRoot(q.Distribution.caName(purpose, "root", q.Generation), key, at.Now, q.RootValidity)
	if err != nil {
		return authority{}, err
	}
	return q.signerUnderRoot(purpose, root, keyPEM, at)
}

// signerUnderRoot makes a signing CA under one of the cluster's own roots.
func (q CARequest) signerUnderRoot(purpose Purpose, root pki.CA, rootKey pki.Secret, at Attempt) (authority, error) {
	signer, err := q.newSigner(purpose, root, at)
	if err != nil {
		return authority{}, err
	}
	signer.rootKey = rootKey
	return signer.with(entry{role: certRoot, cert: root.Cert}), nil
}

func (q CARequest) newSigner(purpose Purpose, parent pki.CA, at Attempt) (authority, error) {
	key, keyPEM, err := at.newKey(q.Algorithm)
	if err != nil {
		return authority{}, err
	}
	signer, err := parent.NewIntermediate(q.Distribution.caName(purpose, "ca", q.Generation), key, at.Now, q.Validity)
	if err != nil {
		return authority{}, err
	}
	return authority{entries: []entry{{role: certSigner, cert: signer.Cert}}, key: keyPEM}, nil
}
