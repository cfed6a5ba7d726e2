package moto

import (
	"fmt"
	"net/http"
	"slices"
)

// A Rule picks calls and says what happens to them. Empty fields match all.
// Every rule that matches applies, the earliest first.
type Rule struct {
	Action    string
	Secret    string // the full name: "k3spki/prod/roots"
	AccessKey string
	// When narrows the match, as Call.IsWrite does. Calls to it do not overlap,
	// and it must not use the proxy.
	When func(Call) bool

	Skip  int // matching calls to let by first
	Times int // calls to apply to; 0 is all

	Fault Fault
	// Before runs before the call reaches moto. The call goes on even if the
	// hook kills the caller, unless Fault is Drop.
	Before func(Call)
	// After runs once moto has answered, before the caller hears of it.
	After func(Call)
}

// An Injection is a rule in force.
type Injection struct {
	rule  Rule
	proxy *Proxy
	seen  int
	hits  int
}

// Inject puts a rule in force.
func (p *Proxy) Inject(r Rule) *Injection {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := &Injection{rule: r, proxy: p}
	p.rules = append(p.rules, i)
	return i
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

// record notes a call and returns the rules that apply to it.
func (p *Proxy) record(c Call) []Rule {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls = append(p.calls, c)
	var rules []Rule
	for _, i := range p.rules {
		if !i.rule.matches(c) {
			continue
		}
		if i.seen++; i.seen > i.rule.Skip && (i.rule.Times == 0 || i.hits < i.rule.Times) {
			i.hits++
			rules = append(rules, i.rule)
		}
	}
	return rules
}

func (r Rule) matches(c Call) bool {
	is := func(want, got string) bool { return want == "" || want == got }
	return is(r.Action, c.Action) && is(r.Secret, c.Secret) && is(r.AccessKey, c.AccessKey) && (r.When == nil || r.When(c))
}

type handler func(request) reply

func (r Rule) wrap(p *Proxy, next handler) handler {
	return func(req request) reply {
		if r.Before != nil {
			r.Before(req.Call)
		}
		if r.After != nil {
			defer r.After(req.Call)
		}
		if r.Fault == nil {
			return next(req)
		}
		return r.Fault(p, req, next)
	}
}

// A Fault changes how a call is answered.
type Fault func(p *Proxy, r request, next handler) reply

// The faults. Only LoseReply, Stale and StrictDeletion let the call reach moto.
var (
	// Throttle answers that the rate is exceeded.
	Throttle = Fail(http.StatusBadRequest, "ThrottlingException", "Rate exceeded")
	// NotFound answers that the secret does not exist.
	NotFound = Fail(http.StatusBadRequest, "ResourceNotFoundException", "Secrets Manager can't find the specified secret.")
	// Deny answers that no IAM policy allows the action.
	Deny Fault = deny
	// KMSFailure answers that the secret's key cannot be used.
	KMSFailure Fault = kmsFailure
	// Drop closes the connection.
	Drop Fault = func(*Proxy, request, handler) reply { return reply{} }
	// LoseReply carries the call out and then closes the connection.
	LoseReply Fault = func(_ *Proxy, r request, next handler) reply { next(r); return reply{} }
	// Stale answers GetSecretValue and DescribeSecret as before the last write.
	Stale Fault = stale
	// StrictDeletion refuses writes to a secret that is scheduled for deletion,
	// with AWS's error. Moto accepts some and refuses others with another error.
	StrictDeletion Fault = strictDeletion
)

// Fail answers with an error of the service.
func Fail(status int, code, message string) Fault {
	return func(_ *Proxy, r request, _ handler) reply { return failure(r, status, code, message) }
}

func failure(r request, status int, code, message string) reply {
	if r.header.Get("X-Amz-Target") == "" {
		return reply{status, http.Header{"Content-Type": {"text/xml"}},
			fmt.Appendf(nil, "<ErrorResponse><Error><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>", code, message)}
	}
	return jsonReply(status, map[string]any{"__type": code, "Message": message})
}

func deny(p *Proxy, r request, _ handler) reply {
	message := fmt.Sprintf("User: arn:aws:iam::%s:user/%s is not authorized to perform: %s:%s", p.Account, r.AccessKey, r.Service, r.Action)
	if r.Service != "secretsmanager" {
		return failure(r, http.StatusForbidden, "AccessDenied", message)
	}
	return failure(r, http.StatusBadRequest, "AccessDeniedException", message+" on resource: "+r.Secret)
}

func kmsFailure(_ *Proxy, r request, _ handler) reply {
	code := "EncryptionFailure"
	if r.Action == "GetSecretValue" {
		code = "DecryptionFailure"
	}
	return failure(r, http.StatusBadRequest, code, "The key is disabled.")
}

func strictDeletion(p *Proxy, r request, next handler) reply {
	if r.IsWrite() && p.describe(r)["DeletedDate"] != nil {
		return failure(r, http.StatusBadRequest, "InvalidRequestException", "A secret with this name is already scheduled for deletion.")
	}
	return next(r)
}

func stale(p *Proxy, r request, next handler) reply {
	if r.Action != "GetSecretValue" && r.Action != "DescribeSecret" {
		return next(r)
	}
	described := p.describe(r)
	previous, current := holder(described, stagePrevious), holder(described, stageCurrent)
	if previous == "" || r.Params["VersionId"] == current {
		return NotFound(p, r, next)
	}
	return move{current: previous}.answer(r, next)
}
