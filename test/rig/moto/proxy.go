package moto

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// Region is the region in [Proxy.Env], and the one that [Proxy.Do] acts in.
const Region = "us-east-1"

// A Proxy is an endpoint for every AWS service, in an empty account.
type Proxy struct {
	URL     string
	Account string

	t        testing.TB
	upstream string
	client   *http.Client

	// order makes each write atomic, which moto's threads do not promise.
	order sync.RWMutex
	// moved holds, by secret, the version that a rollback made current. Moto's
	// own labels go wrong after one. It is guarded by order.
	moved map[string]move

	mu    sync.Mutex
	calls []Call
	rules []*Injection
}

// A Call is a request that reached the proxy.
type Call struct {
	Service   string // as signed: "secretsmanager", "sts"
	Action    string // "GetSecretValue"
	Secret    string // the full name, even if the request gave an ARN
	AccessKey string
	Region    string
	Params    map[string]any // all of the request but a secret's value
}

// IsWrite reports whether the call stores a secret's value.
func (c Call) IsWrite() bool { return c.Action == "CreateSecret" || c.Action == "PutSecretValue" }

var accounts atomic.Int64

// New starts a proxy that lasts as long as the test. Each has its own account
// on the test binary's one moto, so parallel tests can use the same names.
func New(t testing.TB) *Proxy {
	t.Helper()
	p := &Proxy{
		Account:  fmt.Sprintf("1%011d", accounts.Add(1)),
		t:        t,
		upstream: serverURL(t),
		// Moto listens with a short queue, which hundreds of clients overflow.
		client: &http.Client{Transport: &http.Transport{MaxConnsPerHost: 8, DisableKeepAlives: true}},
		moved:  map[string]move{},
	}
	server := httptest.NewServer(http.HandlerFunc(p.serve))
	t.Cleanup(server.Close)
	p.URL = server.URL
	return p
}

// Env returns the variables that point a child process at the proxy, to add to
// rig.Env.
func (p *Proxy) Env() []string { return p.EnvAs("testing") }

// EnvAs is [Proxy.Env] with an access key that tells this caller from others.
func (p *Proxy) EnvAs(accessKey string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + p.URL,
		"AWS_REGION=" + Region,
		"AWS_DEFAULT_REGION=" + Region,
		"AWS_ACCESS_KEY_ID=" + accessKey,
		"AWS_SECRET_ACCESS_KEY=testing",
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// Calls returns the calls so far in order of arrival, failed ones included.
func (p *Proxy) Calls() []Call {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.calls)
}

// Count returns how many of [Proxy.Calls] have one of the actions.
func (p *Proxy) Count(actions ...string) int {
	return len(slices.DeleteFunc(p.Calls(), func(c Call) bool { return !slices.Contains(actions, c.Action) }))
}

// ResetCalls forgets the calls so far.
func (p *Proxy) ResetCalls() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls = nil
}

type request struct {
	Call
	method, uri string
	header      http.Header
	body        []byte
}

type reply struct {
	status int
	header http.Header
	body   []byte
}

var (
	credentialScope = regexp.MustCompile(`Credential=([^/]*)/[^/]*/([^/]*)/([^/]*)/`)
	secretARN       = regexp.MustCompile(`^arn:.*:secret:(.*)-.{6}$`)
)

func parse(method, uri string, header http.Header, body []byte) request {
	r := request{method: method, uri: uri, header: header, body: body}
	r.Params = map[string]any{}
	if scope := credentialScope.FindStringSubmatch(header.Get("Authorization")); scope != nil {
		r.AccessKey, r.Region, r.Service = scope[1], scope[2], scope[3]
	}
	if _, action, ok := strings.Cut(header.Get("X-Amz-Target"), "."); ok {
		r.Action = action
		_ = json.Unmarshal(body, &r.Params)
	} else if form, err := url.ParseQuery(string(body)); err == nil && form.Has("Action") {
		r.Action = form.Get("Action")
		for key := range form {
			r.Params[key] = form.Get(key)
		}
	}
	if r.Service == "secretsmanager" {
		delete(r.Params, "SecretString")
		delete(r.Params, "SecretBinary")
		r.Secret = secretARN.ReplaceAllString(text(r.Params["SecretId"])+text(r.Params["Name"]), "$1")
	}
	return r
}

func text(v any) string {
	s, _ := v.(string)
	return s
}

func (p *Proxy) serve(w http.ResponseWriter, in *http.Request) {
	body, err := io.ReadAll(in.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r := parse(in.Method, in.URL.RequestURI(), in.Header, body)
	rules := p.record(r.Call)
	answer := p.emulate
	for _, rule := range slices.Backward(rules) {
		answer = rule.wrap(p, answer)
	}
	out := answer(r)
	if out.status == 0 {
		panic(http.ErrAbortHandler) // closes the connection without a word
	}
	maps.Copy(w.Header(), out.header)
	if in.Method != http.MethodHead {
		w.Header().Del("Content-Length")
	}
	w.WriteHeader(out.status)
	_, _ = w.Write(out.body)
}

// forward sends a request to moto, and sees it through even if its caller dies.
func (p *Proxy) forward(r request) reply {
	out, err := p.roundTrip(r)
	if err != nil {
		return reply{status: http.StatusBadGateway, body: []byte(err.Error())}
	}
	return out
}

func (p *Proxy) roundTrip(r request) (reply, error) {
	req, err := http.NewRequestWithContext(context.Background(), r.method, p.upstream+r.uri, bytes.NewReader(r.body))
	if err != nil {
		return reply{}, err
	}
	req.Header = r.header.Clone()
	req.Header.Set("X-Moto-Account-Id", p.Account)
	resp, err := p.client.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Header, body}, err
}

// secretsRequest is a request of the rig's own.
func secretsRequest(region, action string, params map[string]any) request {
	return parse(http.MethodPost, "/", http.Header{
		"Authorization": {"AWS4-HMAC-SHA256 Credential=console/20200101/" + region + "/secretsmanager/aws4_request, SignedHeaders=host, Signature=0"},
		"Content-Type":  {contentType},
		"X-Amz-Target":  {"secretsmanager." + action},
	}, encode(params))
}

const contentType = "application/x-amz-json-1.1"

func jsonReply(status int, fields map[string]any) reply {
	return reply{status, http.Header{"Content-Type": {contentType}}, encode(fields)}
}

func encode(fields map[string]any) []byte {
	data, err := json.Marshal(fields)
	if err != nil {
		panic(err)
	}
	return data
}

// fields returns the JSON of a successful reply, and nil for any other.
func (r reply) fields() map[string]any {
	var fields map[string]any
	if r.status != http.StatusOK || json.Unmarshal(r.body, &fields) != nil {
		return nil
	}
	return fields
}
