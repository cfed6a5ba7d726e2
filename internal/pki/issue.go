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

// Backdate is how far in the past a new CA certificate starts, so that a node
// whose clock is a little behind accepts it.
const Backdate = time.Hour

// CA is a certificate and its private key.
type CA struct {
	Cert *x509.Certificate
	Key  crypto.Signer
}

// ParseCA reads the first certificate of bundle and the first private key of
// key, and checks that they belong together. k3s signs with that pair.
// See createClientCertKey in k3s-io/k3s, pkg/daemons/control/deps/deps.go.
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
// identifier. Everything that ca signed stays valid under it.
func (ca CA) Renew(now time.Time, validity time.Duration) (CA, error) {
	return selfSign(sameSubjectTemplate(ca.Cert, now, now.Add(validity)), ca.Key)
}

// NewIntermediate makes a CA on key, signed by ca.
func (ca CA) NewIntermediate(name string, key crypto.Signer, now time.Time, validity time.Duration) (CA, error) {
	template := caTemplate(now, now.Add(validity))
	template.Subject = pkix.Name{CommonName: name}
	cert, err := ca.sign(template, key.Public())
	return CA{Cert: cert, Key: key}, err
}

// CrossSign signs root's key and subject with ca, so that a client that trusts
// only ca accepts what root signs.
func (ca CA) CrossSign(root *x509.Certificate, now time.Time) (*x509.Certificate, error) {
	return ca.sign(sameSubjectTemplate(root, now, root.NotAfter), root.PublicKey)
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

// LeafBackdate is how far in the past a new leaf starts: a tenth of its
// validity, and at most Backdate. With more, a short-lived leaf would be due for
// renewal as soon as it was issued.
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

// caTemplate sets no extended key usage and no path length. Either could make
// k3s refuse a later rotation, since it verifies each new CA as a server
// certificate under the old root.
// See validateCA in k3s-io/k3s, pkg/server/handlers/cert.go.
func caTemplate(now, end time.Time) *x509.Certificate {
	return &x509.Certificate{
		NotBefore:             now.Add(-Backdate),
		NotAfter:              end,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign | x509.KeyUsageDigitalSignature,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
}

// sameSubjectTemplate describes a CA with the subject and key identifier of original.
func sameSubjectTemplate(original *x509.Certificate, now, end time.Time) *x509.Certificate {
	template := caTemplate(now, end)
	template.RawSubject = original.RawSubject
	template.SubjectKeyId = original.SubjectKeyId
	return template
}

func selfSign(template *x509.Certificate, key crypto.Signer) (CA, error) {
	cert, err := create(template, template, key.Public(), key)
	return CA{Cert: cert, Key: key}, err
}

// sign issues template for key. The certificate expires no later than ca does.
func (ca CA) sign(template *x509.Certificate, key crypto.PublicKey) (*x509.Certificate, error) {
	if template.NotAfter.After(ca.Cert.NotAfter) {
		template.NotAfter = ca.Cert.NotAfter
	}
	if !template.NotAfter.After(template.NotBefore) {
		return nil, fmt.Errorf("the CA %q expired on %s", ca.Cert.Subject, ca.Cert.NotAfter.Format(time.DateOnly))
	}
	// Without an authority key identifier the certificate would count as a root
	// (see IsRoot). Go prefers the CA's subject key identifier, and uses this
	// value only if the CA has none. See CreateCertificate in Go's crypto/x509/x509.go.
	authorityKeyID, err := subjectKeyID(ca.Key.Public())
	if err != nil {
		return nil, err
	}
	template.AuthorityKeyId = authorityKeyID
	return create(template, ca.Cert, key, ca.Key)
}

func create(template, parent *x509.Certificate, key crypto.PublicKey, signer crypto.Signer) (*x509.Certificate, error) {
	if len(template.SubjectKeyId) == 0 {
		id, err := subjectKeyID(key)
		if err != nil {
			return nil, err
		}
		template.SubjectKeyId = id
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key, signer)
	if err != nil {
		return nil, fmt.Errorf("signing certificate: %w", err)
	}
	return x509.ParseCertificate(der)
}

// subjectKeyID is the first 160 bits of the key's SHA-256.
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
