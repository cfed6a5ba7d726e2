package etcd_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/etcd"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// standIn starts a server in place of a member. test/e2e/etcd makes the same calls to real ones.
func standIn(t *testing.T, config *tls.Config, handler http.HandlerFunc) (etcd.Client, string) {
	server := httptest.NewUnstartedServer(handler)
	server.TLS = config
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return etcd.Client{Roots: pki.Pool(server.Certificate())}, server.URL
}

func TestWhatAnAnswerToAHealthCheckMeans(t *testing.T) {
	for name, test := range map[string]struct {
		status    int
		body      string
		want      string
		noGateway bool
	}{
		"healthy":                 {status: http.StatusOK, body: `{"health": "true"}`},
		"an alarm":                {status: http.StatusOK, body: `{"health": "false", "reason": "NOSPACE"}`, want: "NOSPACE"},
		"no leader":               {status: http.StatusServiceUnavailable, body: "RAFT NO LEADER", want: "503"},
		"another bad request":     {status: http.StatusBadRequest, body: "what?", want: "400"},
		"a redirect":              {status: http.StatusFound, want: "302"},
		"the gateway is off":      {status: http.StatusNotFound, want: "gateway", noGateway: true},
		"the user database is on": {status: http.StatusBadRequest, body: "CommonName of client", want: "gateway", noGateway: true},
	} {
		t.Run(name, func(t *testing.T) {
			client, endpoint := standIn(t, nil, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Location", "/elsewhere")
				w.WriteHeader(test.status)
				fmt.Fprint(w, test.body)
			})
			err := client.Health(t.Context(), endpoint)
			if test.want != "" {
				pkitest.WantError(t, err, test.want)
			} else if err != nil {
				t.Error(err)
			}
			if errors.Is(err, etcd.ErrNoGateway) != test.noGateway {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestTheLockChangesOnlyFromTheRevisionThatWasRead(t *testing.T) {
	requests := make(chan string, 10)
	client, endpoint := standIn(t, nil, func(w http.ResponseWriter, r *http.Request) {
		body := string(pkitest.Must(io.ReadAll(r.Body)))
		switch r.URL.Path {
		case "/v3/kv/range":
			fmt.Fprint(w, `{"kvs": [{"value": "Yg==", "mod_revision": "7"}]}`)
			return
		case "/v3/lease/grant":
			fmt.Fprint(w, `{"ID": "9007199254740993"}`)
		case "/v3/kv/txn":
			_ = json.NewEncoder(w).Encode(map[string]bool{"succeeded": strings.Contains(body, `"mod_revision":7`)})
		}
		requests <- body
	})
	wantRequest := func(part string) {
		t.Helper()
		if got := <-requests; !strings.Contains(got, part) {
			t.Errorf("%s lacks %s", got, part)
		}
	}
	lock := pkitest.Must(client.Lock(t.Context(), endpoint))
	if lock.Holder != "b" {
		t.Errorf("the holder is %q", lock.Holder)
	}
	pkitest.Must(0, client.Swap(t.Context(), endpoint, lock, "a", 1500*time.Millisecond))
	wantRequest(`"TTL":2`)
	wantRequest(`"lease":"9007199254740993","value":"YQ=="`)

	pkitest.Must(0, client.Swap(t.Context(), endpoint, lock, "a", 0))
	wantRequest("request_delete_range")

	if err := client.Swap(t.Context(), endpoint, etcd.Lock{}, "a", 0); !errors.Is(err, etcd.ErrRace) {
		t.Errorf("from a lock that was read as free: %v", err)
	}
}

func TestAHandshakeShowsTheCAsOfAMemberThatRefusesTheClient(t *testing.T) {
	ca := pkitest.Root("etcd-ca").Cert
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		config := &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: pki.Pool(ca), MinVersion: tls.VersionTLS12, MaxVersion: version}
		client, endpoint := standIn(t, config, nil)
		shown, err := client.Handshake(t.Context(), endpoint)
		if err != nil || len(shown.Chain) == 0 || len(shown.Trusts) != 1 || string(shown.Trusts[0]) != string(ca.RawSubject) {
			t.Errorf("%s: got %+v, %v", tls.VersionName(version), shown, err)
		}
		client.Roots = x509.NewCertPool()
		if shown, err := client.Handshake(t.Context(), endpoint); err == nil || shown.Chain != nil {
			t.Errorf("%s: a server of another CA is taken for a member", tls.VersionName(version))
		}
	}
}

func TestValidateEndpoint(t *testing.T) {
	for endpoint, valid := range map[string]bool{
		"https://10.0.0.1:2379":    true,
		"https://[fd00::1]:2379":   true,
		"http://10.0.0.1:2379":     false,
		"https://etcd":             false,
		"https://:2379":            false,
		"https://etcd:2379/":       false,
		"https://a:marker@etcd:1":  false,
		"https://a:marker@etcd:%x": false,
	} {
		err := etcd.ValidateEndpoint(endpoint)
		if (err == nil) != valid || strings.Contains(fmt.Sprint(err), "marker") {
			t.Errorf("%s: %v", endpoint, err)
		}
	}
}
