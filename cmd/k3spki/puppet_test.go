package main

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// bootstrapPaths has the file of each key in k3s's bootstrap data.
var bootstrapPaths = map[string]string{
	"ServerCA": "tls/server-ca.crt", "ServerCAKey": "tls/server-ca.key", "ClientCA": "tls/client-ca.crt", "ClientCAKey": "tls/client-ca.key",
	"RequestHeaderCA": "tls/request-header-ca.crt", "RequestHeaderCAKey": "tls/request-header-ca.key",
	"ETCDServerCA": "tls/etcd/server-ca.crt", "ETCDServerCAKey": "tls/etcd/server-ca.key",
	"ETCDPeerCA": "tls/etcd/peer-ca.crt", "ETCDPeerCAKey": "tls/etcd/peer-ca.key",
	"ServiceKey": "tls/service.key", "PasswdFile": "cred/passwd", "IPSECKey": "cred/ipsec.psk", "EncryptionConfig": "cred/encryption-config.json",
	"EncryptionHash": "cred/encryption-state.json",
}

// serverLeaves has the CA of each leaf that every server makes.
var serverLeaves = map[string]string{
	"serving-kube-apiserver": "server-ca", "client-admin": "client-ca", "client-supervisor": "client-ca", "client-controller": "client-ca",
	"client-scheduler": "client-ca", "client-kube-apiserver": "client-ca", "client-k3s-cloud-controller": "client-ca",
	"client-auth-proxy": "request-header-ca", "etcd/client": "etcd/server-ca", "etcd/server-client": "etcd/server-ca", "etcd/peer-server-client": "etcd/peer-ca",
}

type bootstrapData map[string]bootstrapFile

type bootstrapFile struct {
	Timestamp time.Time
	Content   []byte
}

// A puppet is a running k3s server, alone in its cluster, that does nothing by
// itself. It holds still in states that the stand-in passes too quickly or
// never reaches. Change its fields only between commands.
type puppet struct {
	site *site
	// root stands for its "/", and dir is its server directory.
	root, dir string
	*httptest.Server

	mu                 sync.Mutex
	passwords          map[string]string
	serverCA, clientCA string
	listener           tls.Certificate
	// datastore is by path, and nil unless it is embedded etcd.
	datastore map[string]string
	// stamps has the time of each file in it that is not from before the start.
	stamps map[string]time.Time
	// version is its kubelet's. Without one it has no Node.
	version string
	// stage is that of secrets-encrypt, as its Node gives it.
	stage string
	// otherNodes is JSON that goes after its own Node in a list.
	otherNodes string
	// starting is set while its supervisor is up and its API is not.
	starting bool
	// listed has the addresses of the cluster's servers.
	listed []string
	// anonymous is set if its API server has anonymous-auth=true.
	anonymous bool
	// busy, if set, is its answer to any password.
	busy   int
	leases map[string]json.RawMessage
	// rotations has the files of each rotate-ca, and tokens the body of each token rotation.
	rotations []bootstrapData
	tokens    []string
	// credentials counts the requests that came with a password.
	credentials int
	shows
}

// puppet installs a server with the store's present identity, and starts it on embedded etcd.
func (s *site) puppet(config string) *puppet {
	p := s.startPuppet(s.install("server"), serverDir, config)
	write(s.t, p.dir, map[string]string{"db/etcd/member/wal/0": ""})
	p.startMember()
	p.datastore = p.disk()
	return p
}

// startPuppet starts a server on SQLite from the shared files in dir, below root.
func (s *site) startPuppet(root, dir, config string) *puppet {
	p := &puppet{site: s, root: root, dir: filepath.Join(root, dir), version: "v1.34.3+k3s1", leases: map[string]json.RawMessage{}, stamps: map[string]time.Time{}}
	p.passwords = map[string]string{"server": s.token(identity.KindServerToken).Current().Reveal(), "node": s.token(identity.KindAgentToken).Current().Reveal()}
	p.Server = httptest.NewUnstartedServer(p)
	p.Config.ErrorLog = log.New(io.Discard, "", 0)
	p.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		return &tls.Config{Certificates: []tls.Certificate{p.listener}, ClientAuth: tls.RequestClientCert}, nil
	}}
	p.listed = []string{p.Listener.Addr().String()}
	write(s.t, root, map[string]string{"etc/rancher/k3s/config.yaml": fmt.Sprintf("node-name: puppet\nbind-address: 127.0.0.1\nhttps-listen-port: %d\nkubelet-arg: [port=%d]\n%s",
		p.Listener.Addr().(*net.TCPAddr).Port, closedPort(), config)})
	write(s.t, p.dir, map[string]string{
		"cred/passwd":    fmt.Sprintf("%s,server,server,k3s:server\n%s,node,node,k3s:agent\n", p.passwords["server"], p.passwords["node"]),
		"cred/ipsec.psk": "psk", "token": p.passwords["server"],
	})
	p.boot()
	p.listener = p.issue("server-ca", 300)
	p.StartTLS()
	s.t.Cleanup(p.Close)
	return p
}

