package kube

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Year is the lifetime of k3s's leaves.
const Year = 365 * 24 * time.Hour

// A Pair is a certificate file and a key file, both PEM. On disk it is named
// by its base: the path without ".crt" or ".key".
type Pair struct{ Cert, Key []byte }

// ReadPair reads a pair from disk.
func ReadPair(base string) (Pair, error) {
	cert, certErr := os.ReadFile(base + ".crt")
	key, keyErr := os.ReadFile(base + ".key")
	return Pair{cert, key}, errors.Join(certErr, keyErr)
}

// Write writes the pair with k3s's modes.
func (p Pair) Write(base string) error {
	return errors.Join(WriteFile(base+".key", p.Key, 0o600), WriteFile(base+".crt", p.Cert, 0o644))
}

// TLS parses the pair for a handshake, in which the whole file is sent.
func (p Pair) TLS() (*tls.Certificate, error) {
	cert, err := tls.X509KeyPair(p.Cert, p.Key)
	return &cert, err
}

// WithoutChain returns the pair with only its first certificate.
func (p Pair) WithoutChain() Pair {
	if block, _ := pem.Decode(p.Cert); block != nil {
		p.Cert = pem.EncodeToMemory(block)
	}
	return p
}

// WriteFile is os.WriteFile that makes missing directories, private ones.
func WriteFile(path string, data []byte, mode os.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, data, mode)
}

// Exists reports whether all the paths exist.
func Exists(paths ...string) bool {
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			return false
		}
	}
	return true
}

// ParseCerts returns the certificates in a PEM file, and fails if it has none.
func ParseCerts(data []byte) ([]*x509.Certificate, error) {
	var certs []*x509.Certificate
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" || len(block.Headers) > 0 {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		certs = append(certs, cert)
	}
	if len(certs) == 0 {
		return nil, errors.New("data does not contain any valid RSA or ECDSA certificates")
	}
	return certs, nil
}

// EncodeCerts is the inverse of [ParseCerts].
func EncodeCerts(certs ...*x509.Certificate) []byte {
	var data []byte
	for _, cert := range certs {
		data = append(data, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	return data
}

// ParseKey returns the first private key in a PEM file that can be read.
func ParseKey(data []byte) (crypto.Signer, error) {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		var key any
		var err error
		switch block.Type {
		case "EC PRIVATE KEY":
			key, err = x509.ParseECPrivateKey(block.Bytes)
		case "RSA PRIVATE KEY":
			key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
		case "PRIVATE KEY":
			key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
		}
		if signer, ok := key.(crypto.Signer); ok && err == nil {
			return signer, nil
		}
	}
	return nil, errors.New("data does not contain a valid RSA or ECDSA private key")
}

// EncodeKey writes an RSA key as PKCS#1 and an ECDSA key as SEC1.
func EncodeKey(key crypto.Signer) ([]byte, error) {
	switch key := key.(type) {
	case *rsa.PrivateKey:
		return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), nil
	case *ecdsa.PrivateKey:
		der, err := x509.MarshalECPrivateKey(key)
		return pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), err
	}
	return nil, fmt.Errorf("private key is not a recognized type: %T", key)
}

// NewKey returns a P-256 key, also as PEM.
func NewKey() (crypto.Signer, []byte) {
	return encoded(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
}

// NewRSAKey returns an RSA 2048 key, also as PEM.
func NewRSAKey() (crypto.Signer, []byte) {
	return encoded(rsa.GenerateKey(rand.Reader, 2048))
}

func encoded(key crypto.Signer, err error) (crypto.Signer, []byte) {
	var data []byte
	if err == nil {
		data, err = EncodeKey(key)
	}
	if err != nil {
		panic(err) // only a broken random source gets here
	}
	return key, data
}

// LoadOrNewKey returns the key in a file, making the file if it is missing.
func LoadOrNewKey(path string) (crypto.Signer, []byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		key, data := NewKey()
		return key, data, WriteFile(path, data, 0o600)
	}
	if err != nil {
		return nil, nil, err
	}
	key, err := ParseKey(data)
	return key, data, err
}

// A CA is a CA file with its key. The first certificate signs.
type CA struct {
	Certs []*x509.Certificate
	Key   crypto.Signer
}

// LoadCA reads the CA whose files are base.crt and base.key.
func LoadCA(base string) (CA, error) {
	pair, err := ReadPair(base)
	if err != nil {
		return CA{}, err
	}
	certs, certErr := ParseCerts(pair.Cert)
	key, keyErr := ParseKey(pair.Key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return CA{}, fmt.Errorf("loading CA %s: %w", base, err)
	}
	return CA{certs, key}, nil
}

// SelfSign returns a ten-year CA certificate like those that k3s generates.
func SelfSign(commonName string, key crypto.Signer, notBefore time.Time) ([]byte, error) {
	template := &x509.Certificate{
		SerialNumber:          new(big.Int),
		Subject:               pkix.Name{CommonName: commonName},
		NotBefore:             notBefore,
		NotAfter:              time.Now().Add(10 * Year),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment | x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return EncodeCerts(&x509.Certificate{Raw: der}), err
}

// The extended key usages of a leaf.
var (
	ForClient = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	ForServer = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	ForBoth   = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
)

// A Leaf says what a certificate is for.
type Leaf struct {
	CN     string
	O      []string
	Names  []string // DNS names and IP addresses
	Usages []x509.ExtKeyUsage
}

// Validity says how leaves are dated. The zero value is k3s's until late 2025:
// from the CA's own start until a year from now.
type Validity struct {
	Lifetime time.Duration // counted from now
	Backdate time.Duration // if set, the leaf starts no earlier than this long ago
}

// Template returns the unsigned certificate for a leaf.
func (l Leaf) Template(notBefore, notAfter time.Time) *x509.Certificate {
	template := &x509.Certificate{
		SerialNumber: big.NewInt(mathrand.Int64()),
		Subject:      pkix.Name{CommonName: l.CN, Organization: l.O},
		NotBefore:    notBefore,
		NotAfter:     notAfter,
		KeyUsage:     x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment,
		ExtKeyUsage:  l.Usages,
	}
	for _, name := range l.Names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	return template
}

// Sign returns a certificate for a public key, followed by the whole CA file.
func (ca CA) Sign(leaf Leaf, v Validity, public crypto.PublicKey) ([]byte, error) {
	now, start := time.Now(), ca.Certs[0].NotBefore
	if recent := now.Add(-v.Backdate); v.Backdate > 0 && recent.After(start) {
		start = recent
	}
	if v.Lifetime == 0 {
		v.Lifetime = Year
	}
	return ca.SignTemplate(leaf.Template(start, now.Add(v.Lifetime)), public)
}

// SignTemplate is [CA.Sign] for any certificate.
func (ca CA) SignTemplate(template *x509.Certificate, public crypto.PublicKey) ([]byte, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Certs[0], public, ca.Key)
	if err != nil {
		return nil, fmt.Errorf("signing %s: %w", template.Subject.CommonName, err)
	}
	return append(EncodeCerts(&x509.Certificate{Raw: der}), EncodeCerts(ca.Certs...)...), nil
}

// Issue is [CA.Sign] for a new P-256 key.
func (ca CA) Issue(leaf Leaf, v Validity) (Pair, error) {
	key, keyPEM := NewKey()
	cert, err := ca.Sign(leaf, v, key.Public())
	return Pair{cert, keyPEM}, err
}
