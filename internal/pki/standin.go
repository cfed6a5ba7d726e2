package pki

import (
	"bytes"
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"slices"
	"time"
)

// oidPadding is under the enterprise number that RFC 5612 keeps for examples.
var oidPadding = asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 32473, 1}

// maxCurveSignature is the size of a P-521 signature, the longest on any curve.
const maxCurveSignature = 141

// StandIn signs in a CA's name with a throwaway key, so that a chain can be
// tried without the CA. What it signs is a draft, which nobody else can verify.
type StandIn struct {
	issuer *x509.Certificate
	key    crypto.Signer
}

// NewStandIn returns a stand-in for the CA that has the certificate issuer.
func NewStandIn(issuer *x509.Certificate) (*StandIn, error) {
	key, err := GenerateKey(ECDSAP256)
	return &StandIn{issuer: issuer, key: key}, err
}

// Draft makes a CA on key. Its certificate is at least spare bytes larger than
// the one that the real CA's key would give.
func (s *StandIn) Draft(name string, key crypto.Signer, now time.Time, validity time.Duration, spare int) (CA, error) {
	template := caTemplate(now, now.Add(validity))
	template.Subject = pkix.Name{CommonName: name}
	template.ExtraExtensions = []pkix.Extension{{Id: oidPadding, Value: make([]byte, signatureRoom(s.issuer)+spare)}}
	cert, err := CA{Cert: s.withOwnKey(s.issuer), Key: s.key}.sign(template, key.Public())
	return CA{Cert: cert, Key: key}, err
}

// signatureRoom bounds the size of a signature by issuer.
func signatureRoom(issuer *x509.Certificate) int {
	if public, ok := issuer.PublicKey.(*rsa.PublicKey); ok {
		return public.Size()
	}
	return maxCurveSignature
}

// In returns certs with the stand-in in place of the real CA, so that a draft
// verifies against them. A nil StandIn changes nothing.
func (s *StandIn) In(certs []*x509.Certificate) []*x509.Certificate {
	if s == nil {
		return certs
	}
	certs = slices.Clone(certs)
	for i, cert := range certs {
		if SameCA(cert, s.issuer) {
			certs[i] = s.withOwnKey(cert)
		}
	}
	return certs
}

// withOwnKey returns a copy of cert in which only the parsed key differs. Go
// checks a child against that field, and cert itself against its raw bytes, so
// the chain above and all its limits still apply.
// See CheckSignatureFrom in Go's crypto/x509/x509.go.
func (s *StandIn) withOwnKey(cert *x509.Certificate) *x509.Certificate {
	changed := *cert
	changed.PublicKey = s.key.Public()
	changed.PublicKeyAlgorithm = x509.ECDSA
	return &changed
}

// SameCA reports whether two certificates have one subject and one key, so that
// either verifies whatever the CA signed.
func SameCA(a, b *x509.Certificate) bool {
	return bytes.Equal(a.RawSubject, b.RawSubject) && bytes.Equal(a.RawSubjectPublicKeyInfo, b.RawSubjectPublicKeyInfo)
}
