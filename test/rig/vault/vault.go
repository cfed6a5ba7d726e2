// Package vault runs a real Vault on loopback, with its data in memory.
//
//	server := vault.Start(t, vault.Options{TLS: true})
//	mount := server.MountKV(t)
//	token := server.Token(t, `path "`+mount+`/data/*" { capabilities = ["read"] }`)
//	rig.MustRun(t, rig.Command{Path: tofu, Args: args, Env: rig.Env(t, server.Env(token)...)})
//
// Tests that neither seal it nor need TLS share one: see [Shared]. The package
// imports nothing of the product.
package vault

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

// Options say how a Vault differs from the plainest.
type Options struct {
	// TLS serves with a certificate that only CAFile verifies.
	TLS bool
}

// A Server is an initialised Vault.
type Server struct {
	URL string
	// CAFile is empty without TLS.
	CAFile    string
	RootToken string

	unsealKey string
	client    *http.Client
	process   *rig.Process
}

// Start runs an unsealed Vault until the test ends.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	s, err := launch(rig.Tool(t, "vault"), t.TempDir(), rig.FreePort(t), options)
	if err != nil {
		t.Fatalf("starting Vault: %v", err)
	}
	t.Cleanup(s.Kill)
	return s
}

var shared struct {
	once   sync.Once
	dir    string
	server *Server
	err    error
}

// Shared returns the test binary's one Vault, in which each test makes mounts
// of its own. TestMain calls [Stop].
func Shared(t testing.TB) *Server {
	t.Helper()
	path := rig.Tool(t, "vault")
	shared.once.Do(func() {
		shared.dir, shared.err = os.MkdirTemp("", "k3spki-vault-")
		if shared.err == nil {
			shared.server, shared.err = launch(path, shared.dir, rig.FreePort(t), Options{})
		}
	})
	if shared.err != nil {
		t.Fatalf("starting Vault: %v", shared.err)
	}
	return shared.server
}

// Stop ends the shared Vault, if a test started it.
func Stop() {
	if shared.server != nil {
		shared.server.Kill()
	}
	_ = os.RemoveAll(shared.dir)
}

// Kill ends the server.
func (s *Server) Kill() { s.process.Kill() }

const configuration = `
disable_mlock      = true
disable_clustering = true
storage "inmem" {}
listener "tcp" {
  address = %q
  %s
}
`

func launch(program, dir string, port int, options Options) (*Server, error) {
	address := rig.Loopback(port)
	transport := &http.Transport{}
	s := &Server{URL: "http://" + address, client: &http.Client{Transport: transport, Timeout: time.Minute}}
	listener := "tls_disable = true"
	if options.TLS {
		s.URL = "https://" + address
		s.CAFile = filepath.Join(dir, "vault.crt")
		keyFile := filepath.Join(dir, "vault.key")
		roots, err := writeCertificate(s.CAFile, keyFile)
		if err != nil {
			return nil, err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
		listener = fmt.Sprintf("tls_cert_file = %q\n  tls_key_file = %q", s.CAFile, keyFile)
	}
	file := filepath.Join(dir, "vault.hcl")
	if err := os.WriteFile(file, fmt.Appendf(nil, configuration, address, listener), 0o600); err != nil {
		return nil, err
	}
	log := filepath.Join(dir, "vault.log")
	var err error
	s.process, err = rig.Launch(rig.Command{Path: program, Args: []string{"server", "-config", file}, Env: rig.EnvAt(dir), Log: log})
	if err != nil {
		return nil, err
	}
	if err := s.initialise(); err != nil {
		s.Kill()
		return nil, fmt.Errorf("%w\n%s", err, rig.Tail(log))
	}
	return s, nil
}

func (s *Server) initialise() error {
	if err := s.await("sys/seal-status"); err != nil {
		return err
	}
	var reply struct {
		Keys      []string
		RootToken string `json:"root_token"`
	}
	if err := s.Try(http.MethodPut, "sys/init", Fields{"secret_shares": 1, "secret_threshold": 1}, &reply); err != nil {
		return err
	}
	s.unsealKey = reply.Keys[0]
	s.RootToken = reply.RootToken
	return s.unseal()
}

// await waits until a path can be read.
func (s *Server) await(path string) error {
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	defer cancel()
	return s.process.Poll(ctx, func() error { return s.Try(http.MethodGet, path, nil, nil) })
}

func (s *Server) unseal() error {
	if err := s.Try(http.MethodPut, "sys/unseal", Fields{"key": s.unsealKey}, nil); err != nil {
		return err
	}
	return s.await("sys/mounts")
}

// Seal seals the server.
func (s *Server) Seal(t testing.TB) {
	t.Helper()
	s.Call(t, http.MethodPut, "sys/seal", nil, nil)
}

// Unseal unseals the server, and waits until it has its mounts.
func (s *Server) Unseal(t testing.TB) {
	t.Helper()
	if err := s.unseal(); err != nil {
		t.Fatal(err)
	}
}

// writeCertificate makes a self-signed certificate for 127.0.0.1.
func writeCertificate(certificateFile, keyFile string) (*x509.CertPool, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(24 * time.Hour),
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "test Vault"
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	return roots, errors.Join(
		os.WriteFile(certificateFile, certificate, 0o600),
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600),
	)
}
