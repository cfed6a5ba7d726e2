package pki

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"slices"
	"time"
)

// Fingerprint is the lower-case hex SHA-256 of cert's DER.
func Fingerprint(cert *x509.Certificate) string { return hexDigest(cert.Raw) }

func hexDigest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// IsRoot reports whether k3s treats cert as a root. k3s compares the key
// identifiers and never checks the signature.
// See hashCA in k3s-io/k3s, pkg/clientaccess/token.go.
func IsRoot(cert *x509.Certificate) bool {
	return len(cert.AuthorityKeyId) == 0 || bytes.Equal(cert.AuthorityKeyId, cert.SubjectKeyId)
}

// SelfIssued reports whether cert names itself as its issuer, both by subject
// and by key identifier.
func SelfIssued(cert *x509.Certificate) bool {
	return bytes.Equal(cert.RawIssuer, cert.RawSubject) && IsRoot(cert)
}

// Issued reports whether cert names parent as its issuer and has its
// signature. It does not check that parent was allowed to sign.
func Issued(parent, cert *x509.Certificate) bool {
	if !bytes.Equal(cert.RawIssuer, parent.RawSubject) {
		return false
	}
	return parent.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}

// Pool returns a pool of certs.
func Pool(certs ...*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range certs {
		pool.AddCert(cert)
	}
	return pool
}

// Contains reports whether cert is among certs.
func Contains(certs []*x509.Certificate, cert *x509.Certificate) bool {
	return slices.ContainsFunc(certs, cert.Equal)
}

// Verify builds a chain from cert to a root in trusted, as k3s does. The
// intermediates are the rest of trusted, and those of offered that have an
// authority key identifier. The chain must allow server authentication.
// See validateCA in k3s-io/k3s, pkg/server/handlers/cert.go.
func Verify(cert *x509.Certificate, trusted, offered []*x509.Certificate, now time.Time) ([]*x509.Certificate, error) {
	options := x509.VerifyOptions{Roots: Pool(), Intermediates: Pool(), CurrentTime: now}
	for _, candidate := range trusted {
		if IsRoot(candidate) {
			options.Roots.AddCert(candidate)
		} else {
			options.Intermediates.AddCert(candidate)
		}
	}
	for _, candidate := range offered {
		if len(candidate.AuthorityKeyId) > 0 {
			options.Intermediates.AddCert(candidate)
		}
	}
	chains, err := cert.Verify(options)
	if err != nil {
		return nil, err
	}
	return chains[0], nil
}

// CheckAcceptedBy signs a server's certificate, and checks that a client which trusts trusted
// accepts it when it comes with offered. It finds what [Verify] of the CA alone
// cannot, such as a limit on the path length.
func (ca CA) CheckAcceptedBy(trusted, offered []*x509.Certificate, now time.Time) error {
	trial := Leaf{CommonName: "trial", Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, Validity: time.Hour}
	leaf, err := ca.Issue(trial, ca.Key.Public(), now)
	if err != nil {
		return err
	}
	if _, err := Verify(leaf, trusted, offered, now); err != nil {
		return fmt.Errorf("a client with the old bundle would reject new certificates: %w", err)
	}
	return nil
}

// Chain returns the first certificate of bundle and its issuers, as far up as
// bundle has them. It ignores validity dates.
func Chain(bundle []*x509.Certificate) []*x509.Certificate {
	top := bundle[0]
	chain := []*x509.Certificate{top}
	for !SelfIssued(top) {
		top = findIssuer(top, bundle, chain)
		if top == nil {
			break
		}
		chain = append(chain, top)
	}
	return chain
}

// findIssuer returns the first root in bundle that issued cert. Failing that it
// returns the first other issuer, or nil. It skips the certificates in used.
func findIssuer(cert *x509.Certificate, bundle, used []*x509.Certificate) *x509.Certificate {
	var first *x509.Certificate
	for _, candidate := range bundle {
		if Contains(used, candidate) || !Issued(candidate, cert) {
			continue
		}
		if SelfIssued(candidate) {
			return candidate
		}
		if first == nil {
			first = candidate
		}
	}
	return first
}

// Window returns the period in which all of certs are valid.
func Window(certs []*x509.Certificate) (notBefore, notAfter time.Time) {
	for i, cert := range certs {
		if cert.NotBefore.After(notBefore) {
			notBefore = cert.NotBefore
		}
		if i == 0 || cert.NotAfter.Before(notAfter) {
			notAfter = cert.NotAfter
		}
	}
	return notBefore, notAfter
}

// CAHash is the hash that a K10 token holds for a server CA file. It is the
// fingerprint of the root that the first certificate chains to. If the file has
// only one certificate, or the first does not verify at now, it is the hash of
// the file's exact bytes. See hashCA in k3s-io/k3s, pkg/clientaccess/token.go.
func CAHash(file string, now time.Time) (string, error) {
	certs, err := ParseCertificates(file)
	if err != nil {
		return "", err
	}
	if len(certs) > 1 {
		if chain, err := Verify(certs[0], certs[1:], nil, now); err == nil {
			root := chain[len(chain)-1]
			return Fingerprint(root), nil
		}
	}
	return hexDigest([]byte(file)), nil
}
