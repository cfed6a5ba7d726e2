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
	Lineup

	// Bundles holds each CA's file. The first certificate signs, and all are trusted.
	Bundles map[Purpose]string
	// Retired holds the roots and cross-certificates that retirement took out of
	// Bundles. They serve only to join, or walk forward, a cluster that is behind.
	Retired map[Purpose]string
}

// Lineup is what the three CA records all say about the CAs as a whole.
type Lineup struct {
	Distribution Distribution `json:"distribution"`
	// RootGeneration is the generation in which the current roots were made.
	RootGeneration int `json:"root_generation,string"`
	// RetireBefore is the lowest generation that is still trusted.
	RetireBefore int `json:"retire_before,string"`
	// CAHash is the hash in K10 tokens.
	CAHash string `json:"ca_hash"`
	// Signers has, for each generation from 1, the start of the fingerprint of
	// the first CA's signing certificate.
	Signers []string `json:"signers"`
}

const signerIDLength = 12

func signerID(cert *x509.Certificate) string { return pki.Fingerprint(cert)[:signerIDLength] }

// GenerationOf returns the generation in which signer was the signing
// certificate of the distribution's first CA, or 0 if it never was.
func (l Lineup) GenerationOf(signer *x509.Certificate) int {
	return slices.Index(l.Signers, signerID(signer)) + 1
}

// Bundle returns the file that clients verify servers with.
func (t *Trust) Bundle() string { return t.Bundles[t.Distribution.firstPurpose()] }

// Fingerprints returns the SHA-256 of each CA's signing certificate.
func (t *Trust) Fingerprints() map[Purpose]string {
	prints := map[Purpose]string{}
	for purpose, chain := range t.chains() {
		prints[purpose] = pki.Fingerprint(chain[0])
	}
	return prints
}

// Window returns the span in which every signing CA and its issuers are valid.
func (t *Trust) Window() (notBefore, notAfter time.Time) {
	var all []*x509.Certificate
	for _, chain := range t.chains() {
		all = append(all, chain...)
	}
	return pki.Window(all)
}

// CheckClock fails if the CAs are not valid at now. k3s would then compute
// another CA hash, and the fault would look like a wrong token.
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

// chains skips a bundle that does not parse, which verify rules out.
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

// verifyBundle takes a lone intermediate, which k3s and k0s use as an anchor,
// but not a file in which the first certificate has no issuer among the others.
func verifyBundle(bundle string) error {
	certs, err := pki.ParseCertificates(bundle)
	if err != nil {
		return err
	}
	if !certs[0].IsCA {
		return fmt.Errorf("the first certificate, %q, is not a CA", certs[0].Subject)
	}
	if len(certs) > 1 && !pki.SelfIssued(certs[0]) && len(pki.Chain(certs)) == 1 {
		return fmt.Errorf("the certificate %q is signed by none of those that follow it", certs[0].Subject)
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
