package etcd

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
	"time"
)

const (
	callTimeout = 10 * time.Second
	maxAnswer   = 1 << 20
)

// ErrNoGateway means that a member is up, but cannot be asked anything.
var ErrNoGateway = errors.New("etcd's JSON gateway is off, or closed to certificates because etcd's user database is on")

// Client calls etcd through its JSON gateway. etcd's own client library would
// add gRPC to the memory of every k3spki command, for the sake of five calls.
type Client struct {
	Roots       *x509.CertPool
	Certificate tls.Certificate
}

// ValidateEndpoint refuses what is not a member's URL. It does not quote the
// text, which may hold a password.
func ValidateEndpoint(endpoint string) error {
	invalid := errors.New("an etcd endpoint is https://HOST:PORT and nothing more, such as https://10.0.0.1:2379")
	parsed, err := url.Parse(endpoint)
	if err != nil {
		return invalid
	}
	hasHostAndPort := parsed.Hostname() != "" && parsed.Port() != ""
	hasNothingMore := endpoint == "https://"+parsed.Host
	if !hasHostAndPort || !hasNothingMore {
		return invalid
	}
	return nil
}

// Health fails unless the member has a leader, a quorum and no alarm.
// See HandleHealth in etcd-io/etcd, server/etcdserver/api/etcdhttp/health.go.
func (c Client) Health(ctx context.Context, endpoint string) error {
	var answer struct{ Health, Reason string }
	if err := c.call(ctx, http.MethodGet, endpoint+"/health", nil, &answer); err != nil {
		return err
	}
	if answer.Health != "true" {
		return fmt.Errorf("%s is not healthy: %.200q", endpoint, answer.Reason)
	}
	return nil
}

// ListedMember is an entry in the cluster's list of members.
type ListedMember struct {
	ID                   json.Number
	Name                 string
	PeerURLs, ClientURLs []string
	IsLearner            bool
}

// Members lists the members, and gives the id of the one at endpoint.
func (c Client) Members(ctx context.Context, endpoint string) (members []ListedMember, self json.Number, err error) {
	var answer struct {
		Header struct {
			MemberID json.Number `json:"member_id"`
		}
		Members []ListedMember
	}
	err = c.post(ctx, endpoint, "cluster/member/list", object{}, &answer)
	return answer.Members, answer.Header.MemberID, err
}

type object = map[string]any

func (c Client) config() *tls.Config {
	return &tls.Config{RootCAs: c.Roots, Certificates: []tls.Certificate{c.Certificate}, MinVersion: tls.VersionTLS12}
}

func (c Client) post(ctx context.Context, endpoint, method string, in, out any) error {
	return c.call(ctx, http.MethodPost, endpoint+"/v3/"+method, in, out)
}

// call makes a connection of its own, which no restart can have left stale.
func (c Client) call(ctx context.Context, method, address string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	client := http.Client{
		Timeout:       callTimeout,
		Transport:     &http.Transport{TLSClientConfig: c.config(), DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil {
		return fmt.Errorf("reading from %s: %w", address, err)
	}
	gatewayOff := response.StatusCode == http.StatusNotFound
	// With its user database on, etcd refuses a certificate that has a common name.
	// See accessController in etcd-io/etcd, server/embed/serve.go.
	gatewayClosed := response.StatusCode == http.StatusBadRequest && bytes.Contains(answer, []byte("CommonName"))
	if gatewayOff || gatewayClosed {
		return fmt.Errorf("%s: %w", address, ErrNoGateway)
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s: %.200q", address, response.Status, bytes.TrimSpace(answer))
	}
	return json.Unmarshal(answer, out)
}
