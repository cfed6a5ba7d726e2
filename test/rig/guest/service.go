package guest

import (
	"embed"
	"path/filepath"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

//go:embed files
var files embed.FS

// A Program is what runs as a guest's k3s.
type Program int

const (
	// StandIn is the k3s stand-in, with real etcd and kube-apiserver, or the
	// program that [K3sVariable] names.
	StandIn Program = iota
	// Sleeper is a script that notes its start, says that it is ready, and
	// sleeps. It costs nothing, and will do for a test of what precedes a start.
	Sleeper
)

// K3sInstaller is where [Guest.StageK3s] leaves its stand-in for k3s's install.sh.
// It takes the role, and then more arguments for the service.
const K3sInstaller = "/opt/k3s/install"

func (g *Guest) writeEmbedded(name, source string) {
	g.t.Helper()
	content, err := files.ReadFile("files/" + source)
	g.must(err)
	g.Write(name, string(content))
}

// StageK3s puts [K3sInstaller] and its program in the image, and installs nothing.
func (g *Guest) StageK3s(program Program) {
	g.t.Helper()
	g.writeEmbedded(K3sInstaller, "install-k3s")
	g.writeEmbedded("/opt/k3s/uninstall", "uninstall-k3s")
	g.Write("/opt/k3s/init", string(g.Init))
	if program == Sleeper {
		g.WriteSleeper("/opt/k3s/k3s")
		return
	}
	// k3s has no use for these, but the named program may be a build of the stand-in.
	g.bindTools("etcd", "kube-apiserver")
	if named := namedK3s(); named != "" {
		g.Copy("/opt/k3s/k3s", named)
		g.prepareForK3s()
		return
	}
	g.Copy("/opt/k3s/k3s", rig.Build(g.t, rig.StandinK3s))
}

func (g *Guest) bindTools(tools ...string) {
	g.t.Helper()
	for _, tool := range tools {
		source, err := filepath.EvalSymlinks(rig.Tool(g.t, tool))
		g.must(err)
		g.Bind("/usr/bin/"+tool, source)
	}
}

// InstallK3s installs the service "k3s" for the role "server", or "k3s-agent"
// for "agent", and neither enables nor starts it. Arguments may follow the role.
func (g *Guest) InstallK3s(role string, program Program) {
	g.t.Helper()
	g.StageK3s(program)
	g.Must(K3sInstaller + " " + role)
}

// WriteSleeper writes the [Sleeper] program, for a service of the test's own.
func (g *Guest) WriteSleeper(name string) {
	g.t.Helper()
	g.writeEmbedded(name, "sleeper")
}

// Sleepers returns the command line of each start of a [Sleeper] so far, such as "k3s server".
func (g *Guest) Sleepers() []string {
	g.t.Helper()
	return strings.FieldsFunc(g.Read("/var/log/sleepers"), func(r rune) bool { return r == '\n' })
}

// Enable has a service start at boot.
func (g *Guest) Enable(service string) {
	g.t.Helper()
	if g.Init == OpenRC {
		g.Must("rc-update add " + service + " default")
		return
	}
	g.Must("systemctl enable " + service)
}

// AwaitService waits until a service has started, and returns its main process's id.
// OpenRC says so as soon as the supervisor runs, even while a gate holds the service back.
func (g *Guest) AwaitService(service string) string {
	g.t.Helper()
	if g.Init == OpenRC {
		return g.Await("rc-service --quiet " + service + " status; pid=$(cat /run/openrc/options/" + service + "/child_pid); kill -0 $pid; echo $pid")
	}
	return g.Await("systemctl --quiet is-active " + service + "; systemctl show -P MainPID " + service)
}

// Log returns what a service and its gate have printed.
func (g *Guest) Log(service string) string {
	g.t.Helper()
	if g.Init == OpenRC {
		return g.Read("/var/log/" + service + ".log")
	}
	return g.Must("journalctl --no-pager --output=cat --unit=" + service)
}
