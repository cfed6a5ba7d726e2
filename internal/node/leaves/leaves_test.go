package leaves_test

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"math/big"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/leaves"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

var now = time.Now().Truncate(time.Second)

func issue(ca pkitest.CA, from, to time.Time) *x509.Certificate {
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: from, NotAfter: to}
	return pkitest.Must(x509.ParseCertificate(pkitest.Must(x509.CreateCertificate(rand.Reader, template, ca.Cert, ca.Key.Public(), ca.Key))))
}

func put(t *testing.T, h host.Host, name, text string, written time.Time) {
	t.Helper()
	if err := h.Write([]host.File{{Path: name, Content: pki.NewSecret(text), Mode: 0o600, ModTime: written}}); err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, h host.Host, spec distro.Leaf) leaves.Inventory {
	spec.CA = "/ca.crt"
	return leaves.Reader{Host: h, Window: pki.RenewalWindow{From: 50, To: 50}, Backdate: time.Hour}.Read(t.Context(), []distro.Leaf{spec}, now)
}

func TestWhereALifeStarts(t *testing.T) {
	born := now.Add(-5 * pki.Year)
	ca := pkitest.Root("Example Corp", func(c *x509.Certificate) { c.NotBefore = born })
	for name, c := range map[string]struct{ from, to, written, want time.Time }{
		"at its start date":           {now.Add(-200 * pki.Day), now.Add(100 * pki.Day), now, now.Add(-50 * pki.Day)},
		"with its CA's start date":    {born, now.Add(300 * pki.Day), now.Add(-100 * pki.Day), now.Add(100 * pki.Day)},
		"the same, with a lost mtime": {born, now.Add(pki.Year), time.Unix(1, 0), now.Add(-2 * pki.Year)},
		"an hour, backdated":          {now.Add(-time.Hour), now.Add(time.Hour), now, now.Add(30 * time.Minute)},
		"a year, backdated":           {now.Add(-time.Hour), now.Add(pki.Year - time.Hour), now, now.Add(pki.Year/2 - time.Hour)},
	} {
		h := host.New(t.TempDir())
		put(t, h, "/ca.crt", pkitest.Bundle(ca), now)
		put(t, h, "/leaf.crt", pki.EncodeCertificates(issue(ca, c.from, c.to), ca.Cert), c.written)
		if got := read(t, h, distro.Leaf{Path: "/leaf.crt"}).Leaves[0]; !got.RenewAt.Equal(c.want) || got.Superseded {
			t.Errorf("%s: due at %s, want %s; superseded: %t", name, got.RenewAt, c.want, got.Superseded)
		}
	}
}

func TestAListenerCountsBesideItsCache(t *testing.T) {
	h, ca, old := host.New(t.TempDir()), pkitest.Root("new"), pkitest.Root("old")
	server := httptest.NewUnstartedServer(nil)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{issue(old, now.Add(-time.Hour), now.Add(-time.Minute)).Raw}, PrivateKey: old.Key}}}
	server.StartTLS()
	defer server.Close()
	secret := map[string]any{"data": map[string][]byte{"tls.crt": []byte(pki.EncodeCertificates(issue(ca, now, now.Add(time.Hour))))}}
	put(t, h, "/ca.crt", pkitest.Bundle(ca, old), now)
	put(t, h, "/dynamic-cert.json", string(pkitest.Must(json.Marshal(secret))), now)

	found := read(t, h, distro.Leaf{Path: "/dynamic-cert.json", Address: server.Listener.Addr().String(), Cached: true}).Leaves
	if len(found) != 2 || found[0].Served || found[0].Superseded || !found[1].Served || !found[1].Superseded || found[1].Path != server.URL {
		t.Errorf("found %+v", found)
	}
}

func TestOwnAndDamagedFiles(t *testing.T) {
	h := host.New(t.TempDir())
	put(t, h, "/ca.crt", pkitest.Bundle(pkitest.Root("cluster")), now)
	put(t, h, "/own.crt", pki.EncodeCertificates(issue(pkitest.Root("public"), now, now.Add(time.Hour))), now)
	put(t, h, "/damaged.json", "{", now)
	if own := read(t, h, distro.Leaf{Path: "/own.crt", MayBeOwn: true}).Leaves[0]; !own.Watched || own.Superseded {
		t.Error("the operator's own certificate would be replaced")
	}
	if found := read(t, h, distro.Leaf{Path: "/damaged.json"}); len(found.Damaged) != 1 || len(found.Leaves) != 0 {
		t.Errorf("found %+v", found)
	}
}

func TestAPairComesBackWholeOrNotAtAll(t *testing.T) {
	for want, meanwhile := range map[string]func(host.Host){
		"old old": func(host.Host) {},
		"new new": func(h host.Host) { put(t, h, "/a.crt", "new", now); put(t, h, "/a.key", "new", now) },
		" new":    func(h host.Host) { put(t, h, "/a.key", "new", now) },
	} {
		h := host.New(t.TempDir())
		put(t, h, "/a.crt", "old", now)
		put(t, h, "/a.key", "old", now)
		if err := leaves.SetAside(h, "/a.crt", "/a.key", "/absent"); err != nil || h.Exists("/a.crt") || !h.Exists(leaves.Locate(h, "/a.crt")) {
			t.Fatal("not set aside:", err)
		}
		meanwhile(h)
		err := leaves.PutBack(h, "/a.crt", "/a.key")
		got := pkitest.Must(h.ReadIfPresent("/a.crt")) + " " + pkitest.Must(h.ReadIfPresent("/a.key"))
		if left := pkitest.Must(os.ReadDir(h.Path("/"))); err != nil || got != want || len(left) > 2 {
			t.Errorf("got %q in %d files, want %q: %v", got, len(left), want, err)
		}
	}
}
