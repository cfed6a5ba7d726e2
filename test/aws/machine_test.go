package aws_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
)

type initSystem string

const (
	systemd initSystem = "systemd"
	openRC  initSystem = "openrc"
	// k3os is OpenRC with an /etc that no reboot keeps.
	k3os initSystem = "k3os"
)

// A machine is a scratch root that boots as cloud-init or k3os would boot it.
// Its PATH has only links to a few tools, k3spki and the stand-ins in testdata,
// so the real service manager is out of reach.
type machine struct {
	t        *testing.T
	root     string
	system   initSystem
	services []string
	env      []string
	boots    int
}

// newMachine returns an image in which services are installed, and none is enabled.
func newMachine(t *testing.T, system initSystem, services []string, env ...string) *machine {
	t.Helper()
	m := &machine{t: t, root: t.TempDir(), system: system, services: services}
	bin := t.TempDir()
	tools := []string{rig.Build(t, rig.K3spki)}
	for _, name := range []string{"sh", "cat", "chmod", "cp", "grep", "mkdir", "mv", "rm", "sed"} {
		tools = append(tools, rig.Tool(t, name))
	}
	standIns := []string{"rc-service", "rc-update", "note-start"}
	if system == systemd {
		standIns = []string{"systemctl"}
	}
	for _, name := range standIns {
		tools = append(tools, filepath.Join(rig.Repository(t), "test/aws/testdata", name))
	}
	for _, tool := range tools {
		must(t, os.Symlink(tool, filepath.Join(bin, filepath.Base(tool))))
	}
	m.env = slices.Concat(rig.Env(t, "PATH="+bin, "K3SPKI_ROOT="+m.root), env)
	m.layEtc()
	return m
}

func (m *machine) path(name string) string { return filepath.Join(m.root, name) }

func (m *machine) layEtc() {
	must(m.t, os.RemoveAll(m.path("etc")))
	must(m.t, os.MkdirAll(m.path("etc/enabled"), 0o700))
	for _, name := range m.services {
		if m.system == systemd {
			write(m.t, m.path("etc/systemd/system/"+name+".service"), "[Service]\n")
			continue
		}
		write(m.t, m.path("etc/init.d/"+name), "start_pre() { true; }\ncommand=note-start\ncommand_args=\""+name+" \\\n  >>/dev/null\"\n")
		write(m.t, m.path("etc/conf.d/"+name), `rc_after="ccapply"`)
	}
}

func (m *machine) enable(service string) { write(m.t, m.path("etc/enabled/"+service), "") }

func (m *machine) sh(script string) rig.Result {
	m.t.Helper()
	return rig.Run(m.t, rig.Command{Path: rig.Tool(m.t, "sh"), Args: []string{"-c", script}, Env: m.env, Dir: m.root})
}

func (m *machine) start(service string) {
	if m.system == systemd {
		m.sh("systemctl start " + service)
	} else {
		m.sh("rc-service " + service + " start")
	}
}

func (m *machine) list(dir string) []string {
	entries, err := os.ReadDir(m.path(dir))
	must(m.t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// boot boots or reboots the machine, and returns the result of the user data's last command.
func (m *machine) boot(userData string) (last rig.Result) {
	m.t.Helper()
	m.boots++
	must(m.t, os.RemoveAll(m.path("run")))
	must(m.t, os.MkdirAll(m.path("run/running"), 0o700))
	write(m.t, m.path("started"), "")
	if m.system == k3os {
		return m.bootK3os(userData)
	}
	if m.system == systemd {
		m.sh("systemctl daemon-reload")
	}
	var config struct{ Bootcmd, Runcmd [][3]string }
	if strings.HasPrefix(userData, "#cloud-config\n") {
		must(m.t, yaml.Unmarshal([]byte(userData), &config))
	} else {
		config.Runcmd = [][3]string{{"sh", "-c", userData}}
	}
	for _, command := range config.Bootcmd {
		if last = m.sh(command[2]); last.Code != 0 {
			m.t.Fatalf("bootcmd: %s", last)
		}
	}
	for _, service := range m.list("etc/enabled") {
		m.start(service)
	}
	for _, command := range config.Runcmd {
		if m.boots == 1 {
			last = m.sh(command[2])
		}
	}
	return last
}

// bootK3os takes boot_cmd from the disk alone, and starts k3s whatever came of the commands.
func (m *machine) bootK3os(userData string) (last rig.Result) {
	m.t.Helper()
	type config struct {
		Boot  []string                         `yaml:"boot_cmd"`
		Run   []string                         `yaml:"run_cmd"`
		Files []struct{ Path, Content string } `yaml:"write_files"`
	}
	var kept, fetched config
	must(m.t, yaml.Unmarshal([]byte(read(m.root, "var/lib/rancher/k3os/config.d/00-k3spki.yaml")), &kept))
	must(m.t, yaml.Unmarshal([]byte(userData), &fetched))
	m.layEtc()
	for _, command := range kept.Boot {
		m.sh(command)
	}
	for _, file := range fetched.Files {
		write(m.t, m.path(file.Path), file.Content)
	}
	for _, command := range fetched.Run {
		if last = m.sh(command); last.Code != 0 {
			break
		}
	}
	m.start("k3s-service")
	return last
}

// ran checks which services were started since the last boot, even for a moment.
func (m *machine) ran(services ...string) {
	m.t.Helper()
	got := strings.Fields(read(m.root, "started"))
	slices.Sort(got)
	slices.Sort(services)
	if got = slices.Compact(got); !slices.Equal(got, services) {
		m.t.Fatalf("boot %d started %v, want %v", m.boots, got, services)
	}
}
