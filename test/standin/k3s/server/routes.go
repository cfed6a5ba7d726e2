package server

import (
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/agent"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/bootstrap"
)

func (s *server) routes() (http.Handler, error) {
	mux := http.NewServeMux()
	cacerts := sync.OnceValues(func() ([]byte, error) { return os.ReadFile(s.ServerPath("tls/server-ca.crt")) })
	mux.Handle("/cacerts", serveBytes(cacerts))
	mux.Handle("/ping", serveText("pong"))

	controller := "client-" + s.Name + "-controller"
	for name, handler := range map[string]http.HandlerFunc{
		"readyz":                serveText("ok"),
		"config":                s.serveConfig,
		"apiservers":            s.serveAPIServers,
		"server-ca.crt":         s.serveFile("tls/server-ca.crt"),
		"client-ca.crt":         s.serveFile("tls/client-ca.crt"),
		"serving-kubelet.crt":   s.forNode(s.signServing),
		"client-kubelet.crt":    s.forNode(s.signKubelet),
		"client-kube-proxy.crt": s.signClient("client-kube-proxy", "system:kube-proxy"),
		controller + ".crt":     s.signClient(controller, "system:"+s.Name+"-controller"),
	} {
		mux.Handle(s.Route(name), s.require(handler, s.Name+":agent", "system:nodes", "system:bootstrappers"))
	}

	forServers := map[string]http.HandlerFunc{"/db/info": s.serveMembers, s.Route("server-bootstrap"): s.serveBootstrap}
	if s.RotatesCA() {
		forServers[s.Route("cert/cacerts")] = s.serveRotateCA
	}
	if s.RotatesToken() {
		forServers[s.Route("token")] = s.serveRotateToken
	}
	for path, handler := range forServers {
		mux.Handle(path, s.require(handler, s.Name+":server"))
	}

	if s.APIPort != s.SupervisorPort {
		return mux, nil
	}
	proxy, err := s.proxy()
	mux.Handle("/", proxy)
	return mux, err
}

// earlyRoutes is what k3s serves once its components are launched, and before any
// is ready. See Ping and Readyz in k3s-io/k3s, pkg/server/handlers/handlers.go.
func (s *server) earlyRoutes() http.Handler {
	mux := http.NewServeMux()
	unavailable := func(w http.ResponseWriter, _ *http.Request) {
		sendError(w, http.StatusServiceUnavailable, "apiserver not ready")
	}
	mux.HandleFunc("/", unavailable)
	mux.Handle("/ping", serveText("pong"))
	mux.Handle("/cacerts", s.serveFile("tls/server-ca.crt"))
	for name, handler := range map[string]http.HandlerFunc{
		"readyz":        unavailable,
		"apiservers":    serveText("[]"),
		"server-ca.crt": s.serveFile("tls/server-ca.crt"),
		"client-ca.crt": s.serveFile("tls/client-ca.crt"),
	} {
		mux.Handle(s.Route(name), s.require(handler, s.Name+":agent", "system:nodes"))
	}
	return mux
}

// identify tries a password, a bearer token and a client certificate, and
// takes the first that works. The status is 401 if something was sent and none did.
func (s *server) identify(r *http.Request) (kube.User, int) {
	if name, password, ok := r.BasicAuth(); ok {
		if account, known := s.accounts[name]; known && account.Password == password {
			return kube.User{Username: name, Groups: []string{account.Role}}, http.StatusOK
		}
	}
	if bearer, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		if user, err := s.api.WithCert(kube.Pair{}).WithToken(bearer).WhoAmI(r.Context()); err == nil {
			return user, http.StatusOK
		}
	}
	if cert := agent.VerifiedClient(r, s.ServerPath("tls/client-ca.crt")); cert != nil {
		return kube.User{Username: cert.Subject.CommonName, Groups: cert.Subject.Organization}, http.StatusOK
	}
	sentSomething := r.Header.Get("Authorization") != "" || len(r.TLS.PeerCertificates) > 0
	if sentSomething && !s.allowsAnonymous() {
		return kube.User{}, http.StatusUnauthorized
	}
	return kube.User{}, http.StatusForbidden
}

// allowsAnonymous reports whether credentials that fail count as none. k3s passes
// them on to kube-apiserver's authenticator, and RKE2 does not. See
// waitForAPIServerHandlers in k3s-io/k3s, pkg/daemons/control/server.go.
func (s *server) allowsAnonymous() bool {
	return !s.IsRKE2() && slices.Contains(s.APIServerArgs, "anonymous-auth=true")
}

func (s *server) require(next http.Handler, roles ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch user, status := s.identify(r); {
		case status == http.StatusUnauthorized:
			sendError(w, status, "not authorized")
		case !slices.ContainsFunc(user.Groups, func(group string) bool { return slices.Contains(roles, group) }):
			sendError(w, http.StatusForbidden, "forbidden")
		default:
			next.ServeHTTP(w, r)
		}
	}
}

func sendError(w http.ResponseWriter, code int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(kube.Object{
		"kind": "Status", "apiVersion": "v1", "metadata": kube.Object{}, "status": "Failure", "message": message, "code": code,
	})
}

func sendJSON(w http.ResponseWriter, value any, err error) {
	if err != nil {
		sendError(w, http.StatusInternalServerError, err.Error())
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value)
}

func serveText(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

func serveBytes(read func() ([]byte, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if data, err := read(); err != nil {
			sendError(w, http.StatusInternalServerError, err.Error())
		} else {
			_, _ = w.Write(data)
		}
	}
}

func (s *server) serveFile(name string) http.HandlerFunc {
	return serveBytes(func() ([]byte, error) { return os.ReadFile(s.ServerPath(name)) })
}

func (s *server) serveConfig(w http.ResponseWriter, _ *http.Request) {
	psk, err := os.ReadFile(s.ServerPath(bootstrap.Paths["IPSECKey"]))
	sendJSON(w, agent.ServerConfig{
		Critical: s.Critical, HTTPSPort: s.APIPort, SupervisorPort: s.SupervisorPort, IPSECPSK: strings.TrimSpace(string(psk)),
	}, err)
}

func (s *server) serveAPIServers(w http.ResponseWriter, r *http.Request) {
	nodes, err := s.api.Nodes(r.Context())
	addresses := []string{}
	for _, node := range nodes {
		if node.Ready() && node.Metadata.Labels[kube.ControlPlaneLabel] != "" {
			addresses = append(addresses, net.JoinHostPort(node.Status.Addresses[0].Address, strconv.Itoa(s.APIPort)))
		}
	}
	sendJSON(w, addresses, err)
}

func (s *server) serveMembers(w http.ResponseWriter, r *http.Request) {
	members, err := s.etcd.Members(r.Context())
	sendJSON(w, members, err)
}

// serveBootstrap decrypts the record with the caller's password, and silently
// answers from disk if that fails.
func (s *server) serveBootstrap(w http.ResponseWriter, r *http.Request) {
	if !s.embedded() {
		sendError(w, http.StatusBadRequest, "etcd disabled")
		return
	}
	if s.BootstrapsFromDatastore() {
		_, password, _ := r.BasicAuth()
		stored, err := bootstrap.Record{KV: s.kv, Password: password}.Load(r.Context())
		if stored != nil {
			sendJSON(w, stored, err)
			return
		}
		log.Printf("Failed to retrieve HTTP bootstrap data from datastore; falling back to disk: %v", err)
	}
	disk, err := bootstrap.Read(s.ServerPath(""))
	sendJSON(w, disk, err)
}
