package k3snode

import (
	"context"
	"os"
	"os/exec"
	"path"
	"sync"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s"
)

// releases returns the release that runs, given its kubelet's version, and the
// one that a restart would run. Either may be unknown.
func (m *Machine) releases(ctx context.Context, kubeletVersion string) []k3s.Release {
	var known []k3s.Release
	for _, text := range []string{kubeletVersion, m.installedVersion(ctx)} {
		if release, ok := k3s.ParseRelease(text); ok {
			known = append(known, release)
		}
	}
	return known
}

// versions maps a build to its output for --version. That spares running a large
// program at every observation.
var versions sync.Map

// build tells one program file from its replacement.
type build struct {
	path    string
	written time.Time
}

// installedVersion returns what the installed program prints for --version, or "".
func (m *Machine) installedVersion(ctx context.Context) string {
	program, _ := exec.LookPath(m.config.Program())
	for _, dir := range []string{"/opt/rke2/bin", "/opt/bin", "/usr/bin", "/usr/local/bin"} {
		if name := path.Join(dir, m.config.Program()); m.host.Exists(name) {
			program, _ = m.host.Resolve(name) // it exists, so it resolves
		}
	}
	info, err := os.Stat(program)
	if err != nil {
		return ""
	}
	key := build{path: program, written: info.ModTime()}
	if text, known := versions.Load(key); known {
		return text.(string)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	output, err := exec.CommandContext(ctx, program, "--version").Output()
	if err == nil {
		versions.Store(key, string(output))
	}
	return string(output)
}
