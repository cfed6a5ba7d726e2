package recording

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

// The parts of a snapshot that are not files.
const (
	modesPart   = "modes.json"
	statusPart  = "status.json"
	exitPart    = "status.exit"
	metricsPart = "metrics.prom"
)

// A Node is the file system of one machine, with the node program on it.
type Node struct {
	T    testing.TB
	Root string
	// Env is the program's environment, or nil for [rig.Env].
	Env []string
}

// Command returns the command that runs the node program there.
func (n Node) Command(args ...string) rig.Command {
	n.T.Helper()
	return rig.Command{Path: Program(n.T, rig.K3spki), Args: append(args, "--root", n.Root), Env: n.Env}
}

// Run runs the node program, and checks its exit status.
func (n Node) Run(code int, args ...string) rig.Result {
	n.T.Helper()
	result := rig.Run(n.T, n.Command(args...))
	if result.Code != code {
		n.T.Fatalf("k3spki %s: want exit status %d, got %s", strings.Join(args, " "), code, result)
	}
	return result
}

// Files returns the node's own files and its drop-in, by their absolute paths, and their modes.
func (n Node) Files() Snapshot {
	n.T.Helper()
	seen := Snapshot{}
	modes := map[string]string{}
	for _, pattern := range []string{"var/lib/k3spki/*.json", "etc/rancher/*/config.yaml.d/*"} {
		names, err := fs.Glob(os.DirFS(n.Root), pattern)
		must(n.T, err)
		for _, name := range names {
			data, err := os.ReadFile(filepath.Join(n.Root, name))
			must(n.T, err)
			info, err := os.Stat(filepath.Join(n.Root, name))
			must(n.T, err)
			seen["/"+name] = string(data)
			modes["/"+name] = fmt.Sprintf("%#o", info.Mode().Perm())
		}
	}
	text, err := json.Marshal(modes)
	must(n.T, err)
	seen[modesPart] = string(text)
	return seen
}

// Plant gives the node the files of a snapshot, as if the release had written them there.
func (n Node) Plant(recorded Snapshot) {
	n.T.Helper()
	var modes map[string]string
	must(n.T, json.Unmarshal([]byte(recorded[modesPart]), &modes))
	for name, octal := range modes {
		mode, err := strconv.ParseUint(octal, 0, 32)
		must(n.T, err)
		path := filepath.Join(n.Root, name)
		must(n.T, os.MkdirAll(filepath.Dir(path), 0o750))
		must(n.T, os.WriteFile(path, []byte(recorded[name]), fs.FileMode(mode)))
	}
}

// Status returns what `status --json` prints, and its exit status.
func (n Node) Status(flags ...string) Snapshot {
	n.T.Helper()
	result := rig.Run(n.T, n.Command(append([]string{"status", "--json"}, flags...)...))
	if !json.Valid([]byte(result.Stdout)) {
		n.T.Fatalf("status printed no JSON: %s", result)
	}
	return Snapshot{statusPart: result.Stdout, exitPart: strconv.Itoa(result.Code)}
}

// Metrics runs `sync --watch` until it has looked at the node, and returns its metrics.
func (n Node) Metrics(flags ...string) Snapshot {
	n.T.Helper()
	address := rig.Loopback(rig.FreePort(n.T))
	sync := rig.Start(n.T, n.Command(append([]string{"sync", "--watch", "--metrics-address", address}, flags...)...))
	defer sync.Stop()
	var metrics []byte
	sync.Await(n.T, "metrics", func() error {
		resp, err := http.Get("http://" + address + "/metrics")
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }()
		metrics, err = io.ReadAll(resp.Body)
		if err == nil && !strings.Contains(string(metrics), " gauge\n") {
			return errors.New("sync has not looked at the node yet")
		}
		return err
	})
	return Snapshot{metricsPart: string(metrics)}
}

// Join returns one snapshot with the parts of all.
func Join(snapshots ...Snapshot) Snapshot {
	joined := Snapshot{}
	for _, snapshot := range snapshots {
		maps.Copy(joined, snapshot)
	}
	return joined
}
