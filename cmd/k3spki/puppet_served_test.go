package main

import (
	"crypto"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// shows is what a puppet's API server and etcd member have loaded, and how they answer.
type shows struct {
	signer  crypto.PublicKey
	trusted []crypto.PublicKey
	// noAccount is set for a cluster whose controllers have not made a service account yet.
	noAccount bool
	// issued has the body of each TokenRequest that was granted.
	issued []string
	// notReady is set while /readyz fails, and readyChecks counts the calls to it.
	notReady    bool
	readyChecks int

	member     *httptest.Server
	memberPair tls.Certificate
	// memberError is the gRPC message with which etcd refuses a read, if it does.
	memberError string
}

// loadServed is the part of a start that reads the service keys and etcd's pair.
func (p *puppet) loadServed() {
	p.trusted = pkitest.Must(pki.ParsePublicKeys(read(p.dir, "tls/service.key")))
	p.signer = p.trusted[0]
	p.memberPair = p.issue("etcd/server-ca", 300)
}

// change alters a puppet that a command is talking to.
func (p *puppet) change(alter func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	alter()
}

func kidOf(key crypto.PublicKey) string {
	sum := sha256.Sum256(pkitest.Must(x509.MarshalPKIXPublicKey(key)))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// serveKeys answers for the JWKS, a TokenRequest and /readyz, and reports whether r was one of them.
func (p *puppet) serveKeys(w http.ResponseWriter, r *http.Request, body []byte) bool {
	asksForToken := strings.HasSuffix(r.URL.Path, "/serviceaccounts/default/token")
	switch {
	case r.URL.Path == "/readyz":
		p.readyChecks++
		if !p.notReady {
			return false
		}
		http.Error(w, "marker", http.StatusInternalServerError)
	case r.URL.Path == "/openid/v1/jwks" && p.trusted != nil:
		var keys []map[string]string
		for _, key := range p.trusted {
			keys = append(keys, map[string]string{"kid": kidOf(key)})
		}
		w.Header().Set("Content-Type", "application/jwk-set+json")
		_ = json.NewEncoder(w).Encode(map[string]any{"keys": keys})
	case asksForToken && p.noAccount:
		w.WriteHeader(http.StatusNotFound)
	case asksForToken:
		p.issued = append(p.issued, string(body))
		header := base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"alg":"ES256","kid":%q}`, kidOf(p.signer)))
		fmt.Fprintf(w, `{"status": {"token": "%s.marker.marker"}}`, header)
	default:
		return false
	}
	return true
}

// startMember gives the puppet a stand-in for etcd's client port, which under k3s speaks only gRPC.
func (p *puppet) startMember() {
	p.member = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if r.ProtoMajor != 2 || r.Header.Get("Content-Type") != "application/grpc" {
			w.WriteHeader(http.StatusUnsupportedMediaType)
			return
		}
		if p.memberError != "" {
			w.Header().Set("Grpc-Status", "14")
			w.Header().Set("Grpc-Message", p.memberError)
			return
		}
		w.Header().Set("Trailer", "Grpc-Status")
		_, _ = w.Write(make([]byte, 5))
		w.Header().Set("Grpc-Status", "0")
	}))
	p.member.EnableHTTP2 = true
	p.member.Config.ErrorLog = log.New(io.Discard, "", 0)
	p.member.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		return &tls.Config{Certificates: []tls.Certificate{p.memberPair}, ClientAuth: tls.RequireAnyClientCert, NextProtos: []string{"h2"}}, nil
	}}
	p.member.StartTLS()
	p.site.t.Cleanup(p.member.Close)
	write(p.site.t, p.dir, map[string]string{"db/etcd/config": "listen-client-urls: " + p.member.URL + "\n"})
}
