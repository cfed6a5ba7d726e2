package identity

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// A company's export may hold several certificates for one CA: renewed, expired
// or cross-signed. This file finds every chain through them, and ranks the
// chains by their content alone, so that the order of the file never matters.

// issuerChain runs from an issuing certificate upwards. It is complete if it
// ends in a self-signed root.
type issuerChain []*x509.Certificate

func (c issuerChain) top() *x509.Certificate { return c[len(c)-1] }

func (c issuerChain) complete() bool { return pki.SelfIssued(c.top()) }

func (c issuerChain) expiry() time.Time {
	_, notAfter := pki.Window(c)
	return notAfter
}

func (c issuerChain) validAt(now time.Time) bool {
	notBefore, notAfter := pki.Window(c)
	return !now.Before(notBefore) && !now.After(notAfter)
}

func (c issuerChain) fingerprints() []string {
	var fingerprints []string
	for _, cert := range c {
		fingerprints = append(fingerprints, pki.Fingerprint(cert))
	}
	return fingerprints
}

// keyIDsMatch reports whether each certificate names the key identifier of the
// one above it. Go only prefers that, but other clients insist on it.
// See findPotentialParents in Go's crypto/x509/cert_pool.go.
func (c issuerChain) keyIDsMatch() bool {
	for i, parent := range c[1:] {
		if !bytes.Equal(c[i].AuthorityKeyId, parent.SubjectKeyId) {
			return false
		}
	}
	return true
}

// hasCA reports whether the chain holds cert, or another certificate for the same CA.
func (c issuerChain) hasCA(cert *x509.Certificate) bool {
	return slices.ContainsFunc(c, func(other *x509.Certificate) bool { return pki.SameCA(cert, other) })
}

func sameSubject(a, b *x509.Certificate) bool { return bytes.Equal(a.RawSubject, b.RawSubject) }

