package identity

import (
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Trust is the public half of a cluster's CAs. Everyone may read it.
type Trust struct {
	Header
	CAInfo

	// Bundles holds each CA's file. The first certificate signs, and all are trusted.
	Bundles map[Purpose]string
	// Retired holds the roots and cross-certificates that retirement took out of
	// Bundles. They are used only to join a cluster that is behind, or to help it
	// catch up.
	Retired map[Purpose]string
}

// CAInfo describes the CAs as a whole. Roots, CA and Trust all hold it.
type CAInfo struct {
	Distribution Distribution `json:"distribution"`
	// RootGeneration is the generation in which the current roots were made.
	RootGeneration int `json:"root_generation,string"`
	// RetireBefore is the lowest generation that is still trusted.
	RetireBefore int `json:"retire_before,string"`
	// CAHash is the hash in K10 tokens.
	CAHash string `json:"ca_hash"`
	// Signers has, for each generation up to the current one, the start of the
	// fingerprint of the first CA's signing certificate. A full record blanks the
	// oldest, and then drops them.
	Signers []string `json:"signers"`
}

const signerIDLength = 12

func signerID(cert *x509.Certificate) string { return pki.Fingerprint(cert)[:signerIDLength] }

// GenerationOf returns the generation in which signer was the signing
// certificate of the distribution's first CA, or 0 if none is on record.
func (t *Trust) GenerationOf(signer *x509.Certificate) int {
	place := slices.Index(t.Signers, signerID(signer))
	if place < 0 {
		return 0
	}
	dropped := max(0, t.Generation-len(t.Signers))
	return dropped + place + 1
}

// Bundle returns the file that clients verify servers with.
func (t *Trust) Bundle() string { return t.Bundles[t.Distribution.firstPurpose()] }

// Fingerprints returns the SHA-256 of each CA's signing certificate.
func (t *Trust) Fingerprints() map[Purpose]string {
	fingerprints := map[Purpose]string{}
	for purpose, chain := range t.chains() {
		fingerprints[purpose] = pki.Fingerprint(chain[0])
	}
	return fingerprints
}

// Window returns the period in which every signing CA and its issuers are valid.
func (t *Trust) Window() (notBefore, notAfter time.Time) {
	var all []*x509.Certificate
	for _, chain := range t.chains() {
		all = append(all, chain...)
	}
	return pki.Window(all)
}

// CheckClock fails if the CAs are not valid at now. k3s would then compute
// another CA hash (see pki.CAHash), and the fault would look like a wrong token.
func (t *Trust) CheckClock(now time.Time) error {
	notBefore, notAfter := t.Window()
	clock := now.UTC().Format(time.RFC3339)
	switch {
	case now.Before(notBefore):
		return fmt.Errorf("this machine's clock says %s, but the CAs are valid only from %s; set the clock, or wait for time synchronisation",
			clock, notBefore.Format(time.RFC3339))
	case now.After(notAfter):
		return fmt.Errorf("this machine's clock says %s, but the CAs expired at %s; set the clock, or rotate the CAs if it is right",
			clock, notAfter.Format(time.RFC3339))
	}
	return nil
}

// Certificates returns the bundle of the CA that does purpose's work, and what
// retirement has taken out of it. Both are empty if there is no such CA.
func (t *Trust) Certificates(purpose Purpose) (trusted, retired []*x509.Certificate) {
	purpose, _ = t.Distribution.Resolve(purpose)
	trusted, _ = pki.ParseCertificates(t.Bundles[purpose])
	retired, _ = pki.ParseCertificates(t.Retired[purpose])
	return trusted, retired
}

// Caps reports whether leaf expires together with the CA that does purpose's work.
func (t *Trust) Caps(purpose Purpose, leaf *x509.Certificate) bool {
	trusted, _ := t.Certificates(purpose)
	if len(trusted) == 0 {
		return false
	}
	signer := trusted[0]
	return !leaf.NotAfter.Before(signer.NotAfter)
}

// chains returns each CA's signing certificate and its issuers. verify has
// already checked that every bundle parses.
func (t *Trust) chains() map[Purpose][]*x509.Certificate {
	chains := map[Purpose][]*x509.Certificate{}
	for purpose, bundle := range t.Bundles {
		if certs, err := pki.ParseCertificates(bundle); err == nil {
			chains[purpose] = pki.Chain(certs)
		}
	}
	return chains
}

func (t *Trust) verify() error {
	if _, err := ParseDistribution(string(t.Distribution)); err != nil {
		return err
	}
	for _, purpose := range t.Distribution.Purposes() {
		if err := verifyBundle(t.Bundles[purpose]); err != nil {
			return fmt.Errorf("%s: %w", field(purpose, "crt"), err)
		}
	}
	return nil
}

// verifyBundle checks that the first certificate is a CA, and that any others
// include its issuer. An intermediate on its own is accepted, because Go trusts
// every certificate in a CA file, root or not.
// See GetHTTPClient in k3s-io/k3s, pkg/clientaccess/token.go.
func verifyBundle(bundle string) error {
	certs, err := pki.ParseCertificates(bundle)
	if err != nil {
		return err
	}
	signer := certs[0]
	if !signer.IsCA {
		return fmt.Errorf("the first certificate, %q, is not a CA", signer.Subject)
	}
	needsIssuer := len(certs) > 1 && !pki.SelfIssued(signer)
	if needsIssuer && len(pki.Chain(certs)) == 1 {
		return fmt.Errorf("the certificate %q is signed by none of those that follow it", signer.Subject)
	}
	return nil
}

// CA is a cluster's bundles and signing keys: what a server needs.
type CA struct {
	Trust

	// Keys holds each CA's key file.
	Keys map[Purpose]pki.Secret
}

// Signer returns the CA that does purpose's work, and its bundle.
func (c *CA) Signer(purpose Purpose) (pki.CA, string, error) {
	purpose, err := c.Distribution.Resolve(purpose)
	if err != nil {
		return pki.CA{}, "", err
	}
	signer, err := pki.ParseCA(c.Bundles[purpose], c.Keys[purpose])
	return signer, c.Bundles[purpose], err
}

func (c *CA) verify() error {
	if err := c.Trust.verify(); err != nil {
		return err
	}
	for _, purpose := range c.Distribution.Purposes() {
		if _, _, err := c.Signer(purpose); err != nil {
			return fmt.Errorf("%s: %w", field(purpose, "key"), err)
		}
	}
	return nil
}
