package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"time"
)

// Backdate is how long before its making a CA certificate becomes valid, so
// that a node whose clock is a little behind accepts it.
const Backdate = time.Hour

// CA is a certificate with the key that signs in its name.
type CA struct {
	Cert *x509.Certificate
	Key  crypto.Signer
}

// ParseCA reads the first certificate of bundle and the first private key of
// key, the pair that k3s signs with, and checks that they belong together.
func ParseCA(bundle string, key Secret) (CA, error) {
	certs, err := ParseCertificates(bundle)
	if err != nil {
		return CA{}, err
	}
	signer, err := ParseKey(key)
	if err != nil {
		return CA{}, err
	}
	if !SameKey(signer.Public(), certs[0].PublicKey) {
		return CA{}, fmt.Errorf("the private key does not match the certificate %q", certs[0].Subject)
	}
	return CA{Cert: certs[0], Key: signer}, nil
}

// NewRoot makes a self-signed CA on key.
func NewRoot(name string, key crypto.Signer, now time.Time, validity time.Duration) (CA, error) {
	template := caTemplate(now, now.Add(validity))
	template.Subject = pkix.Name{CommonName: name}
	return selfSign(template, key)
}

// Renew makes a self-signed certificate with ca's key, subject and key
// identifier, under which everything that ca signed stays valid.
func (ca CA) Renew(now time.Time, validity time.Duration) (CA, error) {
	return selfSign(twinTemplate(ca.Cert, now, now.Add(validity)), ca.Key)
}

// NewIntermediate makes a CA on key, signed by ca.
func (ca CA) NewIntermediate(name string, key crypto.Signer, now time.Time, validity time.Duration) (CA, error) {
	template := caTemplate(now, now.Add(validity))
	template.Subject = pkix.Name{CommonName: name}
	cert, err := ca.sign(template, key.Public())
	return CA{Cert: cert, Key: key}, err
}

// CrossSign vouches for root's key and subject in ca's name, so that whoever
// trusts only ca accepts what root signs.
func (ca CA) CrossSign(root *x509.Certificate, now time.Time) (*x509.Certificate, error) {
	return ca.sign(twinTemplate(root, now, root.NotAfter), root.PublicKey)
}

// Leaf describes an end-entity certificate.
type Leaf struct {
	CommonName    string
	Organizations []string
	DNSNames      []string
	IPAddresses   []net.IP
	Usages        []x509.ExtKeyUsage
	Validity      time.Duration
}

// LeafBackdate is how long before its making a leaf becomes valid: a tenth of
// its validity, at most Backdate, so that a short-lived leaf is not born due.
func LeafBackdate(validity time.Duration) time.Duration { return min(validity/10, Backdate) }

// Issue signs a leaf for key.
func (ca CA) Issue(leaf Leaf, key crypto.PublicKey, now time.Time) (*x509.Certificate, error) {
	usage := x509.KeyUsageDigitalSignature
	if _, ok := key.(*rsa.PublicKey); ok {
		usage |= x509.KeyUsageKeyEncipherment
	}
	return ca.sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: leaf.CommonName, Organization: leaf.Organizations},
		DNSNames:              leaf.DNSNames,
		IPAddresses:           leaf.IPAddresses,
		NotBefore:             now.Add(-LeafBackdate(leaf.Validity)),
		NotAfter:              now.Add(leaf.Validity),
		KeyUsage:              usage,
		ExtKeyUsage:           leaf.Usages,
		BasicConstraintsValid: true,
	}, key)
}

// caTemplate sets no extended key usage and no path length: either makes k3s
// refuse a later rotation.
func caTemplate(now, end time.Time) *x509.Certificate {
	return &x509.Certificate{
		NotBefore:             now.Add(-Backdate),
		NotAfter:              end,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign | x509.KeyUsageDigitalSignature,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
}

func twinTemplate(of *x509.Certificate, now, end time.Time) *x509.Certificate {
	template := caTemplate(now, end)
	template.RawSubject = of.RawSubject
	template.SubjectKeyId = of.SubjectKeyId
	return template
}

func selfSign(template *x509.Certificate, key crypto.Signer) (CA, error) {
	cert, err := create(template, template, key.Public(), key)
	return CA{Cert: cert, Key: key}, err
}

// sign ends the certificate no later than ca's own.
func (ca CA) sign(template *x509.Certificate, key crypto.PublicKey) (*x509.Certificate, error) {
	if template.NotAfter.After(ca.Cert.NotAfter) {
		template.NotAfter = ca.Cert.NotAfter
	}
	if !template.NotAfter.After(template.NotBefore) {
		return nil, fmt.Errorf("the CA %q expired on %s", ca.Cert.Subject, ca.Cert.NotAfter.Format(time.DateOnly))
	}
	// k3s takes a certificate with no authority key id for a root. Go uses this
	// one only where the CA has no subject key id to copy.
	var err error
	if template.AuthorityKeyId, err = subjectKeyID(ca.Key.Public()); err != nil {
		return nil, err
	}
	return create(template, ca.Cert, key, ca.Key)
}

func create(template, parent *x509.Certificate, key crypto.PublicKey, signer crypto.Signer) (*x509.Certificate, error) {
	if len(template.SubjectKeyId) == 0 {
		var err error
		if template.SubjectKeyId, err = subjectKeyID(key); err != nil {
			return nil, err
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key, signer)
	if err != nil {
		return nil, fmt.Errorf("signing certificate: %w", err)
	}
	return x509.ParseCertificate(der)
}

func subjectKeyID(key crypto.PublicKey) ([]byte, error) {
	sum, err := keyDigest(key)
	return sum[:20], err
}

func keyDigest(key crypto.PublicKey) ([sha256.Size]byte, error) {
	der, err := x509.MarshalPKIXPublicKey(key)
	if err != nil {
		return [sha256.Size]byte{}, errors.New("unsupported kind of public key")
	}
	return sha256.Sum256(der), nil
}