// compareChains sorts the better chain first. Of chains that are equally sound,
// that is the shorter one, and then the one that lasts longer.
func compareChains(a, b issuerChain) int {
	laterExpiryFirst := func(x, y *x509.Certificate) int { return y.NotAfter.Compare(x.NotAfter) }
	return cmp.Or(
		trueFirst(a.complete(), b.complete()),
		trueFirst(a.keyIDsMatch(), b.keyIDsMatch()),
		cmp.Compare(len(a), len(b)),
		b.expiry().Compare(a.expiry()),
		slices.CompareFunc(a, b, laterExpiryFirst),
		slices.Compare(a.fingerprints(), b.fingerprints()),
	)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// issuingCertificates returns the certificates of the lowest CA in file. It
// goes by names, so that it also finds a CA whose signature cannot be verified.
// key may be nil. It never chooses between CAs, because most plans run without
// it and must find the same one.
func issuingCertificates(file []*x509.Certificate, key crypto.PublicKey) ([]*x509.Certificate, error) {
	certs := withoutLeaves(file, key)
	var lowest []*x509.Certificate
	for _, cert := range certs {
		if !isAboveAnother(cert, certs) {
			lowest = append(lowest, cert)
		}
	}
	if len(subjectsOf(lowest)) > 1 {
		// The company's next root, cross-signed by this one, is no issuing CA.
		lowest = slices.DeleteFunc(lowest, func(cert *x509.Certificate) bool { return isReissuedRoot(cert, certs) })
	}
	switch len(subjectsOf(lowest)) {
	case 0:
		return nil, refuseAmbiguous(certs)
	case 1:
		return lowest, nil
	}
	return nil, refuseSeveralLowest(lowest, file, key)
}

// withoutLeaves drops the certificates that are no CA and signed no other, such
// as the server's certificate at the top of an exported chain. It keeps one that
// the user must have meant, so that the refusal can say what is wrong with it:
// that of key, or any in a file with no CA.
func withoutLeaves(certs []*x509.Certificate, key crypto.PublicKey) []*x509.Certificate {
	hasCA := slices.ContainsFunc(certs, func(cert *x509.Certificate) bool { return cert.IsCA })
	if !hasCA {
		return certs
	}
	meant := holdingKey(certs, key)
	return slices.DeleteFunc(slices.Clone(certs), func(cert *x509.Certificate) bool {
		isLeaf := !cert.IsCA && !isAboveAnother(cert, certs)
		return isLeaf && !slices.Contains(meant, cert)
	})
}

// refuseSeveralLowest says why certs has more than one CA with none below it.
// Either a missing certificate cuts one chain in two, or there is a second chain.
func refuseSeveralLowest(lowest, certs []*x509.Certificate, key crypto.PublicKey) error {
	meant := holdingKey(lowest, key)
	suspects := meant
	if len(meant) == 0 {
		suspects = lowest
	}
	for _, suspect := range suspects {
		best := findChains(withSubjectOf(suspect, suspects), certs)[0]
		if !best.complete() {
			return refuseIncomplete(best, certs)
		}
	}
	if len(subjectsOf(meant)) != 1 {
		return refuseAmbiguous(lowest)
	}
	others := slices.DeleteFunc(slices.Clone(lowest), func(cert *x509.Certificate) bool { return sameSubject(cert, meant[0]) })
	return refuseIssuer("certificate_pem does not hold exactly one chain. The key belongs to %q, but a plan without the key "+
		"could not tell which CA issues. Take out %q, and any other CA that is not above %[1]q.", meant[0].Subject, subjectsOf(others))
}

func refuseAmbiguous(candidates []*x509.Certificate) error {
	return refuseIssuer("certificate_pem does not hold exactly one chain: any of %q could be the issuing certificate. "+
		"Give the issuing certificate and every certificate above it up to the root, and no others.", subjectsOf(candidates))
}

// withSubjectOf returns those of certs that have cert's subject.
func withSubjectOf(cert *x509.Certificate, certs []*x509.Certificate) []*x509.Certificate {
	return slices.DeleteFunc(slices.Clone(certs), func(other *x509.Certificate) bool { return !sameSubject(cert, other) })
}

// isAboveAnother reports whether a certificate with another subject names cert as its issuer.
func isAboveAnother(cert *x509.Certificate, certs []*x509.Certificate) bool {
	return slices.ContainsFunc(certs, func(child *x509.Certificate) bool {
		return bytes.Equal(child.RawIssuer, cert.RawSubject) && !sameSubject(child, cert)
	})
}

// isReissuedRoot reports whether cert's CA is a root with more than one certificate in certs.
func isReissuedRoot(cert *x509.Certificate, certs []*x509.Certificate) bool {
	var copies []*x509.Certificate
	for _, other := range certs {
		if pki.SameCA(cert, other) {
			copies = append(copies, other)
		}
	}
	return len(copies) > 1 && slices.ContainsFunc(copies, pki.SelfIssued)
}

func subjectsOf(certs []*x509.Certificate) []string {
	var subjects []string
	for _, cert := range certs {
		subjects = append(subjects, cert.Subject.String())
	}
	return sortedSet(subjects)
}

// findChains returns every chain from one of issuing up through certs, best
// first. A chain that cannot reach a root is included as far as it goes.
func findChains(issuing, certs []*x509.Certificate) []issuerChain {
	parents := parentsOf{}
	for _, cert := range certs {
		for _, candidate := range certs {
			if pki.Issued(candidate, cert) {
				parents[cert] = append(parents[cert], candidate)
			}
		}
	}
	var chains []issuerChain
	for _, cert := range issuing {
		chains = append(chains, parents.extend(issuerChain{cert})...)
	}
	slices.SortFunc(chains, compareChains)
	return chains
}

// parentsOf maps a certificate to those that could stand above it in a chain.
type parentsOf map[*x509.Certificate][]*x509.Certificate

// extend returns every way to continue chain upwards.
func (p parentsOf) extend(chain issuerChain) []issuerChain {
	if chain.complete() {
		return []issuerChain{chain}
	}
	var longer []issuerChain
	for _, parent := range p[chain.top()] {
		// Two CAs that cross-sign each other would otherwise make a loop.
		if !chain.hasCA(parent) {
			longer = append(longer, p.extend(append(slices.Clone(chain), parent))...)
		}
	}
	if len(longer) == 0 {
		return []issuerChain{chain}
	}
	return longer
}

// refuseIncomplete says why chain stops short of a root. Either its top has a
// signature that Go cannot verify, or certs, the whole file, lacks the signer.
func refuseIncomplete(chain issuerChain, certs []*x509.Certificate) error {
	top := chain.top()
	// These have the name of top's issuer, but its signature does not verify with them.
	var namesakes []*x509.Certificate
	for _, cert := range certs {
		hasName := bytes.Equal(cert.RawSubject, top.RawIssuer)
		if hasName && cert != top && !pki.Issued(cert, top) {
			namesakes = append(namesakes, cert)
		}
	}
	// The signer's key comes first, since no reissuing of top would fix that.
	for _, cert := range namesakes {
		if err := pki.CheckKeyAlgorithm(cert); err != nil && couldHaveSigned(cert, top) {
			return refuseCertificate(cert, err.Error())
		}
	}
	if err := checkAlgorithms(top); err != nil {
		return err
	}
	cause := fmt.Sprintf("certificate_pem lacks %q, which signed %q.", top.Issuer, top.Subject)
	if len(namesakes) > 0 {
		cause += " It holds a certificate of that name, but one with another key."
	}
	return refuseIssuer("%s k3s needs the chain up to a self-signed root; add the missing certificates.", cause)
}

// couldHaveSigned reports whether the key identifiers allow that parent signed cert.
func couldHaveSigned(parent, cert *x509.Certificate) bool {
	return len(cert.AuthorityKeyId) == 0 || bytes.Equal(cert.AuthorityKeyId, parent.SubjectKeyId)
}
