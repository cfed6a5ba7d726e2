package k0snode

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// probeTimeout is how long controllers get to answer one question.
const probeTimeout = 5 * time.Second

var errNoAnswer = errors.New("no controller answers")

// admission is a token that the cluster accepts, and what it got in return.
type admission struct {
	token k0s.Token
	// files has what a running controller hands to a new one, by their paths below
	// pki. On a shared database, a controller that has a CA would not fetch them.
	// See needToJoin in k0sproject/k0s, cmd/controller/controller.go.
	files map[string]pki.Secret
}

// probe tries the stored tokens from the newest down, on a server that the stored CA verifies.
func probe(ctx context.Context, server string, role identity.Role, stored *identity.Token, trust *identity.Trust) (admission, error) {
	roots, err := pki.ParseCertificates(trust.Bundle())
	if err != nil {
		return admission{}, err
	}
	transport := &http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		TLSClientConfig: &tls.Config{RootCAs: pki.Pool(roots...), MinVersion: tls.VersionTLS12},
	}
	defer transport.CloseIdleConnections()
	route := "/api"
	if role == identity.RoleServer {
		route = "/v1beta1/ca" // See buildServer in k0sproject/k0s, cmd/api/api.go.
	}
	for _, password := range slices.Backward(stored.Passwords) {
		token := k0s.DeriveToken(role, password.Text)
		status, body, err := get(ctx, transport, server+route, token.Bearer())
		if _, unverified := errors.AsType[*tls.CertificateVerificationError](err); unverified {
			return admission{}, fmt.Errorf("%s is not vouched for by cluster %q's CA (%w); check the address, that it is in spec.api.sans, "+
				"and that the controllers have the CA of generation %d or a later one",
				server, trust.Cluster, err, trust.RootGeneration)
		}
		if err != nil {
			return admission{}, fmt.Errorf("%w at %s: %w", errNoAnswer, server, err)
		}
		// A worker that is forbidden the route has still been recognized.
		authenticated := status == http.StatusOK || status == http.StatusForbidden
		switch {
		case status == http.StatusUnauthorized:
			continue
		case role == identity.RoleAgent && authenticated:
			return admission{token: token}, nil
		case status == http.StatusOK:
			files, err := parseCAResponse(body, trust)
			return admission{token: token, files: files}, err
		default:
			return admission{}, fmt.Errorf("%w at %s: status %d", errNoAnswer, server, status)
		}
	}
	return admission{}, fmt.Errorf("%s accepts none of the stored tokens; the leading controller needs the files that install writes to manifests/k3spki", server)
}

// get follows no redirect, so the token goes nowhere else.
func get(ctx context.Context, transport http.RoundTripper, url string, bearer pki.Secret) (status int, body []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Authorization", "Bearer "+bearer.Reveal())
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, distro.MaxFileSize))
	return response.StatusCode, body, err
}

var errNotAController = errors.New("the controller's answer does not hold the cluster's CA and a service key; check that --join names k0s's own API, usually on port 9443")

// parseCAResponse returns the files in a controller's answer. It insists on the
// CA's key: a kubelet can get a certificate that verifies, but cannot show that.
func parseCAResponse(body []byte, trust *identity.Trust) (map[string]pki.Secret, error) {
	var response struct{ Cert, Key, SAKey, SAPub []byte }
	if err := json.Unmarshal(body, &response); err != nil {
		return nil, errNotAController
	}
	hasClusterKey := sharesKey(trust.Bundle(), string(response.Key))
	caIsPair := sharesKey(string(response.Cert), string(response.Key))
	serviceKeyIsPair := sharesKey(string(response.SAKey), string(response.SAPub))
	if !hasClusterKey || !caIsPair || !serviceKeyIsPair {
		return nil, errNotAController
	}
	return map[string]pki.Secret{
		"ca.crt":             pki.NewSecret(string(response.Cert)),
		"ca.key":             pki.NewSecret(string(response.Key)),
		k0s.ServiceKey:       pki.NewSecret(string(response.SAKey)),
		k0s.ServicePublicKey: pki.NewSecret(string(response.SAPub)),
	}, nil
}
