package pki

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"slices"
)

// This file names the algorithms that Go, and so Kubernetes, cannot use. Go
// calls them all unknown, which does not tell the user what to change.

const (
	oidRSAPSS = "1.2.840.113549.1.1.10"
	oidSHA1   = "1.3.14.3.2.26"
)

// algorithmNames is keyed by object identifier.
var algorithmNames = map[string]string{
	// Hashes
	oidSHA1:                  "SHA-1",
	"2.16.840.1.101.3.4.2.1": "SHA-256",
	"2.16.840.1.101.3.4.2.2": "SHA-384",
	"2.16.840.1.101.3.4.2.3": "SHA-512",
	"2.16.840.1.101.3.4.2.4": "SHA-224",
	// Keys
	oidRSAPSS:           "RSA-PSS",
	"1.2.840.10040.4.1": "DSA",
	"1.3.101.113":       "Ed448",
	// Signatures
	"1.2.840.113549.1.1.2":    "RSA with MD2",
	"1.2.840.113549.1.1.4":    "RSA with MD5",
	"1.2.840.113549.1.1.14":   "RSA with SHA-224",
	"1.2.840.113549.1.1.15":   "RSA with SHA-512/224",
	"1.2.840.113549.1.1.16":   "RSA with SHA-512/256",
	"1.3.36.3.3.1.2":          "RSA with RIPEMD-160",
	"2.16.840.1.101.3.4.3.13": "RSA with SHA3-224",
	"2.16.840.1.101.3.4.3.14": "RSA with SHA3-256",
	"2.16.840.1.101.3.4.3.15": "RSA with SHA3-384",
	"2.16.840.1.101.3.4.3.16": "RSA with SHA3-512",
	"1.2.840.10045.4.3":       "ECDSA with the hash as a parameter (specifiedECDSA)",
	"1.2.840.10045.4.3.1":     "ECDSA with SHA-224",
	"2.16.840.1.101.3.4.3.9":  "ECDSA with SHA3-224",
	"2.16.840.1.101.3.4.3.10": "ECDSA with SHA3-256",
	"2.16.840.1.101.3.4.3.11": "ECDSA with SHA3-384",
	"2.16.840.1.101.3.4.3.12": "ECDSA with SHA3-512",
	"1.2.840.10040.4.3":       "DSA with SHA-1",
	"2.16.840.1.101.3.4.3.2":  "DSA with SHA-256",
}

// verifiableSignatures lists what Go accepts in a chain. RSA-PSS counts as one of
// these only if its salt is as long as its hash, and its mask uses the same hash.
// See checkSignature and getSignatureAlgorithmFromAI in Go's crypto/x509/x509.go.
var verifiableSignatures = []x509.SignatureAlgorithm{
	x509.SHA256WithRSA, x509.SHA384WithRSA, x509.SHA512WithRSA,
	x509.SHA256WithRSAPSS, x509.SHA384WithRSAPSS, x509.SHA512WithRSAPSS,
	x509.ECDSAWithSHA256, x509.ECDSAWithSHA384, x509.ECDSAWithSHA512,
	x509.PureEd25519,
}

// CheckSignatureAlgorithm fails if Kubernetes cannot verify the kind of signature
// that cert has. The error reads as the end of a sentence about cert.
func CheckSignatureAlgorithm(cert *x509.Certificate) error {
	if slices.Contains(verifiableSignatures, cert.SignatureAlgorithm) {
		return nil
	}
	if cert.SignatureAlgorithm == x509.SHA1WithRSA || cert.SignatureAlgorithm == x509.ECDSAWithSHA1 {
		return errors.New("is signed with SHA-1, which Kubernetes refuses; have it reissued with SHA-256")
	}
	var outline struct {
		Content   asn1.RawValue
		Algorithm pkix.AlgorithmIdentifier
	}
	_, _ = asn1.Unmarshal(cert.Raw, &outline) // x509 has parsed the same bytes
	if outline.Algorithm.Algorithm.String() == oidRSAPSS {
		return fmt.Errorf("is signed with %s, which Kubernetes cannot verify; have it reissued without PSS, or with SHA-256, SHA-384 or SHA-512 "+
			"for both hash and mask and a salt as long as the hash (in OpenSSL, -sigopt rsa_pss_saltlen:digest)", describePSS(outline.Algorithm))
	}
	return fmt.Errorf("is signed with %s, which Kubernetes cannot verify; have it reissued with SHA-256, SHA-384 or SHA-512",
		algorithmName(outline.Algorithm))
}

