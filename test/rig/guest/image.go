package guest

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
)

// Marker is a file that only guests have. It tells a stand-in that it may use
// "/" and addresses other than loopback.
const Marker = "/etc/k3spki-guest"

const cloudInitSwitch = "/etc/cloud/cloud-init.disabled"

// NoCloud as the only source keeps cloud-init from every metadata address. The
// modules are those that run user data.
const cloudConfig = `datasource_list: [NoCloud]
network: {config: disabled}
cloud_init_modules: [bootcmd, write-files]
cloud_config_modules: [runcmd]
cloud_final_modules: [scripts-user, final-message]
`

// cloudInitStages are cloud-init's OpenRC services.
var cloudInitStages = []string{"cloud-init-local", "cloud-init", "cloud-config", "cloud-final"}

func (g *Guest) prepareImage() {
	g.t.Helper()
	g.Write(Marker, "")
	g.Write("/etc/hostname", g.Name+"\n")
	g.Write("/etc/hosts", "127.0.0.1 localhost "+g.Name+"\n")
	g.Write("/etc/resolv.conf", "")
	g.Write("/etc/machine-id", "")
	// These files rank below the environment, as an instance's role and region do.
	g.Write("/root/.aws/credentials", "[default]\naws_access_key_id = node\naws_secret_access_key = testing\n")
	g.Write("/root/.aws/config", "[default]\nregion = us-east-1\n")
	g.Write("/etc/cloud/cloud.cfg.d/90_dpkg.cfg", cloudConfig)
	g.Write(cloudInitSwitch, "")

	env := g.network.env()
	g.Write("/etc/systemd/system.conf.d/guest.conf", "[Manager]\nDefaultEnvironment="+strings.Join(env, " ")+"\n")
	for _, unit := range []string{"sys-fs-fuse-connections.mount", "apt-daily.timer", "apt-daily-upgrade.timer", "console-getty.service", "systemd-sysctl.service"} {
		g.Link(unitDir+unit, "/dev/null")
	}
	g.Link(unitDir+"containerd.service", "/dev/null") // until InstallKubelet

	g.Write("/etc/rc.conf", "rc_sys=systemd-nspawn\nrc_cgroup_mode=unified\nexport "+strings.Join(env, " ")+"\n")
	// These set up hardware and the kernel, which are the host's.
	for _, service := range []string{"cgroups", "hwclock.sh", "procps"} {
		g.Remove("/etc/runlevels/sysinit/" + service)
	}
	for _, stage := range cloudInitStages {
		g.Remove("/etc/runlevels/default/" + stage)
	}
}

// Write writes a file and its directories. One that starts with "#!" is executable.
func (g *Guest) Write(name, content string) {
	g.t.Helper()
	mode := os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	g.write(name, []byte(content), mode)
}

// Copy copies a file of the host into the guest, as an executable.
func (g *Guest) Copy(name, source string) {
	g.t.Helper()
	content, err := os.ReadFile(source)
	g.must(err)
	g.write(name, content, 0o755)
}

func (g *Guest) write(name string, content []byte, mode os.FileMode) {
	g.t.Helper()
	g.Remove(name)
	g.must(g.disk.MkdirAll("."+path.Dir(name), 0o755))
	g.must(g.disk.WriteFile("."+name, content, mode))
}

// Link makes a symbolic link.
func (g *Guest) Link(name, target string) {
	g.t.Helper()
	g.Remove(name)
	g.must(g.disk.MkdirAll("."+path.Dir(name), 0o755))
	g.must(g.disk.Symlink(target, "."+name))
}

// Remove removes a file or a tree, if it is there.
func (g *Guest) Remove(name string) {
	g.t.Helper()
	g.must(g.disk.RemoveAll("." + name))
}

// Read returns a file of the disk, or "" if it is absent. /run and /tmp are not on the disk.
func (g *Guest) Read(name string) string {
	g.t.Helper()
	content, err := g.disk.ReadFile("." + name)
	if !errors.Is(err, fs.ErrNotExist) {
		g.must(err)
	}
	return string(content)
}

// Path returns where the test finds a file of the guest's disk.
func (g *Guest) Path(name string) string { return g.path("root") + name }

// Bind shows a file or directory of the host in the guest, read-only, from the next boot on.
func (g *Guest) Bind(name, source string) {
	g.options = append(g.options, "--bind-ro="+source+":"+name)
}

// SetUserData turns cloud-init on, with user data for the next boot.
func (g *Guest) SetUserData(userData string) {
	g.t.Helper()
	g.Write("/var/lib/cloud/seed/nocloud/meta-data", "instance-id: "+g.Name+"\n")
	g.Write("/var/lib/cloud/seed/nocloud/user-data", userData)
	g.Remove(cloudInitSwitch)
	for _, stage := range cloudInitStages {
		g.Link("/etc/runlevels/default/"+stage, "/etc/init.d/"+stage)
	}
}

// AwaitCloudInit waits for the end of this boot's cloud-init. If that failed,
// the error has all that the user data printed.
func (g *Guest) AwaitCloudInit() error {
	g.t.Helper()
	var result struct{ V1 struct{ Errors []string } }
	g.must(json.Unmarshal([]byte(g.Await("grep . /run/cloud-init/result.json")), &result))
	if len(result.V1.Errors) == 0 {
		return nil
	}
	return errors.New(strings.Join(result.V1.Errors, "\n") + "\n" + g.Read("/var/log/cloud-init-output.log"))
}
