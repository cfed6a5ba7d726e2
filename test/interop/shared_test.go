package interop

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

func TestSeparateInstallsShareOneIdentity(t *testing.T) {
	s := newSite(t)
	s.apply(t, generation{1, 1, 1, nil})
	a, b, unshared := s.install(t), s.install(t), s.install(t)
	// A server that shares the CAs alone makes a service key of its own.
	if err := os.Remove(filepath.Join(unshared, "service.key")); err != nil {
		t.Fatal(err)
	}
	kube.Prepare(t, unshared)
	etcd := kube.StartEtcd(t, a)
	servers := kube.StartAPIServers(t, etcd, a, b, unshared)

	for i, from := range servers {
		token, kubelet := from.Admin(t).PodToken(t, "web"), kube.Issue(t, from.TLSDir, kube.ClientCA, kube.KubeletClient("a"))
		for j, to := range servers {
			client := from.Anonymous(t)
			client.URL = to.URL
			wantUser(t, "a client certificate", client.WithCert(kubelet), "system:node:a")
			if i == j || from.TLSDir != unshared && to.TLSDir != unshared {
				wantUser(t, "a pod's token", client.WithToken(token), podUser)
			} else {
				wantUnauthorized(t, "a token under an unshared key", client.WithToken(token))
			}
		}
	}
	wantEtcdRefusesKubelets(t, etcd.URLs[0], b)
}

const podUser = "system:serviceaccount:default:web"

func wantUser(t *testing.T, what string, client kube.Client, want string) {
	t.Helper()
	if user, err := client.WhoAmI(t.Context()); user.Username != want {
		t.Errorf("%s: got user %q, error %v", what, user.Username, err)
	}
}

func wantUnauthorized(t *testing.T, what string, client kube.Client) {
	t.Helper()
	if _, err := client.WhoAmI(t.Context()); kube.Code(err) != http.StatusUnauthorized {
		t.Errorf("%s: got %v, want 401", what, err)
	}
}

func etcdAccepts(t *testing.T, url string, pair kube.Pair) bool {
	return kube.Client{URL: url, Insecure: true, Cert: pair}.Get(t.Context(), "/version", nil) == nil
}

func wantEtcdRefusesKubelets(t *testing.T, url, dir string) {
	t.Helper()
	if !etcdAccepts(t, url, kube.MustReadPair(t, filepath.Join(dir, "etcd/client"))) {
		t.Error("etcd refuses its own client")
	}
	if etcdAccepts(t, url, kube.Issue(t, dir, kube.ClientCA, kube.KubeletClient("a"))) {
		t.Error("etcd accepts a kubelet's certificate")
	}
}
