package bootstrap

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/token"
)

// Rotatable reports whether rotate-ca replaces the file with a key.
func Rotatable(key string) bool { return strings.HasPrefix(Paths[key], "tls/") }

// Rotate returns what rotate-ca would store: the upload, completed from the
// disk of the server that handles it. It does so even when it also returns the
// reasons to refuse, because --force stores anything.
func Rotate(disk, upload Data) (Data, error) {
	next := maps.Clone(disk)
	supplied := func(key string) bool { return Rotatable(key) && len(upload[key].Content) > 0 }
	for key, file := range upload {
		if supplied(key) {
			next[key] = file
		}
	}
	var errs []error
	note := func(key string, err error) {
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", key, err))
		}
	}
	for _, ca := range []string{"ServerCA", "ClientCA", "RequestHeaderCA", "ETCDServerCA", "ETCDPeerCA"} {
		if supplied(ca) {
			note(ca, validateCA(disk[ca].Content, next[ca].Content))
		}
		if key := ca + "Key"; supplied(ca) || supplied(key) {
			if _, err := tls.X509KeyPair(next[ca].Content, next[key].Content); err != nil {
				note(key, fmt.Errorf("new CA cert and key cannot be loaded as X590KeyPair: %w", err))
			}
		}
	}
	note("ServiceKey", validateServiceKey(disk["ServiceKey"].Content, next["ServiceKey"].Content))
	if len(errs) > 0 {
		return next, fmt.Errorf("failed to validate new CA certificates and keys: %w", errors.Join(errs...))
	}
	return next, nil
}

func validateCA(oldFile, newFile []byte) error {
	old, oldErr := kube.ParseCerts(oldFile)
	certs, newErr := kube.ParseCerts(newFile)
	if err := errors.Join(oldErr, newErr); err != nil {
		return err
	}
	if len(certs) == 1 {
		return errors.New("new CA bundle contains only a single certificate but should include root or intermediate CA certificates")
	}
	options := token.Anchors(old)
	for _, cert := range certs[1:] {
		if len(cert.AuthorityKeyId) > 0 {
			options.Intermediates.AddCert(cert)
		}
	}
	if _, err := certs[0].Verify(options); err != nil {
		return fmt.Errorf("new CA cert cannot be verified using old CA chain: %w", err)
	}
	return nil
}

type publicKey interface{ Equal(crypto.PublicKey) bool }

func validateServiceKey(oldFile, newFile []byte) error {
	old, keys := publicKeys(oldFile), publicKeys(newFile)
	if len(old) == 0 || len(keys) == 0 {
		return errors.New("data does not contain any valid RSA or ECDSA public keys")
	}
	if !slices.ContainsFunc(keys, func(key publicKey) bool { return key.Equal(old[0]) }) {
		return errors.New("old ServiceAccount signing key not in new ServiceAccount key list")
	}
	return nil
}

// publicKeys reads a key list as Kubernetes does, which skips an ECDSA private
// key in PKCS#8.
func publicKeys(file []byte) []publicKey {
	var keys []publicKey
	for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
		key, err := x509.ParsePKIXPublicKey(block.Bytes)
		if err != nil {
			key, _ = kube.ParseKey(pem.EncodeToMemory(block))
		}
		switch key := key.(type) {
		case *rsa.PublicKey:
			keys = append(keys, key)
		case *ecdsa.PublicKey:
			keys = append(keys, key)
		case *rsa.PrivateKey:
			keys = append(keys, &key.PublicKey)
		case *ecdsa.PrivateKey:
			if block.Type == "EC PRIVATE KEY" {
				keys = append(keys, &key.PublicKey)
			}
		}
	}
	return keys
}
