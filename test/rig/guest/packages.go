package guest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

const (
	releasedCommit  = "f2dbfc6"
	releasedVersion = "0.1.0"
	// currentVersion only has to be the higher one.
	currentVersion = "99.0.0"
)

// Packages are the files of one build of the node program, for this machine's architecture.
type Packages struct {
	Deb, RPM string
	// Program is the binary alone, as the archive has it.
	Program string
}

func packagesIn(dir string) Packages {
	return Packages{
		Deb:     filepath.Join(dir, "k3spki.deb"),
		RPM:     filepath.Join(dir, "k3spki.rpm"),
		Program: filepath.Join(dir, "k3spki"),
	}
}

var current struct {
	once sync.Once
	err  error
}

// Current returns the packages of this checkout, which are built once for each test binary.
func Current(t testing.TB) Packages {
	t.Helper()
	source := rig.Repository(t)
	dir := filepath.Join(scratch, "packages")
	current.once.Do(func() { current.err = buildPackages(source, currentVersion, dir) })
	if current.err != nil {
		t.Fatalf("building the packages: %v", current.err)
	}
	return packagesIn(dir)
}

// Released returns the packages of the last release, which are built out of git.
func Released() Packages { return packagesIn(releasedDir()) }

func releasedDir() string {
	return filepath.Join(os.Getenv("K3SPKI_TOOLS"), "packages-"+releasedCommit)
}

// cacheReleased builds the released packages, unless an earlier run has.
func cacheReleased() error {
	if _, err := os.Stat(releasedDir()); err == nil {
		return nil
	}
	work, err := os.MkdirTemp(os.Getenv("K3SPKI_TOOLS"), "building-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	const unpack = `cd "$(git rev-parse --show-toplevel)"; git archive --prefix=source/ --output="$1/tar" "$0"; tar -C "$1" -xf "$1/tar"`
	if _, err := output(exec.Command("sh", "-ec", unpack, releasedCommit, work)); err != nil {
		return fmt.Errorf("%w\nin a shallow clone, run: git fetch --unshallow", err)
	}
	built := filepath.Join(work, "packages")
	if err := buildPackages(filepath.Join(work, "source"), releasedVersion, built); err != nil {
		return err
	}
	err = os.Rename(built, releasedDir())
	if errors.Is(err, os.ErrExist) {
		return nil // another run was faster
	}
	return err
}

// buildPackages runs GoReleaser on a source tree, and leaves what [packagesIn] names in dir.
func buildPackages(source, version, dir string) error {
	dist := filepath.Join(dir, "dist")
	config, err := packagesOnly(source, version, dist)
	if err != nil {
		return err
	}
	configFile := filepath.Join(dir, "goreleaser.yml")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(configFile, config, 0o644); err != nil {
		return err
	}
	cmd := exec.Command("goreleaser", "release", "--snapshot", "--skip=archive", "--config", configFile)
	cmd.Dir = source
	if _, err := output(cmd); err != nil {
		return err
	}
	packages := packagesIn(dir)
	for pattern, target := range map[string]string{"*.deb": packages.Deb, "*.rpm": packages.RPM, "node_*/k3spki": packages.Program} {
		found, _ := filepath.Glob(filepath.Join(dist, pattern))
		if len(found) != 1 {
			return fmt.Errorf("GoReleaser left %q for %s", found, pattern)
		}
		if err := os.Rename(found[0], target); err != nil {
			return err
		}
	}
	return nil
}

// packagesOnly cuts a tree's release configuration down to the node program's
// packages for one architecture, with as little compression as they allow.
func packagesOnly(source, version, dist string) ([]byte, error) {
	type object = map[string]any
	var config struct {
		Version  int
		Project  string `yaml:"project_name"`
		Env      []string
		Builds   []object
		Nfpms    []object
		Dist     string
		Snapshot object
	}
	text, err := os.ReadFile(filepath.Join(source, ".goreleaser.yml"))
	if err != nil {
		return nil, err
	}
	if err := yaml.Unmarshal(text, &config); err != nil {
		return nil, err
	}
	config.Dist = dist
	config.Snapshot = object{"version_template": version}
	config.Builds = slices.DeleteFunc(config.Builds, func(build object) bool { return build["id"] != "node" })
	for _, build := range config.Builds {
		build["targets"] = []string{"linux_" + runtime.GOARCH}
		delete(build, "mod_timestamp") // a tree out of git has no commit to take it from
	}
	for _, definition := range config.Nfpms {
		delete(definition, "mtime")
		for format, compression := range map[string]string{"deb": "none", "rpm": "gzip:1"} {
			settings, present := definition[format].(object)
			if !present {
				settings = object{}
			}
			settings["compression"] = compression
			definition[format] = settings
		}
	}
	return yaml.Marshal(config)
}

// InstallPackage installs or upgrades to a deb or an rpm of the host, and returns what that printed.
func (g *Guest) InstallPackage(file string) string {
	g.t.Helper()
	name := "/var/tmp/" + filepath.Base(file)
	g.Copy(name, file)
	defer g.Remove(name)
	if strings.HasSuffix(file, ".rpm") {
		// On Debian, rpm's database knows of nothing that the package depends on.
		return g.Must("rpm --upgrade --nodeps --force-debian " + name + " 2>&1")
	}
	return g.Must("dpkg --install " + name + " 2>&1")
}
