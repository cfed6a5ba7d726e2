package supervisor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// ErrNoSupervisor means that something else than a k3s or RKE2 supervisor has answered.
var ErrNoSupervisor = errors.New("it is not the supervisor of a k3s or RKE2 server")

// Introduction is what a server says of itself to anyone. None of it is verified.
type Introduction struct {
	// Program is "k3s" or "rke2".
	Program string
	// ServerCA is the server CA file.
	ServerCA string
}

// Introduce asks a server that is not trusted yet for its CA. It sends no
// credentials. proxy may be nil.
func Introduce(ctx context.Context, address string, proxy *url.URL) (Introduction, error) {
	var found Introduction
	client := New("", address, nil)
	defer client.Close()
	config := client.transport.TLSClientConfig
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		leaf := state.PeerCertificates[0]
		for _, program := range []string{"k3s", "rke2"} {
			if checkIsServer(leaf, program) == nil {
				found.Program = program
				return nil
			}
		}
		return fmt.Errorf("its certificate is for %.200q, so %w", leaf.Subject, ErrNoSupervisor)
	}
	serverCA, err := client.Via(proxy).ServerCA(ctx)
	if err != nil {
		return Introduction{}, err
	}
	if _, err := pki.ParseCertificates(serverCA); err != nil {
		return Introduction{}, fmt.Errorf("%s/cacerts holds no CA, so %w", address, ErrNoSupervisor)
	}
	found.ServerCA = serverCA
	return found, nil
}

// Pinned returns those certificates of the server CA file that hash covers, given
// that it is the file's pki.CAHash. Where that is a root's fingerprint, the rest of
// the file could have been added by anyone, and must not be trusted.
func (i Introduction) Pinned(hash string) ([]*x509.Certificate, error) {
	certs, err := pki.ParseCertificates(i.ServerCA)
	if err != nil {
		return nil, err
	}
	root := slices.IndexFunc(certs, func(cert *x509.Certificate) bool { return pki.Fingerprint(cert) == hash })
	if root < 0 {
		return certs, nil
	}
	return certs[root : root+1], nil
}
