package supervisor_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

var right, wrong = pki.NewSecret("right"), pki.NewSecret("wrong")

// serve answers status to the right password, and returns the requests that it got.
func serve(t *testing.T, organization string, status int) (*supervisor.Client, *[]string) {
	root, key := pkitest.Root("ca"), pkitest.NewKey()
	cert := pkitest.Must(pki.CA{Cert: root.Cert, Key: root.Key}.Issue(pki.Leaf{
		CommonName: "k3s", Organizations: []string{organization}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, Validity: time.Hour,
	}, key.Public(), time.Now()))
	var got []string
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		got = append(got, fmt.Sprintf("%s %s %s:%s %s", r.Method, r.URL, user, password, pkitest.Must(io.ReadAll(r.Body))))
		if password != right.Reveal() {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, `{"message":"certificate error ID 12345"}`)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{cert.Raw}, PrivateKey: key}}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return supervisor.New("rke2", server.URL, pki.Pool(root.Cert)), &got
}

func TestWhatIsSent(t *testing.T) {
	client, got := serve(t, "rke2", http.StatusOK)
	accepted, err := client.Accepted(t.Context(), supervisor.Server, []pki.Secret{{}, wrong, wrong, right, pki.NewSecret("unasked")})
	stamp := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	if err := errors.Join(err,
		client.RotateCA(t.Context(), accepted, supervisor.Files{"tls/etcd/peer-ca.crt": pki.NewSecret("abc")}, stamp),
		client.RotateCA(t.Context(), accepted, nil, stamp),
		client.RotateToken(t.Context(), accepted, pki.NewSecret(`a"b`)),
	); err != nil {
		t.Fatal(err)
	}
	for _, bad := range []string{"abcdef.0123456789abcdef", "K10secret", ""} {
		pkitest.WantError(t, client.RotateToken(t.Context(), right, pki.NewSecret(bad)), "the token")
	}
	if want := []string{
		"GET /v1-rke2/client-ca.crt server:wrong ",
		"GET /v1-rke2/client-ca.crt server:right ",
		`PUT /v1-rke2/cert/cacerts?force=false server:right {"ETCDPeerCA":{"Timestamp":"2030-01-02T03:04:05Z","Content":"YWJj"}}`,
		"PUT /v1-rke2/cert/cacerts?force=false server:right {}",
		`PUT /v1-rke2/token server:right {"newToken":"a\"b"}`,
	}; !slices.Equal(*got, want) {
		t.Errorf("got %q", *got)
	}
}

func TestAKubeletsCertificateGetsNoPassword(t *testing.T) {
	client, got := serve(t, "system:nodes", http.StatusOK)
	_, err := client.Accepted(t.Context(), supervisor.Server, []pki.Secret{right})
	if pkitest.WantError(t, err, "not that of a rke2 server"); len(*got) != 0 {
		t.Error("it was sent a request")
	}
}

func TestAnswers(t *testing.T) {
	for status, want := range map[int]string{
		http.StatusBadRequest:          supervisor.ErrNoBootstrap.Error(),
		http.StatusInternalServerError: `"certificate error ID 12345"; the reason is in that server's log`,
		http.StatusTemporaryRedirect:   "answered 307",
		http.StatusOK:                  "did not answer with the JSON",
	} {
		client, got := serve(t, "rke2", status)
		_, _, err := client.Bootstrap(t.Context(), right)
		if pkitest.WantError(t, err, want); len(*got) != 1 {
			t.Errorf("%d led to %d requests", status, len(*got))
		}
	}
}
