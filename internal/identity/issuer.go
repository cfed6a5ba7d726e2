package identity

import (
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// maxIssuerCertificates bounds the work of sorting a chain.
const maxIssuerCertificates = 16

// Issuer is a company's CA. Its key signs, and is never stored.
type Issuer struct {
	// chain runs from the issuing certificate to the root.
	chain    []*x509.Certificate
	key      crypto.Signer
	purposes []Purpose
}

func refuseIssuer(format string, args ...any) error {
	return Refuse("issuer", "The issuer cannot serve this cluster", format, args...)
}

// ParseIssuer reads a company CA as people export it: the issuing certificate
// and its chain up to the root, in any order. key may be empty as long as
// nothing is to be signed. No purposes means the server CA alone.
func ParseIssuer(certificates string, key pki.Secret, purposes []Purpose) (*Issuer, error) {
	issuer := &Issuer{purposes: slices.Compact(slices.Sorted(slices.Values(purposes)))}
	if len(purposes) == 0 {
		issuer.purposes = []Purpose{PurposeServer}
	}
	certs, err := readIssuerCertificates(certificates)
	if err != nil {
		return nil, refuseIssuer("certificate_pem: %v.", err)
	}
	if !key.IsZero() {
		if issuer.key, err = readIssuerKey(key); err != nil {
			return nil, refuseIssuer("private_key_pem_wo: %v.", err)
		}
	}
	// The issuing certificate is the one that signed none of the others.
	issuing := slices.DeleteFunc(slices.Clone(certs), func(parent *x509.Certificate) bool {
		return slices.ContainsFunc(certs, func(cert *x509.Certificate) bool { return cert != parent && pki.Issued(parent, cert) })
	})
	if len(issuing) != 1 {
		return nil, refuseIssuer("certificate_pem does not hold exactly one chain. Give the issuing certificate and every certificate above it up to the root, and no others.")
	}
	issuer.chain = pki.Chain(append(issuing, certs...))
	if top := issuer.chain[len(issuer.chain)-1]; !pki.SelfIssued(top) {
		return nil, refuseIssuer("certificate_pem lacks %q, which signed %q. k3s needs the chain up to a self-signed root; add the missing certificates.", top.Issuer, top.Subject)
	}
	if issuer.key != nil && !pki.SameKey(issuer.key.Public(), issuing[0].PublicKey) {
		return nil, refuseIssuer("private_key_pem_wo does not match the issuing certificate, %q. Give that certificate's key, or take it out of certificate_pem if a CA above it is to sign.", issuing[0].Subject)
	}
	return issuer, nil
}

func readIssuerCertificates(text string) ([]*x509.Certificate, error) {
	clean, err := pki.CleanPEM(text)
	if err != nil {
		return nil, err
	}
	if pki.HasPrivateKey(clean) {
		return nil, errors.New("it holds a private key, which state and plans would keep; give the key only as private_key_pem_wo")
	}
	parsed, err := pki.ParseCertificates(clean)
	if err != nil {
		return nil, err
	}
	var certs []*x509.Certificate
	for _, cert := range parsed {
		if !pki.Contains(certs, cert) {
			certs = append(certs, cert)
		}
		if len(certs) > maxIssuerCertificates {
			return nil, fmt.Errorf("it holds more than %d certificates; give only the issuer's chain", maxIssuerCertificates)
		}
	}
	return certs, nil
}

func readIssuerKey(text pki.Secret) (crypto.Signer, error) {
	clean, err := pki.CleanPEM(text.Reveal())
	if err != nil {
		return nil, err
	}
	return pki.ParseKey(pki.NewSecret(clean))
}

func (i *Issuer) ca() pki.CA { return pki.CA{Cert: i.chain[0], Key: i.key} }

// remaining is how long from now the whole chain is valid. A company's
// intermediate may well outlive its root.
func (i *Issuer) remaining(now time.Time) time.Duration {
	_, end := pki.Window(i.chain)
	return end.Sub(now)
}

func (i *Issuer) covers(purpose Purpose) bool {
	return i != nil && slices.Contains(i.purposes, purpose)
}

// check reports why the issuer cannot sign CAs for distribution at now.
func (i *Issuer) check(distribution Distribution, now time.Time) error {
	switch {
	case i == nil:
		return nil
	case !distribution.TakesChains():
		return refuseIssuer("%s takes one self-signed certificate per CA, so it cannot be put under a company CA. Remove issuer.", distribution)
	case i.key == nil:
		return refuseIssuer("New CAs are to be signed, which takes the issuer's key. Set private_key_pem_wo for this apply.")
	}
	for depth, cert := range i.chain {
		if problem := linkProblem(cert, depth+1, now); problem != "" {
			return refuseIssuer("The certificate %q %s.", cert.Subject, problem)
		}
	}
	for _, purpose := range i.purposes {
		if !slices.Contains(distribution.Purposes(), purpose) {
			return refuseIssuer("%s has no %.40q CA. Set purposes to some of %v.", distribution, purpose, distribution.Purposes())
		}
		if err := i.try(purpose, now); err != nil {
			return refuseIssuer("A trial certificate from a %s CA under this issuer does not verify against the company's root: %v. Ask for an issuing CA with no limit on extended key usage or names.", purpose, err)
		}
	}
	return nil
}

// linkProblem says what is wrong with a certificate that will have below CAs beneath it.
func linkProblem(cert *x509.Certificate, below int, now time.Time) string {
	rsaKey, isRSA := cert.PublicKey.(*rsa.PublicKey)
	switch {
	case !cert.IsCA:
		return "is not a CA (basic constraints lack CA:TRUE); ask for a subordinate CA certificate"
	case cert.KeyUsage&x509.KeyUsageCertSign == 0:
		return "has no key usage that allows signing certificates, which strict clients demand; have it reissued with keyCertSign"
	case cert.MaxPathLen >= 0 && cert.MaxPathLen < below:
		return fmt.Sprintf("has path length %d, and needs at least %d because the cluster's own CA goes beneath it; have it reissued, or sign with a CA higher up", cert.MaxPathLen, below)
	case now.After(cert.NotAfter):
		return fmt.Sprintf("expired on %s; give a current one", cert.NotAfter.Format(time.DateOnly))
	case now.Before(cert.NotBefore):
		return fmt.Sprintf("is valid only from %s; check this machine's clock, or wait", cert.NotBefore.Format(time.RFC3339))
	case len(cert.SubjectKeyId) == 0:
		return "has no subject key identifier, by which k3s sorts a chain; have it reissued with one"
	case pki.IsRoot(cert) && !pki.SelfIssued(cert):
		return "has no authority key identifier, so k3s would take it for a root; have it reissued with one"
	case len(cert.UnhandledCriticalExtensions) > 0:
		return fmt.Sprintf("has the critical extension %s, which Kubernetes does not know and so refuses; have it reissued without", cert.UnhandledCriticalExtensions[0])
	case !pki.SelfIssued(cert) && (cert.SignatureAlgorithm == x509.SHA1WithRSA || cert.SignatureAlgorithm == x509.ECDSAWithSHA1):
		return "is signed with SHA-1, which Kubernetes refuses; have it reissued with SHA-256"
	case isRSA && rsaKey.N.BitLen() < 2048:
		return fmt.Sprintf("has a %d-bit RSA key, which current clients refuse; use a CA with 2048 bits or more", rsaKey.N.BitLen())
	}
	return ""
}

// try verifies a leaf like k3s's own against the company's root alone. Trusting
// the whole bundle would hide the limits that the upper certificates set.
func (i *Issuer) try(purpose Purpose, now time.Time) error {
	key, err := pki.GenerateKey(pki.ECDSAP256)
	if err != nil {
		return err
	}
	signer, err := i.ca().NewIntermediate("trial-ca", key, now, time.Hour)
	if err != nil {
		return err
	}
	// k3s checks every CA for server authentication, the client CAs too.
	leaf := pki.Leaf{CommonName: "trial", Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, Validity: time.Hour}
	if purpose != PurposeServer {
		leaf.Usages = append(leaf.Usages, x509.ExtKeyUsageClientAuth)
	}
	if purpose != PurposeClient && purpose != PurposeRequestHeader {
		leaf.DNSNames = []string{"localhost", "kubernetes", "kubernetes.default.svc"}
		leaf.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	}
	cert, err := signer.Issue(leaf, key.Public(), now)
	if err != nil {
		return err
	}
	root := len(i.chain) - 1
	for _, usage := range leaf.Usages {
		if _, err := cert.Verify(x509.VerifyOptions{
			Roots: pki.Pool(i.chain[root]), Intermediates: pki.Pool(append(slices.Clone(i.chain[:root]), signer.Cert)...),
			CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{usage},
		}); err != nil {
			return err
		}
	}
	return nil
}

// issuerMark is what a record keeps of its issuer, to notice another one.
type issuerMark struct {
	Fingerprints []string  `json:"fingerprints"`
	Purposes     []Purpose `json:"purposes"`
}

func (i *Issuer) mark() *issuerMark {
	if i == nil {
		return nil
	}
	mark := &issuerMark{Purposes: i.purposes}
	for _, cert := range i.chain {
		mark.Fingerprints = append(mark.Fingerprints, pki.Fingerprint(cert))
	}
	return mark
}

func (m *issuerMark) equal(other *issuerMark) bool {
	if m == nil || other == nil {
		return m == other
	}
	return slices.Equal(m.Fingerprints, other.Fingerprints) && slices.Equal(m.Purposes, other.Purposes)
}

func (m *issuerMark) String() string {
	if m == nil {
		return "no issuer"
	}
	return fmt.Sprintf("an issuer above %v whose chain has the SHA-256 fingerprints %.12s", m.Purposes, m.Fingerprints)
}
