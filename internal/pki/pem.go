package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
)

// The labels of PEM blocks.
const (
	certificateBlock  = "CERTIFICATE"
	publicKeyBlock    = "PUBLIC KEY"
	pkcs1Block        = "RSA PRIVATE KEY"
	pkcs7Block        = "PKCS7"
	sec1Block         = "EC PRIVATE KEY"
	encryptedKeyBlock = "ENCRYPTED PRIVATE KEY"
	openSSHKeyBlock   = "OPENSSH PRIVATE KEY"
	// privateKeySuffix ends the label of every kind of private key.
	privateKeySuffix = "PRIVATE KEY"
)

// blocks splits text into PEM blocks, and skips whatever is not a well-formed one.
func blocks(text string) []*pem.Block {
	var all []*pem.Block
	rest := []byte(text)
	for {
		block, after := pem.Decode(rest)
		if block == nil {
			return all
		}
		all = append(all, block)
		rest = after
	}
}

func encodeBlock(label string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}

// ParseCertificates reads the certificates that Kubernetes would see in text, in
// order. Pass text that a person supplied through CleanPEM first.
// See ParseCertsPEM in kubernetes/client-go, util/cert/pem.go.
func ParseCertificates(text string) ([]*x509.Certificate, error) {
	var certs []*x509.Certificate
	for _, block := range blocks(text) {
		if block.Type != certificateBlock || len(block.Headers) > 0 {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d is damaged, or of a kind that Kubernetes cannot read (%w); it takes RSA, Ed25519 and the named NIST curves", len(certs)+1, err)
		}
		certs = append(certs, cert)
	}
	if len(certs) == 0 {
		return nil, errors.New("no PEM certificate found")
	}
	return certs, nil
}

// EncodeCertificates writes certs as PEM, in order.
func EncodeCertificates(certs ...*x509.Certificate) string {
	var text strings.Builder
	for _, cert := range certs {
		text.WriteString(encodeBlock(certificateBlock, cert.Raw))
	}
	return text.String()
}

// ParseKey reads the first private key in PKCS#1, SEC1 or PKCS#8 form. Pass
// text that a person supplied through CleanPEM first.
func ParseKey(text Secret) (crypto.Signer, error) {
	for _, block := range blocks(text.Reveal()) {
		if strings.HasSuffix(block.Type, privateKeySuffix) {
			return parseKeyBlock(block)
		}
	}
	return nil, errors.New("no PEM private key found")
}

func parseKeyBlock(block *pem.Block) (crypto.Signer, error) {
	switch {
	case block.Type == encryptedKeyBlock || strings.Contains(block.Headers["Proc-Type"], "ENCRYPTED"):
		return nil, errors.New("the private key is encrypted; decrypt it with `openssl pkey -in FILE`")
	case block.Type == openSSHKeyBlock:
		return nil, errors.New("the private key is in OpenSSH's format; convert it with `ssh-keygen -p -m PKCS8 -f FILE`")
	}
	// Labels are often wrong, so every format is tried. The parsers' errors are
	// dropped, because they can quote bytes of the key.
	if key, err := x509.ParsePKCS8PrivateKey(block.Bytes); err == nil {
		if signer, ok := key.(crypto.Signer); ok {
			return signer, nil
		}
	}
	if key, err := x509.ParsePKCS1PrivateKey(block.Bytes); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(block.Bytes); err == nil {
		return key, nil
	}
	if err := checkPKCS8Algorithm(block.Bytes); err != nil {
		return nil, err
	}
	return nil, errors.New("the private key is damaged, or is neither RSA, Ed25519 nor ECDSA on a named NIST curve")
}

// EncodeKey writes an RSA key as PKCS#1 and an ECDSA key as SEC1. Kubernetes
// would sign tokens with a PKCS#8 ECDSA key, but would not verify them with it.
// See parseECPrivateKey in kubernetes/client-go, util/keyutil/key.go.
func EncodeKey(key crypto.Signer) (Secret, error) {
	switch key := key.(type) {
	case *rsa.PrivateKey:
		return NewSecret(encodeBlock(pkcs1Block, x509.MarshalPKCS1PrivateKey(key))), nil
	case *ecdsa.PrivateKey:
		der, err := x509.MarshalECPrivateKey(key)
		if err != nil {
			return Secret{}, fmt.Errorf("encoding key: %w", err)
		}
		return NewSecret(encodeBlock(sec1Block, der)), nil
	}
	return Secret{}, errors.New("only RSA and ECDSA keys are supported")
}

// NewKey makes a private key and returns it both parsed and as PEM.
func NewKey(algorithm Algorithm) (crypto.Signer, Secret, error) {
	key, err := GenerateKey(algorithm)
	if err != nil {
		return nil, Secret{}, err
	}
	text, err := EncodeKey(key)
	return key, text, err
}

// ParsePublicKeys reads the keys that kube-apiserver would verify tokens with,
// in order, from a file of private keys, public keys and certificates.
// See ParsePublicKeysPEM in kubernetes/client-go, util/keyutil/key.go.
func ParsePublicKeys(text string) ([]crypto.PublicKey, error) {
	var keys []crypto.PublicKey
	for _, block := range blocks(text) {
		key := publicKeyOf(block.Bytes)
		switch key.(type) {
		case *rsa.PublicKey, *ecdsa.PublicKey:
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("no RSA or ECDSA key that Kubernetes can verify with; an ECDSA private key must be SEC1 (`openssl ec`)")
	}
	return keys, nil
}

// publicKeyOf returns the public key in a PEM block's content, or nil. Like
// Kubernetes, it reads PKCS#8 only if the key is RSA.
func publicKeyOf(der []byte) crypto.PublicKey {
	if key, err := x509.ParsePKIXPublicKey(der); err == nil {
		return key
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key.Public()
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key.Public()
	}
	if cert, err := x509.ParseCertificate(der); err == nil {
		return cert.PublicKey
	}
	key, _ := x509.ParsePKCS8PrivateKey(der) // nil unless it is PKCS#8
	if key, ok := key.(*rsa.PrivateKey); ok {
		return key.Public()
	}
	return nil
}

// EncodePublicKeys writes keys as PKIX PEM, in order.
func EncodePublicKeys(keys ...crypto.PublicKey) (string, error) {
	var text strings.Builder
	for _, key := range keys {
		der, err := x509.MarshalPKIXPublicKey(key)
		if err != nil {
			return "", fmt.Errorf("encoding public key: %w", err)
		}
		text.WriteString(encodeBlock(publicKeyBlock, der))
	}
	return text.String(), nil
}

// HasPrivateKey reports whether text holds a private key, readable or not.
func HasPrivateKey(text string) bool { return strings.Contains(text, privateKeySuffix+"-----") }
