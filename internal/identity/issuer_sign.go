package identity

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// A generation is always made as a draft first, in which a stand-in signs for the
// issuer. Every rule is checked on that, and a plan stops there. Only an apply
// goes on to have the issuer sign each draft CA, so no trial reaches the issuer.

const (
	// remoteAdditions is the room, in bytes, that a draft leaves in a certificate
	// for what a service adds, such as the addresses of its revocation lists.
	remoteAdditions = 1024
	// clockTolerance is how far an issuer's dates may be from those that were asked for.
	clockTolerance = 5 * time.Minute
)

// IsDraft reports whether record is a plan's, with a CA that its issuer has yet to
// sign. It does not verify, so it can be neither decoded nor stored.
func IsDraft(record Primary) bool {
	roots, isRoots := record.(*Roots)
	if !isRoots {
		return false
	}
	for _, a := range roots.authorities {
		if a.standIn != nil {
			return true
		}
	}
	return false
}

func (q CARequest) create(at Attempt) (Primary, error) {
	return q.draftAndSign(nil, at, func(q CARequest) (Primary, error) { return q.draftFirst(at) })
}

func (q CARequest) rotate(stored Primary, at Attempt) (Primary, error) {
	old, err := As[*Roots](stored)
	if err != nil {
		return nil, err
	}
	return q.draftAndSign(old, at, func(q CARequest) (Primary, error) { return q.draftNext(old, at) })
}

// draftAndSign makes the generation after old, which is nil for the first.
func (q CARequest) draftAndSign(old *Roots, at Attempt, makeDraft func(CARequest) (Primary, error)) (Primary, error) {
	ctx := cmp.Or(at.Context, context.Background())
	issuer, err := q.Issuer.withRemoteKey(ctx)
	if err != nil {
		return nil, err
	}
	q.Issuer = issuer
	draft, err := makeDraft(q)
	if err != nil || issuer == nil || at.Rehearsal {
		return draft, err
	}
	next, err := As[*Roots](draft)
	if err != nil {
		return nil, err
	}
	for _, purpose := range issuer.purposes {
		if err := issuer.signDraft(ctx, old, next, purpose, at.Now); err != nil {
			return nil, err
		}
	}
	return next, nil
}

// signerUnderIssuer drafts a signing CA under the company's issuing CA.
func (q CARequest) signerUnderIssuer(purpose Purpose, at Attempt) (authority, error) {
	key, keyPEM, err := at.newKey(q.Algorithm)
	if err != nil {
		return authority{}, err
	}
	standIn, err := pki.NewStandIn(q.Issuer.chain[0])
	if err != nil {
		return authority{}, err
	}
	name := q.Distribution.caName(purpose, "ca", q.Generation)
	draft, err := standIn.Draft(name, key, at.Now, min(q.Validity, q.Issuer.remaining(at.Now)), q.Issuer.additions())
	if err != nil {
		return authority{}, err
	}
	signer := authority{entries: []entry{{role: certSigner, cert: draft.Cert}}, key: keyPEM, standIn: standIn}
	for _, cert := range q.Issuer.chain {
		signer = signer.with(entry{role: certIssuer, cert: cert})
	}
	return signer, nil
}

// additions is the room that a draft leaves for what the issuer may add.
func (i *Issuer) additions() int {
	if i.remote {
		return remoteAdditions
	}
	return 0
}

// signDraft replaces the draft of purpose's CA in next by the issuer's certificate.
func (i *Issuer) signDraft(ctx context.Context, old, next *Roots, purpose Purpose, now time.Time) error {
	draft := next.authorities[purpose]
	draftCA, err := draft.signer()
	if err != nil {
		return err
	}
	order, err := pki.NewOrder(draft.companyChain(), draftCA, now)
	if err != nil {
		return err
	}
	cert, err := i.signer.SignCA(ctx, order)
	if err != nil {
		return Refuse("issuer", "The issuer did not sign",
			"Signing the %s CA with %s failed: %v. The store is unchanged, so apply again once that is fixed.", purpose, i.signer, err)
	}
	signed := draft.withSigner(cert)
	err = checkSigned(draft, signed, purpose, now)
	if err == nil && old != nil {
		err = checkStillReplaces(old, draft, signed, purpose, now)
	}
	if err != nil {
		return Refuse("issuer", "The issuer returned an unusable certificate",
			"The %s CA's certificate from %s %v. The store is unchanged, so apply again once that is fixed.", purpose, i.signer, err)
	}
	next.authorities[purpose] = signed
	if purpose == next.Distribution.firstPurpose() {
		next.Signers[len(next.Signers)-1] = signerID(cert)
	}
	return nil
}

