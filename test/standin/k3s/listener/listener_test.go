package listener

import (
	"crypto/x509"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
)

func TestTheCertificateIsSharedAndOutlivesItsCA(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var stored []byte
	secrets := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			stored, _ = io.ReadAll(r.Body)
		} else if stored == nil {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write(stored)
	}))
	defer secrets.Close()
	served := func(l *Listener) *x509.Certificate {
		must(l.Sync(t.Context(), kube.Client{URL: secrets.URL}))
		return l.serving.Load().Leaf
	}
	start := func(dir, name, caName string) *Listener {
		key, keyPEM := kube.NewKey()
		ca, err := kube.SelfSign(caName, key, time.Now())
		must(err)
		must(kube.Pair{Cert: ca, Key: keyPEM}.Write(filepath.Join(dir, kube.ServerCA)))
		l, err := Open(kube.Tree{Dir: dir, Program: "k3s", Names: []string{name}})
		must(err)
		return l
	}
	dir := t.TempDir()
	a := start(t.TempDir(), "a", "old")
	served(a)
	shared := served(start(dir, "b", "old"))
	if !served(a).Equal(shared) || shared.VerifyHostname("a") != nil || shared.VerifyHostname("b") != nil {
		t.Fatalf("the servers do not share one certificate for both names: %v", shared.DNSNames)
	}
	if !served(start(dir, "b", "new")).Equal(shared) {
		t.Error("a new CA alone changed it")
	}
	if !served(start(t.TempDir(), "b", "new")).Equal(shared) {
		t.Error("a deleted cache was not restored from the Secret")
	}
	missedTheSwitch := t.TempDir()
	served(start(missedTheSwitch, "b", "old"))
	trigger := filepath.Join(dir, TriggerFile)
	must(kube.WriteFile(trigger, nil, 0o600))
	if served(start(dir, "b", "new")); served(a).Issuer.CommonName != "new" || kube.Exists(trigger) {
		t.Error("the trigger did not spread a new certificate to a server on the old CA, or stayed")
	}
	served(start(missedTheSwitch, "b", "new"))
	if served(a).Issuer.CommonName != "old" {
		t.Error("a server that started with a stale cache did not put it back on the others")
	}
}
