package pki

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"time"
)

// Issuer holds the key of a company's CA, and signs CAs with it. It is wider
// than crypto.Signer, because some services sign only whole certificates that
// they put together themselves. Each error names the cause and the way out.
type Issuer interface {
	// String names the issuer in the middle of a sentence.
	String() string
	// PublicKey returns the key that verifies what SignCA returns. It signs nothing.
	PublicKey(ctx context.Context) (crypto.PublicKey, error)
	// SignCA issues one CA certificate. The caller checks the result.
	SignCA(ctx context.Context, order Order) (*x509.Certificate, error)
}

// Order asks an Issuer for a CA certificate.
type Order struct {
	// Chain runs from the issuer's own certificate up to its root. It comes from
	// the configuration, so that most plans need not reach the issuer.
	Chain []*x509.Certificate
	// Request has the new CA's subject and public key.
	Request *x509.CertificateRequest
	// Now is the time of the order, and End is when the certificate is to expire.
	Now time.Time
	End time.Time
}

// NewOrder asks for a certificate with the subject, key and end of draft.
func NewOrder(chain []*x509.Certificate, draft CA, now time.Time) (Order, error) {
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{RawSubject: draft.Cert.RawSubject}, draft.Key)
	if err != nil {
		return Order{}, fmt.Errorf("making a certificate request: %w", err)
	}
	request, err := x509.ParseCertificateRequest(der)
	return Order{Chain: chain, Request: request, Now: now, End: draft.Cert.NotAfter}, err
}

// RequestPEM returns the order's request as PEM.
func (o Order) RequestPEM() string { return encodeBlock("CERTIFICATE REQUEST", o.Request.Raw) }

// SignWith fills the order with key, which belongs to the first of o.Chain.
func (o Order) SignWith(key crypto.Signer) (*x509.Certificate, error) {
	template := caTemplate(o.Now, o.End)
	template.RawSubject = o.Request.RawSubject
	return CA{Cert: o.Chain[0], Key: key}.sign(template, o.Request.PublicKey)
}

// LocalIssuer is an Issuer whose key is in this process.
type LocalIssuer struct{ Key crypto.Signer }

func (LocalIssuer) String() string { return "the issuer's key" }

// PublicKey implements Issuer.
func (l LocalIssuer) PublicKey(context.Context) (crypto.PublicKey, error) { return l.Key.Public(), nil }

// SignCA implements Issuer.
func (l LocalIssuer) SignCA(_ context.Context, order Order) (*x509.Certificate, error) {
	return order.SignWith(l.Key)
}