// Close does not wait for watches to end.
func (p *puppet) Close() {
	_ = p.Config.Close()
	p.Server.Close()
}

// boot is what a start makes of the shared files, but for the listener's certificate.
func (p *puppet) boot() {
	p.serverCA, p.clientCA = read(p.dir, "tls/server-ca.crt"), read(p.dir, "tls/client-ca.crt")
	for name := range serverLeaves {
		p.writeLeaf(name, 300)
	}
	p.loadServed()
	signer := pkitest.Must(pki.ParseKey(pki.NewSecret(read(p.dir, "tls/service.key"))))
	write(p.site.t, p.dir, map[string]string{"tls/service.current.key": pkitest.PKCS8(signer), "tls/server-ca.nochain.crt": p.serverCA})
	// That was a while ago, and the shared files are older still.
	for name := range p.disk() {
		setTime(filepath.Join(p.dir, name), -2*time.Hour)
	}
	setTime(filepath.Join(p.dir, "tls/server-ca.nochain.crt"), -time.Hour)
}

func setTime(name string, fromNow time.Duration) {
	pkitest.Must(0, os.Chtimes(name, time.Time{}, time.Now().Add(fromNow)))
}

// issue returns a leaf of a year's life with the given days left, and its CA's whole file.
func (p *puppet) issue(ca string, left int) tls.Certificate {
	signer := pkitest.Must(tls.X509KeyPair([]byte(read(p.dir, "tls/"+ca+".crt")), []byte(read(p.dir, "tls/"+ca+".key"))))
	key, end := pkitest.NewKey(), time.Now().AddDate(0, 0, left)
	der := pkitest.Must(x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{Organization: []string{"k3s"}}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv4zero}, NotBefore: end.Add(-pki.Year), NotAfter: end,
	}, signer.Leaf, key.Public(), signer.PrivateKey))
	return tls.Certificate{Certificate: append([][]byte{der}, signer.Certificate...), PrivateKey: key}
}

func (p *puppet) writeLeaf(name string, left int) {
	pair := p.issue(serverLeaves[name], left)
	write(p.site.t, p.dir, map[string]string{
		"tls/" + name + ".crt": pkitest.Block("CERTIFICATE", pair.Certificate[0]),
		"tls/" + name + ".key": pkitest.Block("PRIVATE KEY", pkitest.Must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))),
	})
}

// disk returns the bootstrap files.
func (p *puppet) disk() map[string]string {
	files := map[string]string{}
	for _, name := range bootstrapPaths {
		if data, err := os.ReadFile(filepath.Join(p.dir, name)); err == nil {
			files[name] = string(data)
		}
	}
	return files
}

func (p *puppet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	if loaded := filepath.Join(p.root, "load"); os.Remove(loaded) == nil {
		write(p.site.t, p.dir, p.datastore)
		p.boot()
	}
	body := pkitest.Must(io.ReadAll(r.Body))
	if route, found := strings.CutPrefix(r.URL.Path, "/v1-k3s/"); found {
		p.supervise(w, r, route, body)
		return
	}
	if p.serveKeys(w, r, body) {
		return
	}
	var answer any
	switch name := path.Base(r.URL.Path); {
	case name == "cacerts":
		fmt.Fprint(w, p.serverCA)
	case p.starting && name != "ping":
		w.WriteHeader(http.StatusServiceUnavailable)
	case name == "ping", name == "readyz":
	case name == "api":
		w.WriteHeader(p.strangerStatus())
	case r.URL.Query().Has("watch"):
		// No Node ever changes.
		_ = http.NewResponseController(w).Flush()
		p.mu.Unlock()
		<-r.Context().Done()
		p.mu.Lock()
	case name == "nodes" && p.version != "":
		fmt.Fprintf(w, `{"items": [{"metadata": {"name": "puppet", "uid": "1", "labels": {"node-role.kubernetes.io/control-plane": "true"},
			"annotations": {"k3s.io/encryption-config-hash": "%s-0"}},
			"status": {"nodeInfo": {"kubeletVersion": %q}}}%s]}`, p.stage, p.version, p.otherNodes)
	case name == "nodes", name == "roles", name == "rolebindings", r.Method == http.MethodPatch:
		fmt.Fprint(w, "{}")
	case r.Method != http.MethodGet:
		var lease map[string]map[string]any
		pkitest.Must(0, json.Unmarshal(body, &lease))
		lease["metadata"]["resourceVersion"] = "1"
		p.leases[lease["metadata"]["name"].(string)] = pkitest.Must(json.Marshal(lease))
	case name == "leases":
		reports := maps.Clone(p.leases)
		maps.DeleteFunc(reports, func(name string, _ json.RawMessage) bool { return !strings.HasPrefix(name, "k3spki-server-") })
		answer = map[string]any{"items": slices.Collect(maps.Values(reports))}
	case p.leases[name] != nil:
		answer = p.leases[name]
	default:
		w.WriteHeader(http.StatusNotFound)
	}
	if answer != nil {
		_ = json.NewEncoder(w).Encode(answer)
	}
}

