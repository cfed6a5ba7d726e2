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
	"strings"
	"time"
)

// Client calls etcd through its JSON gateway. etcd's own client library would
// add gRPC to the memory of every k3spki command, for the sake of five calls.
type Client struct {
	Roots       *x509.CertPool
	Certificate tls.Certificate
}

const (
	callTimeout = 10 * time.Second
	maxAnswer   = 1 << 20
)

// ValidateEndpoint refuses what is not a member's URL. It does not quote the
// text, which may hold a password.
func ValidateEndpoint(endpoint string) error {
	u, err := url.Parse(endpoint)
	if err != nil || u.Hostname() == "" || u.Port() == "" || endpoint != "https://"+u.Host {
		return errors.New("an etcd endpoint is https://HOST:PORT and nothing more, such as https://10.0.0.1:2379")
	}
	return nil
}

// Greeting is what a running member shows of itself in a handshake.
type Greeting struct {
	// Chain is what it serves.
	Chain []*x509.Certificate
	// Trusts has the raw subjects of the CAs that it loaded when it started. It
	// is empty if the member asks for no client certificate.
	Trusts [][]byte
}

// Greet shakes hands with a member, which need not accept the client's certificate.
func (c Client) Greet(ctx context.Context, endpoint string) (Greeting, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var greeting Greeting
	config := c.config()
	config.GetClientCertificate = func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		greeting.Trusts = request.AcceptableCAs
		return &c.Certificate, nil
	}
	config.VerifyConnection = func(state tls.ConnectionState) error {
		greeting.Chain = state.PeerCertificates
		return nil
	}
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", strings.TrimPrefix(endpoint, "https://"))
	if err == nil {
		return greeting, conn.Close()
	}
	if len(greeting.Trusts) > 0 {
		return greeting, nil // before TLS 1.3, a refusal fails the handshake itself
	}
	return Greeting{}, err
}

func (c Client) config() *tls.Config {
	return &tls.Config{RootCAs: c.Roots, Certificates: []tls.Certificate{c.Certificate}, MinVersion: tls.VersionTLS12}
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
	switch {
	case err != nil:
		return fmt.Errorf("reading from %s: %w", address, err)
	case response.StatusCode == http.StatusNotFound, response.StatusCode == http.StatusBadRequest && bytes.Contains(answer, []byte("CommonName")):
		return fmt.Errorf("%s: %w", address, ErrNoGateway)
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("%s answers %s: %.200q", address, response.Status, bytes.TrimSpace(answer))
	}
	return json.Unmarshal(answer, out)
}

// ErrNoGateway means that a member is up, but cannot be asked anything.
var ErrNoGateway = errors.New("etcd's JSON gateway is off, or closed to certificates because etcd's user database is on")

func (c Client) post(ctx context.Context, endpoint, method string, in, out any) error {
	return c.call(ctx, http.MethodPost, endpoint+"/v3/"+method, in, out)
}

// Health fails unless the member has a leader, a quorum and no alarm.
func (c Client) Health(ctx context.Context, endpoint string) error {
	var answer struct{ Health, Reason string }
	err := c.call(ctx, http.MethodGet, endpoint+"/health", nil, &answer)
	if err == nil && answer.Health != "true" {
		err = fmt.Errorf("%s is not healthy: %.200q", endpoint, answer.Reason)
	}
	return err
}

// Listed is an entry in the cluster's list of members.
type Listed struct {
	ID                   json.Number
	Name                 string
	PeerURLs, ClientURLs []string
	IsLearner            bool
}

// Members lists the members, and gives the id of the one at endpoint.
func (c Client) Members(ctx context.Context, endpoint string) (members []Listed, self json.Number, err error) {
	var answer struct {
		Header struct {
			MemberID json.Number `json:"member_id"`
		}
		Members []Listed
	}
	err = c.post(ctx, endpoint, "cluster/member/list", object{}, &answer)
	return answer.Members, answer.Header.MemberID, err
}

type object = map[string]any

// lockKey is the one key that k3spki writes. It lapses with its lease.
const lockKey = "/k3spki/restart"

// Lock is the right to restart a member. The zero Lock is a free one.
type Lock struct {
	Holder   string
	revision json.Number
}

// ErrRace means that another host changed the lock first.
var ErrRace = errors.New("another host came first")

// Lock reads the lock.
func (c Client) Lock(ctx context.Context, endpoint string) (Lock, error) {
	var answer struct {
		Kvs []struct {
			Value    []byte
			Revision json.Number `json:"mod_revision"`
		}
	}
	if err := c.post(ctx, endpoint, "kv/range", object{"key": []byte(lockKey)}, &answer); err != nil || len(answer.Kvs) == 0 {
		return Lock{}, err
	}
	return Lock{Holder: string(answer.Kvs[0].Value), revision: answer.Kvs[0].Revision}, nil
}

// Swap gives the lock to holder for ttl, or frees it if ttl is zero. It fails
// with ErrRace unless the lock is still as it was read.
func (c Client) Swap(ctx context.Context, endpoint string, read Lock, holder string, ttl time.Duration) error {
	key := []byte(lockKey)
	change := object{"request_delete_range": object{"key": key}}
	if ttl > 0 {
		var lease struct{ ID json.Number }
		if err := c.post(ctx, endpoint, "lease/grant", object{"TTL": int64((ttl + time.Second - 1) / time.Second)}, &lease); err != nil {
			return err
		}
		change = object{"request_put": object{"key": key, "value": []byte(holder), "lease": lease.ID.String()}}
	}
	var answer struct{ Succeeded bool }
	err := c.post(ctx, endpoint, "kv/txn", object{
		// An empty Number is written as 0, the revision of a key that does not exist.
		"compare": []object{{"key": key, "target": "MOD", "mod_revision": read.revision}},
		"success": []object{change},
	}, &answer)
	if err == nil && !answer.Succeeded {
		return ErrRace
	}
	return err
}
