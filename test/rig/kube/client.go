package kube

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const requestTimeout = time.Minute

// A Client calls one HTTP server. Each call makes a connection of its own and
// is never retried, so it shows what the server presents and accepts right now.
type Client struct {
	URL      string
	Roots    []byte // the PEM bundle that verifies the server
	Insecure bool   // verify nothing
	Cert     Pair   // sent whichever CAs the server asks for
	Header   http.Header
}

// WithCert returns the client with a client certificate.
func (c Client) WithCert(pair Pair) Client {
	c.Cert = pair
	return c
}

// WithToken returns the client with a bearer token.
func (c Client) WithToken(token string) Client {
	return c.WithHeader("Authorization", "Bearer "+token)
}

// WithPassword returns the client with HTTP Basic credentials.
func (c Client) WithPassword(user, password string) Client {
	r := http.Request{Header: http.Header{}}
	r.SetBasicAuth(user, password)
	return c.WithHeader("Authorization", r.Header.Get("Authorization"))
}

// WithHeader returns the client with one more header.
func (c Client) WithHeader(name, value string) Client {
	header := http.Header{}
	maps.Copy(header, c.Header)
	header.Set(name, value)
	c.Header = header
	return c
}

// TLS returns the client's side of a handshake.
func (c Client) TLS() (*tls.Config, error) {
	config := &tls.Config{RootCAs: x509.NewCertPool(), InsecureSkipVerify: c.Insecure}
	config.RootCAs.AppendCertsFromPEM(c.Roots)
	if c.Cert.Cert == nil {
		return config, nil
	}
	cert, err := c.Cert.TLS()
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return cert, nil }
	return config, err
}

// A StatusError is an answer other than 2xx.
type StatusError struct {
	Code int
	Body string
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("%d %s: %s", e.Code, http.StatusText(e.Code), e.Body)
}

// Code returns the HTTP status behind the error of a call: 200 for nil, and 0
// if there was no answer.
func Code(err error) int {
	if err == nil {
		return http.StatusOK
	}
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.Code
	}
	return 0
}

// Object is a JSON object.
type Object = map[string]any

// Do makes one request. It sends in and fills out as JSON, unless they are nil
// or a []byte and a *[]byte. A PATCH is a merge patch.
func (c Client) Do(ctx context.Context, method, path string, in, out any) error {
	body, raw := in.([]byte)
	if in != nil && !raw {
		var err error
		if body, err = json.Marshal(in); err != nil {
			return err
		}
	}
	answer, err := c.exchange(ctx, method, path, body)
	if err != nil || out == nil {
		return err
	}
	if raw, ok := out.(*[]byte); ok {
		*raw = answer
		return nil
	}
	return json.Unmarshal(answer, out)
}

func (c Client) exchange(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	config, err := c.TLS()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	maps.Copy(req.Header, c.Header)
	resp, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", method, req.URL, err)
	}
	defer func() { _ = resp.Body.Close() }()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode/100 != 2 {
		err = &StatusError{resp.StatusCode, strings.TrimSpace(string(answer))}
	}
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", method, req.URL, err)
	}
	return answer, nil
}

// Get is [Client.Do] for a GET.
func (c Client) Get(ctx context.Context, path string, out any) error {
	return c.Do(ctx, http.MethodGet, path, nil, out)
}

// Create posts an object to a collection. One that exists already is no error.
func (c Client) Create(ctx context.Context, collection string, object any) error {
	if err := c.Do(ctx, http.MethodPost, collection, object, nil); Code(err) != http.StatusConflict {
		return err
	}
	return nil
}

// Served returns the certificates that the server presents, unverified.
func (c Client) Served(ctx context.Context) ([]*x509.Certificate, error) {
	target, err := url.Parse(c.URL)
	if err != nil {
		return nil, err
	}
	c.Insecure = true
	config, err := c.TLS()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", target.Host)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	return conn.(*tls.Conn).ConnectionState().PeerCertificates, nil
}

// A User is an identity as the Kubernetes API sees it.
type User struct {
	Username string
	Groups   []string
}

// WhoAmI asks the Kubernetes API whom it takes the client for. Any identity
// that authenticates may ask.
func (c Client) WhoAmI(ctx context.Context) (User, error) {
	var review struct{ Status struct{ UserInfo User } }
	err := c.Do(ctx, http.MethodPost, "/apis/authentication.k8s.io/v1/selfsubjectreviews", Object{}, &review)
	return review.Status.UserInfo, err
}

// CreateDefaultAccounts does for the first namespaces what kube-controller-manager does for all.
func (c Client) CreateDefaultAccounts(ctx context.Context) error {
	for _, namespace := range []string{"kube-system", "kube-public", "default"} {
		account := Object{"metadata": Object{"name": "default"}}
		if err := c.Create(ctx, "/api/v1/namespaces/"+namespace+"/serviceaccounts", account); err != nil {
			return err
		}
	}
	return nil
}

// RequestToken creates a service account in the default namespace, if need be,
// and returns a day's token for it, as the kubelet would get for a pod.
func (c Client) RequestToken(ctx context.Context, account string) (string, error) {
	const accounts = "/api/v1/namespaces/default/serviceaccounts"
	if err := c.Create(ctx, accounts, Object{"metadata": Object{"name": account}}); err != nil {
		return "", err
	}
	var request struct{ Status struct{ Token string } }
	err := c.Do(ctx, http.MethodPost, accounts+"/"+account+"/token", Object{"spec": Object{"expirationSeconds": 86400}}, &request)
	return request.Status.Token, err
}

// Ready fails until the Kubernetes API is ready and has its first namespaces.
func (c Client) Ready(ctx context.Context) error {
	if err := c.Get(ctx, "/readyz", nil); err != nil {
		return err
	}
	return c.Get(ctx, "/api/v1/namespaces/default", nil)
}
