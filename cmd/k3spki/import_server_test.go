package main

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

// remoteServer is a stand-in for the few routes of a k3s server that an import calls.
type remoteServer struct {
	tree   map[string]string
	passwd string
	// cacerts and agentPassword are what the running process has.
	cacerts, agentPassword string
	// signer issues the listener's certificate, for organization and address.
	signer       pki.CA
	organization string
	address      net.IP
	// refusal is the status for a wrong password.
	refusal int
	// routes take the place of the usual ones.
	routes map[string]http.HandlerFunc

	url         string
	credentials atomic.Int32
}

func newRemoteServer(shape pkitest.Shape) *remoteServer {
	tree := pkitest.K3sTree(shape)
	return &remoteServer{
		tree:          tree,
		passwd:        "marker,server,server,k3s:server\nmarker-agent,node,node,k3s:agent\n",
		cacerts:       tree["server-ca.crt"],
		agentPassword: "marker-agent",
		signer:        pkitest.Must(pki.ParseCA(tree["server-ca.crt"], pki.NewSecret(tree["server-ca.key"]))),
		organization:  "k3s",
		address:       net.IPv4(127, 0, 0, 1),
		refusal:       http.StatusUnauthorized,
		routes:        map[string]http.HandlerFunc{},
	}
}

func (r *remoteServer) token(password string) string {
	return "K10" + pkitest.Must(pki.CAHash(r.tree["server-ca.crt"], time.Now())) + "::server:" + password + "\n"
}

func (r *remoteServer) start(t *testing.T) {
	key := pkitest.NewKey()
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "listener", Organization: []string{r.organization}},
		IPAddresses: []net.IP{r.address},
		NotAfter:    time.Now().Add(time.Hour),
	}
	chain := [][]byte{pkitest.Must(x509.CreateCertificate(rand.Reader, template, r.signer.Cert, key.Public(), r.signer.Key))}
	for _, cert := range pkitest.Must(pki.ParseCertificates(r.cacerts)) {
		chain = append(chain, cert.Raw)
	}
	server := httptest.NewUnstartedServer(r)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: chain, PrivateKey: key}}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	r.url = server.URL
}

func (r *remoteServer) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	user, password, sent := request.BasicAuth()
	if sent {
		r.credentials.Add(1)
	}
	path := request.URL.Path
	switch {
	case r.routes[path] != nil:
		r.routes[path](w, request)
	case path == "/cacerts":
		_, _ = io.WriteString(w, r.cacerts)
	case path == "/v1-k3s/client-ca.crt" && user == "node" && password == r.agentPassword:
		_, _ = io.WriteString(w, r.tree["client-ca.crt"])
	case path == "/v1-k3s/server-bootstrap" && user == "server" && password == "marker":
		data := map[string]map[string][]byte{
			"PasswdFile": {"Content": []byte(r.passwd)},
			"ServiceKey": {"Content": []byte(r.tree["service.key"])},
		}
		for name, base := range map[string]string{
			"ServerCA": "server-ca", "ClientCA": "client-ca", "RequestHeaderCA": "request-header-ca",
			"ETCDServerCA": "etcd/server-ca", "ETCDPeerCA": "etcd/peer-ca",
		} {
			data[name] = map[string][]byte{"Content": []byte(r.tree[base+".crt"])}
			data[name+"Key"] = map[string][]byte{"Content": []byte(r.tree[base+".key"])}
		}
		_ = json.NewEncoder(w).Encode(data)
	default:
		w.WriteHeader(r.refusal)
	}
}

func fileWith(t *testing.T, text string) string {
	dir := t.TempDir()
	write(t, dir, map[string]string{"file": text})
	return filepath.Join(dir, "file")
}

func TestImportOverTheAPI(t *testing.T) {
	for _, shape := range pkitest.Shapes() {
		r := newRemoteServer(shape)
		r.start(t)
		s := emptySite(t)
		command := "import --root " + t.TempDir() + " --server " + r.url + "/ --token-file "
		s.stdin = "\ufeff" + strings.ReplaceAll(r.token("marker"), "\n", "\r\n")
		s.want(0, command+"- --dry-run", "would store prod/roots")
		if len(snapshot(t, s.dir)) != 0 {
			t.Fatal("a dry run wrote something")
		}
		s.want(0, command+"-", "stored prod/roots", "running k3s cluster", "is unchecked")
		fresh := s.install("server")
		for name, text := range r.tree {
			if read(fresh, serverDir+"tls/"+name) != text {
				t.Errorf("%s: %s changed", shape, name)
			}
		}
		if read(fresh, tokenFile) != r.token("marker") || s.token(identity.KindAgentToken).Current().Reveal() != "marker-agent" {
			t.Errorf("%s: wrong tokens", shape)
		}
		caFile := fileWith(t, "\ufeff"+strings.ReplaceAll(r.cacerts, "\n", "\r\n"))
		s.want(0, command+fileWith(t, "marker")+" --ca-file "+caFile, "already stored prod/roots")
	}
}

