package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/launch"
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
		"check-image --allow etc":          "not an absolute path",
		"check-image --allow /[":           "not an absolute path",
		"install --timeout -1s":            "not a duration",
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

func TestTheProviderKnowsInstallsFlags(t *testing.T) {
	install, _, err := new(app).rootCommand().Find([]string{"install"})
	if err != nil {
		t.Fatal(err)
	}
	flags := map[string]bool{}
	for _, set := range []*pflag.FlagSet{install.LocalFlags(), install.InheritedFlags()} {
		set.VisitAll(func(flag *pflag.Flag) { flags[flag.Name] = flag.NoOptDefVal == "" })
	}
	if !maps.Equal(flags, launch.InstallFlags()) {
		t.Errorf("launch.InstallFlags should return %#v", flags)
	}
}

func TestEveryDurationTakesDays(t *testing.T) {
	seen := 0
	for commands := []*cobra.Command{new(app).rootCommand()}; len(commands) > 0; commands = append(commands[1:], commands[0].Commands()...) {
		commands[0].Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Value.Type() != "duration" {
				return
			}
			if seen++; flag.Value.Set("1d12h") != nil || flag.Value.String() != "36h" {
				t.Errorf("%s --%s took 1d12h as %s", commands[0].Name(), flag.Name, flag.Value)
			}
		})
	}
	if seen == 0 {
		t.Error("found no duration flag")
	}
}

// sync --watch records its flags as text, for status to read.
func TestADurationReadsItsOwnText(t *testing.T) {
	for text, want := range map[string]time.Duration{"0": 0, "0s": 0, "0d": 0, "10ms": 10 * time.Millisecond, "24h0m0s": pki.Day, "7d": 7 * pki.Day} {
		first, second := duration{new(time.Hour)}, duration{new(time.Hour)}
		if first.Set(text) != nil || second.Set(first.String()) != nil || *second.value != want {
			t.Errorf("%s became %s, then %s", text, first, second)
		}
	}
}
