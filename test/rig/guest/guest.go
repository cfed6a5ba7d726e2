package guest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

// An Init is an init system.
type Init string

// The init systems.
const (
	Systemd Init = "systemd"
	OpenRC  Init = "openrc"
)

// Each runs test as a parallel subtest for each init system.
func Each(t *testing.T, test func(*testing.T, Init)) {
	t.Helper()
	for _, system := range []Init{Systemd, OpenRC} {
		t.Run(string(system), func(t *testing.T) {
			t.Parallel()
			test(t, system)
		})
	}
}

const searchPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"

// A Guest is one machine. Its methods fail the test on an error, unless they
// return one. It is off until [Guest.Boot], and its disk outlasts a power cut.
type Guest struct {
	Name string
	IP   string
	Init Init

	t       testing.TB
	network *Network
	id      string   // names its network namespace, its cgroup and its directory
	disk    *os.Root // its files, except those that a boot mounts
	options []string // more arguments for systemd-nspawn
	nspawn  *rig.Process
	initPID string
}

// Add adds a guest whose image is plain Debian. Its AWS key is called "node".
func (n *Network) Add(name string, system Init) *Guest {
	n.t.Helper()
	g := &Guest{Name: name, Init: system, t: n.t, network: n}
	n.connect(g)
	for _, dir := range []string{"upper", "work", "root"} {
		g.must(os.MkdirAll(g.path(dir), 0o755))
	}
	layers := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", baseRoot(), g.path("upper"), g.path("work"))
	host(g.t, "mount", "-t", "overlay", "-o", layers, "overlay", g.path("root"))
	var err error
	g.disk, err = os.OpenRoot(g.path("root"))
	g.must(err)
	g.t.Cleanup(g.remove)
	g.prepareImage()
	return g
}

func (g *Guest) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatalf("%s: %v", g.Name, err)
	}
}

func (g *Guest) path(name string) string { return filepath.Join(scratch, g.id, name) }

func (g *Guest) cgroup() string { return filepath.Join(cgroupMount, os.Getenv(cgroupVariable), g.id) }

func (g *Guest) remove() {
	if g.t.Failed() {
		g.t.Logf("the logs of %s:\n%s", g.Name, g.logTails())
	}
	g.PowerCut()
	g.must(g.disk.Close())
	host(g.t, "umount", "--lazy", g.path("root"))
	host(g.t, "ip", "netns", "delete", g.id)
	g.must(os.RemoveAll(g.path("")))
}

// nspawnCommand runs systemd-nspawn on the guest's disk, in the guest's cgroup.
func (g *Guest) nspawnCommand(args ...string) rig.Command {
	g.t.Helper()
	g.must(os.MkdirAll(g.cgroup(), 0o755))
	words := []string{
		"-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`, g.cgroup(),
		"systemd-nspawn", "--quiet", "--directory=" + g.path("root"), "--machine=" + g.id, "--hostname=" + g.Name,
		"--network-namespace-path=/run/netns/" + g.id, "--register=no", "--keep-unit",
		"--resolv-conf=off", "--timezone=off", "--link-journal=no",
	}
	for _, variable := range g.network.env() {
		words = append(words, "--setenv="+variable)
	}
	env := []string{"PATH=" + os.Getenv("PATH"), "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1"}
	return rig.Command{Path: "sh", Args: slices.Concat(words, g.options, args), Env: env}
}

// Boot powers the guest on, and returns once its service manager answers.
// Services and cloud-init are still starting then.
func (g *Guest) Boot() {
	g.t.Helper()
	if g.nspawn != nil {
		g.t.Fatalf("%s is on already", g.Name)
	}
	program := "--boot"
	answers := "systemctl show --property=Version"
	if g.Init == OpenRC {
		program = "/sbin/openrc-init"
		answers = "grep -qx default /run/openrc/softlevel"
	}
	command := g.nspawnCommand("--console=read-only", "--kill-signal=SIGKILL", program)
	command.Log = g.path("console")
	var err error
	g.nspawn, err = rig.Launch(command)
	g.must(err)
	g.nspawn.Await(g.t, g.Name+" to boot", g.findInit)
	g.Await(answers)
}

// findInit passes once the guest's first process has become its init system.
// Before that, a command that entered it could still see the host's files.
func (g *Guest) findInit() error {
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", g.nspawn.PID()))
	for pid := range strings.FieldsSeq(string(children)) {
		name, _ := os.ReadFile("/proc/" + pid + "/comm")
		if slices.Contains([]string{"systemd\n", "openrc-init\n"}, string(name)) {
			g.initPID = pid
			return nil
		}
	}
	return errors.Join(errors.New("it has no init yet"), err)
}

// PowerCut ends every process of the guest at once. Unlike a real one, it loses
// no write that the kernel had accepted. It does nothing to a guest that is off.
func (g *Guest) PowerCut() {
	g.t.Helper()
	if g.nspawn != nil {
		g.nspawn.Stop()
		g.nspawn = nil
	}
	g.must(removeCgroup(g.cgroup()))
}

// Reboot shuts the guest down in order, and boots it again.
func (g *Guest) Reboot() {
	g.t.Helper()
	if g.Init == OpenRC {
		g.Must("openrc shutdown")
	} else {
		g.Run("systemctl --no-block poweroff") // the shutdown may kill this command
		rig.Eventually(g.t, g.Name+" to shut down", func() error {
			if g.nspawn.Running() {
				return errors.New("it still runs")
			}
			return nil
		})
	}
	g.PowerCut()
	g.Boot()
}

// Run runs a script as root, with "sh -e", and leaves its exit status to the
// caller. On a guest that is off, it changes the image as a build step would.
func (g *Guest) Run(script string) rig.Result {
	g.t.Helper()
	if g.nspawn == nil {
		defer g.PowerCut()
		return rig.Run(g.t, g.nspawnCommand("--console=pipe", "--as-pid2", "sh", "-ec", script))
	}
	return rig.Run(g.t, rig.Command{
		Path: "nsenter",
		Args: []string{"--target", g.initPID, "--all", "/bin/sh", "-ec", script},
		Env:  append(g.network.env(), searchPath, "HOME=/root"),
	})
}

// Must runs a script that has to succeed, and returns its trimmed standard output.
func (g *Guest) Must(script string) string {
	g.t.Helper()
	result := g.Run(script)
	if result.Code != 0 {
		g.t.Fatalf("on %s, %s: %s", g.Name, script, result)
	}
	return strings.TrimSpace(result.Stdout)
}

// Await repeats a script until it succeeds, and returns its trimmed standard output.
func (g *Guest) Await(script string) string {
	g.t.Helper()
	var result rig.Result
	g.nspawn.Await(g.t, fmt.Sprintf("%q on %s", script, g.Name), func() error {
		result = g.Run(script)
		if result.Code != 0 {
			return errors.New(result.String())
		}
		return nil
	})
	return strings.TrimSpace(result.Stdout)
}

// logTails returns the end of each log that may explain a failure.
func (g *Guest) logTails() string {
	if g.nspawn == nil || g.initPID == "" || !g.nspawn.Running() {
		return rig.Tail(g.path("console"))
	}
	script := "tail -n 40 /var/log/cloud-init-output.log /var/log/k[03]s*.log 2>/dev/null || true"
	if g.Init == Systemd {
		script += "; journalctl --no-pager --no-hostname --lines=80 --unit='k[03]s*' --unit='rke2*' --unit='etcd*'"
	}
	return g.Run(script).Stdout
}
