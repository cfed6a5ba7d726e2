package identity

import (
	"crypto/x509"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// build completes next, a record that is still being made, with an authority
// for each purpose. They are made side by side, as RSA keys are slow to find.
func (q CARequest) build(next *Roots, at Attempt, makeOne func(Purpose) (authority, error)) (*Roots, error) {
	if err := q.Issuer.check(q.Distribution, at.Now); err != nil {
		return nil, err
	}
	purposes := q.Distribution.Purposes()
	made, errs := make([]authority, len(purposes)), make([]error, len(purposes))
	var group sync.WaitGroup
	for i, purpose := range purposes {
		group.Go(func() { made[i], errs[i] = makeOne(purpose) })
	}
	group.Wait()

	next.issuer, next.authorities = q.Issuer.mark(), map[Purpose]authority{}
	for i, purpose := range purposes {
		if errs[i] != nil {
			return nil, errs[i]
		}
		next.authorities[purpose] = made[i]
	}
	next.Change.Retires = q.RetireBefore > next.RetireBefore
	next.retire(q.RetireBefore)
	if err := next.seal(at.Now); err != nil {
		return nil, err
	}
	if !next.shrinkToFit(at) {
		return nil, next.tooLarge()
	}
	return next, nil
}

// seal records the hash and the signer of a new generation.
func (r *Roots) seal(now time.Time) error {
	first := r.authorities[r.Distribution.firstPurpose()]
	hash, err := pki.CAHash(first.bundle(r.RetireBefore), now)
	if err != nil {
		return err
	}
	r.Change.NewHash = r.CAHash != "" && r.CAHash != hash
	r.CAHash = hash
	r.Signers = append(slices.Clone(r.Signers), signerID(first.entries[0].cert))
	return nil
}

// retire keeps retired roots and cross-certificates for clusters that are
// behind. A retired signer is of no use to them, as they hold it already.
func (r *Roots) retire(before int) {
	r.RetireBefore = before
	r.dropEntries(func(e entry) bool { return e.role == roleSigner && e.retired(before) })
}

// newAuthority makes a CA that owes nothing to an earlier one.
func (q CARequest) newAuthority(purpose Purpose, now time.Time) (authority, error) {
	if q.Issuer.covers(purpose) {
		return q.underIssuer(purpose, now)
	}
	key, text, err := pki.NewKey(q.Algorithm)
	if err != nil {
		return authority{}, err
	}
	if !q.Distribution.TakesChains() {
		ca, err := pki.NewRoot(q.Distribution.caName(purpose, "ca", q.Generation), key, now, q.Validity)
		return authority{entries: []entry{{role: roleRoot, cert: ca.Cert}}, key: text}, err
	}
	root, err := pki.NewRoot(q.Distribution.caName(purpose, "root", q.Generation), key, now, q.RootValidity)
	if err != nil {
		return authority{}, err
	}
	return q.underRoot(purpose, root, text, now)
}

func (q CARequest) underRoot(purpose Purpose, root pki.CA, rootKey pki.Secret, now time.Time) (authority, error) {
	a, err := q.newSigner(purpose, root, now)
	a.entries, a.rootKey = append(a.entries, entry{role: roleRoot, cert: root.Cert}), rootKey
	return a, err
}

func (q CARequest) underIssuer(purpose Purpose, now time.Time) (authority, error) {
	q.Validity = min(q.Validity, q.Issuer.remaining(now))
	a, err := q.newSigner(purpose, q.Issuer.ca(), now)
	for _, cert := range q.Issuer.chain {
		a.entries = append(a.entries, entry{role: roleIssuer, cert: cert})
	}
	return a, err
}

func (q CARequest) newSigner(purpose Purpose, parent pki.CA, now time.Time) (authority, error) {
	key, text, err := pki.NewKey(q.Algorithm)
	if err != nil {
		return authority{}, err
	}
	signer, err := parent.NewIntermediate(q.Distribution.caName(purpose, "ca", q.Generation), key, now, q.Validity)
	return authority{entries: []entry{{role: roleSigner, cert: signer.Cert}}, key: text}, err
}

// rotateSigners is a plain rotation.
func (q CARequest) rotateSigners(old *Roots, at Attempt) (*Roots, error) {
	next, err := q.build(old.copyWith(old.rotated(Change{Step: StepRotated}, at.Now)), at, func(p Purpose) (authority, error) {
		return q.nextSigner(p, old, at.Now)
	})
	if err != nil || !q.Distribution.TakesChains() {
		return next, err
	}
	// Only new roots let anything be retired, so room must be left for them.
	escape := q
	escape.Generation++
	escape.RootGeneration, escape.Algorithm, escape.AllowOutage = escape.Generation, pki.ECDSAP256, true
	if _, err := escape.rotateRoots(next, at); err != nil {
		return nil, next.tooLarge()
	}
	return next, nil
}

func (q CARequest) nextSigner(purpose Purpose, stored *Roots, now time.Time) (authority, error) {
	old := stored.authorities[purpose]
	top, err := old.top()
	if err != nil {
		return authority{}, err
	}
	needsRoots := func(why string) error {
		return Refuse("root_generation", "This rotation needs new roots", "%s. Set root_generation = %d as well.", why, q.Generation)
	}
	var next authority
	switch {
	case !q.Distribution.TakesChains():
		renewed, err := top.Renew(now, q.Validity)
		return authority{entries: []entry{{role: roleRoot, cert: renewed.Cert}}, key: old.key}, err
	case q.Issuer.covers(purpose):
		next, err = q.underIssuer(purpose, now)
	case old.rootKey.IsZero():
		return authority{}, needsRoots(fmt.Sprintf("Cluster %q was imported, so the store holds no root key to sign new CAs with", q.Cluster))
	case !now.Before(top.Cert.NotAfter):
		return authority{}, needsRoots(fmt.Sprintf("The root of the %s CA expired on %s", purpose, top.Cert.NotAfter.Format(time.DateOnly)))
	default:
		next, err = q.underRoot(purpose, top, old.rootKey, now)
	}
	if err != nil {
		return authority{}, err
	}
	next = next.keeping(old, stored.Generation, now)
	if err := checkHandover(old, next, stored.RetireBefore, now); err != nil {
		return authority{}, needsRoots(fmt.Sprintf("k3s would refuse the new %s CA: %v", purpose, err))
	}
	return next, nil
}

// rotateRoots is a root rotation.
func (q CARequest) rotateRoots(old *Roots, at Attempt) (*Roots, error) {
	next := old.copyWith(old.rotated(Change{Step: StepNewRoots}, at.Now))
	next.RootGeneration = next.Generation
	var outage sync.Once
	return q.build(next, at, func(purpose Purpose) (authority, error) {
		fresh, err := q.newAuthority(purpose, at.Now)
		if err != nil {
			return authority{}, err
		}
		vouched, err := vouchFor(fresh, old, purpose, at.Now)
		switch {
		case err == nil:
			return vouched, nil
		case !q.AllowOutage:
			return authority{}, Refuse("allow_outage", "New roots would cause an outage",
				"The old %s CA cannot vouch for a new root: %v. Every server, agent and pod would have to restart, and every kubeconfig be replaced. Set allow_outage = true to accept that.", purpose, err)
		}
		outage.Do(func() { next.Change.Outage = true })
		if !q.Distribution.TakesChains() {
			return fresh, nil
		}
		return fresh.keeping(old.authorities[purpose], old.Generation, at.Now), nil
	})
}

// vouchFor joins fresh to the stored CA, with a cross-certificate unless both
// are under one company root.
func vouchFor(fresh authority, stored *Roots, purpose Purpose, now time.Time) (authority, error) {
	if !stored.Distribution.TakesChains() {
		return authority{}, fmt.Errorf("%s takes one certificate per CA, so old and new trust cannot overlap", stored.Distribution)
	}
	old := stored.authorities[purpose]
	if root := fresh.entries[len(fresh.entries)-1].cert; !pki.Contains(old.trusted(stored.RetireBefore), root) {
		top, err := old.top()
		if err != nil {
			return authority{}, err
		}
		cross, err := top.CrossSign(root, now)
		if err != nil {
			return authority{}, err
		}
		fresh.entries = append(slices.Clone(fresh.entries), entry{role: roleCross, until: stored.Generation, cert: cross})
	}
	next := fresh.keeping(old, stored.Generation, now)
	return next, checkHandover(old, next, stored.RetireBefore, now)
}

// checkHandover checks that k3s would take next in place of old, and that a
// client with the old bundle accepts next's leaves. The second does not follow
// from the first where a path length is limited.
func checkHandover(old, next authority, retireBefore int, now time.Time) error {
	if err := CheckCARotation(old.bundle(retireBefore), next.bundle(retireBefore), next.key, now); err != nil {
		return err
	}
	signer, err := next.signer()
	if err != nil {
		return err
	}
	leaf, err := signer.Issue(pki.Leaf{CommonName: "trial", Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, Validity: time.Hour}, signer.Key.Public(), now)
	if err != nil {
		return err
	}
	if _, err := pki.Verify(leaf, old.trusted(retireBefore), next.trusted(retireBefore), now); err != nil {
		return fmt.Errorf("a client with the old bundle would reject new certificates: %w", err)
	}
	return nil
}
