package vault

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode"
)

// Errors that callers branch on.
var (
	// ErrDenied means that there is no token, or that a login or a call was refused.
	ErrDenied = errors.New("access denied")
	// ErrUnavailable means that Vault stayed unreachable, sealed or throttled.
	ErrUnavailable = errors.New("no service from Vault")
)

// maxMessage bounds how much of a reply an error repeats.
const maxMessage = 300

// A StatusError is a reply that is not a success.
type StatusError struct {
	Status int
	// Message is Vault's own errors on one line. It may be empty.
	Message string
	// FromVault is false if the reply is not JSON, as a proxy's page is not.
	FromVault bool
	// Body is the whole reply.
	Body []byte
}

func newStatusError(status int, body []byte) *StatusError {
	var reply struct{ Errors []string }
	err := json.Unmarshal(body, &reply)
	words := strings.FieldsFunc(strings.Join(reply.Errors, "; "), func(r rune) bool {
		return r == '*' || unicode.IsSpace(r) || unicode.IsControl(r)
	})
	message := fmt.Sprintf("%.*s", maxMessage, strings.Join(words, " "))
	return &StatusError{Status: status, Message: message, FromVault: err == nil, Body: body}
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("status %d", e.Status)
	if e.Message != "" {
		text += ": " + e.Message
	}
	if advice := e.advice(); advice != "" {
		text += "; " + advice
	}
	return text
}

// Says reports whether Vault's message has the phrase.
func (e *StatusError) Says(phrase string) bool { return strings.Contains(e.Message, phrase) }

// NoMount reports whether nothing is mounted at the path. A Vault that has just
// been unsealed says the same until it has loaded its mounts.
func (e *StatusError) NoMount() bool {
	return e.Status == http.StatusNotFound && e.Says("no handler for route")
}

func (e *StatusError) advice() string {
	switch {
	case e.Says("Vault is sealed"):
		return "unseal it with `vault operator unseal`"
	case e.NoMount():
		return "there is no such mount, or Vault has only just been unsealed: check `vault secrets list` and the namespace"
	case e.Status == http.StatusTooManyRequests:
		return "a quota was reached: raise it, or try again later"
	case !e.FromVault:
		return "the reply is not Vault's: check the address, its scheme, and any proxy in between"
	}
	return ""
}

// mayPass reports whether the same request may succeed a moment later.
func (e *StatusError) mayPass() bool {
	// A standby answers 412 while it lags behind the active node.
	busy := e.Status == http.StatusTooManyRequests || e.Status == http.StatusPreconditionFailed
	return busy || e.Status >= http.StatusInternalServerError || e.NoMount()
}

// A networkError is a request that got no whole reply. It may have taken effect.
type networkError struct{ err error }

func (e networkError) Error() string {
	return e.err.Error() + "; check the address, and that Vault runs"
}

func (e networkError) Unwrap() error { return e.err }

func mayPass(err error) bool {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.mayPass()
	}
	_, lost := errors.AsType[networkError](err)
	return lost
}
