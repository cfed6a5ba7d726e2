package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/drivers"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/loop"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/state"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

const sslDir = "etc/ssl/etcd/ssl/"

func etcdSite(t *testing.T) *site {
	s := emptySite(t)
	s.etcdCA(1, 1, 1)
	return s
}

// etcdCA applies the CA and the certificate "app".
func (s *site) etcdCA(generation, rootGeneration, retireBefore int) {
	cas := identity.NewCARequest("prod", identity.Etcd)
	cas.Generation, cas.RootGeneration, cas.RetireBefore = generation, rootGeneration, retireBefore
	s.apply(cas)
	s.certificate("app", identity.UsageClient)
}

func (s *site) certificate(name string, usages ...identity.Usage) {
	pkitest.Must(s.ledger.IssueCertificate(s.t.Context(), identity.CertificateRequest{
		Cluster: "prod", Name: name, Generation: 1, CA: identity.PurposeEtcd, Algorithm: pki.ECDSAP256, Window: pki.DefaultRenewalWindow(),
		Leaf: identity.Leaf{CommonName: name, Usages: usages, Validity: pki.Day},
	}, 0))
}

// listing returns the mode and name of each file in a directory.
func listing(t *testing.T, dir string) string {
	var names []string
	for name, state := range snapshot(t, dir) {
		names = append(names, name+":"+strings.Fields(state)[0])
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func openssl(t *testing.T, dir, args string) {
	t.Helper()
	cmd := exec.Command("openssl", strings.Fields(args)...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("openssl %s: %v\n%s", args, err, out)
	}
}

// leafOf returns a pair's certificate, which must match its key and verify under ca.pem.
func leafOf(t *testing.T, root, base string) *x509.Certificate {
	t.Helper()
	openssl(t, filepath.Join(root, sslDir), "verify -CAfile ca.pem -untrusted "+base+".pem "+base+".pem")
	return pkitest.Must(tls.X509KeyPair([]byte(read(root, sslDir+base+".pem")), []byte(read(root, sslDir+base+"-key.pem")))).Leaf
}

func wantNames(t *testing.T, cert *x509.Certificate, names ...string) {
	t.Helper()
	for _, name := range names {
		if err := cert.VerifyHostname(name); err != nil {
			t.Error(err)
		}
	}
}

func TestAnEtcdHostIssuesItsOwnPairsOnce(t *testing.T) {
	s := etcdSite(t)
	for _, name := range []string{"roots", "trust", "certificates/app"} {
		pkitest.Must(0, os.Remove(s.secret(name)))
	}
	root := s.install("etcd --node-name a.example.com --san etcd.example.com --san 10.0.0.7")
	if got, want := listing(t, filepath.Join(root, sslDir)),
		"admin-key.pem:600 admin.pem:644 ca-key.pem:600 ca.pem:644 member-key.pem:600 member.pem:644 node-key.pem:600 node.pem:644"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, name := range []string{"member", "admin", "node"} {
		cert := leafOf(t, root, name)
		if wantNames(t, cert, "a.example.com", "a", "localhost", "127.0.0.1", "::1", "etcd.example.com", "10.0.0.7"); cert.Subject.CommonName != "etcd-"+name+"-a" {
			t.Errorf("%s is for %s", name, cert.Subject)
		}
	}
	s.want(0, "install --root "+root, "nothing to change")

	key := read(root, sslDir+"member-key.pem")
	s.want(0, "install --san etcd.example.com --root "+root)
	if leafOf(t, root, "member").VerifyHostname("10.0.0.7") == nil || read(root, sslDir+"member-key.pem") != key {
		t.Error("a dropped name must leave the certificate, and the key must stay")
	}
	if s.want(0, "install --node-name b --root "+root); read(root, sslDir+"member-key.pem") == key {
		t.Error("a host made from another's image keeps its key")
	}
}

func TestAnEtcdClientGetsItsCertificatesAndNoOtherKey(t *testing.T) {
	s := etcdSite(t)
	s.certificate("witness", identity.Usages()...)
	for _, name := range []string{"roots", "ca"} {
		pkitest.Must(0, os.Remove(s.secret(name)))
	}
	for args, want := range map[string]string{
		"":                                 "ca.pem:644 node-key.pem:600 node.pem:644",
		"--per-host-names --node-name w.x": "ca.pem:644 node-w.x-key.pem:600 node-w.x.pem:644",
		"--certificate witness":            "ca.pem:644 member-key.pem:600 member.pem:644 node-key.pem:600 node.pem:644",
	} {
		if got := listing(t, filepath.Join(s.install("etcd-client --certificate app "+args), sslDir)); got != want {
			t.Errorf("%s: got %s, want %s", args, got, want)
		}
	}
}

func TestAnEtcdInstallThatIsRefusedWritesNothing(t *testing.T) {
	s, root := etcdSite(t), t.TempDir()
	for args, want := range map[string]string{
		"etcd-client":                          "needs the name of its k3spki_certificate",
		"etcd-client --certificate ../ca":      "cannot be part of a path",
		"etcd-client --certificate a --san b":  "issues nothing",
		"etcd --certificate app":               "only an etcd-client",
		"etcd --san https://a:2379":            "neither a DNS name nor an IP address",
		"etcd --san 10.0.0.300":                "neither a DNS name nor an IP address",
		"etcd --node-name ../x":                "give a DNS name",
		"etcd --validity 1s":                   "at least 5s",
		"etcd --datastore-endpoint http://a:1": "https://HOST:PORT",
		"server --trust-os":                    "is for the roles etcd and etcd-client",
	} {
		s.want(2, "install --root "+root+" --role "+args, want)
	}
	for args, want := range map[string]string{
		"etcd --owner nobody-here":                        `no user "nobody-here"`,
		"etcd --trust-os":                                 "--trust-os knows",
		"etcd-client --certificate absent --timeout 50ms": "certificates/absent",
		"etcd-client --certificate app,app":               "too few for a member pair",
	} {
		s.want(1, "install --root "+root+" --role "+args, want)
	}
	newSite(t, identity.K3s).want(1, "install --role etcd --root "+root, `has no role "etcd"`)
	if files := snapshot(t, root); len(files) > 0 {
		t.Errorf("wrote %v", slices.Collect(maps.Keys(files)))
	}
}

func TestOwnerAndGroupComeFromTheHostsOwnTables(t *testing.T) {
	s, root := etcdSite(t), t.TempDir()
	want := host.Owner{UID: os.Getuid(), GID: os.Getgid()}
	if want.UID == 0 {
		want = host.Owner{UID: 901, GID: 902}
	}
	write(t, root, map[string]string{"etc/passwd": fmt.Sprintf("etcd:x:%d:1::/:/bin/false\r\n", want.UID), "etc/group": fmt.Sprintf("kube:x:%d:\n", want.GID)})
	s.want(0, "install --role etcd --owner etcd --group kube --root "+root)
	s.etcdCA(2, 2, 1)
	s.want(0, "install --root "+root)
	if got := listing(t, filepath.Join(root, sslDir)); !strings.Contains(got, "ca-key.pem:600") || !strings.Contains(got, "member-key.pem:640") {
		t.Errorf("got %s", got)
	}
	if got := *host.New(root).OwnerOf(sslDir + "member-key.pem"); got != want {
		t.Errorf("the key belongs to %v, want %v", got, want)
	}
}

func TestAK3sServerCanBeAnEtcdClientToo(t *testing.T) {
	s, kubernetes := etcdSite(t), newSite(t, identity.K3s)
	root := kubernetes.install("server")
	s.want(0, "install --role etcd-client --certificate app --datastore-endpoint https://a:2379,https://[fd00::1]:2379 --root "+root)
	var settings map[string]string
	pkitest.Must(0, yaml.Unmarshal([]byte(read(root, "etc/rancher/k3s/config.yaml.d/90-k3spki-datastore.yaml")), &settings))
	if want := map[string]string{
		"datastore-endpoint": "https://a:2379,https://[fd00::1]:2379", "datastore-cafile": "/" + sslDir + "ca.pem",
		"datastore-certfile": "/" + sslDir + "node.pem", "datastore-keyfile": "/" + sslDir + "node-key.pem",
	}; !maps.Equal(settings, want) {
		t.Errorf("got %v", settings)
	}
	kubernetes.want(0, "install --root "+root, "nothing to change")
	s.want(0, "install --role etcd-client --root "+root, "nothing to change")
}

// kubesprayHost has OpenSSL make host a's files, with Calico's hard links.
func kubesprayHost(t *testing.T) string {
	root := t.TempDir()
	dir := filepath.Join(root, sslDir)
	write(t, root, map[string]string{"etc/calico/certs/.keep": "", sslDir + "ext": "basicConstraints=CA:FALSE\nextendedKeyUsage=clientAuth,serverAuth\n" +
		"subjectAltName=DNS:localhost,DNS:a,DNS:b,DNS:etcd.kube-system.svc,IP:10.0.0.2,IP:127.0.0.1\n"})
	openssl(t, dir, "req -x509 -newkey rsa:2048 -nodes -keyout ca-key.pem -out ca.pem -days 36500 -subj /CN=etcd-ca")
	for _, name := range []string{"member", "node"} {
		openssl(t, dir, fmt.Sprintf("req -new -newkey rsa:2048 -nodes -keyout %[1]s-a-key.pem -out csr -subj /CN=old-%[1]s", name))
		openssl(t, dir, "x509 -req -in csr -CA ca.pem -CAkey ca-key.pem -set_serial 2 -days 36499 -extfile ext -out "+name+"-a.pem")
	}
	for link, target := range map[string]string{"ca_cert.crt": "ca.pem", "cert.crt": "node-a.pem", "key.pem": "node-a-key.pem"} {
		pkitest.Must(0, os.Chmod(filepath.Join(dir, target), 0o640))
		pkitest.Must(0, os.Link(filepath.Join(dir, target), filepath.Join(root, "etc/calico/certs", link)))
	}
	return root
}

func TestAKubesprayClusterIsAdoptedAndRotated(t *testing.T) {
	root := kubesprayHost(t)
	install := "install --role etcd --per-host-names --node-name a --root " + root
	before := snapshot(t, root)
	if etcdSite(t).want(1, install, "never had", "k3spki import"); !maps.Equal(snapshot(t, root), before) {
		t.Fatal("a live CA was touched")
	}

	s := emptySite(t)
	s.want(0, "import --root "+root, "stored prod/roots")
	s.want(0, install)
	after := snapshot(t, root)
	for _, name := range []string{"ca.pem", "ca-key.pem", "member-a-key.pem", "node-a-key.pem"} {
		if after[sslDir+name] != before[sslDir+name] {
			t.Errorf("%s has changed", name)
		}
	}

	oldCA := read(root, sslDir+"ca.pem")
	s.etcdCA(2, 2, 1)
	s.want(0, install)
	cert := leafOf(t, root, "member-a")
	if wantNames(t, cert, "b", "etcd.kube-system.svc", "10.0.0.2"); cert.Subject.CommonName != "old-member" || cert.Issuer.CommonName == "etcd-ca" {
		t.Errorf("the member's certificate is for %s, from %s", cert.Subject, cert.Issuer)
	}
	write(t, root, map[string]string{"old.pem": oldCA})
	openssl(t, root, "verify -CAfile old.pem -untrusted "+sslDir+"member-a.pem "+sslDir+"member-a.pem")
	for link, target := range map[string]string{"ca_cert.crt": "ca.pem", "cert.crt": "node-a.pem", "key.pem": "node-a-key.pem"} {
		if now := read(root, "etc/calico/certs/"+link); now != read(root, sslDir+target) || strings.HasSuffix(before[sslDir+target], now) {
			t.Errorf("Calico's %s is stale", link)
		}
	}
	if got := listing(t, filepath.Join(root, "etc/calico/certs")); !strings.Contains(got, "key.pem:640") {
		t.Errorf("the group has lost its access: %s", got)
	}

	s.etcdCA(2, 2, 2)
	if s.want(0, install); !strings.Contains(read(root, sslDir+"ca.pem"), oldCA) {
		t.Error("install dropped trust without a look at the cluster")
	}
}

func TestAnotherEtcdsCalicoIsLeftAlone(t *testing.T) {
	root := etcdSite(t).install("etcd-client --certificate app --calico")
	before := snapshot(t, filepath.Join(root, "etc/calico"))
	pkitest.Must(0, os.Remove(filepath.Join(root, "var/lib/k3spki/etcd.json")))
	etcdSite(t).want(0, "install --role etcd --data-dir /etc/events --root "+root)
	if len(before) != 3 || !maps.Equal(before, snapshot(t, filepath.Join(root, "etc/calico"))) {
		t.Error("Calico's files are missing, or were changed")
	}
}

func TestAnInstalledEtcdHostStartsWithoutTheStore(t *testing.T) {
	s := etcdSite(t)
	root := s.install("etcd")
	pkitest.Must(0, os.Remove(s.secret("ca")))
	s.want(0, "install --timeout 50ms --root "+root, "starts with what it has")
	s.want(1, "install --timeout 50ms --san other --root "+root, "does not exist")
}

func TestKubeconfigIsShortLivedAndForWhomItNames(t *testing.T) {
	s, out := newSite(t, identity.K3s), filepath.Join(t.TempDir(), "config")
	for args, want := range map[string]string{
		"":                                "CN=k3spki-admin,O=system:masters",
		"--user jo":                       "CN=jo",
		"--user a:#b --group x --group y": `CN=a:#b,O=x+O=y`,
	} {
		s.want(0, "kubeconfig --out "+out+" "+args)
		var config struct {
			Users []struct{ User map[string]string }
		}
		pkitest.Must(0, yaml.Unmarshal([]byte(read(out, "")), &config))
		text := pkitest.Must(base64.StdEncoding.DecodeString(config.Users[0].User["client-certificate-data"]))
		cert := pkitest.Must(pki.ParseCertificates(string(text)))[0]
		if cert.Subject.String() != want || time.Until(cert.NotAfter) > time.Hour || pkitest.Must(os.Stat(out)).Mode() != 0o600 {
			t.Errorf("%q: got %s until %s", args, cert.Subject, cert.NotAfter)
		}
	}
	s.want(2, "kubeconfig --validity 1y", "1m to 30d")
	s.want(2, "kubeconfig --server https://user:marker@host", "https URL")
	etcdSite(t).want(1, "kubeconfig", "standalone etcd")
}

func TestSyncCarriesARotationToAnEtcdHostThatIsNotRunning(t *testing.T) {
	s := etcdSite(t)
	notEtcd := httptest.NewServer(nil)
	defer notEtcd.Close()
	root := s.install("etcd --endpoint https://" + notEtcd.Listener.Addr().String())
	s.want(0, "status --root "+root, "member.pem", "etcd does not answer", "settled")
	s.etcdCA(2, 2, 1)
	before := snapshot(t, root)
	s.want(3, "status --json --root "+root, `"lag": 1`, `"renew_at"`)
	if s.want(0, "sync --dry-run --root "+root, "next: write"); !maps.Equal(before, snapshot(t, root)) {
		t.Error("a look changed a file")
	}
	s.want(0, "sync --root "+root, "settled")
	if issuer := leafOf(t, root, "member").Issuer.CommonName; !strings.HasPrefix(issuer, "etcd-ca@2") {
		t.Errorf("the member's certificate is from %s", issuer)
	}
	s.etcdCA(2, 2, 2)
	s.want(3, "sync --grace 0s --root "+root, "a sight of the members")
	pkitest.Must(0, os.Remove(s.secret("ca")))
	s.want(1, "sync --root "+root, "the store cannot be read")
}

func TestAClientKeepsAWorkingCertificateAndOldTrustForTheGracePeriod(t *testing.T) {
	s := etcdSite(t)
	root := s.install("etcd-client --certificate app")
	first := read(root, sslDir+"node.pem")
	cas := identity.NewCARequest("prod", identity.Etcd)
	cas.Generation, cas.RootGeneration = 2, 2
	s.apply(cas)
	s.want(0, "sync --root "+root, "its CA has rotated")
	cas.RetireBefore = 2
	s.apply(cas)
	if s.want(1, "sync --root "+root, "no longer trusts", "terraform apply"); read(root, sslDir+"node.pem") != first {
		t.Error("the certificate has changed")
	}
	s.want(1, "install --role etcd-client --certificate app --root "+t.TempDir(), "no longer trusts")

	s.certificate("app", identity.UsageClient)
	if s.want(3, "sync --root "+root, "the grace period"); read(root, sslDir+"node.pem") == first {
		t.Error("the new certificate was not picked up")
	}
	if s.want(0, "sync --grace 0s --root "+root); read(root, sslDir+"ca.pem") != s.trust().Bundle() {
		t.Error("the retired root is still trusted")
	}
}

func TestStatusNeedsNoInstallOnAKubesprayHost(t *testing.T) {
	s, root := emptySite(t), kubesprayHost(t)
	s.want(2, "status --root "+root, "k3spki install")
	s.env = nil
	s.want(0, "status --root "+root, ": etcd, no store", "member-a.pem", "node-a.pem")
}

func TestOneSyncLooksAfterBothRolesOfAHost(t *testing.T) {
	s := etcdSite(t)
	root := newSite(t, identity.K3s).install("agent")
	s.want(0, "install --role etcd-client --certificate app --root "+root)
	for cluster, wantBoth := range map[string]bool{"": true, "prod": false} {
		target := node.Target{Host: host.New(root), Drivers: drivers.All(), Source: state.Source{Cluster: cluster}}
		if _, both := pkitest.Must(target.Open(t.Context(), node.SyncOptions{ReadOnly: true})).(loop.Both); both != wantBoth {
			t.Errorf("with --cluster %q, both roles are looked after: %v", cluster, both)
		}
	}
}
