package kms

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"

	"github.com/aws/aws-sdk-go-v2/service/kms/types"
)

// messageSigner hands KMS the whole message and not its digest, as Ed25519 demands.
// Go verifies the signature before it returns a certificate.
// See signTBS in Go's crypto/x509/x509.go.
type messageSigner struct {
	public crypto.PublicKey
	sign   func(message []byte, algorithm types.SigningAlgorithmSpec) ([]byte, error)
}

var _ crypto.MessageSigner = messageSigner{}

func (s messageSigner) Public() crypto.PublicKey { return s.public }

func (messageSigner) Sign(io.Reader, []byte, crypto.SignerOpts) ([]byte, error) {
	return nil, errors.New("internal error: a KMS key was asked to sign a digest")
}

func (s messageSigner) SignMessage(_ io.Reader, message []byte, options crypto.SignerOpts) ([]byte, error) {
	algorithm := s.algorithms()[options.HashFunc()]
	if algorithm == "" {
		return nil, fmt.Errorf("KMS cannot sign with this kind of key and %s; choose an RSA or ECC_NIST key", options.HashFunc())
	}
	return s.sign(message, algorithm)
}

// algorithms has KMS's name for each hash that Go may choose for the key.
func (s messageSigner) algorithms() map[crypto.Hash]types.SigningAlgorithmSpec {
	switch s.public.(type) {
	case *rsa.PublicKey:
		return map[crypto.Hash]types.SigningAlgorithmSpec{crypto.SHA256: types.SigningAlgorithmSpecRsassaPkcs1V15Sha256}
	case *ecdsa.PublicKey:
		return map[crypto.Hash]types.SigningAlgorithmSpec{
			crypto.SHA256: types.SigningAlgorithmSpecEcdsaSha256,
			crypto.SHA384: types.SigningAlgorithmSpecEcdsaSha384,
			crypto.SHA512: types.SigningAlgorithmSpecEcdsaSha512,
		}
	case ed25519.PublicKey:
		const noHash = 0
		return map[crypto.Hash]types.SigningAlgorithmSpec{noHash: types.SigningAlgorithmSpecEd25519Sha512}
	}
	return nil
}
