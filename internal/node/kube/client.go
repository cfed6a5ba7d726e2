// Package kube is how nodes agree through the Kubernetes API: one Lease that is
// both the lock and the shared record, a Lease in which each server reports, a
// Lease that admits agents to waves, and annotations on each agent's Node.
//
// An agent's kubelet certificate can write those annotations and nothing else of
// this. It cannot give its Node a server's label, so all that an agent can do
// is hold back a wave or a retirement, for which it is named, or be cut off by one.
package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/leaves"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

const (
	requestTimeout = 15 * time.Second
	// pageSize keeps a large cluster's Nodes from filling the memory.
	pageSize = "50"
)

// codecs knows only the Status in which the API reports an error. The typed
// clients and their scheme would double the program's size.
var codecs = func() runtime.NegotiatedSerializer {
	scheme := runtime.NewScheme()
	scheme.AddUnversionedTypes(schema.GroupVersion{Version: "v1"}, &metav1.Status{})
	return serializer.NewCodecFactory(scheme).WithoutConversion()
}()

// Access is how a node reaches the API.
type Access struct {
	// These are files.
	CA, Certificate, Key string
	// Bundle, if set, takes the place of the file CA.
	Bundle string
	// Proxy is nil for a node that dials directly.
	Proxy *url.URL
}

// Client calls one API server.
type Client struct {
	URL  string
	http *http.Client
}

// New returns a client with the credentials as they are now. Make another after a restart.
func New(h host.Host, url string, access Access) (Client, error) {
	read := func(name string) (string, error) { return h.Read(leaves.Locate(h, name)) }
	bundle := access.Bundle
	var bundleErr error
	if bundle == "" {
		bundle, bundleErr = read(access.CA)
	}
	certificate, certificateErr := read(access.Certificate)
	key, keyErr := read(access.Key)
	if err := cmp.Or(bundleErr, certificateErr, keyErr); err != nil {
		return Client{}, err
	}
	roots, err := pki.ParseCertificates(bundle)
	if err != nil {
		return Client{}, fmt.Errorf("%s: %w", access.CA, err)
	}
	pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	if err != nil {
		return Client{}, fmt.Errorf("%s: %w", access.Certificate, err)
	}
	return newClient(url, pki.Pool(roots...), pair, access.Proxy), nil
}

// NewWith is New for credentials that are not on disk.
func NewWith(url string, roots *x509.CertPool, pair tls.Certificate) Client {
	return newClient(url, roots, pair, nil)
}

func newClient(address string, roots *x509.CertPool, pair tls.Certificate, proxy *url.URL) Client {
	config := &tls.Config{
		RootCAs: roots, MinVersion: tls.VersionTLS12,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil },
	}
	// No connection is kept, as servers restart under it.
	transport := &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}
	distro.UseProxy(transport, proxy)
	return Client{URL: address, http: &http.Client{Timeout: requestTimeout, Transport: transport}}
}

// At returns a client of another API server.
func (c Client) At(url string) Client {
	c.URL = url
	return c
}

// keepingConnections returns a client for many requests in a row. Call done after the last.
func (c Client) keepingConnections() (client Client, done func()) {
	transport, ok := c.http.Transport.(*http.Transport)
	if !ok {
		return c, func() {}
	}
	transport = transport.Clone()
	transport.DisableKeepAlives = false
	transport.MaxIdleConnsPerHost = parallelReads
	c.http = &http.Client{Timeout: c.http.Timeout, Transport: transport}
	return c, transport.CloseIdleConnections
}

// ErrNotReady means that an API server has itself answered that it is not ready.
var ErrNotReady = errors.New("it is not ready")

// Ready succeeds if the API server is ready, which includes its datastore.
func (c Client) Ready(ctx context.Context) error {
	err := c.call(ctx, http.MethodGet, "/readyz", nil, nil, nil)
	status, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case !answered:
		return err
	case status.ErrStatus.Code >= http.StatusInternalServerError:
		return fmt.Errorf("%s/readyz answers %d: %w", c.URL, status.ErrStatus.Code, ErrNotReady)
	}
	return fmt.Errorf("%s/readyz answers %d", c.URL, status.ErrStatus.Code)
}

// Get decodes the JSON at path.
func (c Client) Get(ctx context.Context, path string, into any) error {
	return c.call(ctx, http.MethodGet, path, nil, nil, into)
}

func (c Client) call(ctx context.Context, method, path string, query map[string]string, body, into any) error {
	client, err := rest.UnversionedRESTClientForConfigAndClient(&rest.Config{
		Host: c.URL, QPS: -1, WarningHandlerWithContext: rest.NoWarnings{},
		ContentConfig: rest.ContentConfig{NegotiatedSerializer: codecs},
	}, c.http)
	if err != nil {
		return err
	}
	request := client.Verb(method).AbsPath(path).MaxRetries(0).SetHeader("User-Agent", "k3spki")
	for name, value := range query {
		request.Param(name, value)
	}
	if body != nil {
		data, err := json.Marshal(body)
		if err != nil {
			return err
		}
		contentType := runtime.ContentTypeJSON
		if method == http.MethodPatch {
			contentType = string(types.MergePatchType)
		}
		request.SetHeader("Content-Type", contentType).Body(data)
	}
	result := request.Do(ctx)
	if err := result.Error(); err != nil || into == nil {
		return err
	}
	answer, _ := result.Raw()
	return json.Unmarshal(answer, into)
}

// listByName returns all objects at path that match a label selector, each under the name that nameOf gives it.
func listByName[T any](ctx context.Context, c Client, path, selector string, nameOf func(T) string) (map[string]T, error) {
	found := map[string]T{}
	err := list(ctx, c, path, selector, func(item T) bool {
		found[nameOf(item)] = item
		return true
	})
	return found, err
}

// list calls visit for each object until it returns false.
func list[T any](ctx context.Context, c Client, path, selector string, visit func(T) bool) error {
	_, err := listAt(ctx, c, path, selector, visit)
	return err
}

// listAt is list, and returns the version from which a watch would go on.
func listAt[T any](ctx context.Context, c Client, path, selector string, visit func(T) bool) (string, error) {
	query := map[string]string{"limit": pageSize, "labelSelector": selector}
	for {
		var page struct {
			Metadata metav1.ListMeta
			Items    []T
		}
		if err := c.call(ctx, http.MethodGet, path, query, nil, &page); err != nil {
			return "", fmt.Errorf("listing %s: %w", path, err)
		}
		for _, item := range page.Items {
			if !visit(item) {
				return page.Metadata.ResourceVersion, nil
			}
		}
		if page.Metadata.Continue == "" {
			return page.Metadata.ResourceVersion, nil
		}
		query["continue"] = page.Metadata.Continue
	}
}
