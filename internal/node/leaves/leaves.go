// Package leaves reads a node's own certificates, from its disk and from
// handshakes, and says when each falls due.
package leaves

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Leaf is a certificate that was found.
type Leaf struct {
	distro.Leaf

	Cert    *x509.Certificate
	RenewAt time.Time
	// Superseded is set if the first certificate of its CA file did not sign it.
	Superseded bool
	// Served is set if it was seen in a handshake.
	Served bool
}

// Authority is a CA file that signs some of a node's leaves.
type Authority struct {
	Path   string
	Bundle []*x509.Certificate
}

// Inventory is all that was found.
type Inventory struct {
	Leaves      []Leaf
	Authorities []Authority
	// Damaged has an error for each file that cannot be read.
	Damaged []error
}

// Reader reads one node's certificates.
type Reader struct {
	Host   host.Host
	Window pki.RenewalWindow
	// Backdate is how long before its issue the distribution starts a leaf's life.
	Backdate time.Duration
}

// Read returns those of wanted that exist, also if they have been set aside.
func (r Reader) Read(ctx context.Context, wanted []distro.Leaf, now time.Time) Inventory {
	var found Inventory
	bundles := map[string][]*x509.Certificate{}
	for _, spec := range wanted {
		bundle, known := bundles[spec.CA]
		if !known && spec.CA != "" {
			bundle, _ = r.certificates(spec.CA, &found)
			bundles[spec.CA] = bundle
			if bundle != nil {
				found.Authorities = append(found.Authorities, Authority{Path: spec.CA, Bundle: bundle})
			}
		}
		var served *x509.Certificate
		if spec.Address != "" {
			served, _ = Handshake(ctx, spec.Address, tls.Certificate{}) // health is judged elsewhere
		}
		chain, written := r.certificates(Locate(r.Host, spec.Path), &found)
		if chain != nil {
			leaf := r.describe(spec, chain, bundle, written)
			leaf.Served = chain[0].Equal(served)
			found.Leaves = append(found.Leaves, leaf)
		}
		servesFile := chain != nil && chain[0].Equal(served)
		if spec.Cached && served != nil && !servesFile {
			spec.Path = "https://" + spec.Address
			leaf := r.describe(spec, []*x509.Certificate{served}, bundle, now)
			leaf.Served = true
			found.Leaves = append(found.Leaves, leaf)
		}
	}
	return found
}

// certificates returns a file's certificates and when it was written. It gives
// nil for a file that is missing, or that it adds to into's damaged ones.
func (r Reader) certificates(name string, into *Inventory) ([]*x509.Certificate, time.Time) {
	certs, err := r.parse(name)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			into.Damaged = append(into.Damaged, err)
		}
		return nil, time.Time{}
	}
	info, err := r.Host.Stat(name)
	if err != nil {
		return certs, time.Time{}
	}
	return certs, info.ModTime()
}

// parse reads PEM, or a Kubernetes TLS Secret in JSON.
func (r Reader) parse(name string) ([]*x509.Certificate, error) {
	text, err := r.Host.Read(name)
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix(name, ".json") {
		var secret struct{ Data map[string][]byte }
		_ = json.Unmarshal([]byte(text), &secret) // it then holds no certificate
		text = string(secret.Data["tls.crt"])
	}
	certs, err := pki.ParseCertificates(strings.TrimPrefix(text, "\ufeff"))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return certs, nil
}

func (r Reader) describe(spec distro.Leaf, chain, bundle []*x509.Certificate, written time.Time) Leaf {
	cert := chain[0]
	leaf := Leaf{Leaf: spec, Cert: cert, RenewAt: r.Window.RenewAt(cert, r.issuedAt(chain, bundle, written))}
	if bundle == nil || pki.Issued(bundle[0], cert) {
		return leaf
	}
	otherIssuer := !bytes.Equal(cert.RawIssuer, bundle[0].RawSubject)
	if spec.MayBeOwn && otherIssuer {
		leaf.Watched = true
	} else {
		leaf.Superseded = true
	}
	return leaf
}

// issuedAt returns when a leaf's life began. That is when its file was written,
// if its own start date is known to be misleading.
func (r Reader) issuedAt(chain, bundle []*x509.Certificate, written time.Time) time.Time {
	cert := chain[0]
	writtenWhileValid := written.After(cert.NotBefore) && written.Before(cert.NotAfter)
	if !writtenWhileValid {
		return cert.NotBefore
	}
	// Older releases of k3s give a leaf the start date of its CA.
	// See NewSignedCert in rancher/dynamiclistener, cert/cert.go.
	startsWithIssuer := slices.ContainsFunc(slices.Concat(chain[1:], bundle), func(issuer *x509.Certificate) bool {
		return issuer.NotBefore.Equal(cert.NotBefore) && bytes.Equal(issuer.RawSubject, cert.RawIssuer)
	})
	// A short leaf that is backdated would otherwise be due almost at once.
	backdated := (written.Sub(cert.NotBefore) - r.Backdate).Abs() < 90*time.Second
	short := r.Backdate > cert.NotAfter.Sub(cert.NotBefore)/10
	if startsWithIssuer || backdated && short {
		return written
	}
	return cert.NotBefore
}

// Handshake returns the certificate that address serves, whether or not it is valid,
// and even if the listener then refuses client, which may be zero. Nothing is sent
// over the connection.
func Handshake(ctx context.Context, address string, client tls.Certificate) (*x509.Certificate, error) {
	var leaf *x509.Certificate
	config := &tls.Config{
		InsecureSkipVerify:   true, //nolint:gosec // an expired or unknown certificate is what is looked for
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &client, nil },
		VerifyConnection: func(state tls.ConnectionState) error {
			leaf = state.PeerCertificates[0]
			return nil
		},
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	dialer := tls.Dialer{Config: config}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err == nil {
		_ = conn.Close()
	}
	if leaf == nil {
		return nil, err
	}
	return leaf, nil
}
