package interop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

// overlap is a cluster in mid-rotation: an etcd member and an API server on the
// old material, and one of each on the new.
type overlap struct {
	etcd      *kube.Etcd
	old, next *kube.APIServer
}

// checkOverlap starts both sides and shows that nothing fails in either direction.
func checkOverlap(t *testing.T, oldDir, nextDir string) overlap {
	t.Helper()
	etcd := kube.StartEtcd(t, oldDir, nextDir) // two members have no quorum unless the peers trust each other
	servers := kube.StartAPIServers(t, etcd, oldDir, nextDir)
	o := overlap{etcd, servers[0], servers[1]}
	for i, from := range servers {
		to, side := servers[1-i], []string{"old to new: ", "new to old: "}[i]
		client := from.Anonymous(t)
		client.URL = to.URL
		wantUser(t, side+"a client certificate", client.WithCert(kubelet(t, from.TLSDir)), "system:node:a")
		wantUser(t, side+"a pod's token", client.WithToken(from.Admin(t).PodToken(t, "web")), podUser)
		proxy := kube.MustReadPair(t, filepath.Join(from.TLSDir, "client-auth-proxy"))
		wantUser(t, side+"the front proxy", client.WithCert(proxy).WithHeader("X-Remote-User", "proxied"), "proxied")
		for _, url := range []string{from.URL, to.URL} {
			if out, err := opensslConnects(t, url, filepath.Join(from.TLSDir, "server-ca.crt")); err != nil {
				t.Errorf("%sOpenSSL: %s", side, out)
			}
		}
		member := etcd.Client(from.TLSDir)
		member.URLs = etcd.URLs[1-i : 2-i]
		if err := member.Put(t.Context(), "/probe", []byte(side)); err != nil {
			t.Errorf("%setcd: %v", side, err)
		}
	}
	// Certificates from the Kubernetes CSR API come without their chain.
	wantUser(t, "an old certificate without its chain", o.next.Anonymous(t).WithCert(kubelet(t, oldDir).WithoutChain()), "system:node:a")
	return o
}

func kubelet(t *testing.T, dir string) kube.Pair {
	return kube.Issue(t, dir, kube.ClientCA, kube.KubeletClient("a"))
}

func opensslConnects(t *testing.T, url, bundle string) (string, error) {
	return pkitest.OpenSSL(t, "", "s_client", "-brief", "-connect", strings.TrimPrefix(url, "https://"),
		"-no-CApath", "-no-CAstore", "-CAfile", bundle, "-verify_return_error", "-x509_strict", "-verify_hostname", "kubernetes")
}

// checkRetired shows that the new side of o refuses what stems from dir.
func (o overlap) checkRetired(t *testing.T, dir, token string) {
	t.Helper()
	wantUser(t, "a retired token, where it is not retired yet", o.old.Anonymous(t).WithToken(token), podUser)
	wantUnauthorized(t, "a retired token", o.next.Anonymous(t).WithToken(token))
	wantUnauthorized(t, "a retired certificate", o.next.Anonymous(t).WithCert(kubelet(t, dir)))
	if etcdAccepts(t, o.etcd.URLs[1], kube.MustReadPair(t, filepath.Join(dir, "etcd/client"))) {
		t.Error("etcd accepts a retired certificate")
	}
	if _, err := opensslConnects(t, o.next.URL, filepath.Join(dir, "server-ca.crt")); err == nil {
		t.Error("a retired root still vouches for the server")
	}
	wantEtcdRefusesKubelets(t, o.etcd.URLs[1], o.next.TLSDir)
}

// checkRetirement retires what came before rotatedDir, of which retiredDir is a part.
func checkRetirement(t *testing.T, retiredDir, rotatedDir, finalDir string) {
	t.Helper()
	o := checkOverlap(t, rotatedDir, finalDir)
	// A token is bound to its account's UID, so it has to come from this etcd.
	straggler := kube.StartAPIServer(t, &kube.Etcd{URLs: o.etcd.URLs[:1]}, retiredDir)
	o.checkRetired(t, retiredDir, straggler.Admin(t).PodToken(t, "web"))
}

func TestNoRotationFailsARequest(t *testing.T) {
	s := newSite(t)
	var dirs []string
	for _, g := range []generation{{1, 1, 1, nil}, {2, 1, 1, nil}, {3, 3, 1, nil}, {3, 3, 3, nil}} {
		s.apply(t, g)
		dirs = append(dirs, s.install(t))
	}
	for i, name := range []string{"plain", "root"} {
		t.Run(name, func(t *testing.T) {
			o := checkOverlap(t, dirs[i], dirs[i+1])
			// The runbooks state this limit of the CSR API.
			chainless := kubelet(t, dirs[i+1]).WithoutChain()
			wantUnauthorized(t, "a new certificate without its chain, before the restart", o.old.Anonymous(t).WithCert(chainless))
			wantUser(t, "the same after the restart", o.next.Anonymous(t).WithCert(chainless), "system:node:a")
		})
	}
	t.Run("retire", func(t *testing.T) { checkRetirement(t, dirs[1], dirs[2], dirs[3]) })
}

func TestMovingUnderACompanyCAFailsNoRequest(t *testing.T) {
	s, root := newSite(t), pkitest.Root("company")
	issuing := root.Sub("issuing", pkitest.PathLength(1))
	s.apply(t, generation{1, 1, 1, nil})
	old := s.install(t)
	s.apply(t, generation{2, 2, 1, pkitest.Must(identity.ParseIssuer(pkitest.Bundle(issuing, root), pki.NewSecret(pkitest.PKCS8(issuing.Key)), nil))})
	o := checkOverlap(t, old, s.install(t))
	company := filepath.Join(t.TempDir(), "company.pem")
	put(t, company, pkitest.Bundle(root))
	if out, err := opensslConnects(t, o.next.URL, company); err != nil {
		t.Errorf("a client with the company's root alone: %s", out)
	}
}

func put(t *testing.T, path, text string) {
	t.Helper()
	if err := kube.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestTheFirstRotationAfterAnImportFailsNoRequest(t *testing.T) {
	for _, shape := range pkitest.Shapes() {
		t.Run(string(shape), func(t *testing.T) {
			s, root := newSite(t), t.TempDir()
			old := tlsDir(root)
			for name, text := range pkitest.K3sTree(shape) {
				put(t, filepath.Join(old, name), text)
			}
			put(t, filepath.Join(old, "../token"), "password\n")
			s.k3spki(t, root, "import")
			s.apply(t, generation{2, 2, 1, nil})
			rotated := s.install(t)
			s.apply(t, generation{2, 2, 2, nil})

			// An imported service key has no next key. The first of the node
			// program's two rounds adds the new key to the old servers' file.
			serviceKey := func(dir string) string { return string(pkitest.Must(os.ReadFile(filepath.Join(dir, "service.key")))) }
			added := pkitest.Must(pki.EncodePublicKeys(pkitest.Must(pki.ParsePublicKeys(serviceKey(rotated)))[0]))
			put(t, filepath.Join(old, "service.key"), serviceKey(old)+added)
			kube.Prepare(t, old)

			t.Run("root", func(t *testing.T) { checkOverlap(t, old, rotated) })
			t.Run("retire", func(t *testing.T) { checkRetirement(t, old, rotated, s.install(t)) })
		})
	}
}