// describePSS reads the parameters of RFC 4055, section 3.1. A hash that they
// leave out is SHA-1.
func describePSS(algorithm pkix.AlgorithmIdentifier) string {
	var parameters struct {
		Hash       pkix.AlgorithmIdentifier `asn1:"optional,explicit,tag:0"`
		Mask       pkix.AlgorithmIdentifier `asn1:"optional,explicit,tag:1"`
		SaltLength int                      `asn1:"optional,explicit,tag:2,default:20"`
	}
	if _, err := asn1.Unmarshal(algorithm.Parameters.FullBytes, &parameters); err != nil {
		return "RSA-PSS (with unreadable parameters)"
	}
	var maskHash pkix.AlgorithmIdentifier
	_, _ = asn1.Unmarshal(parameters.Mask.Parameters.FullBytes, &maskHash) // it stays empty if it is left out

	hash := hashName(parameters.Hash)
	details := fmt.Sprintf("%s, with a salt of %d bytes", hash, parameters.SaltLength)
	if hashName(maskHash) != hash {
		details += " and MGF1 with " + hashName(maskHash)
	}
	return "RSA-PSS (" + details + ")"
}

func hashName(hash pkix.AlgorithmIdentifier) string {
	if len(hash.Algorithm) == 0 {
		return algorithmNames[oidSHA1]
	}
	return algorithmName(hash)
}

func algorithmName(algorithm pkix.AlgorithmIdentifier) string {
	oid := algorithm.Algorithm.String()
	if name, ok := algorithmNames[oid]; ok {
		return name
	}
	return fmt.Sprintf("the algorithm %.60s", oid)
}

// minRSABits is the smallest RSA key that current TLS clients accept in a chain.
const minRSABits = 2048

// CheckKeyAlgorithm fails if Kubernetes or its clients cannot use cert's public
// key. The error reads as the end of a sentence about cert.
func CheckKeyAlgorithm(cert *x509.Certificate) error {
	switch key := cert.PublicKey.(type) {
	case *ecdsa.PublicKey, ed25519.PublicKey:
		return nil
	case *rsa.PublicKey:
		if key.N.BitLen() < minRSABits {
			return fmt.Errorf("has a %d-bit RSA key, which current clients refuse; use a CA with %d bits or more", key.N.BitLen(), minRSABits)
		}
		return nil
	}
	var outline struct{ Algorithm pkix.AlgorithmIdentifier }
	_, _ = asn1.Unmarshal(cert.RawSubjectPublicKeyInfo, &outline) // x509 has parsed the same bytes
	return unusableKeyError("has a key", algorithmName(outline.Algorithm))
}

// checkPKCS8Algorithm fails for a private key of a kind that is known not to work.
// It names only algorithms from the table, so it never quotes the key's bytes.
func checkPKCS8Algorithm(der []byte) error {
	var outline struct {
		Version   int
		Algorithm pkix.AlgorithmIdentifier
	}
	_, _ = asn1.Unmarshal(der, &outline) // it stays empty unless der is PKCS#8
	name, known := algorithmNames[outline.Algorithm.Algorithm.String()]
	if !known {
		return nil
	}
	return unusableKeyError("the private key is", name)
}

func unusableKeyError(start, algorithm string) error {
	return fmt.Errorf("%s of type %s, which Kubernetes cannot use; use a CA with a plain RSA, ECDSA or Ed25519 key", start, algorithm)
}
