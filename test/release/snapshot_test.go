package release_test

import (
	"bytes"
	"debug/elf"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

const (
	provider = "terraform-provider-k3spki"
	platform = runtime.GOOS + "_" + runtime.GOARCH
)

func TestSnapshot(t *testing.T) {
	u := newUser(t)
	dist := snapshot(u)
	var metadata struct{ Version string }
	must(t, json.Unmarshal(read(t, dist, "metadata.json"), &metadata))
	version := metadata.Version
	zip := provider + "_" + version + "_" + platform + ".zip"
	manifest := provider + "_" + version + "_manifest.json"
	node := "k3spki_" + version + "_" + platform

	// GoReleaser gives the manifest its name only as it uploads it.
	must(t, os.WriteFile(filepath.Join(dist, manifest), read(t, rig.Repository(t), "terraform-registry-manifest.json"), 0o600))
	checkSums(u, dist, provider+"_"+version+"_SHA256SUMS", zip, manifest)
	checkSums(u, dist, "k3spki_"+version+"_checksums.txt", node+".deb", node+".rpm", node+".tar.gz")
	if got := strings.Fields(u.run(dist, "unzip", "-Z1", zip)); !sameSet(got, []string{"LICENSE", provider + "_v" + version}) {
		t.Errorf("%s holds %q", zip, got)
	}

	unpacked, installed := t.TempDir(), t.TempDir()
	u.run(dist, "tar", "-xzf", node+".tar.gz", "-C", unpacked)
	u.run(dist, "dpkg-deb", "--extract", node+".deb", installed)
	checkStatic(t, filepath.Join(unpacked, "k3spki"))
	if !bytes.Equal(read(t, unpacked, "k3spki"), read(t, installed, "usr/bin/k3spki")) {
		t.Error("the archive and the package hold different programs")
	}
	checkUnits(t, "systemd", filepath.Join(unpacked, "systemd"), filepath.Join(installed, "usr/lib/systemd/system"))
	checkUnits(t, "openrc", filepath.Join(unpacked, "openrc"), filepath.Join(installed, "usr/share/k3spki/openrc"))
	// An rpm's header lists its directories and its files' names as plain strings.
	rpm := read(t, dist, node+".rpm")
	for _, name := range []string{"/usr/bin/", "/usr/lib/systemd/system/", "k3spki-sync.service", "k3spki-founder.service", "k3spki-install.conf", "/usr/share/k3spki/openrc/", "k3spki-gate", "k3spki-sync"} {
		if !bytes.Contains(rpm, []byte(name+"\x00")) {
			t.Errorf("the rpm does not list %s", name)
		}
	}

	for _, host := range registries {
		mirror := filepath.Join(u.home, ".terraform.d", "plugins", host, "k3spki", "k3spki")
		must(t, os.MkdirAll(mirror, 0o700))
		u.run(dist, "cp", zip, mirror)
	}
	mainJob(u, filepath.Join(unpacked, "k3spki"), version, version)
}

// snapshot makes a signed release, for this platform alone to save time, and
// returns its directory.
func snapshot(u user) string {
	t := u.t
	var config map[string]any
	must(t, yaml.Unmarshal(read(t, rig.Repository(t), ".goreleaser.yml"), &config))
	for _, build := range config["builds"].([]any) {
		build := build.(map[string]any)
		if !slices.Contains(build["targets"].([]any), any(platform)) {
			t.Fatalf("%s is not released for %s", build["id"], platform)
		}
		build["targets"] = []string{platform}
	}
	dist := filepath.Join(t.TempDir(), "dist")
	config["dist"] = dist
	data, err := yaml.Marshal(config)
	must(t, err)
	path := filepath.Join(t.TempDir(), "goreleaser.yml")
	must(t, os.WriteFile(path, data, 0o600))

	const key, passphrase = "release@example.com", "throwaway"
	t.Cleanup(func() { u.run(u.home, "gpgconf", "--kill", "gpg-agent") })
	u.run(u.home, "gpg", "--batch", "--pinentry-mode=loopback", "--passphrase="+passphrase, "--quick-generate-key", key, "rsa2048", "sign")
	u.env = append(u.env, "GPG_FINGERPRINT="+key, "GPG_PASSPHRASE="+passphrase)
	u.run(rig.Repository(t), "goreleaser", "release", "--snapshot", "--config", path)
	return dist
}

// checkSums checks that a checksum file lists exactly the given files, is
// right, is signed, and would be published with its signature.
func checkSums(u user, dist, sums string, want ...string) {
	t := u.t
	t.Helper()
	got := strings.Fields(strings.ReplaceAll(u.run(dist, "sha256sum", "--check", "--strict", sums), ": OK", ""))
	if !sameSet(got, want) {
		t.Errorf("%s lists %q, want %q", sums, got, want)
	}
	u.run(dist, "gpg", "--batch", "--verify", sums+".sig", sums)
	if bytes.HasPrefix(read(t, dist, sums+".sig"), []byte("-----")) {
		t.Errorf("the signature of %s is armored", sums)
	}
	type artifact struct{ Name string }
	var published []artifact
	must(t, json.Unmarshal(read(t, dist, "artifacts.json"), &published))
	if !slices.Contains(published, artifact{sums}) || !slices.Contains(published, artifact{sums + ".sig"}) {
		t.Errorf("%s or its signature is not among %q", sums, published)
	}
}

func checkStatic(t *testing.T, path string) {
	t.Helper()
	binary, err := elf.Open(path)
	must(t, err)
	defer binary.Close()
	if binary.Section(".interp") != nil {
		t.Errorf("%s needs a dynamic loader", path)
	}
}

// checkUnits checks that each copy has all that packaging/ has for an init system.
func checkUnits(t *testing.T, system string, copies ...string) {
	t.Helper()
	source := filepath.Join(rig.Repository(t), "packaging", system)
	for _, dir := range copies {
		rig.MustRun(t, rig.Command{Path: rig.Tool(t, "diff"), Args: []string{"-r", source, dir}})
	}
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}
