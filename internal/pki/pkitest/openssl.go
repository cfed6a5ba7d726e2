package pkitest

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// OpenSSLCA is a CA certificate that OpenSSL made, and its key, both as PEM.
type OpenSSLCA struct {
	Name, Cert, Key string
}

// OpenSSLRequest describes a CA certificate for OpenSSL to make.
type OpenSSLRequest struct {
	Name string
	// Key is the certificate's own key. If it is empty, a P-256 key is made.
	Key string
	// Parent signs the certificate. If it is nil, the certificate is self-signed.
	Parent *OpenSSLCA
	// FromDay and ToDay count from today. They default to yesterday and ten years on.
	FromDay, ToDay int
	// Extensions replaces the basic constraints and key usage of an ordinary CA.
	// It is in the syntax of OpenSSL's configuration file.
	Extensions string
	// Signing holds further arguments of `openssl ca`, such as -md and -sigopt.
	Signing []string
}

const ordinaryCAExtensions = "basicConstraints = critical, CA:TRUE\nkeyUsage = critical, keyCertSign, cRLSign"

// MustOpenSSL is OpenSSL for a command that has to succeed.
func MustOpenSSL(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	out, err := OpenSSL(t, stdin, args...)
	if err != nil {
		t.Fatalf("openssl %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return out
}

// TempFile writes text to a new temporary file, and returns its path.
func TempFile(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// opensslOutput runs a command with -out, and returns the file that it wrote.
func opensslOutput(t testing.TB, args ...string) string {
	t.Helper()
	path := TempFile(t, "")
	MustOpenSSL(t, "", append(args, "-out", path)...)
	return string(Must(os.ReadFile(path)))
}

// OpenSSLKey makes a private key, given the arguments of `openssl genpkey`.
func OpenSSLKey(t testing.TB, args ...string) string {
	t.Helper()
	return opensslOutput(t, append([]string{"genpkey"}, args...)...)
}

// OpenSSLPKCS7 packs certificates as a PEM .p7b file.
func OpenSSLPKCS7(t testing.TB, certificates string) string {
	t.Helper()
	return opensslOutput(t, "crl2pkcs7", "-nocrl", "-certfile", TempFile(t, certificates))
}

// Make has OpenSSL issue the certificate.
func (r OpenSSLRequest) Make(t testing.TB) *OpenSSLCA {
	t.Helper()
	if r.Key == "" {
		r.Key = PKCS8(NewKey())
	}
	if r.FromDay == 0 {
		r.FromDay = -1
	}
	if r.ToDay == 0 {
		r.ToDay = 3650
	}
	keyFile := TempFile(t, r.Key)
	csr := opensslOutput(t, "req", "-new", "-key", keyFile, "-subj", "/CN="+r.Name)
	args := []string{
		"ca", "-batch", "-notext", "-rand_serial",
		"-config", TempFile(t, r.config(t)),
		"-in", TempFile(t, csr),
		"-startdate", opensslDate(r.FromDay),
		"-enddate", opensslDate(r.ToDay),
	}
	if r.Parent == nil {
		args = append(args, "-selfsign", "-keyfile", keyFile)
	} else {
		args = append(args, "-cert", TempFile(t, r.Parent.Cert), "-keyfile", TempFile(t, r.Parent.Key))
	}
	cert := opensslOutput(t, append(args, r.Signing...)...)
	return &OpenSSLCA{Name: r.Name, Cert: cert, Key: r.Key}
}

func (r OpenSSLRequest) config(t testing.TB) string {
	extensions := r.Extensions
	if extensions == "" {
		extensions = ordinaryCAExtensions
	}
	return strings.Join([]string{
		"[ca]",
		"default_ca = company",
		"[company]",
		"database = " + strconv.Quote(TempFile(t, "")),
		"new_certs_dir = " + strconv.Quote(t.TempDir()),
		"serial = " + strconv.Quote(TempFile(t, "01\n")),
		"default_md = default",
		"policy = names",
		"x509_extensions = extensions",
		"[names]",
		"commonName = supplied",
		"[extensions]",
		"subjectKeyIdentifier = hash",
		"authorityKeyIdentifier = keyid",
		extensions,
	}, "\n") + "\n"
}

func opensslDate(day int) string {
	return time.Now().UTC().AddDate(0, 0, day).Format("20060102150405Z")
}
