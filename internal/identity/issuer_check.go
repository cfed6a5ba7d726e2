package identity

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// check refuses an issuer that cannot sign CAs for distribution at now with the
// chain that it has in use. A nil Issuer passes.
func (i *Issuer) check(distribution Distribution, now time.Time) error {
	switch {
	case i == nil:
		return nil
	case !distribution.TakesChains():
		return refuseIssuer("%s takes one self-signed certificate per CA, so it cannot be put under a company CA. Remove issuer.", distribution)
	case i.signer == nil:
		return refuseIssuer("New CAs are to be signed, which takes the issuer's key. Set private_key_pem_wo for this apply, or vault_mount or kms_key_id.")
	case !i.chain.complete():
		return refuseIncomplete(i.chain, i.certs)
	}
	if err := i.chain.check(now); err != nil {
		return err
	}
	for _, purpose := range i.purposes {
		if !slices.Contains(distribution.Purposes(), purpose) {
			return refuseIssuer("%s has no %.40q CA. Set purposes to some of %v.", distribution, purpose, distribution.Purposes())
		}
		if err := i.chain.verifyTrialCA(purpose, now); err != nil {
			return refuseIssuer("A trial certificate from a %s CA under this issuer does not verify against the company's root: %v. "+
				"Ask for an issuing CA with no limit on extended key usage or names.", purpose, err)
		}
	}
	return nil
}

// check refuses a chain in which a certificate cannot serve at now.
func (c issuerChain) check(now time.Time) error {
	for depth, cert := range c {
		if problem := certificateProblem(cert, depth+1, now); problem != "" {
			return refuseCertificate(cert, problem)
		}
		if err := checkAlgorithms(cert); err != nil {
			return err
		}
	}
	return nil
}

func refuseCertificate(cert *x509.Certificate, problem string) error {
	return refuseIssuer("The certificate %q %s.", cert.Subject, problem)
}

// checkAlgorithms refuses a key or a signature that Kubernetes cannot use. A
// root may have any signature, because Go never verifies that one.
// See buildChains in Go's crypto/x509/verify.go.
func checkAlgorithms(cert *x509.Certificate) error {
	err := pki.CheckKeyAlgorithm(cert)
	if err == nil && !pki.SelfIssued(cert) {
		err = pki.CheckSignatureAlgorithm(cert)
	}
	if err != nil {
		return refuseCertificate(cert, err.Error())
	}
	return nil
}

// certificateProblem says what is wrong with a certificate of the company's
// chain, as the end of a sentence, or returns "". casBelow counts the CAs that
// will be under it. For what Kubernetes refuses, see isValid in Go's
// crypto/x509/verify.go and CheckSignatureFrom in crypto/x509/x509.go.
func certificateProblem(cert *x509.Certificate, casBelow int, now time.Time) string {
	// The user can ask for a better issuing certificate, but not for a change to
	// the company's root or to the CAs between. Those get a warning instead.
	isIssuing := casBelow == 1
	mayLackKeyUsage := !isIssuing || pki.SelfIssued(cert)
	maySign := cert.KeyUsage&x509.KeyUsageCertSign != 0 || (mayLackKeyUsage && lacksKeyUsage(cert))
	hasPathLength := cert.MaxPathLen >= 0
	switch {
	case cert.Version < 3:
		return "is an X.509 version 1 certificate, which cannot say that it is a CA or hold key identifiers; have it reissued as version 3"
	case !cert.IsCA:
		return "is not a CA (basic constraints lack CA:TRUE); ask for a subordinate CA certificate"
	case !maySign:
		return "has no key usage that allows signing certificates, which strict clients demand; have it reissued with keyCertSign"
	case hasPathLength && cert.MaxPathLen < casBelow:
		return fmt.Sprintf("has path length %d, and needs at least %d because the cluster's own CA goes beneath it; "+
			"have it reissued, or sign with a CA higher up", cert.MaxPathLen, casBelow)
	case now.After(cert.NotAfter):
		return fmt.Sprintf("expired on %s; give a current one", cert.NotAfter.Format(time.DateOnly))
	case now.Before(cert.NotBefore):
		return fmt.Sprintf("is valid only from %s; check this machine's clock, or wait", cert.NotBefore.Format(time.RFC3339))
	case len(cert.SubjectKeyId) == 0:
		return "has no subject key identifier, by which k3s sorts a chain; have it reissued with one"
	case pki.IsRoot(cert) && !pki.SelfIssued(cert):
		return "has no authority key identifier, so k3s would take it for a root; have it reissued with one"
	case len(cert.UnhandledCriticalExtensions) > 0:
		return fmt.Sprintf("has the critical extension %s, which Kubernetes does not know and so refuses; have it reissued without",
			cert.UnhandledCriticalExtensions[0])
	}
	return ""
}

