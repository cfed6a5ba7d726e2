package bootstrap

import (
	"bytes"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/kube"
	"github.com/k3spki/terraform-provider-k3spki/test/standin/k3s/token"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestReconcile(t *testing.T) {
	at := func(second int64, content string) File { return File{time.Unix(1000+second, 0), []byte(content)} }
	stored := Data{"ServerCA": at(0, "stored"), "ETCDPeerCA": at(0, "peer"), "PasswdFile": at(0, "passwd")}
	for name, c := range map[string]struct {
		change Data
		drop   string
		want   string // in server-ca.crt afterwards
		fatal  bool
	}{
		"the same bytes, later": {Data{"ServerCA": at(99, "stored")}, "", "stored", false},
		"two seconds newer":     {Data{"ServerCA": at(2, "mine")}, "", "stored", false},
		"three seconds newer":   {Data{"ServerCA": at(3, "mine")}, "", "mine", true},
		"missing":               {nil, "ServerCA", "stored", false},
		"another file is newer": {Data{"ServerCA": at(-9, "mine"), "PasswdFile": at(9, "changed")}, "", "mine", true},
		"newer, but no cred":    {Data{"ServerCA": at(99, "mine")}, "PasswdFile", "stored", false},
	} {
		dir, disk := t.TempDir(), maps.Clone(stored)
		maps.Copy(disk, c.change)
		delete(disk, c.drop)
		must(t, disk.Write(dir))
		_, fatal := errors.AsType[NewerError](Reconcile(dir, stored))
		after, err := Read(dir)
		if must(t, err); fatal != c.fatal || string(after["ServerCA"].Content) != c.want {
			t.Errorf("%s: fatal is %v, the file holds %q", name, fatal, after["ServerCA"].Content)
		}
	}
}

type memory map[string][]byte

func (m memory) List(context.Context, string) (map[string][]byte, error) { return m, nil }
func (m memory) Put(_ context.Context, key string, value []byte) error   { m[key] = value; return nil }
func (m memory) Delete(_ context.Context, key string) error              { delete(m, key); return nil }
func (m memory) PutNew(ctx context.Context, key string, value []byte) (bool, error) {
	if _, ok := m[key]; ok {
		return false, nil
	}
	return true, m.Put(ctx, key, value)
}

func TestTheRecordBelongsToOnePassword(t *testing.T) {
	ctx, kv := t.Context(), memory{}
	old, next := Record{kv, "abc"}, Record{kv, "next"}
	if data, err := old.LoadOrLock(ctx); data != nil || err != nil || len(kv) != 1 {
		t.Fatalf("an empty datastore: data %v, error %v, keys %v", data, err, kv)
	}
	must(t, old.Save(ctx, Data{"ServiceKey": {Content: []byte("first")}}, false))
	must(t, old.Save(ctx, Data{"ServiceKey": {Content: []byte("second")}}, false))
	if value := kv["/bootstrap/ba7816bf8f01"]; bytes.IndexByte(value, ':') != 16 {
		t.Errorf("stored as %q", kv)
	}
	if _, err := next.Load(ctx); !errors.Is(err, ErrOtherToken) {
		t.Errorf("another password: %v", err)
	}
	must(t, old.Move(ctx, "next"))
	if data, err := next.Load(ctx); string(data["ServiceKey"].Content) != "first" {
		t.Errorf("after the move: %v, error %v", data, err)
	}
	if err := old.Save(ctx, Data{}, true); !errors.Is(err, ErrOtherToken) {
		t.Errorf("a save with the old password: %v", err)
	}
}

type authority struct {
	cert   *x509.Certificate
	key    crypto.Signer
	keyPEM []byte
}

// certify makes a CA under parent, or a root. With like, it is a cross-certificate.
func certify(t *testing.T, name string, parent, like *authority) *authority {
	a := &authority{}
	if a.key, a.keyPEM = kube.NewKey(); like != nil {
		*a = *like
	}
	a.cert = kube.Leaf{CN: name}.Template(time.Now().Add(-time.Hour), time.Now().Add(time.Hour))
	a.cert.IsCA, a.cert.BasicConstraintsValid, a.cert.KeyUsage = true, true, x509.KeyUsageCertSign
	if parent == nil {
		parent = a
	}
	der, err := x509.CreateCertificate(rand.Reader, a.cert, parent.cert, a.key.Public(), parent.key)
	must(t, err)
	a.cert, err = x509.ParseCertificate(der)
	must(t, err)
	return a
}

// R and R2 are roots, X is R2 signed by R, I and I2 are under R, and J under R2.
func TestRotationModesAndTheirHashes(t *testing.T) {
	r, r2 := certify(t, "R", nil, nil), certify(t, "R2", nil, nil)
	cas := map[string]*authority{
		"R": r, "R2": r2, "X": certify(t, "R2", r, r2),
		"I": certify(t, "I", r, nil), "I2": certify(t, "I2", r, nil), "J": certify(t, "J", r2, nil),
	}
	files := func(names string) Data {
		var bundle []byte
		list := strings.Fields(names)
		for _, name := range list {
			bundle = append(bundle, kube.EncodeCerts(cas[name].cert)...)
		}
		return Data{"ServerCA": {Content: bundle}, "ServerCAKey": {Content: cas[list[0]].keyPEM}, "ServiceKey": {Content: r.keyPEM}}
	}
	for _, c := range []struct {
		old, next string
		passes    bool
		hashOf    string // empty for the whole file
	}{
		{"I R", "I2 R", true, "R"},
		{"R", "I R", true, "R"},
		{"R", "R", false, ""},
		{"I R", "J R2 X R", true, "R2"},
		{"I R", "J X R", true, "R"},
		{"I R", "J R2", false, "R2"},
		{"R", "R2 X R", false, ""},
		{"J R2 X R", "J R2", true, "R2"},
		{"I R R2", "J R2 R", true, "R2"},
	} {
		next := files(c.next)
		if _, err := Rotate(files(c.old), next); (err == nil) != c.passes {
			t.Errorf("%+v: %v", c, err)
		}
		hashed := next["ServerCA"].Content
		if c.hashOf != "" {
			hashed = cas[c.hashOf].cert.Raw
		}
		if got := token.HashCA(next["ServerCA"].Content); got != fmt.Sprintf("%x", sha256.Sum256(hashed)) {
			t.Errorf("%+v: another hash", c)
		}
	}
	if _, err := Rotate(files("I R"), Data{"ServerCA": files("I2 R")["ServerCA"]}); err == nil {
		t.Error("a new certificate passed with the old key")
	}
}

func TestRotateKeepsTheSigningKeyAndTheDisksOtherFiles(t *testing.T) {
	old, oldPEM := kube.NewKey()
	_, newPEM := kube.NewKey()
	public, _ := x509.MarshalPKIXPublicKey(old.Public())
	pkcs8, _ := x509.MarshalPKCS8PrivateKey(old)
	disk := Data{"ServiceKey": {Content: oldPEM}, "PasswdFile": {Content: []byte("disk")}}
	for name, c := range map[string]struct {
		tail   []byte
		passes bool
	}{
		"dropped":            {nil, false},
		"as a public key":    {pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}), true},
		"as ECDSA in PKCS#8": {pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: pkcs8}), false},
	} {
		next, err := Rotate(disk, Data{"ServiceKey": {Content: slices.Concat(newPEM, c.tail)}, "PasswdFile": {Content: []byte("upload")}})
		if (err == nil) != c.passes || string(next["PasswdFile"].Content) != "disk" {
			t.Errorf("%s: error %v, passwd %q", name, err, next["PasswdFile"].Content)
		}
	}
}
