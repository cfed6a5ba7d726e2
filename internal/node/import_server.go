package node

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// ServerImporter is a Driver whose servers hand out the cluster's identity over their API.
type ServerImporter interface {
	// ImportServer is Import for a running server. It sends the token only once it has verified the server.
	ImportServer(context.Context, ServerImport) ([]identity.Primary, error)
}

// ServerImport is a running server that a Driver is to import.
type ServerImport struct {
	URL string
	// TokenFile is the text of a file that holds the server's token.
	TokenFile pki.Secret
	// CAs verify the server. They are nil if the token's hash is to do that.
	CAs []*x509.Certificate
	// Distribution may be empty, for whichever the server turns out to run.
	Distribution identity.Distribution
	// Proxy is nil for a direct connection.
	Proxy *url.URL

	Cluster string
	Now     time.Time
}

// ReadServerImport is ReadImport over a server's API. It takes the proxy from the environment.
func (t Target) ReadServerImport(ctx context.Context, in ServerImport) ([]identity.Primary, error) {
	importer, ok := t.Drivers[cmp.Or(in.Distribution, identity.DefaultDistribution)].(ServerImporter)
	if !ok {
		return nil, Usagef("%s does not hand out its keys as k3s and RKE2 do; run import without --server, on a server or on a copy of its files", in.Distribution)
	}
	address, err := parseServerURL(in.URL)
	if err != nil {
		return nil, err
	}
	in.URL = address.String()
	in.Proxy, err = http.ProxyFromEnvironment(&http.Request{URL: address})
	if err != nil {
		return nil, err
	}
	imported, err := importer.ImportServer(ctx, in)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be imported, and nothing was stored: %w", in.URL, err)
	}
	t.Log.Warn("whether the servers use keys or certificates beside these is unchecked", "reason", "their API does not say; status on a server does")
	return imported, nil
}

// parseServerURL never quotes text, in case someone has put the token there.
func parseServerURL(text string) (*url.URL, error) {
	address, err := url.Parse(strings.TrimSpace(text))
	switch {
	case err == nil && address.Scheme == "http":
		return nil, Usagef("--server must start with https://, as the token and the cluster's keys travel over it")
	case err != nil || address.Scheme != "https" || address.Hostname() == "":
		return nil, Usagef("--server is not a URL such as https://server.example.com:6443")
	}
	hasMore := address.User != nil || strings.Trim(address.Path, "/") != "" || address.RawQuery != "" || address.Fragment != ""
	if hasMore {
		return nil, Usagef("--server takes only https://HOST:PORT; take out the user, path or query, and give the token with --token-file")
	}
	return &url.URL{Scheme: address.Scheme, Host: address.Host}, nil
}
