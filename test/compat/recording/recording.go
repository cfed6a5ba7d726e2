// Package recording holds today's programs to what the released ones were seen
// to do. A test takes the same steps in both cases. With -record-released it
// takes them with the released programs, and keeps what it sees in
// test/compat/testdata/release-1.
package recording

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

var active = flag.Bool("record-released", false, "run the released programs, and record what they do; no recording is overwritten")

// Active reports whether this run records.
func Active() bool { return *active }

// Program returns the path of today's program, or of the released one if this run records.
func Program(t testing.TB, p rig.Program) string {
	t.Helper()
	if Active() {
		return rig.Released(t, p)
	}
	return rig.Build(t, p)
}

// Workspace returns a workspace whose provider is the one that [Program] names.
func Workspace(t testing.TB, env ...string) *tf.Workspace {
	t.Helper()
	if Active() {
		return ReleasedWorkspace(t, env...)
	}
	return tf.New(t, tf.Tofu, env...)
}

// ReleasedWorkspace returns a workspace that always has the released provider.
func ReleasedWorkspace(t testing.TB, env ...string) *tf.Workspace {
	t.Helper()
	const config = "provider_installation {\n  dev_overrides {\n    \"k3spki/k3spki\" = %q\n  }\n}\n"
	w := tf.New(t, tf.Tofu, env...)
	w.WriteFile("released.tfrc", fmt.Sprintf(config, filepath.Dir(rig.Released(t, rig.Provider))))
	w.Env = append(w.Env, "TF_CLI_CONFIG_FILE="+filepath.Join(w.Dir, "released.tfrc"))
	return w
}

// A Snapshot is a set of texts by name.
type Snapshot map[string]string

// Placeholders maps a name such as @ROOT@ to what it stands for in this run.
type Placeholders map[string]string

func fixture(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(rig.Repository(t), "test/compat/testdata/release-1", name+".txtar")
}

// Exists reports whether a snapshot was recorded under a name.
func Exists(t testing.TB, name string) bool {
	t.Helper()
	_, err := os.Stat(fixture(t, name))
	return err == nil
}

// Keep records a snapshot under a name, if this run records.
func Keep(t testing.TB, name string, seen Snapshot, placeholders Placeholders) {
	t.Helper()
	if !Active() {
		return
	}
	var pairs []string
	for placeholder, value := range placeholders {
		pairs = append(pairs, value, placeholder)
	}
	replacer := strings.NewReplacer(pairs...)
	var archive txtar.Archive
	for _, part := range slices.Sorted(maps.Keys(seen)) {
		archive.Files = append(archive.Files, txtar.File{Name: replacer.Replace(part), Data: []byte(replacer.Replace(seen[part]))})
	}
	path := fixture(t, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o750))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		t.Fatalf("%v; a fixture is never recorded again", err)
	}
	_, err = file.Write(txtar.Format(&archive))
	must(t, err)
	must(t, file.Close())
}

// Load returns the snapshot that was recorded under a name.
func Load(t testing.TB, name string, placeholders Placeholders) Snapshot {
	t.Helper()
	archive, err := txtar.ParseFile(fixture(t, name))
	must(t, err)
	var pairs []string
	for placeholder, value := range placeholders {
		pairs = append(pairs, placeholder, value)
	}
	replacer := strings.NewReplacer(pairs...)
	recorded := Snapshot{}
	for _, file := range archive.Files {
		recorded[replacer.Replace(file.Name)] = replacer.Replace(string(file.Data))
	}
	if len(recorded) == 0 {
		t.Fatalf("the recording %s is empty", name)
	}
	return recorded
}

// Check is [Keep], [Load] and [Compare] in turn. It returns what was recorded.
func Check(t testing.TB, name string, seen Snapshot, placeholders Placeholders) Snapshot {
	t.Helper()
	Keep(t, name, seen, placeholders)
	recorded := Load(t, name, placeholders)
	Compare(t, name, recorded, seen)
	return recorded
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
