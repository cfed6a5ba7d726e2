package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/ledger"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/internal/store/open"
)

const (
	serverDir = "var/lib/rancher/k3s/server/"
	dropIn    = "etc/rancher/k3s/config.yaml.d/90-k3spki.yaml"
	tokenFile = "etc/rancher/k3s/k3spki/token"
	agentFile = "etc/rancher/k3s/k3spki/agent-token"
)

// site is cluster "prod" in a directory store.
type site struct {
	t      *testing.T
	dir    string
	ledger *ledger.Ledger
	env    map[string]string
	stdin  string
}

func emptySite(t *testing.T) *site {
	dir := t.TempDir()
	l := pkitest.Must(ledger.New(pkitest.Must(open.Store(t.Context(), open.Config{Spec: "file:" + dir})), "prod"))
	return &site{t: t, dir: dir, ledger: l, env: map[string]string{"K3SPKI_STORE": "file:" + dir, "K3SPKI_CLUSTER": "prod"}}
}

func newSite(t *testing.T, d identity.Distribution) *site {
	s := emptySite(t)
	s.applyAll(d, 1)
	return s
}

func (s *site) apply(request identity.Request) {
	s.t.Helper()
	if _, err := s.ledger.Apply(s.t.Context(), request, nil); err != nil {
		s.t.Fatal(err)
	}
}

// applyAll brings all four resources to a generation, with new roots.
func (s *site) applyAll(d identity.Distribution, generation int) {
	cas := identity.NewCARequest("prod", d)
	cas.Generation, cas.RootGeneration = generation, generation
	s.apply(cas)
	s.apply(identity.ServiceKeysRequest{Cluster: "prod", Generation: generation, RetireBefore: 1, Algorithm: pki.ECDSAP256})
	s.apply(identity.TokenRequest{Kind: identity.KindServerToken, Cluster: "prod", Generation: generation})
	s.apply(identity.TokenRequest{Kind: identity.KindAgentToken, Cluster: "prod", Generation: generation})
}

func (s *site) token(kind identity.Kind) *identity.Token {
	return pkitest.Must(ledger.Read[*identity.Token](s.t.Context(), s.ledger, kind))
}

func (s *site) trust() *identity.Trust {
	return pkitest.Must(ledger.Read[*identity.Trust](s.t.Context(), s.ledger, identity.KindTrust))
}

func (s *site) secret(name string) string { return filepath.Join(s.dir, "k3spki/prod", name+".json") }

// want runs the program, checks its exit status and that its output has all of
// parts and no key, and returns its standard output.
func (s *site) want(code int, args string, parts ...string) string {
	s.t.Helper()
	var stdout, stderr bytes.Buffer
	got := run(s.t.Context(), strings.Fields(args), func(name string) string { return s.env[name] }, strings.NewReader(s.stdin), &stdout, &stderr)
	all := stdout.String() + stderr.String()
	if got != code || strings.Contains(all, "PRIVATE KEY") || strings.Contains(all, "marker") {
		s.t.Fatalf("k3spki %s: exit %d, want %d, and no secret:\n%s", args, got, code, all)
	}
	for _, part := range parts {
		if !strings.Contains(all, part) {
			s.t.Fatalf("k3spki %s does not say %q:\n%s", args, part, all)
		}
	}
	return stdout.String()
}

// install installs a node in a new directory, which it returns.
func (s *site) install(role string) string {
	s.t.Helper()
	root := s.t.TempDir()
	s.want(0, "install --role "+role+" --root "+root)
	return root
}

func read(dir, name string) string {
	return string(pkitest.Must(os.ReadFile(filepath.Join(dir, name))))
}

func write(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// snapshot returns the mode, time and content of every file below dir.
func snapshot(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	if err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			info := pkitest.Must(entry.Info())
			files[name] = fmt.Sprintf("%o %s %s", info.Mode(), info.ModTime().UTC().Format("2006-01-02T15:04:05.999999999"), read(dir, name))
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return files
}

func TestMistakesInUsageExitWith2(t *testing.T) {
	s := emptySite(t)
	for args, want := range map[string]string{
		"":                                 "a command is needed",
		"instal":                           "Did you mean",
		"install --role king":              "use one of",
		"install --bogus":                  "unknown flag",
		"install extra":                    "unknown command",
		"install":                          "give --role",
		"install --cluster ../x":           "cannot be part of a path",
		"install --role agent --store s3:": "file:PATH",
		"export":                           "--out",
		"purge --recovery-days 1":          "from 7 to 30",
	} {
		s.want(exitUsage, args+" --root "+t.TempDir(), want, "--help")
	}
	delete(s.env, "K3SPKI_CLUSTER")
	s.want(exitUsage, "install --role server --root "+t.TempDir(), "give --cluster")
}

func TestHelpVersionAndCompletion(t *testing.T) {
	s := emptySite(t)
	for _, cmd := range new(app).rootCommand().Commands() {
		s.want(0, cmd.Name()+" --help", "Examples:", "k3spki "+cmd.Name())
	}
	s.want(0, "--version", "k3spki version")
	s.want(0, "completion bash", "__start_k3spki")
	s.want(0, "__complete install --role=", "server\nagent")
}
