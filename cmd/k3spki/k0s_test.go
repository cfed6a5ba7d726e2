package main

import (
	"compress/gzip"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

const (
	k0sDir       = "var/lib/k0s/"
	k0sPKI       = k0sDir + "pki/"
	k0sTokenFile = "etc/k0s/k3spki/token"
	k0sUnit      = "etc/systemd/system/k0scontroller.service"
)

// nowhere returns the address of a server that hangs up at once.
func nowhere(t *testing.T) string {
	l := pkitest.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_ = conn.Close()
		}
	}()
	return "https://" + l.Addr().String()
}

func (s *site) k0sBearer(role identity.Role, generation int) string {
	kind := map[identity.Role]identity.Kind{identity.RoleServer: identity.KindServerToken, identity.RoleAgent: identity.KindAgentToken}[role]
	return k0s.DeriveToken(role, pkitest.Must(s.token(kind).At(generation))).Bearer().Reveal()
}

// rotateK0s brings all four resources to a generation, on the same CA keys.
func (s *site) rotateK0s(generation int) {
	cas := identity.NewCARequest("prod", identity.K0s)
	cas.Generation = generation
	s.apply(cas)
	s.apply(identity.ServiceKeysRequest{Cluster: "prod", Generation: generation, RetireBefore: 1, Algorithm: pki.ECDSAP256})
	s.apply(identity.TokenRequest{Kind: identity.KindServerToken, Cluster: "prod", Generation: generation})
	s.apply(identity.TokenRequest{Kind: identity.KindAgentToken, Cluster: "prod", Generation: generation})
}

func unpack(root, name string) string {
	packed := base64.NewDecoder(base64.StdEncoding, strings.NewReader(read(root, name)))
	return string(pkitest.Must(io.ReadAll(pkitest.Must(gzip.NewReader(packed)))))
}

// serveK0s answers both kinds of joiner as the controller in root would, from its files.
func serveK0s(t *testing.T, root string) string {
	return serveAsController(t, root, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, secret, _ := strings.Cut(r.Header.Get("Authorization"), ".")
		who := map[string]string{"/api": "worker", "/v1beta1/ca": "controller"}[r.URL.Path]
		manifest, _ := os.ReadFile(filepath.Join(root, k0sDir, "manifests/k3spki", who+"-token.yaml"))
		if !strings.Contains(string(manifest), base64.StdEncoding.EncodeToString([]byte(secret))) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		file := func(name string) []byte { return []byte(read(root, k0sPKI+name)) }
		_ = json.NewEncoder(w).Encode(map[string][]byte{"cert": file("ca.crt"), "key": file("ca.key"), "saKey": file("sa.key"), "saPub": file("sa.pub")})
	}))
}

// serveAsController serves with a certificate from the CA below root.
func serveAsController(t *testing.T, root string, handler http.Handler) string {
	ca, key := pkitest.Must(pki.ParseCA(read(root, k0sPKI+"ca.crt"), pki.NewSecret(read(root, k0sPKI+"ca.key")))), pkitest.NewKey()
	leaf := pkitest.Must(ca.Issue(pki.Leaf{
		CommonName: "k0s-api", IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, Validity: time.Hour,
	}, key.Public(), time.Now()))
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leaf.Raw}, PrivateKey: key}}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL
}

