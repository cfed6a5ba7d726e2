package main

import (
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
)

//go:embed configs
var configs embed.FS

// The configurations.
const (
	ours  = "k3spki"
	stock = "stock"
	floor = "floor"
)

// A job is a configuration at a size.
type job struct {
	config   string
	clusters int
}

// A workspace is a job with empty state and an empty account. Its providers are
// installed and started as a user's are, which package tf takes short cuts on.
type workspace struct {
	b   *bench
	dir string
	env []string
	aws *moto.Proxy
}

func (b *bench) must(err error) {
	if err != nil {
		b.t.Fatal(err)
	}
}

// workspace has place put each provider's program where init finds it.
func (b *bench) workspace(j job, place func(program, at string) error) workspace {
	home := b.t.TempDir()
	w := workspace{b: b, dir: b.t.TempDir(), aws: moto.New(b.t)}
	w.aws.Do("ListSecrets", map[string]any{}) // moto sets an account up on its first call

	platform, mirror := runtime.GOOS+"_"+runtime.GOARCH, filepath.Join(home, "mirror")
	programs := map[string]string{filepath.Join("registry.opentofu.org/k3spki/k3spki/0.1.0", platform, rig.Provider.Name): rig.Build(b.t, rig.Provider)}
	if j.config != ours {
		providers := filepath.Join(os.Getenv("K3SPKI_TOOLS"), "providers")
		found, _ := filepath.Glob(filepath.Join(providers, "registry.opentofu.org/*/*/*", platform, "terraform-provider-*"))
		if len(found) == 0 {
			b.t.Fatalf("there are no stock providers in %s: run `make bench`, which gets them", providers)
		}
		for _, program := range found {
			programs[program[len(providers):]] = program
		}
	}
	for name, program := range programs {
		b.must(os.MkdirAll(filepath.Dir(filepath.Join(mirror, name)), 0o700))
		b.must(place(program, filepath.Join(mirror, name)))
	}
	settings := filepath.Join(home, "cli.tfrc")
	b.must(os.WriteFile(settings, fmt.Appendf(nil, "provider_installation {\n  filesystem_mirror { path = %q }\n}\n", mirror), 0o600))
	config, err := configs.ReadFile("configs/" + j.config + ".tf")
	b.must(err)
	b.must(os.WriteFile(filepath.Join(w.dir, "main.tf"), config, 0o600))
	w.env = rig.EnvAt(home, append(w.aws.Env(), "TF_CLI_CONFIG_FILE="+settings, "TF_INPUT=0", "TF_CLI_ARGS=-no-color", "TF_VAR_clusters="+strconv.Itoa(j.clusters))...)
	w.tofu("init")
	return w
}

func (w workspace) tofu(args ...string) time.Duration {
	command := rig.Command{Path: rig.Tool(w.b.t, "tofu"), Args: args, Env: w.env, Dir: w.dir}
	start := time.Now()
	rig.MustRun(w.b.t, command)
	return time.Since(start)
}

func (w workspace) apply() time.Duration { return w.tofu("apply", "-auto-approve") }

// plan fails unless there is nothing to change.
func (w workspace) plan() time.Duration { return w.tofu("plan", "-detailed-exitcode") }
