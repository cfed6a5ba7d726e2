// Package tf runs the real OpenTofu or Terraform in a temporary directory,
// offline, against the provider of this checkout.
//
//	w := tf.New(t, tf.Tofu, "K3SPKI_STORE=file:"+t.TempDir())
//	w.Write(`resource "k3spki_cluster_ca" "this" { cluster = "prod" }`)
//	plan := w.Plan()
//	w.Apply(plan.File)
//	hash := w.State()["k3spki_cluster_ca.this"].String("ca_hash")
//
// A configuration with modules or with stock providers needs [Workspace.Init].
// It imports nothing of the product.
package tf

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

// A CLI is the name of a program on PATH.
type CLI string

// The CLIs.
const (
	Tofu      CLI = "tofu"
	Terraform CLI = "terraform"
)

// Each runs test as a parallel subtest for each CLI.
func Each(t *testing.T, test func(*testing.T, CLI)) {
	t.Helper()
	for _, cli := range []CLI{Tofu, Terraform} {
		t.Run(string(cli), func(t *testing.T) {
			t.Parallel()
			test(t, cli)
		})
	}
}

// A Workspace is a configuration's directory, with local state. Its methods
// fail the test on an error, unless they say otherwise.
type Workspace struct {
	CLI CLI
	Dir string
	// Env is the CLI's environment. Of two settings of a variable, the later counts.
	Env []string

	t    testing.TB
	home string
}

const requirement = `terraform {
  required_providers {
    k3spki = { source = "k3spki/k3spki" }
  }
}
`

// New returns an empty workspace. Each of env is NAME=VALUE, added to [rig.Env].
func New(t testing.TB, cli CLI, env ...string) *Workspace {
	t.Helper()
	w := &Workspace{CLI: cli, Dir: t.TempDir(), t: t, home: t.TempDir()}
	w.Env = slices.Concat(rig.EnvAt(w.home,
		"TF_CLI_CONFIG_FILE="+w.install(), "TF_IN_AUTOMATION=1", "TF_INPUT=0", "TF_CLI_ARGS=-no-color",
		"TF_DISABLE_PLUGIN_TLS=1", // spares two key pairs at each start of a provider
	), env)
	return w
}

// install returns a CLI configuration that knows no registry. The override
// spares most runs an init, and the mirror satisfies an init that is run.
func (w *Workspace) install() string {
	w.t.Helper()
	plugins, mirror := filepath.Join(w.home, "plugins"), filepath.Join(w.home, "mirror")
	launcher := fmt.Sprintf("#!/bin/sh\necho $$ >%s\nexec %s \"$@\"\n", quote(w.pidFile()), quote(rig.Build(w.t, rig.Provider)))
	w.write(filepath.Join(plugins, rig.Provider.Name), launcher, 0o700)
	for _, host := range []string{"registry.opentofu.org", "registry.terraform.io"} {
		w.write(filepath.Join(mirror, host, "k3spki/k3spki/0.1.0", runtime.GOOS+"_"+runtime.GOARCH, rig.Provider.Name), launcher, 0o700)
	}
	config := fmt.Sprintf("provider_installation {\n  dev_overrides {\n    \"k3spki/k3spki\" = %q\n  }\n  filesystem_mirror {\n    path = %q\n  }\n", plugins, mirror)
	stock := filepath.Join(os.Getenv("K3SPKI_TOOLS"), "providers")
	if _, err := os.Stat(stock); err == nil && filepath.IsAbs(stock) {
		config += fmt.Sprintf("  filesystem_mirror {\n    path = %q\n  }\n", stock)
	}
	path := filepath.Join(w.home, "cli.tfrc")
	w.write(path, config+"}\n", 0o600)
	return path
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func (w *Workspace) pidFile() string { return filepath.Join(w.home, "provider.pid") }

func (w *Workspace) write(path, content string, mode os.FileMode) {
	w.t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		w.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), mode); err != nil {
		w.t.Fatal(err)
	}
}

