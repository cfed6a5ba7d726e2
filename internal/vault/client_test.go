package vault

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode"
)

// These tests cover what one real Vault cannot show. The rest is in test/store.

// standIn returns the address of a server that answers with handle.
func standIn(t *testing.T, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

func read(t *testing.T, settings Settings) error {
	t.Helper()
	t.Setenv(TokenVariable, "sesame")
	t.Setenv(CACertVariable, "")
	client, err := New(Config{Settings: settings, Backoff: time.Microsecond})
	if err != nil {
		t.Fatal(err)
	}
	return client.Do(t.Context(), Request{Method: http.MethodGet, Path: "kv/data/a"}, &struct{}{})
}

func TestThereIsNoDefaultAddress(t *testing.T) {
	t.Setenv(AddressVariable, "")
	if _, err := New(Config{}); err == nil || !strings.Contains(err.Error(), AddressVariable) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAStandbysRedirectIsFollowed(t *testing.T) {
	t.Setenv(NamespaceVariable, "/team/")
	heard := make(chan string, 2)
	active := standIn(t, func(w http.ResponseWriter, r *http.Request) {
		heard <- r.Header.Get("X-Vault-Token") + " " + r.Header.Get("X-Vault-Namespace")
		fmt.Fprint(w, "{}")
	})
	redirecting := func(status int) Settings {
		return Settings{Address: standIn(t, http.RedirectHandler(active, status).ServeHTTP)}
	}
	if err := read(t, redirecting(http.StatusFound)); !errors.Is(err, errRedirect) || len(heard) > 0 {
		t.Fatalf("a redirect to a login page ended with %v, after %d calls", err, len(heard))
	}
	if err := read(t, redirecting(http.StatusTemporaryRedirect)); err != nil {
		t.Fatal(err)
	}
	if got := <-heard; got != "sesame team" {
		t.Errorf("the active node got the token and namespace %q", got)
	}
}

func TestWhichRepliesAreRetried(t *testing.T) {
	for status, want := range map[int]int32{400: 1, 403: 1, 404: 1, 412: maxTries, 429: maxTries, 500: maxTries, 503: maxTries} {
		var calls atomic.Int32
		err := read(t, Settings{Address: standIn(t, func(w http.ResponseWriter, _ *http.Request) {
			calls.Add(1)
			http.Error(w, `{"errors":["no"]}`, status)
		})})
		if calls.Load() != want || errors.Is(err, ErrUnavailable) != (want > 1) {
			t.Errorf("status %d: %d calls, and %v", status, calls.Load(), err)
		}
	}
}

func TestAStrangeReplyIsNotQuoted(t *testing.T) {
	for body, phrase := range map[string]string{"sesame": "not what Vault sends", strings.Repeat("sesame", maxReply/5): "the reply is over"} {
		err := read(t, Settings{Address: standIn(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })})
		if err == nil || !strings.Contains(err.Error(), phrase) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("got %.200v, want %q", err, phrase)
		}
	}
}

func FuzzStatusError(f *testing.F) {
	f.Add([]byte(`{"errors":["2 errors occurred:\n\t* permission denied\n\t* invalid token\n\n"]}`))
	f.Add([]byte("<h1>Bad Gateway</h1>"))
	f.Fuzz(func(t *testing.T, body []byte) {
		message := newStatusError(http.StatusForbidden, body).Message
		if len([]rune(message)) > maxMessage || strings.ContainsFunc(message, unicode.IsControl) {
			t.Errorf("%q is not one short line", message)
		}
	})
}
