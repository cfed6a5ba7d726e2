package vault

import (
	"encoding/json"
	"net/http"
	"testing"

	api "github.com/k3spki/terraform-provider-k3spki/internal/vault"
)

// notFoundBodies says of each body of a 404 whether it means that there is no such secret.
var notFoundBodies = map[string]bool{
	`{"errors":[]}`: true,
	`{"data":{"data":null,"metadata":{"version":2,"deletion_time":"2026-01-01T00:00:00Z"}}}`: false,
	`{"errors":["no handler for route"]}`:                                                    false,
	`{"errors":null}`:                                                                        false,
	`{"warnings":["Invalid path"]}`:                                                          false,
	`<h1>Not Found</h1>`:                                                                     false,
	``:                                                                                       false,
}

func meansAbsent(status int, body []byte) bool {
	hidden, ok := notFound(&api.StatusError{Status: status, Body: body})
	return ok && !hidden.exists()
}

func TestOnlyOneReplyMeansAbsent(t *testing.T) {
	for body, want := range notFoundBodies {
		if got := meansAbsent(http.StatusNotFound, []byte(body)); got != want {
			t.Errorf("%s means absent: %t", body, got)
		}
		if meansAbsent(http.StatusForbidden, []byte(body)) {
			t.Errorf("%s means absent in a denial", body)
		}
	}
}

func FuzzNotFound(f *testing.F) {
	for body := range notFoundBodies {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if !meansAbsent(http.StatusNotFound, body) {
			return
		}
		var reply struct{ Errors []any }
		if json.Unmarshal(body, &reply) != nil || reply.Errors == nil || len(reply.Errors) > 0 {
			t.Errorf("%q was taken to mean absent", body)
		}
	})
}

func FuzzEntry(f *testing.F) {
	f.Add([]byte(`{"data":{"value":"a","written_as":"1"},"metadata":{"version":1}}`))
	f.Add([]byte(`{"data":{"value":1,"written_as":"-1"},"metadata":{"version":3}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		var e entry
		if json.Unmarshal(body, &e) != nil || !e.exists() || e.hidden() {
			return
		}
		if len(e.value()) == 0 || e.writtenAs() < 0 || !e.holds(e.value()) {
			t.Errorf("%q has the value %q, written as %d", body, e.value(), e.writtenAs())
		}
	})
}
