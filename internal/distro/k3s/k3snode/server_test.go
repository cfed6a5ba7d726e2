package k3snode

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func TestBootstrapDataIsAskedOnlyOfEmbeddedEtcd(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1-k3s/server-bootstrap" {
			calls.Add(1)
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	ca := pkitest.Root("k3s", func(c *x509.Certificate) {
		c.Subject.Organization, c.IPAddresses = []string{"k3s"}, []net.IP{net.IPv4(127, 0, 0, 1)}
	})
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{ca.Cert.Raw}, PrivateKey: ca.Key}}}
	server.StartTLS()
	defer server.Close()

	for name, c := range map[string]struct {
		config, db string
		stored     *records.Records
		calls      int32
		fails      bool
	}{
		"SQLite":           {db: "state.db", stored: &records.Records{}},
		"a member":         {db: "etcd/member/wal", stored: &records.Records{}, calls: 1, fails: true},
		"no member":        {config: "disable-etcd: true", db: "none", stored: &records.Records{}, calls: 1, fails: true},
		"member, no store": {db: "etcd/member/wal", calls: 1},
	} {
		config := fmt.Sprintf("https-listen-port: %d\n%s", server.Listener.Addr().(*net.TCPAddr).Port, c.config)
		m := openServer(t, identity.K3s, config, files{"server/tls/server-ca.crt": pkitest.Bundle(ca), "server/db/" + c.db: "x"})
		answer, err := observation{Machine: m, stored: c.stored}.querySelf(t.Context(), []pki.Secret{pki.NewSecret("password")}, nil)
		if got := calls.Swap(0); got != c.calls || (err != nil) != c.fails || answer.datastore != nil {
			t.Errorf("%s: %d calls, bootstrap data %v, error %v", name, got, answer.datastore, err)
		}
	}
}
