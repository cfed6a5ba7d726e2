// Package modules_test checks every module under modules/ as a user would get it.
package modules_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

func TestMain(m *testing.M) { moto.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func modulesDir(t *testing.T) string {
	t.Helper()
	return filepath.Join(rig.Repository(t), "modules")
}

// eachModule runs test as a parallel subtest for each module.
func eachModule(t *testing.T, test func(t *testing.T, name string)) {
	t.Helper()
	mains, err := filepath.Glob(filepath.Join(modulesDir(t), "*", "main.tf"))
	if err != nil || len(mains) == 0 {
		t.Fatalf("found no module: %v", err)
	}
	for _, main := range mains {
		name := filepath.Base(filepath.Dir(main))
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, name)
		})
	}
}

// commitModules returns the URL of a new repository with what git would commit of modules/ now.
func commitModules(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	git := func(args ...string) {
		t.Helper()
		rig.MustRun(t, rig.Command{Path: rig.Tool(t, "git"), Args: args, Dir: dir, Env: rig.Env(t)})
	}
	git("init", "--quiet")
	git("--work-tree", rig.Repository(t), "add", ":/modules")
	git("-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message=Add the modules")
	return "file://" + dir
}

// requiredInputs names the inputs that a call must have. Installing looks at no value.
func requiredInputs(t *testing.T, name string) string {
	t.Helper()
	var arguments []string
	for _, variable := range blocksIn(t, filepath.Join(modulesDir(t), name), "variable") {
		if variable.Body.Attributes["default"] == nil {
			arguments = append(arguments, variable.Labels[0]+" = null")
		}
	}
	return strings.Join(arguments, "\n")
}

var allPassed = regexp.MustCompile(`Success! [1-9]\d* passed, 0 failed\.`)

func TestInstallsFromGitAndPassesItsTestsTwice(t *testing.T) {
	t.Parallel()
	repository := commitModules(t)
	eachModule(t, func(t *testing.T, name string) {
		tf.Each(t, func(t *testing.T, cli tf.CLI) {
			w := tf.New(t, cli)
			w.Write(`module "this" {`, fmt.Sprintf(`source = "git::%s//modules/%s"`, repository, name), requiredInputs(t, name), "}")
			w.Must("get")

			w.Dir = filepath.Join(w.Dir, ".terraform/modules/this/modules", name)
			w.Must("fmt", "-check", "-diff", "-recursive")
			w.Init()
			for range 2 {
				if output := w.Must("test"); !allPassed.MatchString(output) {
					t.Fatalf("no test ran, or one was skipped:\n%s", output)
				}
			}
		})
	})
}

func TestHasTheStandardStructure(t *testing.T) {
	t.Parallel()
	eachModule(t, func(t *testing.T, name string) {
		dir := filepath.Join(modulesDir(t), name)
		for _, file := range []string{"variables.tf", "outputs.tf", "versions.tf", "README.md"} {
			if _, err := os.Stat(filepath.Join(dir, file)); err != nil {
				t.Error(err)
			}
		}
		for _, provider := range blocksIn(t, dir, "provider") {
			t.Errorf("%s: a module with a provider block cannot be called with count or for_each", provider.DefRange())
		}
	})
}
