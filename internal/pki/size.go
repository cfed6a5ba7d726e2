package pki

import (
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
)

// This file gives upper bounds, in bytes, for keys and CA certificates that do
// not exist yet. They are within a few bytes of what this package makes.

const (
	// caFrame is what every CA certificate has: two headers, the version, a serial
	// number, two dates, the key usage, the basic constraints, and the frames of
	// the extensions and of the subject's key identifier.
	caFrame = 8 + 5 + 22 + 36 + 16 + 17 + 4 + 11
	// authorityKeyIDFrame is that extension without the identifier.
	authorityKeyIDFrame = 13
	// commonNameFrame is a subject that has only a common name, without the name.
	commonNameFrame = 13
	keyIDSize       = 20
	// A certificate names its signature's algorithm twice, and has a header before the signature.
	rsaSignatureFrame   = 2*15 + 5
	curveSignatureFrame = 2*12 + 3
	// paddingFrame is the extension in which a draft keeps room, without that room.
	paddingFrame = 24
	pemLine      = 64
)

// keySizes is the DER of one algorithm's keys, and its signature with the frame.
type keySizes struct{ private, public, signature int }

//exhaustive:enforce
var sizesOf = map[Algorithm]keySizes{
	ECDSAP256: {private: 121, public: 91, signature: curveSignatureFrame + 72},
	ECDSAP384: {private: 167, public: 120, signature: curveSignatureFrame + 104},
	RSA2048:   {private: 1194, public: 294, signature: rsaSignatureFrame + 256},
	RSA3072:   {private: 1770, public: 422, signature: rsaSignatureFrame + 384},
	RSA4096:   {private: 2351, public: 550, signature: rsaSignatureFrame + 512},
}

// KeySize bounds a private key as a JSON string of PEM.
func (a Algorithm) KeySize() int { return pemSize(pkcs1Block, sizesOf[a].private) }

// PublicKeySize bounds a public key as a JSON string of PEM.
func (a Algorithm) PublicKeySize() int { return pemSize("PUBLIC KEY", sizesOf[a].public) }

// CertificateSize is the size of a certificate of der bytes, as a JSON string of PEM.
func CertificateSize(der int) int { return pemSize(certificateBlock, der) }

func pemSize(label string, der int) int {
	const lineEnd = len(`\n`)
	text := base64.StdEncoding.EncodedLen(der)
	lines := (text+pemLine-1)/pemLine + 2
	return text + len("-----BEGIN -----") + len("-----END -----") + 2*len(label) + lines*lineEnd
}

// CASize is what the size of certificates for a CA, and from it, depends on.
type CASize struct{ name, keyID, publicKey, signature int }

// NewCASize describes a CA that is yet to be made.
func NewCASize(name string, algorithm Algorithm) CASize {
	sizes := sizesOf[algorithm]
	return CASize{name: commonNameFrame + len(name), keyID: keyIDSize, publicKey: sizes.public, signature: sizes.signature}
}

// CASizeOf describes the CA that has cert.
func CASizeOf(cert *x509.Certificate) CASize {
	size := CASize{
		name:      len(cert.RawSubject),
		keyID:     max(len(cert.SubjectKeyId), keyIDSize),
		publicKey: len(cert.RawSubjectPublicKeyInfo),
		signature: curveSignatureFrame + maxCurveSignature,
	}
	switch key := cert.PublicKey.(type) {
	case *rsa.PublicKey:
		size.signature = rsaSignatureFrame + key.Size()
	case *ecdsa.PublicKey:
		// The signature is two integers, each with a header and perhaps a leading zero.
		integer := (key.Curve.Params().BitSize+7)/8 + 3
		size.signature = curveSignatureFrame + 2*integer + 3
	}
	return size
}

// AsRoot bounds the DER of the CA's self-signed certificate.
func (s CASize) AsRoot() int { return caFrame + 2*s.name + s.keyID + s.publicKey + s.signature }

// Under bounds the DER of the CA's certificate from parent.
func (s CASize) Under(parent CASize) int {
	own := s.name + s.keyID + s.publicKey
	fromParent := parent.name + authorityKeyIDFrame + parent.keyID + parent.signature
	return caFrame + own + fromParent
}

// AsDraft bounds the DER of what [StandIn.Draft] makes for the CA.
func (s CASize) AsDraft(issuer *x509.Certificate, spare int) int {
	standIn := CASizeOf(issuer)
	standIn.signature = sizesOf[ECDSAP256].signature
	return s.Under(standIn) + paddingFrame + signatureRoom(issuer) + spare
}
