// Package pkitest makes certificates as other tools do, for tests. It uses the
// standard library alone, so that it shares no mistake with the product.
package pkitest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// CA is a certificate and its key.
type CA struct {
	Cert *x509.Certificate
	Key  *ecdsa.PrivateKey
}

// Edit changes a certificate before it is signed.
type Edit func(*x509.Certificate)

// PathLength limits how many CAs may follow.
func PathLength(n int) Edit {
	return func(c *x509.Certificate) {
		c.MaxPathLen = n
		c.MaxPathLenZero = n == 0
	}
}

// Must returns value, and panics on an error that only a broken test can cause.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// NewKey returns a P-256 key.
func NewKey() *ecdsa.PrivateKey { return Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

// Root returns a self-signed CA that is valid for thirty years.
func Root(name string, edits ...Edit) CA { return CA{}.Sub(name, edits...) }

// Sub returns a CA under ca.
func (ca CA) Sub(name string, edits ...Edit) CA { return ca.sign(name, NewKey(), edits) }

// Cross returns other's key and subject, signed by ca.
func (ca CA) Cross(other CA) CA { return ca.sign(other.Cert.Subject.CommonName, other.Key, nil) }

// Certify returns, as PEM, the certificate of a CA under ca whose private key is elsewhere.
func (ca CA) Certify(name string, key crypto.PublicKey) string {
	template := ca.Sub(name).Cert
	template.SubjectKeyId = nil
	return Block("CERTIFICATE", Must(x509.CreateCertificate(rand.Reader, template, ca.Cert, key, ca.Key)))
}

func (ca CA) sign(name string, key *ecdsa.PrivateKey, edits []Edit) CA {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             time.Now().Add(-2 * time.Hour),
		NotAfter:              time.Now().AddDate(30, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLen:            -1,
	}
	for _, edit := range edits {
		edit(template)
	}
	parent := ca
	if parent.Cert == nil { // a root signs itself
		parent = CA{Cert: template, Key: key}
	}
	der := Must(x509.CreateCertificate(rand.Reader, template, parent.Cert, key.Public(), parent.Key))
	return CA{Cert: Must(x509.ParseCertificate(der)), Key: key}
}

// Bundle returns the certificates of cas as one PEM file.
func Bundle(cas ...CA) string {
	var text strings.Builder
	for _, ca := range cas {
		text.WriteString(Block("CERTIFICATE", ca.Cert.Raw))
	}
	return text.String()
}

// SEC1 returns key as an EC PRIVATE KEY.
func SEC1(key *ecdsa.PrivateKey) string {
	return Block("EC PRIVATE KEY", Must(x509.MarshalECPrivateKey(key)))
}

// PKCS8 returns key as a PRIVATE KEY.
func PKCS8(key crypto.Signer) string {
	return Block("PRIVATE KEY", Must(x509.MarshalPKCS8PrivateKey(key)))
}

// Block returns one PEM block.
func Block(label string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}

// Shape is one way in which the CAs of a running k3s cluster can be arranged.
type Shape string

// The shapes.
const (
	// Default is k3s's own: one self-signed certificate for each CA.
	// See createSigningCertKey in k3s-io/k3s, pkg/daemons/control/deps/deps.go.
	Default Shape = "default"
	// SharedRoot is that of k3s's script for custom CAs: all five under one
	// intermediate and one root, whose keys the server does not have.
	// See contrib/util/generate-custom-ca-certs.sh in k3s-io/k3s.
	SharedRoot Shape = "shared-root"
	// CrossSigned is that of k3s's script for rotating default CAs.
	// See contrib/util/rotate-default-ca-certs.sh in k3s-io/k3s.
	CrossSigned Shape = "cross-signed"
)

// Shapes lists every Shape.
func Shapes() []Shape { return []Shape{Default, SharedRoot, CrossSigned} }

// p256Parameters is the DER of the object identifier of the curve P-256.
const p256Parameters = "\x06\x08*\x86H\xce=\x03\x01\x07"

// K3sTree returns the eleven shared files of a server's tls directory, by path.
func K3sTree(shape Shape) map[string]string {
	tree := map[string]string{"service.key": SEC1(NewKey())}
	sharedRoot := Root("k3s-root-ca")
	intermediate := sharedRoot.Sub("k3s-intermediate-ca")
	for _, base := range []string{"server-ca", "client-ca", "request-header-ca", "etcd/server-ca", "etcd/peer-ca"} {
		original := Root("k3s-" + base + "@1")
		switch shape {
		case Default:
			tree[base+".crt"] = Bundle(original)
			tree[base+".key"] = SEC1(original.Key)
		case SharedRoot:
			signer := intermediate.Sub("k3s-" + base + "@1")
			tree[base+".crt"] = Bundle(signer, intermediate, sharedRoot)
			tree[base+".key"] = Block("EC PARAMETERS", []byte(p256Parameters)) + SEC1(signer.Key)
		case CrossSigned:
			root := Root("k3s-" + base + "-root@2")
			signer := root.Sub("k3s-" + base + "@2")
			tree[base+".crt"] = Bundle(signer, root, original.Cross(root), original)
			tree[base+".key"] = SEC1(signer.Key) + SEC1(root.Key)
		}
	}
	return tree
}

// OpenSSL runs openssl and returns all that it printed.
func OpenSSL(t testing.TB, stdin string, args ...string) (string, error) {
	t.Helper()
	path, err := exec.LookPath("openssl")
	if err != nil {
		t.Fatal("this test needs openssl on PATH; install it with your system's package manager")
	}
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// WantError fails the test unless err mentions all of parts.
func WantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one that mentions %q", err, part)
		}
	}
}
