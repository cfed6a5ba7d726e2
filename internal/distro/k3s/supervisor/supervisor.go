// Package supervisor calls the endpoints that a k3s or RKE2 server offers to
// nodes. Passwords and keys travel in HTTPS requests, never in a process's arguments.
// The routes are those of NewHandler in k3s-io/k3s, pkg/server/handlers/router.go.
package supervisor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// Errors that callers branch on.
var (
	// ErrRefused means that the server does not accept the password.
	ErrRefused = errors.New("the password is refused")
	// ErrNoBootstrap means that the server's datastore is not embedded etcd.
	ErrNoBootstrap = errors.New("the server does not hand out bootstrap data")
)

// User is one of the two accounts that a server has.
type User string

// The users. A server's password does not open an agent's endpoints. See genUsers in
// k3s-io/k3s, pkg/daemons/control/deps/deps.go.
const (
	Server User = "server"
	Agent  User = "node"
)

// Client calls one address. Every answer describes one server process, so
// behind a balancer two answers may disagree. Close it after use.
type Client struct {
	URL       string
	program   string
	http      *http.Client
	transport *http.Transport
}

// New returns a client for program ("k3s" or "rke2") that trusts only roots.
func New(program, address string, roots *x509.CertPool) *Client {
	config := &tls.Config{
		RootCAs:          roots,
		MinVersion:       tls.VersionTLS12,
		VerifyConnection: func(state tls.ConnectionState) error { return checkIsServer(state.PeerCertificates[0], program) },
	}
	transport := &http.Transport{TLSClientConfig: config}
	client := &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &Client{URL: address, program: program, http: client, transport: transport}
}

// Via has the client go through a proxy, unless that is nil. It returns the client.
func (c *Client) Via(proxy *url.URL) *Client {
	distro.UseProxy(c.transport, proxy)
	return c
}

// checkIsServer refuses a kubelet's certificate. The server CA signs those too, for
// whatever addresses the node reports, and only the organisation tells the two apart.
// See ServingKubeletCert in k3s-io/k3s, pkg/server/handlers/handlers.go, and
// newListener in pkg/cluster/https.go.
func checkIsServer(cert *x509.Certificate, program string) error {
	if !slices.Contains(cert.Subject.Organization, program) {
		return fmt.Errorf("the certificate %q is not that of a %s server", cert.Subject, program)
	}
	return nil
}

// Close ends the client's connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Ping succeeds once the server listens, which is before its datastore and API are up.
func (c *Client) Ping(ctx context.Context) error {
	_, err := c.call(ctx, request{path: "/ping"})
	return err
}

// Ready succeeds once the server's API and core controllers are up. See Readyz in
// k3s-io/k3s, pkg/server/handlers/handlers.go.
func (c *Client) Ready(ctx context.Context, agentPassword pki.Secret) error {
	_, err := c.call(ctx, request{path: c.route("readyz"), user: Agent, password: agentPassword})
	return err
}

// ServerCA returns the server CA file that the server started with. See CACerts in
// k3s-io/k3s, pkg/server/handlers/handlers.go.
func (c *Client) ServerCA(ctx context.Context) (string, error) {
	body, err := c.call(ctx, request{path: "/cacerts"})
	return string(body), err
}

// ClientCA returns the server's client CA file.
func (c *Client) ClientCA(ctx context.Context, agentPassword pki.Secret) (string, error) {
	body, err := c.call(ctx, request{path: c.route("client-ca.crt"), user: Agent, password: agentPassword})
	return string(body), err
}

// APIServers returns the host and port of every API server that is up.
func (c *Client) APIServers(ctx context.Context, agentPassword pki.Secret) ([]string, error) {
	var addresses []string
	err := c.decode(ctx, request{path: c.route("apiservers"), user: Agent, password: agentPassword}, &addresses)
	return addresses, err
}

// Bootstrap returns the datastore's bootstrap data. Between a token rotation and
// its own restart the server cannot read that, and silently answers from disk. See
// serveBootstrap in k3s-io/k3s, pkg/cluster/bootstrap.go.
func (c *Client) Bootstrap(ctx context.Context, password pki.Secret) (Files, Stamps, error) {
	var data bootstrap
	err := c.decode(ctx, request{path: c.route("server-bootstrap"), user: Server, password: password}, &data)
	if statusOf(err) == http.StatusBadRequest {
		return nil, nil, ErrNoBootstrap
	}
	files, stamps := data.files()
	return files, stamps, err
}

// RotateCA makes the server save its disk to the datastore, with files in place
// of its own. It never forces. A server whose own copy of a file is newer than
// stamp will not start again. See caCertReplace in k3s-io/k3s,
// pkg/server/handlers/cert.go.
func (c *Client) RotateCA(ctx context.Context, password pki.Secret, files Files, stamp time.Time) error {
	data, err := files.bootstrap(stamp)
	if err != nil {
		return err
	}
	_, err = c.call(ctx, request{path: c.route("cert/cacerts?force=false"), user: Server, password: password, put: data})
	return err
}

// RotateToken makes the server encrypt the datastore's bootstrap data with next
// and save its disk there. It goes on accepting only password until it restarts. See
// tokenRotate in k3s-io/k3s, pkg/server/handlers/token.go.
func (c *Client) RotateToken(ctx context.Context, password, next pki.Secret) error {
	// Older releases write a bad one to disk before they reject it.
	if err := identity.ValidatePassword(next); err != nil {
		return err
	}
	body := map[string]string{"newToken": next.Reveal()}
	_, err := c.call(ctx, request{path: c.route("token"), user: Server, password: password, put: body})
	return err
}