// withSigner returns a draft with the issuer's certificate in place of the stand-in's.
func (a authority) withSigner(cert *x509.Certificate) authority {
	a.entries = slices.Clone(a.entries)
	a.entries[0].cert = cert
	a.standIn = nil
	return a
}

// checkSigned checks that the issuer's certificate does all that the draft did.
// The error reads as the end of a sentence about the certificate.
func checkSigned(draft, signed authority, purpose Purpose, now time.Time) error {
	cert := signed.signerCert()
	chain := signed.companyChain()
	if err := cmp.Or(checkAsOrdered(draft.signerCert(), cert, chain[0]), checkDates(draft.signerCert(), cert, now)); err != nil {
		return err
	}
	start := usableFrom(cert, now)
	if problem := certificateProblem(cert, 0, start); problem != "" {
		return errors.New(problem)
	}
	signer, err := signed.signer()
	if err != nil {
		return err
	}
	if err := chain.verifyTrialLeaf(signer, purpose, start); err != nil {
		return fmt.Errorf("cannot sign what the cluster needs (%w); have the issuer add no limit on names", err)
	}
	return nil
}

// checkAsOrdered compares cert with the draft, apart from the dates.
func checkAsOrdered(draft, cert, issuer *x509.Certificate) error {
	const passRequest = "have the issuer sign the request as it is"
	if err := pki.CheckSignatureAlgorithm(cert); err != nil {
		return err
	}
	limitsUsage := len(cert.ExtKeyUsage)+len(cert.UnknownExtKeyUsage) > 0
	switch {
	case !pki.SameKey(draft.PublicKey, cert.PublicKey):
		return errors.New("is for another key than the one in the request; " + passRequest)
	case cert.Subject.String() != draft.Subject.String():
		return fmt.Errorf("has the subject %.200q in place of %q; %s", cert.Subject, draft.Subject, passRequest)
	case !pki.Issued(issuer, cert):
		return fmt.Errorf("was signed by another CA (named %.200q) than the issuing certificate %q; "+
			"sign with that CA, or put the other's chain in certificate_pem and make new roots", cert.Issuer, issuer.Subject)
	case !bytes.Equal(cert.AuthorityKeyId, issuer.SubjectKeyId):
		return errors.New("does not name the issuing certificate's key identifier; put the certificate that the issuer itself uses in certificate_pem")
	case !cert.IsCA || cert.KeyUsage&x509.KeyUsageCertSign == 0:
		return errors.New("is not a CA that may sign certificates; have the issuer grant CA:TRUE and keyCertSign")
	case limitsUsage:
		return errors.New("has an extended key usage, which can make k3s refuse this rotation or a later one; have the issuer add none")
	case len(cert.Raw) > len(draft.Raw):
		return fmt.Errorf("takes %d bytes, and the record has room for %d; have the issuer add fewer addresses and extensions", len(cert.Raw), len(draft.Raw))
	}
	return nil
}

func checkDates(draft, cert *x509.Certificate, now time.Time) error {
	got := cert.NotAfter.UTC().Format(time.RFC3339)
	asked := draft.NotAfter.UTC().Format(time.RFC3339)
	switch {
	case cert.NotBefore.After(now.Add(clockTolerance)):
		return fmt.Errorf("is valid only from %s; check the clocks of this machine and the issuer", cert.NotBefore.UTC().Format(time.RFC3339))
	case cert.NotAfter.Before(draft.NotAfter.Add(-clockTolerance)):
		days := cert.NotAfter.Sub(now).Round(time.Hour) / (24 * time.Hour)
		return fmt.Errorf("is short-lived: it ends at %s, after %d days, and not at %s; "+
			"raise the issuer's limit (in Vault, the mount's max_lease_ttl), or lower validity", got, int(days), asked)
	case cert.NotAfter.After(draft.NotAfter.Add(clockTolerance)):
		return fmt.Errorf("ends at %s, later than the %s that was asked for; check the clocks of this machine and the issuer", got, asked)
	}
	return nil
}

// usableFrom is now, or cert's start if the issuer's clock is a little ahead.
func usableFrom(cert *x509.Certificate, now time.Time) time.Time {
	if cert.NotBefore.After(now) {
		return cert.NotBefore
	}
	return now
}

// checkStillReplaces repeats checkReplacement with the issuer's certificate. A
// draft that fails it was accepted as an outage.
func checkStillReplaces(old *Roots, draft, signed authority, purpose Purpose, now time.Time) error {
	before := old.authorities[purpose]
	plannedOutage := checkReplacement(before, draft, old.RetireBefore, now) != nil
	if plannedOutage {
		return nil
	}
	if err := checkReplacement(before, signed, old.RetireBefore, usableFrom(signed.signerCert(), now)); err != nil {
		return fmt.Errorf("would be refused by the running cluster (%w); have the issuer sign the request as it is", err)
	}
	return nil
}
