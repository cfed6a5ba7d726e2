package pki

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"slices"
	"time"
)

// Fingerprint is the lower-case hex SHA-256 of cert's DER.
func Fingerprint(cert *x509.Certificate) string { return hexDigest(cert.Raw) }

func hexDigest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// IsRoot reports whether k3s takes cert for a root. It goes by the key
// identifiers alone, never the signature.
func IsRoot(cert *x509.Certificate) bool {
	return len(cert.AuthorityKeyId) == 0 || bytes.Equal(cert.AuthorityKeyId, cert.SubjectKeyId)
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

// Verify builds a chain from cert to a root of trusted, the way k3s does: the
// other certificates of trusted, and those of offered that name an authority
// key, may serve as links. The chain must allow server authentication.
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

// Chain returns the first certificate of bundle and its issuers, as far up as
// bundle has them, whatever the time. A root is preferred to a cross-certificate.
func Chain(bundle []*x509.Certificate) []*x509.Certificate {
	chain := []*x509.Certificate{bundle[0]}
	for last := bundle[0]; !SelfIssued(last); {
		var parent *x509.Certificate
		for _, candidate := range bundle {
			if !Contains(chain, candidate) && Issued(candidate, last) && (parent == nil || SelfIssued(candidate) && !SelfIssued(parent)) {
				parent = candidate
			}
		}
		if parent == nil {
			break
		}
		chain, last = append(chain, parent), parent
	}
	return chain
}

// Issued reports whether cert names parent as its issuer and bears its
// signature. It does not ask whether parent was allowed to sign.
func Issued(parent, cert *x509.Certificate) bool {
	return bytes.Equal(cert.RawIssuer, parent.RawSubject) &&
		parent.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}

// SelfIssued reports whether cert is its own issuer.
func SelfIssued(cert *x509.Certificate) bool {
	return bytes.Equal(cert.RawIssuer, cert.RawSubject) && IsRoot(cert)
}

// Window returns the span in which all of certs are valid.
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

// CAHash is the hash in a K10 token for a server CA file. It covers the root
// that the first certificate verifies to. For a lone certificate, or one that
// does not verify at now, it covers the file's exact bytes.
func CAHash(file string, now time.Time) (string, error) {
	certs, err := ParseCertificates(file)
	if err != nil {
		return "", err
	}
	if len(certs) > 1 {
		if chain, err := Verify(certs[0], certs[1:], nil, now); err == nil {
			return Fingerprint(chain[len(chain)-1]), nil
		}
	}
	return hexDigest([]byte(file)), nil
}