var oidKeyUsage = asn1.ObjectIdentifier{2, 5, 29, 15}

// lacksKeyUsage reports whether cert has no key usage extension at all. Go lets
// such a CA sign. OpenSSL does too, unless it is asked to be strict.
// See CheckSignatureFrom in Go's crypto/x509/x509.go, and check_extensions in
// openssl/openssl, crypto/x509/x509_vfy.c.
func lacksKeyUsage(cert *x509.Certificate) bool {
	return !slices.ContainsFunc(cert.Extensions, func(extension pkix.Extension) bool { return extension.Id.Equal(oidKeyUsage) })
}

// verifyTrialCA is verifyTrialLeaf for a throwaway CA, which a stand-in signs.
func (c issuerChain) verifyTrialCA(purpose Purpose, now time.Time) error {
	key, err := pki.GenerateKey(pki.ECDSAP256)
	if err != nil {
		return err
	}
	standIn, err := pki.NewStandIn(c[0])
	if err != nil {
		return err
	}
	signer, err := standIn.Draft("trial-ca", key, now, time.Hour, 0)
	if err != nil {
		return err
	}
	return issuerChain(standIn.In(c)).verifyTrialLeaf(signer, purpose, now)
}

// verifyTrialLeaf has signer, a CA under c, issue a throwaway leaf, and verifies
// that against the company's root alone. Trusting the whole bundle would hide the
// limits that the upper certificates set.
func (c issuerChain) verifyTrialLeaf(signer pki.CA, purpose Purpose, now time.Time) error {
	leaf := trialLeaf(purpose)
	cert, err := signer.Issue(leaf, signer.Key.Public(), now)
	if err != nil {
		return err
	}
	last := len(c) - 1
	options := x509.VerifyOptions{
		Roots:         pki.Pool(c[last]),
		Intermediates: pki.Pool(c[:last]...),
		CurrentTime:   now,
	}
	options.Intermediates.AddCert(signer.Cert)
	// Given several usages, Verify is content with any one, so each is tried
	// alone. See VerifyOptions in Go's crypto/x509/verify.go.
	for _, usage := range leaf.Usages {
		options.KeyUsages = []x509.ExtKeyUsage{usage}
		if _, err := cert.Verify(options); err != nil {
			return err
		}
	}
	return nil
}

// trialLeaf has the usages and names of the leaves that k3s issues from a CA.
// See genServerCerts and genETCDCerts in k3s-io/k3s, pkg/daemons/control/deps/deps.go.
func trialLeaf(purpose Purpose) pki.Leaf {
	// In a rotation k3s checks even the client CAs for server authentication (see pki.Verify).
	leaf := pki.Leaf{CommonName: "trial", Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, Validity: time.Hour}
	if purpose != PurposeServer {
		leaf.Usages = append(leaf.Usages, x509.ExtKeyUsageClientAuth)
	}
	signsOnlyClients := purpose == PurposeClient || purpose == PurposeRequestHeader
	if !signsOnlyClients {
		leaf.DNSNames = []string{"localhost", "kubernetes", "kubernetes.default.svc"}
		leaf.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	}
	return leaf
}
