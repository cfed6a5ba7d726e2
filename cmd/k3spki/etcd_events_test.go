package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"testing"
)

// memberStandIn stands in for the one member of a cluster whose lock is always
// free. It trusts the CAs in the file loaded-SERVICE, which a restart rewrites.
func memberStandIn(t *testing.T, root, service string) (endpoint string, locks *atomic.Int32) {
	locks = &atomic.Int32{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v3/kv/txn" {
			locks.Add(1)
		}
		// One answer serves for every call.
		fmt.Fprintf(w, `{"health": "true", "succeeded": true, "header": {"member_id": "1"}, "members": [{"ID": "1", "name": %q}]}`, service)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		pair, err := tls.LoadX509KeyPair(filepath.Join(root, sslDir, "member.pem"), filepath.Join(root, sslDir, "member-key.pem"))
		loaded := x509.NewCertPool()
		loaded.AppendCertsFromPEM([]byte(read(root, "loaded-"+service)))
		return &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: loaded}, err
	}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL, locks
}

func TestBothEtcdMembersOfAHostLoadNewCAs(t *testing.T) {
	s := etcdSite(t)
	root := t.TempDir()
	own, ownLocks := memberStandIn(t, root, "etcd")
	events, eventsLocks := memberStandIn(t, root, "etcd-events")
	s.want(0, "install --role etcd --endpoint "+own+" --root "+root)
	write(t, root, map[string]string{
		"loaded-etcd":                            read(root, sslDir+"ca.pem"),
		"loaded-etcd-events":                     read(root, sslDir+"ca.pem"),
		"etc/systemd/system/etcd-events.service": "[Service]\nEnvironmentFile=-/etc/etcd-events.env\nExecStart=/usr/local/bin/etcd\n",
		"etc/etcd-events.env":                    "ETCD_LISTEN_CLIENT_URLS=" + events + "\nETCD_TRUSTED_CA_FILE=/" + sslDir + "ca.pem\n",
	})
	s.env["K3SPKI_ROOT"] = root
	s.env["K3SPKI_INTERVAL"] = "10ms"
	reload := "cp " + filepath.Join(root, sslDir, "ca.pem") + " " + filepath.Join(root, "loaded-")

	s.etcdCA(2, 2, 1)
	s.env["K3SPKI_RESTART_COMMAND"] = reload + "etcd"
	s.want(exitFailure, "sync", "service etcd-events", "K3SPKI_SERVICE")
	s.want(exitFailure, "status", "service etcd-events")

	s.env["K3SPKI_RESTART_COMMAND"] = reload + "$K3SPKI_SERVICE"
	s.want(0, "sync", "settled")
	s.etcdCA(2, 2, 2)
	s.want(0, "sync --grace 0s", "settled")
	for service, locks := range map[string]int32{"etcd": ownLocks.Load(), "etcd-events": eventsLocks.Load()} {
		if read(root, "loaded-"+service) != s.trust().Bundle() || locks != 2 {
			t.Errorf("%s has other CAs than the store, or took its lock %d times and not twice", service, locks)
		}
	}
}
