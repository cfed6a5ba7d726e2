package identity

import (
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// CheckCARotation checks that `k3s certificate rotate-ca`, without --force, would
// accept a CA file and key in place of oldBundle. k3s itself gives its reason
// only in the server's log.
// See validateCA and validateCAKey in k3s-io/k3s, pkg/server/handlers/cert.go.
func CheckCARotation(oldBundle, newBundle string, newKey pki.Secret, now time.Time) error {
	old, err := pki.ParseCertificates(oldBundle)
	if err != nil {
		return fmt.Errorf("the old bundle: %w", err)
	}
	certs, err := pki.ParseCertificates(newBundle)
	if err != nil {
		return fmt.Errorf("the new bundle: %w", err)
	}
	if err := checkNewChain(old, certs, now); err != nil {
		return err
	}
	_, err = pki.ParseCA(newBundle, newKey)
	return err
}

// checkNewChain is the part of CheckCARotation that concerns the certificates.
func checkNewChain(old, certs []*x509.Certificate, now time.Time) error {
	if len(certs) == 1 {
		return errors.New("the new bundle holds a single certificate")
	}
	if _, err := pki.Verify(certs[0], old, certs[1:], now); err != nil {
		return fmt.Errorf("the new CA does not verify against the old roots: %w", err)
	}
	return nil
}

// CheckServiceKeyRotation applies rotate-ca's rule for service.key: the first
// key of the old file must be somewhere in the new one.
// See validateServiceKey in k3s-io/k3s, pkg/server/handlers/cert.go.
func CheckServiceKeyRotation(oldFile, newFile pki.Secret) error {
	old, err := pki.ParsePublicKeys(oldFile.Reveal())
	if err != nil {
		return fmt.Errorf("the old service.key: %w", err)
	}
	keys, err := pki.ParsePublicKeys(newFile.Reveal())
	if err != nil {
		return fmt.Errorf("the new service.key: %w", err)
	}
	if !containsKey(keys, old[0]) {
		return errors.New("the old signing key is not in the new service.key")
	}
	return nil
}

// indexOfKey returns the position of key in keys, or -1.
func indexOfKey(keys []crypto.PublicKey, key crypto.PublicKey) int {
	return slices.IndexFunc(keys, func(other crypto.PublicKey) bool { return pki.SameKey(key, other) })
}

func containsKey(keys []crypto.PublicKey, key crypto.PublicKey) bool {
	return indexOfKey(keys, key) >= 0
}