// strangerStatus is the answer to a wrong password, and to a request to the API without credentials.
func (p *puppet) strangerStatus() int {
	if p.anonymous {
		return http.StatusForbidden
	}
	return http.StatusUnauthorized
}

func (p *puppet) supervise(w http.ResponseWriter, r *http.Request, route string, body []byte) {
	user, password, _ := r.BasicAuth()
	needs := map[string]string{"client-ca.crt": "node", "readyz": "node", "apiservers": "node", "server-bootstrap": "server", "cert/cacerts": "server", "token": "server"}[route]
	switch p.credentials++; {
	case needs == "":
		p.site.t.Errorf("%s was called, which may issue a certificate and register a node's password", route)
	case len(r.TLS.PeerCertificates) > 0:
		p.site.t.Errorf("%s was sent a client certificate, which would pass for any password", route)
	case p.busy != 0:
		w.WriteHeader(p.busy)
	case password == "" || password != p.passwords[user]:
		w.WriteHeader(p.strangerStatus())
	case user != needs:
		w.WriteHeader(http.StatusForbidden)
	case route == "readyz" && p.starting:
		w.WriteHeader(http.StatusServiceUnavailable)
	case route == "readyz":
	case route == "client-ca.crt":
		fmt.Fprint(w, p.clientCA)
	case route == "apiservers":
		_ = json.NewEncoder(w).Encode(p.listed)
	case route == "token":
		p.tokens = append(p.tokens, string(body))
	case route == "cert/cacerts":
		var data bootstrapData
		pkitest.Must(0, json.Unmarshal(body, &data))
		p.rotations = append(p.rotations, data)
		for key, file := range data {
			if p.datastore != nil {
				p.datastore[bootstrapPaths[key]], p.stamps[bootstrapPaths[key]] = string(file.Content), file.Timestamp
			}
		}
	case p.datastore == nil:
		w.WriteHeader(http.StatusBadRequest)
	default:
		data := bootstrapData{}
		for key, name := range bootstrapPaths {
			data[key] = bootstrapFile{cmp.Or(p.stamps[name], time.Now().Add(-2*time.Hour)), []byte(p.datastore[name])}
		}
		_ = json.NewEncoder(w).Encode(data)
	}
}

// script writes an executable below the root, and returns its path.
func (p *puppet) script(name, text string) string {
	write(p.site.t, p.root, map[string]string{name: "#!/bin/sh\n" + text})
	pkitest.Must(0, os.Chmod(filepath.Join(p.root, name), 0o700))
	return filepath.Join(p.root, name)
}

// What a restart command does.
const (
	restartFails    = "exit 1"
	restartIsFutile = "touch tls/server-ca.nochain.crt"
	// restartLoads takes the datastore's files, and keeps the listener's certificate.
	restartLoads = restartIsFutile + ` "${0%/*}/load"`
)

const restartSeparator = "restart\n"

// sync runs sync once, with a restart command that notes the server's files and then runs restart.
func (p *puppet) sync(code int, restart string, says ...string) {
	p.site.t.Helper()
	command := p.script("restart", fmt.Sprintf("cd '%s'; { printf '%s'; find . -type f; } >>\"$0.saw\"; %s", p.dir, restartSeparator, restart))
	// A fifth of the timeout is the pause after a failure, and the wait for a new certificate.
	flags := cmp.Or(map[string]string{restartIsFutile: "15s", restartLoads: "15s --retry"}[restart], "1h")
	p.site.want(code, "sync --interval 20ms --restart-timeout "+flags+" --restart-command "+command+" --root "+p.root, says...)
}

// restarts returns the files that each restart saw.
func (p *puppet) restarts() []string {
	saw, _ := os.ReadFile(filepath.Join(p.root, "restart.saw"))
	return strings.Split(string(saw), restartSeparator)[1:]
}

// wantCalls checks how often the datastore was changed and the server restarted.
func (p *puppet) wantCalls(t *testing.T, changes, restarts int) {
	t.Helper()
	if got := len(p.rotations) + len(p.tokens); got != changes || len(p.restarts()) != restarts {
		t.Fatalf("%d changes of the datastore and %d restarts, want %d and %d", got, len(p.restarts()), changes, restarts)
	}
}

// rotate brings one resource to generation 2. The CAs get new roots.
func (s *site) rotate(kind identity.Kind) {
	switch kind { //nolint:exhaustive // the others are tokens
	case identity.KindCA:
		request := identity.NewCARequest("prod", identity.K3s)
		request.Generation, request.RootGeneration = 2, 2
		s.apply(request)
	case identity.KindServiceKeys:
		s.apply(identity.ServiceKeysRequest{Cluster: "prod", Generation: 2, RetireBefore: 1, Algorithm: pki.ECDSAP256})
	default:
		s.apply(identity.TokenRequest{Kind: kind, Cluster: "prod", Generation: 2})
	}
}