func TestImportOverTheAPIRefusesWithTheReason(t *testing.T) {
	const bootstrap = "/v1-k3s/server-bootstrap"
	stranger := pkitest.Root("stranger")
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	redirect := func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/elsewhere", http.StatusFound) }
	endless := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, rand.Reader) }
	for name, c := range map[string]struct {
		edit func(*remoteServer)
		// password goes in a token with the right hash. token is the whole file.
		password, token string
		flags, want     string
		// verified is set if the server may be sent the token.
		verified bool
	}{
		"no hash":          {token: "marker", want: "--ca-file"},
		"a wrong hash":     {token: "K10" + strings.Repeat("0", 64) + "::server:marker", want: "not the one in the token"},
		"a wrong CA file":  {token: "marker", flags: "--ca-file " + fileWith(t, pkitest.Bundle(stranger)), want: "cannot be verified"},
		"no CA in a file":  {token: "marker", flags: "--ca-file " + fileWith(t, "marker"), want: "no PEM block; give a server's"},
		"not RKE2":         {flags: "--distribution rke2", want: "the server runs k3s"},
		"another name":     {edit: func(r *remoteServer) { r.address = net.IPv4(127, 0, 0, 2) }, want: "tls-san"},
		"k0s or a kubelet": {edit: func(r *remoteServer) { r.organization = "kubernetes" }, want: "For k0s"},
		"a CA beside the hashed root": {want: "cannot be verified", edit: func(r *remoteServer) {
			r.cacerts += pkitest.Bundle(stranger)
			r.signer = pki.CA{Cert: stranger.Cert, Key: stranger.Key}
		}},
		"starting":          {edit: func(r *remoteServer) { r.routes["/cacerts"] = status(http.StatusServiceUnavailable) }, want: "503"},
		"an early redirect": {edit: func(r *remoteServer) { r.routes["/cacerts"] = redirect }, want: "302"},
		"an endless CA":     {edit: func(r *remoteServer) { r.routes["/cacerts"] = endless }, want: "holds no CA"},

		"a wrong password":  {verified: true, password: "marker-wrong", want: "refuses the token's password"},
		"anonymous-auth":    {verified: true, password: "marker-wrong", edit: func(r *remoteServer) { r.refusal = http.StatusForbidden }, want: "refuses the token's password"},
		"an agent's token":  {verified: true, password: "marker-agent", want: "agents' token"},
		"SQLite":            {verified: true, edit: func(r *remoteServer) { r.routes[bootstrap] = status(http.StatusBadRequest) }, want: "embedded etcd"},
		"a redirect":        {verified: true, edit: func(r *remoteServer) { r.routes[bootstrap] = redirect }, want: "302"},
		"endless data":      {verified: true, edit: func(r *remoteServer) { r.routes[bootstrap] = endless }, want: "did not answer with the JSON"},
		"a missing key":     {verified: true, edit: func(r *remoteServer) { delete(r.tree, "etcd/peer-ca.key") }, want: "etcd-peer"},
		"a token rotation":  {verified: true, edit: func(r *remoteServer) { r.passwd = "marker-next,server,server,k3s:server\n" }, want: "restart every server"},
		"a CA rotation":     {verified: true, edit: func(r *remoteServer) { r.tree["server-ca.crt"] += pkitest.Bundle(stranger) }, want: "finish the CA rotation"},
		"a new agent token": {verified: true, edit: func(r *remoteServer) { r.agentPassword = "marker-added" }, want: "agent-token was added"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRemoteServer(pkitest.SharedRoot)
			r.routes["/elsewhere"] = func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }
			s := emptySite(t)
			s.stdin = cmp.Or(c.token, r.token(cmp.Or(c.password, "marker")))
			if c.edit != nil {
				c.edit(r)
			}
			r.start(t)
			s.want(exitFailure, "import --token-file - --root "+t.TempDir()+" --server "+r.url+" "+c.flags, c.want)
			if len(snapshot(t, s.dir)) != 0 {
				t.Error("something was stored")
			}
			if sent := r.credentials.Load() > 0; sent != c.verified {
				t.Errorf("the token was sent: %v", sent)
			}
		})
	}
}

func TestImportOverTheAPIChecksItsFlags(t *testing.T) {
	r := newRemoteServer(pkitest.Default)
	r.start(t)
	address := strings.TrimPrefix(r.url, "https://")
	s := emptySite(t)
	s.stdin = r.token("marker")
	command := "import --root " + t.TempDir() + " "
	for flags, want := range map[string]string{
		"--server " + r.url:                                        "needs both",
		"--token-file -":                                           "needs both",
		"--token-file - --server http://" + address:                "must start with https://",
		"--token-file - --server " + address:                       "not a URL",
		"--token-file - --server https://server:marker@" + address: "take out the user",
		"--token-file - --distribution k0s --server " + r.url:      "run import without --server",
	} {
		s.want(exitUsage, command+flags, want)
	}
	s.want(exitFailure, command+"--server "+r.url+" --token-file "+r.token("marker"), "--token-file: no such file")
	if r.credentials.Load() > 0 {
		t.Error("the token was sent")
	}

	s.env["K3SPKI_SERVER"] = r.url
	s.want(0, "import --root "+foreignServer(t, pkitest.Default, ""), "stored prod/roots")
}
