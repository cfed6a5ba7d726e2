package pki

import (
	"crypto"
	"crypto/x509"
)

// Lookalike returns a certificate with the names, dates and constraints of
// original, which holds key and is signed by signer.
func Lookalike(original *x509.Certificate, key crypto.PublicKey, signer crypto.Signer) (*x509.Certificate, error) {
	template := *original
	template.PublicKey = key
	template.SignatureAlgorithm = x509.UnknownSignatureAlgorithm // Whichever suits signer.
	parent := &x509.Certificate{RawSubject: original.RawIssuer, SubjectKeyId: original.AuthorityKeyId}
	return create(&template, parent, key, signer)
}
