package vault

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"
)

const (
	attemptTimeout = 30 * time.Second
	// maxReply is far above the 1 MiB that Vault stores under one key.
	maxReply     = 4 << 20
	maxRedirects = 3
)

var byteOrderMark = []byte("\ufeff")

// A transport makes single attempts.
type transport struct {
	settings Settings

	mu sync.Mutex
	// client trusts cas, which is what the CA file held when it was last read.
	client *http.Client
	cas    []byte
}

func (t *transport) url(request Request) string {
	return t.settings.Address + "/v1/" + request.Path
}

func (t *transport) send(ctx context.Context, request Request, token string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	client, err := t.httpClient()
	if err != nil {
		return nil, err
	}
	httpRequest, err := t.build(ctx, request, token)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(httpRequest)
	if err != nil {
		return nil, explainFailure(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	switch {
	case err != nil:
		return nil, networkError{err: err}
	case len(body) > maxReply:
		return nil, fmt.Errorf("the reply is over %d bytes: check that the address is Vault's", maxReply)
	case response.StatusCode >= http.StatusMultipleChoices:
		return nil, newStatusError(response.StatusCode, body)
	}
	return body, nil
}

func (t *transport) build(ctx context.Context, request Request, token string) (*http.Request, error) {
	var body []byte
	if request.Body != nil {
		var err error
		body, err = json.Marshal(request.Body)
		if err != nil {
			return nil, err
		}
	}
	built, err := http.NewRequestWithContext(ctx, request.Method, t.url(request), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	built.Header.Set("User-Agent", "k3spki")
	// Vault Agent can be set to refuse a request without this.
	built.Header.Set("X-Vault-Request", "true")
	if request.Method == http.MethodPatch {
		built.Header.Set("Content-Type", "application/merge-patch+json")
	}
	if token != "" {
		built.Header.Set("X-Vault-Token", token)
	}
	if t.settings.Namespace != "" {
		built.Header.Set("X-Vault-Namespace", t.settings.Namespace)
	}
	return built, nil
}

// httpClient reads the CA file each time, as a node runs for longer than a CA lasts.
func (t *transport) httpClient() (*http.Client, error) {
	var cas []byte
	if t.settings.CACert != "" {
		var err error
		cas, err = os.ReadFile(t.settings.CACert)
		if err != nil {
			return nil, fmt.Errorf("reading Vault's CA: %w; check %s, or ca_cert=", err, CACertVariable)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.client != nil && bytes.Equal(cas, t.cas) {
		return t.client, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.settings.CACert != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(bytes.ReplaceAll(cas, byteOrderMark, nil)) {
			return nil, fmt.Errorf("%s holds no PEM certificate: put Vault's CA there", t.settings.CACert)
		}
	}
	t.cas = cas
	t.client = &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, IdleConnTimeout: 90 * time.Second},
		CheckRedirect: followStandby,
	}
	return t.client, nil
}

var errRedirect = errors.New("a redirect was not followed")

// followStandby follows a standby to the active node. The token goes along, so
// it follows no other kind of redirect, and none that leaves TLS.
func followStandby(next *http.Request, earlier []*http.Request) error {
	switch {
	case next.Response.StatusCode != http.StatusTemporaryRedirect:
		return fmt.Errorf("%w: status %d is not a standby's; use Vault's own address", errRedirect, next.Response.StatusCode)
	case earlier[len(earlier)-1].URL.Scheme == "https" && next.URL.Scheme != "https":
		return fmt.Errorf("%w: %s has no TLS; fix api_addr on the active node", errRedirect, next.URL.Host)
	case len(earlier) > maxRedirects:
		return networkError{err: errors.New("the standbys redirect to each other")}
	}
	return nil
}

// explainFailure tells what a retry may cure from what it cannot.
func explainFailure(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // The caller names the URL.
	}
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case unverified:
		return fmt.Errorf("%w; name a file with Vault's CA in %s or ca_cert=, and use a name that its certificate has", err, CACertVariable)
	case errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("%w; check the address's scheme and port", err)
	case errors.Is(err, errRedirect), mayPass(err):
		return err
	}
	return networkError{err: err}
}
