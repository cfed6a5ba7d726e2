package kube

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestServersTrustOnlyTheirOwnMaterial(t *testing.T) {
	own, foreign := t.TempDir(), t.TempDir()
	Prepare(t, own)
	Prepare(t, foreign)
	etcd := StartEtcd(t, own, own)
	api := StartAPIServer(t, etcd, own)
	anyone, kubelet := api.Anonymous(t), Issue(t, own, ClientCA, KubeletClient("a"))

	for want, client := range map[string]Client{
		"system:serviceaccount:default:web": anyone.WithToken(api.Admin(t).PodToken(t, "web")),
		"system:node:a":                     anyone.WithCert(kubelet),
	} {
		if user, err := client.WhoAmI(t.Context()); user.Username != want {
			t.Errorf("got user %q, error %v; want %s", user.Username, err, want)
		}
	}
	if _, err := anyone.WithCert(Issue(t, foreign, ClientCA, KubeletClient("a"))).WhoAmI(t.Context()); Code(err) != http.StatusUnauthorized {
		t.Errorf("another cluster's certificate: %v, want 401", err)
	}
	member := Client{URL: etcd.URLs[1], Insecure: true}
	if err := member.WithCert(MustReadPair(t, filepath.Join(own, "etcd/client"))).Get(t.Context(), "/version", nil); err != nil {
		t.Error(err)
	}
	if member.WithCert(kubelet).Get(t.Context(), "/version", nil) == nil {
		t.Error("etcd let a kubelet in")
	}
}

func TestLeavesAreIssuedAgainOnlyByK3sRules(t *testing.T) {
	remove := func(name string) func(*Tree) error {
		return func(tr *Tree) error { return os.Remove(tr.path(name)) }
	}
	recertify := func(newKey bool) func(*Tree) error {
		return func(tr *Tree) error {
			key, keyPEM, _ := LoadOrNewKey(tr.path("server-ca.key"))
			if newKey {
				key, keyPEM = NewKey()
			}
			cert, _ := SelfSign("another name", key, time.Now())
			return Pair{cert, keyPEM}.Write(tr.path(ServerCA))
		}
	}
	for name, c := range map[string]struct {
		change func(*Tree) error
		want   bool
	}{
		"outside the window":    {func(tr *Tree) error { tr.Window = Year - time.Hour; return nil }, false},
		"inside the window":     {func(tr *Tree) error { tr.Window = Year; return nil }, true},
		"a name more":           {func(tr *Tree) error { tr.Names = []string{"a", "b"}; return nil }, true},
		"a name less":           {func(tr *Tree) error { tr.Names = nil; return nil }, false},
		"no key":                {remove("serving-kube-apiserver.key"), true},
		"a CA without its key":  {remove("server-ca.key"), true},
		"a CA on a new key":     {recertify(true), true},
		"a new CA, on that key": {recertify(false), false},
	} {
		t.Run(name, func(t *testing.T) {
			tr := Tree{Dir: t.TempDir(), Names: []string{"a"}}
			_, serviceKey := NewKey()
			if err := WriteFile(tr.path("service.key"), serviceKey, 0o600); err != nil {
				t.Fatal(err)
			}
			start := func() []byte {
				if err := tr.Ensure(); err != nil {
					t.Fatal(err)
				}
				return MustReadPair(t, tr.path("serving-kube-apiserver")).Cert
			}
			before := start()
			if err := c.change(&tr); err != nil {
				t.Fatal(err)
			}
			if got := !bytes.Equal(before, start()); got != c.want {
				t.Errorf("issued again: %v, want %v", got, c.want)
			}
		})
	}
}

// BenchmarkAPIServerRestart also reports the CPU time that one start takes.
func BenchmarkAPIServerRestart(b *testing.B) {
	dir := b.TempDir()
	Prepare(b, dir)
	etcd := StartEtcd(b, dir)
	StartAPIServer(b, etcd, dir).Kill()
	var cpu time.Duration
	for b.Loop() {
		api := StartAPIServer(b, etcd, dir)
		api.Kill()
		cpu += api.CPUTime()
	}
	b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
}
