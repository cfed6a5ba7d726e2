package vault

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A Proxy stands before a Vault, records the calls, and injects faults.
type Proxy struct {
	URL string

	server *Server
	mu     sync.Mutex
	calls  []Call
	rules  []*Injection
}

// A Call is a request that reached the proxy.
type Call struct {
	Method string
	// Path is what follows "/v1/".
	Path string
}

// A Rule picks calls and says what happens to them. Empty fields match all, and
// every rule that matches applies.
type Rule struct {
	Call

	// Times is the number of calls to apply to; 0 is all.
	Times int
	// Before runs before the call reaches Vault, and After before the caller hears of it.
	Before, After func()
	// Drop closes the connection in place of the call, and LoseReply after it.
	Drop, LoseReply bool
	// Status, if set, is the answer in place of Vault's, with Body.
	Status int
	Body   string
}

// An Injection is a rule in force.
type Injection struct {
	rule  Rule
	proxy *Proxy
	hits  int
}

// NewProxy starts a proxy that lasts as long as the test.
func (s *Server) NewProxy(t testing.TB) *Proxy {
	p := &Proxy{server: s}
	front := httptest.NewServer(http.HandlerFunc(p.serve))
	t.Cleanup(front.Close)
	p.URL = front.URL
	return p
}

// Inject puts a rule in force.
func (p *Proxy) Inject(r Rule) *Injection {
	p.mu.Lock()
	defer p.mu.Unlock()
	injection := &Injection{rule: r, proxy: p}
	p.rules = append(p.rules, injection)
	return injection
}

// Hits returns how many calls the rule was applied to.
func (i *Injection) Hits() int {
	i.proxy.mu.Lock()
	defer i.proxy.mu.Unlock()
	return i.hits
}

// Remove ends the rule.
func (i *Injection) Remove() {
	i.proxy.mu.Lock()
	defer i.proxy.mu.Unlock()
	i.proxy.rules = slices.DeleteFunc(i.proxy.rules, func(other *Injection) bool { return other == i })
}

// Calls returns the calls so far in order of arrival, failed ones included.
func (p *Proxy) Calls() []Call {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.calls)
}

// Count returns how many of [Proxy.Calls] went to a path.
func (p *Proxy) Count(path string) int {
	return len(slices.DeleteFunc(p.Calls(), func(c Call) bool { return c.Path != path }))
}

// record notes a call and returns the rules that apply to it.
func (p *Proxy) record(c Call) []Rule {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls = append(p.calls, c)
	is := func(want, got string) bool { return want == "" || want == got }
	var rules []Rule
	for _, i := range p.rules {
		spent := i.rule.Times > 0 && i.hits >= i.rule.Times
		if !spent && is(i.rule.Method, c.Method) && is(i.rule.Path, c.Path) {
			i.hits++
			rules = append(rules, i.rule)
		}
	}
	return rules
}

// hangUp closes the connection without a word.
func hangUp() { panic(http.ErrAbortHandler) }

func (p *Proxy) serve(w http.ResponseWriter, in *http.Request) {
	body, err := io.ReadAll(in.Body)
	if err != nil {
		hangUp()
	}
	rules := p.record(Call{Method: in.Method, Path: strings.TrimPrefix(in.URL.Path, "/v1/")})
	for _, rule := range rules {
		if rule.Before != nil {
			rule.Before()
		}
		if rule.Drop {
			hangUp()
		}
		if rule.Status != 0 {
			http.Error(w, rule.Body, rule.Status)
			return
		}
	}
	// The call is seen through even if its caller dies.
	out, err := http.NewRequest(in.Method, p.server.URL+in.URL.RequestURI(), bytes.NewReader(body))
	if err != nil {
		hangUp()
	}
	out.Header = in.Header.Clone()
	response, err := p.server.client.Do(out)
	if err != nil {
		hangUp()
	}
	defer response.Body.Close()
	for _, rule := range rules {
		if rule.After != nil {
			rule.After()
		}
		if rule.LoseReply {
			hangUp()
		}
	}
	maps.Copy(w.Header(), response.Header)
	w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(w, response.Body)
}
