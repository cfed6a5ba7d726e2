package identity

import (
	"crypto/x509"
	"fmt"
	"slices"
	"sync"
	"time"
)

// rotateSigners makes the next generation under the same roots.
func (q CARequest) rotateSigners(old *Roots, at Attempt) (*Roots, error) {
	q.Issuer = q.Issuer.withStoredChain(old.issuer)
	if err := q.checkStoredChain(at.Now); err != nil {
		return nil, err
	}
	if err := q.checkRoom(old, at); err != nil {
		return nil, err
	}
	header := old.nextGeneration(Change{Step: StepRotated}, at.Now)
	return q.build(old.copyWith(header), at, func(purpose Purpose) (authority, error) {
		return q.nextSigner(purpose, old, at)
	})
}

// checkStoredChain checks that the issuer can still sign with the stored chain.
// If only another chain of the user's file can, the way out is new roots.
func (q CARequest) checkStoredChain(now time.Time) error {
	refusal := q.Issuer.check(q.Distribution, now)
	if refusal == nil {
		return nil
	}
	if _, err := q.Issuer.withUsableChain(q.Distribution, now); err != nil {
		return refusal
	}
	return q.refuseSameRoots("%v certificate_pem holds another chain that can be used, but moving to it takes new roots", refusal)
}

// nextSigner makes one CA of a rotation that keeps the roots.
func (q CARequest) nextSigner(purpose Purpose, stored *Roots, at Attempt) (authority, error) {
	now := at.Now
	old := stored.authorities[purpose]
	root, err := old.highestCA()
	if err != nil {
		return authority{}, err
	}
	if !q.Distribution.TakesChains() {
		// Old and new cannot share a file, so the certificate is renewed on its key.
		renewed, err := root.Renew(now, q.Validity)
		return selfSignedAuthority(renewed.Cert, old.key), err
	}

	var next authority
	switch {
	case q.Issuer.signs(purpose):
		next, err = q.signerUnderIssuer(purpose, at)
	case old.rootKey.IsZero():
		err = q.refuseSameRoots("Cluster %q was imported, so the store holds no root key to sign new CAs with", q.Cluster)
	case !now.Before(root.Cert.NotAfter):
		err = q.refuseSameRoots("The root of the %s CA expired on %s", purpose, root.Cert.NotAfter.Format(time.DateOnly))
	default:
		next, err = q.signerUnderRoot(purpose, root, old.rootKey, at)
	}
	if err != nil {
		return authority{}, err
	}
	next = next.alsoTrusting(old, stored.Generation, now)
	if err := checkReplacement(old, next, stored.RetireBefore, now); err != nil {
		return authority{}, q.refuseSameRoots("k3s would refuse the new %s CA: %v", purpose, err)
	}
	return next, nil
}

func (q CARequest) refuseSameRoots(format string, args ...any) error {
	reason := fmt.Sprintf(format, args...)
	return Refuse("root_generation", "This rotation needs new roots", "%s. Set root_generation = %d as well.", reason, q.Generation)
}

// rotateRoots makes the next generation under new roots.
func (q CARequest) rotateRoots(old *Roots, at Attempt) (*Roots, error) {
	issuer, err := q.Issuer.withUsableChain(q.Distribution, at.Now)
	if err != nil {
		return nil, err
	}
	q.Issuer = issuer
	if err := q.checkRoom(old, at); err != nil {
		return nil, err
	}
	next := old.copyWith(old.nextGeneration(Change{Step: StepNewRoots}, at.Now))
	next.RootGeneration = next.Generation
	// The CAs are made concurrently, and any of them may cause the outage.
	markOutage := sync.OnceFunc(func() { next.Change.Outage = true })

	return q.build(next, at, func(purpose Purpose) (authority, error) {
		fresh, err := q.newAuthority(purpose, at)
		if err != nil {
			return authority{}, err
		}
		linked, err := linkToOldCA(fresh, old, purpose, at.Now)
		if err == nil {
			return linked, nil
		}
		if !q.AllowOutage {
			return authority{}, Refuse("allow_outage", "New roots would cause an outage",
				"The old %s CA cannot cross-sign a new root: %v. Every server, agent and pod would have to restart, "+
					"and every kubeconfig be replaced. Set allow_outage = true to accept that.", purpose, err)
		}
		markOutage()
		if !q.Distribution.TakesChains() {
			return fresh, nil
		}
		return fresh.succeeding(old.authorities[purpose], old.Generation, at.Now), nil
	})
}

// linkToOldCA makes fresh and the stored CA trust each other. That takes a
// cross-certificate, unless both are under one of the company's CAs.
func linkToOldCA(fresh authority, stored *Roots, purpose Purpose, now time.Time) (authority, error) {
	if !stored.Distribution.TakesChains() {
		return authority{}, fmt.Errorf("%s takes one certificate per CA, so old and new trust cannot overlap", stored.Distribution)
	}
	old := stored.authorities[purpose]
	if !fresh.companyChain().linksTo(old.trusted(stored.RetireBefore), now) {
		newRoot := fresh.entries[len(fresh.entries)-1].cert
		oldCA, err := old.highestCA()
		if err != nil {
			return authority{}, err
		}
		cross, err := oldCA.CrossSign(newRoot, now)
		if err != nil {
			return authority{}, err
		}
		fresh = fresh.with(entry{role: certCross, until: stored.Generation, cert: cross})
	}
	next := fresh.succeeding(old, stored.Generation, now)
	return next, checkReplacement(old, next, stored.RetireBefore, now)
}

// linksTo reports whether one of the chain's CAs is among trusted, and valid there.
func (c issuerChain) linksTo(trusted []*x509.Certificate, now time.Time) bool {
	return slices.ContainsFunc(trusted, func(cert *x509.Certificate) bool { return now.Before(cert.NotAfter) && c.hasCA(cert) })
}

// checkReplacement checks that k3s would accept next in place of old, and that a
// client with the old bundle accepts next's leaves. A limit on path length can
// pass the first check and fail the second.
func checkReplacement(old, next authority, retireBefore int, now time.Time) error {
	oldCerts := next.standIn.In(old.trusted(retireBefore))
	nextCerts := next.standIn.In(next.trusted(retireBefore))
	if err := checkNewChain(oldCerts, nextCerts, now); err != nil {
		return err
	}
	signer, err := next.signer()
	if err != nil {
		return err
	}
	return signer.CheckAcceptedBy(oldCerts, nextCerts, now)
}