// Write makes main.tf of the given parts. Unless they have a required_providers
// block, it adds one for k3spki.
func (w *Workspace) Write(parts ...string) {
	w.t.Helper()
	config := strings.Join(parts, "\n") + "\n"
	if !strings.Contains(config, "required_providers") {
		config += requirement
	}
	w.WriteFile("main.tf", config)
}

// WriteFile writes any file of the workspace.
func (w *Workspace) WriteFile(name, content string) {
	w.t.Helper()
	w.write(filepath.Join(w.Dir, name), content, 0o600)
}

// ReadFile reads any file of the workspace.
func (w *Workspace) ReadFile(name string) string {
	w.t.Helper()
	data, err := os.ReadFile(filepath.Join(w.Dir, name))
	if err != nil {
		w.t.Fatal(err)
	}
	return string(data)
}

// Copy copies a directory, given from the top of the repository, into the workspace.
func (w *Workspace) Copy(dir string) {
	w.t.Helper()
	if err := os.CopyFS(w.Dir, os.DirFS(filepath.Join(rig.Repository(w.t), dir))); err != nil {
		w.t.Fatal(err)
	}
}

// Command returns the command that runs the CLI in the workspace.
func (w *Workspace) Command(args ...string) rig.Command {
	w.t.Helper()
	return rig.Command{Path: rig.Tool(w.t, string(w.CLI)), Args: args, Env: w.Env, Dir: w.Dir}
}

// Run runs the CLI, and leaves its exit status to the caller.
func (w *Workspace) Run(args ...string) rig.Result {
	w.t.Helper()
	return rig.Run(w.t, w.Command(args...))
}

// Must runs the CLI and returns its standard output.
func (w *Workspace) Must(args ...string) string {
	w.t.Helper()
	return rig.MustRun(w.t, w.Command(args...))
}

// Init installs modules, and stock providers from $K3SPKI_TOOLS/providers.
func (w *Workspace) Init() {
	w.t.Helper()
	if r := w.Run("init"); r.Code != 0 {
		w.t.Fatalf("init (`make test` gets the stock providers, and sets K3SPKI_TOOLS): %s", r)
	}
}

// Apply applies the configuration, or the saved plan that args end with, and
// returns what the CLI printed.
func (w *Workspace) Apply(args ...string) string {
	w.t.Helper()
	return w.Must(append([]string{"apply", "-auto-approve"}, args...)...)
}

// Destroy destroys everything, and returns what the CLI printed.
func (w *Workspace) Destroy(args ...string) string {
	w.t.Helper()
	return w.Must(append([]string{"destroy", "-auto-approve"}, args...)...)
}

// Settled fails the test unless the plan is empty, and returns what the CLI printed.
func (w *Workspace) Settled(args ...string) string {
	w.t.Helper()
	return w.Must(append([]string{"plan", "-detailed-exitcode"}, args...)...)
}

// Fails runs the CLI and fails the test unless it exits 1 and prints each of
// want, however the lines are wrapped. It returns what the CLI printed.
func (w *Workspace) Fails(args string, want ...string) string {
	w.t.Helper()
	r := w.Run(strings.Fields(args)...)
	if r.Code != 1 {
		w.t.Fatalf("%s %s should fail, and ended with %s", w.CLI, args, r)
	}
	Says(w.t, r.Stdout+r.Stderr, want...)
	return r.Stdout + r.Stderr
}

// Says fails the test unless output holds each of want, however the lines are wrapped.
func Says(t testing.TB, output string, want ...string) {
	t.Helper()
	unwrap := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for _, phrase := range want {
		if !strings.Contains(unwrap(output), unwrap(phrase)) {
			t.Fatalf("the output lacks %q:\n%s", phrase, output)
		}
	}
}

// KillProvider sends SIGKILL to the provider that the workspace's CLI started
// last. Call it while that provider waits for an answer, as in a proxy's hook.
func (w *Workspace) KillProvider() {
	text, _ := os.ReadFile(w.pidFile())
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err == nil {
		err = syscall.Kill(pid, syscall.SIGKILL)
	}
	if err != nil {
		w.t.Errorf("killing the provider: %v", err)
	}
}
