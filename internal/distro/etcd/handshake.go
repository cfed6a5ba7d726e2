package etcd

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"strings"
)

// Handshake is what a running member shows of itself when a connection opens.
// etcd reads its own pair anew for each one, but its CAs only when it starts.
// See baseConfig and ServerConfig in etcd-io/etcd, client/pkg/transport/listener.go.
type Handshake struct {
	// Chain is what it serves.
	Chain []*x509.Certificate
	// Trusts has the raw subjects of the CAs that it has loaded. It is empty if
	// the member asks for no client certificate.
	Trusts [][]byte
}

// Handshake connects to a member, which need not accept the client's certificate.
func (c Client) Handshake(ctx context.Context, endpoint string) (Handshake, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var shown Handshake
	config := c.config()
	config.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		shown.Trusts = request.AcceptableCAs
		return &c.Certificate, nil
	}
	config.VerifyConnection = func(state tls.ConnectionState) error {
		shown.Chain = state.PeerCertificates
		return nil
	}
	dialer := tls.Dialer{Config: config}
	conn, err := dialer.DialContext(ctx, "tcp", strings.TrimPrefix(endpoint, "https://"))
	if err == nil {
		return shown, conn.Close()
	}
	if len(shown.Trusts) > 0 {
		return shown, nil // before TLS 1.3, a refusal fails the handshake itself
	}
	return Handshake{}, err
}
