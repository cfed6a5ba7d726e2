package server

import (
	"net/http"
	"net/http/httputil"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/agent"
)

// proxy passes requests to kube-apiserver. k3s does that inside one process,
// where the client's certificate stays visible. Here the certificate is
// verified on each request by kube-apiserver's rules, and its identity is sent
// on in front-proxy headers. Bearer tokens pass untouched.
func (s *server) proxy() (http.Handler, error) {
	ca, err := kube.LoadCA(s.ServerPath("tls/" + kube.RequestHeaderCA))
	if err != nil {
		return nil, err
	}
	// This hop does not exist in k3s, so no short-lived leaf may break it.
	pair, err := ca.Issue(kube.Leaf{CN: "system:auth-proxy", Usages: kube.ForClient}, kube.Validity{})
	if err != nil {
		return nil, err
	}
	plain, err := s.forwarder(kube.Pair{})
	if err != nil {
		return nil, err
	}
	vouching, err := s.forwarder(pair)
	if err != nil {
		return nil, err
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name := range r.Header {
			if strings.HasPrefix(name, "X-Remote-") {
				delete(r.Header, name)
			}
		}
		cert := agent.VerifiedClient(r, s.ServerPath("tls/client-ca.crt"))
		if cert == nil {
			plain.ServeHTTP(w, r)
			return
		}
		r.Header["X-Remote-User"], r.Header["X-Remote-Group"] = []string{cert.Subject.CommonName}, cert.Subject.Organization
		vouching.ServeHTTP(w, r)
	}), nil
}

func (s *server) forwarder(pair kube.Pair) (http.Handler, error) {
	config, err := kube.Client{Insecure: true, Cert: pair}.TLS()
	return &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "https", s.Address(s.innerPort()) },
		Transport:     &http.Transport{TLSClientConfig: config, MaxIdleConnsPerHost: 16},
		FlushInterval: -1,
	}, err
}
