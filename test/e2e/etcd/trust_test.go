package etcd

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

// authority is the CA of a standalone etcd. Its arguments are generation,
// root_generation and retire_before.
const authority = `
resource "k3spki_cluster_ca" "this" {
  cluster         = "prod"
  distribution    = "etcd"
  generation      = %d
  root_generation = %d
  retire_before   = %d
}`

const certificate = `
resource "k3spki_certificate" "app" {
  cluster       = "prod"
  ca_generation = k3spki_cluster_ca.this.generation
  name          = "app"
  ca            = "etcd"
  usages        = ["client"]
  %s
}`

const sslDir = "etc/ssl/etcd/ssl"

func TestDebiansUpdateCACertificatesTakesTheCA(t *testing.T) {
	if _, err := os.Stat("/usr/sbin/update-ca-certificates"); err != nil {
		t.Fatalf("this test needs Debian's ca-certificates package: %v", err)
	}
	s, root := newSite(t, tf.Tofu), t.TempDir()
	must(0, os.Mkdir(filepath.Join(root, "etc"), 0o700))
	must(0, os.WriteFile(filepath.Join(root, "etc/os-release"), []byte("ID=debian\n"), 0o600))
	// Debian's script leaves an old bundle in place if it finds no certificate at all.
	local := filepath.Join(root, "usr/local/share/ca-certificates")
	must(0, os.MkdirAll(local, 0o700))
	rig.MustRun(t, rig.Command{Path: rig.Tool(t, "openssl"), Dir: local,
		Args: strings.Fields("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout other.key -out other.crt -subj /CN=other")})
	bundle := filepath.Join(root, "etc/ssl/certs/ca-certificates.crt")
	apply := func(generation, retireBefore int) {
		s.Write(fmt.Sprintf(authority, generation, generation, retireBefore), fmt.Sprintf(certificate, ""))
		s.Apply()
	}
	// trusted asks OpenSSL about a certificate file, through both the bundle and the hashed links.
	trusted := func(leaf []byte) bool {
		t.Helper()
		s.WriteFile("leaf.pem", string(leaf))
		verify := func(args ...string) bool {
			args = append(append([]string{"verify", "-no-CAstore", "-untrusted", "leaf.pem"}, args...), "leaf.pem")
			return rig.Run(t, rig.Command{Path: rig.Tool(t, "openssl"), Args: args, Dir: s.Dir}).Code == 0
		}
		byFile, byLinks := verify("-no-CApath", "-CAfile", bundle), verify("-no-CAfile", "-CApath", filepath.Dir(bundle))
		if byFile != byLinks {
			t.Errorf("the bundle says %v, and the links say %v", byFile, byLinks)
		}
		return byFile
	}

	apply(1, 1)
	s.run(root, "install", "--role", "etcd-client", "--certificate", "app")
	first := read(root, sslDir, "node.pem")
	if trusted(first) {
		t.Fatal("the CA is trusted by default")
	}
	if s.run(root, "install", "--trust-os"); !trusted(first) {
		t.Fatal("the CA is not trusted")
	}
	before := must(os.Stat(bundle))
	if s.run(root, "install"); !os.SameFile(before, must(os.Stat(bundle))) {
		t.Error("the update ran although nothing had changed")
	}

	apply(2, 1)
	s.run(root, "sync")
	second := read(root, sslDir, "node.pem")
	if !trusted(first) || !trusted(second) || strings.Count(string(read(bundle)), "BEGIN") != 3 {
		t.Error("both roots must be trusted during a rotation")
	}
	apply(2, 2)
	if s.run(root, "sync", "--grace", "0s"); trusted(first) || !trusted(second) {
		t.Error("only the new root must be trusted after the retirement")
	}
	if s.run(root, "install", "--trust-os=false"); trusted(second) {
		t.Error("the CA stays trusted after the flag is turned off")
	}
}