// foreignController returns the root of a controller that ran without k3spki.
func foreignController(t *testing.T, etcd bool) string {
	key := pkitest.Must(rsa.GenerateKey(rand.Reader, 2048))
	files := map[string]string{
		"pki/admin.conf": "",
		"pki/sa.key":     pkitest.Block("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)),
		"pki/sa.pub":     pkitest.Must(pki.EncodePublicKeys(key.Public(), pkitest.NewKey().Public())),
	}
	root := t.TempDir()
	write(t, filepath.Join(root, k0sDir), files)
	ownCA(t, root, "ca")
	ownCA(t, root, "front-proxy-ca")
	if etcd {
		ownCA(t, root, "etcd/ca")
		write(t, root, map[string]string{k0sDir + "etcd/member/snap/db": ""})
	} else {
		write(t, root, map[string]string{"etc/k0s/k0s.yaml": "spec: {storage: {type: kine}}"})
	}
	return root
}

func ownCA(t *testing.T, root, base string) {
	ca := pkitest.Root("Custom CA")
	write(t, root, map[string]string{k0sPKI + base + ".crt": pkitest.Bundle(ca), k0sPKI + base + ".key": pkitest.PKCS8(ca.Key)})
}

func TestK0sControllersGetTheSameFiles(t *testing.T) {
	s := newSite(t, identity.K0s)
	first, second := s.install("server"), s.install("server --join "+nowhere(t))
	for name := range snapshot(t, filepath.Join(first, k0sDir)) {
		if read(first, k0sDir+name) != read(second, k0sDir+name) {
			t.Errorf("two controllers differ in %s", name)
		}
	}
	for base, name := range map[string]string{"ca": "kubernetes-ca", "front-proxy-ca": "kubernetes-front-proxy-ca", "etcd/ca": "etcd-ca"} {
		if certs := pkitest.Must(pki.ParseCertificates(read(first, k0sPKI+base+".crt"))); len(certs) != 1 || certs[0].Subject.String() != "CN="+name {
			t.Errorf("%s.crt holds %d certificates, the first %s", base, len(certs), certs[0].Subject)
		}
	}
	for dir, want := range map[string]os.FileMode{"": 0o755, "pki": 0o751, "pki/etcd": 0o711} {
		if got := pkitest.Must(os.Stat(filepath.Join(first, k0sDir, dir))).Mode().Perm(); got != want {
			t.Errorf("directory %q has mode %o, want %o", dir, got, want)
		}
	}
	if config := unpack(second, k0sTokenFile); !strings.Contains(config, "user: controller-bootstrap") || !strings.Contains(config, s.k0sBearer(identity.RoleServer, 1)) {
		t.Error("the controller's token is not its own")
	}
	s.want(0, "install --root "+second, "nothing to change")
}

func TestAK0sWorkerNeedsAnAddress(t *testing.T) {
	s, root := newSite(t, identity.K0s), t.TempDir()
	if s.want(exitFailure, "install --role agent --root "+root, "--join"); len(snapshot(t, root)) != 0 {
		t.Error("something was written")
	}
	url := nowhere(t)
	s.want(0, "install --role agent --join "+url+" --root "+root, "cannot be asked")
	config := unpack(root, k0sTokenFile)
	if config != read(root, k0sDir+"kubelet-bootstrap.conf") || k0s.KubeconfigCA(config) != s.trust().Bundle() ||
		!strings.Contains(config, "server: "+url) || !strings.Contains(config, "user: kubelet-bootstrap") || !strings.Contains(config, s.k0sBearer(identity.RoleAgent, 1)) {
		t.Error("the worker's token is wrong")
	}

	joined := t.TempDir()
	write(t, joined, map[string]string{k0sDir + "kubelet.conf": config})
	s.want(0, "install --role agent --root "+joined)
	pkitest.Must(0, os.RemoveAll(filepath.Join(joined, "var/lib/k3spki")))
	newSite(t, identity.K0s).want(exitFailure, "install --role agent --root "+joined, "never had")
}

func TestK0sInstallFollowsTheService(t *testing.T) {
	s, root := newSite(t, identity.K0s), t.TempDir()
	install := "install --role server --join " + nowhere(t) + " --root " + root
	write(t, root, map[string]string{k0sUnit: "[Service]\nExecStart=/usr/local/bin/k0s controller --data-dir=/srv/k0s\n"})
	if s.want(exitFailure, install, "second cluster", "--token-file /"+k0sTokenFile); len(snapshot(t, root)) != 1 {
		t.Error("something was written")
	}
	s.want(exitFailure, install+" --data-dir /opt/k0s", "make them agree")

	write(t, root, map[string]string{k0sUnit: "[Service]\r\nExecStart=/usr/local/bin/k0s controller --data-dir=/srv/k0s --token-file /etc/k0s/k0stoken\r\n"})
	s.want(0, install, "srv/k0s/pki/ca.key", "srv/k0s/manifests/k3spki/worker-token.yaml", "etc/k0s/k0stoken")
	s.want(0, "import --root "+root, "already stored prod/roots")
}

func TestAK0sNodeGetsWhatTheClusterHasNow(t *testing.T) {
	s := newSite(t, identity.K0s)
	live := s.install("server")
	url := serveK0s(t, live)
	s.rotateK0s(2)

	worker, controller := s.install("agent --join "+url), s.install("server --join "+url)
	if !strings.Contains(unpack(worker, k0sTokenFile), s.k0sBearer(identity.RoleAgent, 1)) || !strings.Contains(unpack(controller, k0sTokenFile), s.k0sBearer(identity.RoleServer, 1)) {
		t.Error("a node got a token that the cluster does not have yet")
	}
	if read(controller, k0sPKI+"sa.key") != read(live, k0sPKI+"sa.key") {
		t.Error("the new controller signs with another key than the cluster")
	}
	s.want(0, "install --root "+live)
	if s.want(0, "install --root "+worker); !strings.Contains(unpack(worker, k0sTokenFile), s.k0sBearer(identity.RoleAgent, 2)) {
		t.Error("the worker kept a token that the cluster has dropped")
	}

	stranger := serveK0s(t, newSite(t, identity.K0s).install("server"))
	s.want(exitFailure, "install --timeout 3s --role agent --join "+stranger+" --root "+t.TempDir(), "not vouched for")
}

func TestK0sNeverLosesALivePair(t *testing.T) {
	s := newSite(t, identity.K0s)
	foreign := foreignController(t, true)
	before := snapshot(t, foreign)
	if s.want(exitFailure, "install --role server --root "+foreign, "never had", "k3spki import"); !maps.Equal(before, snapshot(t, foreign)) {
		t.Error("another cluster's controller was changed")
	}

	root := s.install("server")
	write(t, root, map[string]string{k0sDir + "etcd/member/snap/db": ""})
	dir := filepath.Join(root, k0sPKI)
	before = snapshot(t, dir)
	for name := range before {
		pkitest.Must(0, os.Remove(filepath.Join(dir, name)))
		if s.want(0, "install --root "+root); !maps.Equal(before, snapshot(t, dir)) {
			t.Errorf("%s did not come back", name)
		}
	}

	cas := identity.NewCARequest("prod", identity.K0s)
	cas.Generation, cas.RootGeneration, cas.AllowOutage = 2, 2, true
	s.apply(cas)
	if s.want(0, "install --root "+root, "left alone"); !maps.Equal(before, snapshot(t, dir)) {
		t.Error("new keys replaced live ones")
	}
	pkitest.Must(0, os.Remove(filepath.Join(dir, "ca.key")))
	s.want(exitFailure, "install --root "+root, "ca.key is missing", "would overwrite")
	pkitest.Must(0, os.RemoveAll(dir))
	if s.want(0, "install --root "+root); read(dir, "ca.crt") != s.trust().Bundle() || len(snapshot(t, dir)) != len(before) {
		t.Error("a controller without its pki directory did not get the new keys")
	}
}

func TestImportOfK0s(t *testing.T) {
	for _, etcd := range []bool{true, false} {
		s, old := emptySite(t), foreignController(t, etcd)
		s.want(0, "import --root "+old, "running k0s cluster", "stored prod/server-token", "stored prod/agent-token")
		before, fresh := snapshot(t, filepath.Join(old, k0sPKI)), s.install("server")
		for name := range before {
			if name != "admin.conf" && read(fresh, k0sPKI+name) != read(old, k0sPKI+name) {
				t.Errorf("%s changed", name)
			}
		}

		url := serveK0s(t, old)
		s.want(exitFailure, "install --timeout 3s --role agent --join "+url+" --root "+t.TempDir(), "pending", "every controller")
		ownCA(t, old, "front-proxy-ca") // as on any controller that k0s joined
		before = snapshot(t, filepath.Join(old, k0sPKI))
		if out := s.want(0, "import --root "+old); strings.Count(out, "already stored") != 4 {
			t.Errorf("a second controller was taken for another cluster:\n%s", out)
		}
		if s.want(0, "install --role server --root "+old, "worker-token.yaml"); !maps.Equal(before, snapshot(t, filepath.Join(old, k0sPKI))) {
			t.Error("install touched the imported controller's keys")
		}
		s.install("agent --join " + url)
		s.want(exitFailure, "import --root "+foreignController(t, etcd), "another identity")
	}
}

func TestImportOfK0sNamesEveryFileAtFault(t *testing.T) {
	s, root := emptySite(t), foreignController(t, true)
	_, _ = os.Remove(filepath.Join(root, k0sPKI, "etcd/ca.crt")), os.Remove(filepath.Join(root, k0sPKI, "etcd/ca.key"))
	write(t, root, map[string]string{k0sPKI + "sa.key": pkitest.SEC1(pkitest.NewKey())})
	if s.want(exitFailure, "import --root "+root, "etcd/ca.crt is missing", "sa.pub lacks the public half"); len(snapshot(t, s.dir)) != 0 {
		t.Error("something was stored")
	}
}

func TestAK0sWorkerTakesARenewedCAButNeverNewKeys(t *testing.T) {
	s := newSite(t, identity.K0s)
	root := s.install("agent --join " + nowhere(t))
	config := read(root, k0sDir+"kubelet-bootstrap.conf")
	write(t, root, map[string]string{k0sDir + "kubelet.conf": config, k0sPKI + "ca.crt": s.trust().Bundle(), "run/k0s/kubelet.pid": ""})
	s.env["K3SPKI_ROOT"], s.env["K3SPKI_INTERVAL"] = root, "10ms"
	s.env["K3SPKI_RESTART_COMMAND"] = "echo $K3SPKI_SERVICE >>" + filepath.Join(root, "run/k0s/kubelet.pid")
	s.want(0, "sync", "settled")

	s.rotateK0s(2)
	s.want(exitUnfinished, "status", "renewed CA")
	s.want(0, "sync")
	renewed := s.trust().Bundle()
	want := pkitest.Must(k0s.WithCA(config, renewed)).Reveal()
	if read(root, k0sDir+"kubelet.conf") != want || read(root, k0sPKI+"ca.crt") != renewed {
		t.Error("the worker kept the old CA")
	}

	cas := identity.NewCARequest("prod", identity.K0s)
	cas.Generation, cas.RootGeneration, cas.AllowOutage = 3, 3, true
	s.apply(cas)
	for _, command := range []string{"status", "sync"} {
		s.want(exitFailure, command, "new CA keys", "stop k0s on every node", "kubelet.conf")
	}
	if read(root, k0sDir+"kubelet.conf") != want || read(root, "run/k0s/kubelet.pid") != "k0sworker\n" {
		t.Errorf("new keys were rolled out, or the restarts are not one: %q", read(root, "run/k0s/kubelet.pid"))
	}
}

func TestAK0sControllerRecoversFromAnExpiredCA(t *testing.T) {
	s, root := emptySite(t), foreignController(t, false)
	expired := pkitest.Root("kubernetes-ca", func(c *x509.Certificate) {
		c.NotBefore, c.NotAfter = time.Now().Add(-pki.Year), time.Now().Add(-time.Hour)
	})
	kubeconfig := pkitest.Must(k0s.Token{}.Kubeconfig(nowhere(t), pkitest.Bundle(expired))).Reveal()
	write(t, filepath.Join(root, k0sDir), map[string]string{
		"pki/ca.crt": pkitest.Bundle(expired), "pki/ca.key": pkitest.PKCS8(expired.Key), "pki/admin.conf": kubeconfig, "kubelet.conf": kubeconfig,
	})
	s.env["K3SPKI_ROOT"], s.env["K3SPKI_RESTART_COMMAND"] = root, "echo $K3SPKI_SERVICE >>"+filepath.Join(root, "restarts")+"; false"
	s.want(0, "import")
	ownCA(t, root, "front-proxy-ca") // as on any controller that k0s joined
	cas := identity.NewCARequest("prod", identity.K0s)
	cas.Generation = 2
	s.apply(cas)

	s.want(exitFailure, "sync --interval 10ms", "replace the expired CA")
	fresh := s.install("server")
	for _, name := range []string{"ca.crt", "ca.key", "front-proxy-ca.crt", "front-proxy-ca.key"} {
		if read(root, k0sPKI+name) != read(fresh, k0sPKI+name) {
			t.Errorf("%s is not the stored one", name)
		}
	}
	if k0s.KubeconfigCA(read(root, k0sDir+"kubelet.conf")) != s.trust().Bundle() || read(root, "restarts") != "k0scontroller\n" {
		t.Errorf("its kubelet kept the old CA, or the restarts are not one: %q", read(root, "restarts"))
	}
}

func TestCheckImageFindsAK0sWorkersToken(t *testing.T) {
	s := newSite(t, identity.K0s)
	s.want(exitFailure, "check-image --root "+s.install("agent --join "+nowhere(t)), k0sTokenFile, "kubelet-bootstrap.conf")
}
