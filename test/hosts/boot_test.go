package hosts_test

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/guest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

// addService adds a service that runs a Sleeper, with a command line such as "rke2 agent".
func addService(g *guest.Guest, name, command string) {
	program, arguments, _ := strings.Cut("/usr/local/bin/"+command, " ")
	g.WriteSleeper(program)
	if g.Init == guest.OpenRC {
		g.Write("/etc/init.d/"+name, fmt.Sprintf(
			"#!/sbin/openrc-run\nsupervisor=supervise-daemon\nrespawn_delay=2\nrespawn_max=0\nerror_log=/var/log/%s.log\ncommand=%s\ncommand_args=%q\n",
			name, program, arguments))
		return
	}
	g.Write("/etc/systemd/system/"+name+".service", "[Service]\nExecStart="+program+" "+arguments+"\n[Install]\nWantedBy=multi-user.target\n")
}

// bootFailing boots a guest whose user data has to fail, and say why.
func bootFailing(t *testing.T, g *guest.Guest, phrase string) {
	t.Helper()
	g.Boot()
	tf.Says(t, fmt.Sprint(g.AwaitCloudInit()), phrase)
}

const withLabel = `config = "node-label: [\"a=it's\"]"`

// The images have the program in /usr/local/bin, which is not on the PATH of cloud-init under OpenRC.
func TestServiceStartsOnlyAfterInstall(t *testing.T) {
	t.Parallel()
	accounts := map[string]account{"k3s": newAccount(t, "k3s"), "rke2": newAccount(t, "rke2")}
	for name, c := range map[string]struct {
		system   guest.Init
		version  int
		format   string
		command  string
		enabled  bool
		released bool
	}{
		"cloud-init":                    {system: guest.Systemd, version: 2, format: "cloud-init", command: "k3s server"},
		"cloud-init, enabled":           {system: guest.Systemd, version: 2, format: "cloud-init", command: "k3s server", enabled: true, released: true},
		"cloud-init, RKE2 agent":        {system: guest.Systemd, version: 2, format: "cloud-init", command: "rke2 agent", enabled: true},
		"cloud-init, OpenRC":            {system: guest.OpenRC, version: 2, format: "cloud-init", command: "k3s agent", enabled: true, released: true},
		"shell":                         {system: guest.Systemd, version: 2, format: "shell", command: "k3s agent"},
		"shell, OpenRC":                 {system: guest.OpenRC, version: 2, format: "shell", command: "k3s server"},
		"version 1":                     {system: guest.Systemd, version: 1, format: "cloud-init", command: "k3s server", enabled: true},
		"version 1, cloud-init, OpenRC": {system: guest.OpenRC, version: 1, format: "cloud-init", command: "k3s agent", enabled: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program, role, _ := strings.Cut(c.command, " ")
			network := guest.NewNetwork(t)
			g := network.Add("node", c.system)
			services := map[string]string{"k3s": "k3s server", "k3s-agent": "k3s agent"}
			if program == "rke2" {
				services = map[string]string{"rke2-server": "rke2 server", "rke2-agent": "rke2 agent"}
			}
			for service, command := range services {
				addService(g, service, command)
				if c.enabled {
					g.Enable(service)
				}
			}
			directory := "/usr/local/bin"
			if c.version == 1 {
				directory = "/usr/bin"
			}
			g.Copy(directory+"/k3spki", gate{released: c.released}.packages(t).Program)
			g.SetUserData(userData(t, c.version, withLabel, impatient,
				fmt.Sprintf("role = %q\ndistribution = %q\nformat = %q", role, program, c.format)))

			bootFailing(t, g, "store is unavailable")
			wantStarts(t, g)

			t.Log("a reboot on which not even the user data can be fetched")
			g.PowerCut()
			g.Write("/etc/cloud/cloud-init.disabled", "")
			g.Boot()
			g.Await("pgrep --full '^k3spki install'")
			wantEnabled(t, g, "k3spki-sync", true)
			wantStarts(t, g)

			network.ServeAWS(accounts[program].aws.URL)
			awaitStarts(t, g, 1)
			awaitSync(g)
			wantStarts(t, g, c.command)
			wantTokenAndLabel(t, g, "/etc/rancher/"+program+"/k3spki/token", program)
		})
	}
}

func wantTokenAndLabel(t *testing.T, g *guest.Guest, tokenFile, program string) {
	t.Helper()
	if !strings.HasPrefix(g.Read(tokenFile), "K10") {
		t.Error("the service started without its token")
	}
	must(t, contains(g.Read("/etc/rancher/"+program+"/config.yaml.d/50-user-data.yaml"), "a=it's"))
}

// bootK3os stands in for k3os's own boot, above real OpenRC. k3os forgets /etc,
// takes boot_cmd from the disk alone, and starts k3s whatever came of the commands.
func bootK3os(t *testing.T, g *guest.Guest, userData string) (output string) {
	t.Helper()
	var kept, fetched struct {
		Boot  []string                         `yaml:"boot_cmd"`
		Run   []string                         `yaml:"run_cmd"`
		Files []struct{ Path, Content string } `yaml:"write_files"`
	}
	must(t, yaml.Unmarshal([]byte(g.Read("/var/lib/rancher/k3os/config.d/00-k3spki.yaml")), &kept))
	must(t, yaml.Unmarshal([]byte(userData), &fetched))
	g.PowerCut()
	for _, forgotten := range []string{"/etc/conf.d/k3s-service", "/etc/init.d/k3spki-sync", "/etc/rancher"} {
		g.Remove(forgotten)
	}
	g.Boot()
	for _, command := range kept.Boot {
		g.Must(command)
	}
	for _, file := range fetched.Files {
		g.Write(file.Path, file.Content)
	}
	output = g.Run(strings.Join(fetched.Run, "\n")).Stderr
	control(g, "start", "k3s-service")
	return output
}

func TestK3osStartsOnlyAfterInstall(t *testing.T) {
	t.Parallel()
	a := newAccount(t, "k3os")
	for _, gate := range []gate{version1, version2} {
		t.Run(gate.name, func(t *testing.T) {
			t.Parallel()
			network := guest.NewNetwork(t)
			g := network.Add("node", guest.OpenRC)
			addService(g, "k3s-service", "k3s server")
			g.Copy("/usr/local/bin/k3spki", guest.Current(t).Program)
			text := userData(t, gate.version, asServer, `distribution = "k3os"`, withLabel, impatient)
			tf.Says(t, bootK3os(t, g, text), "store is unavailable")
			bootK3os(t, g, "")
			g.Await("pgrep --full '^k3spki install'")
			wantStarts(t, g)

			network.ServeAWS(a.aws.URL)
			awaitStarts(t, g, 1)
			awaitSync(g)
			wantTokenAndLabel(t, g, "/var/lib/k3spki/token", "k3s")
		})
	}
}

func TestImageWithoutK3spkiStartsNothing(t *testing.T) {
	t.Parallel()
	g := guest.NewNetwork(t).Add("node", guest.Systemd)
	g.InstallK3s("server", guest.Sleeper)
	g.Enable("k3s")
	g.SetUserData(userData(t, 2, asServer))
	bootFailing(t, g, "k3spki: not found")
	wantStarts(t, g)
}

func TestShellFormStopsAServiceThatCameFirst(t *testing.T) {
	t.Parallel()
	script := userData(t, 2, asServer, asShell, impatient)
	guest.Each(t, func(t *testing.T, system guest.Init) {
		g := guest.NewNetwork(t).Add("node", system)
		g.InstallK3s("server", guest.Sleeper)
		g.Enable("k3s")
		g.Copy("/usr/local/bin/k3spki", guest.Current(t).Program)
		g.Boot()
		awaitStarts(t, g, 1)
		first := g.AwaitService("k3s")
		tf.Says(t, g.Run(script).Stderr, "store is unavailable")
		g.Must("test ! -e /proc/" + first)
		wantStarts(t, g, "k3s server")
	})
}

func TestAUnitThatRequiresK3sStartsOnTheFirstBoot(t *testing.T) {
	t.Parallel()
	a := newAccount(t, "k3s")
	g := a.guest(t, guest.Systemd)
	g.InstallK3s("server", guest.Sleeper)
	addService(g, "dependent", "dependent run")
	g.Write("/etc/systemd/system/dependent.service.d/needs.conf", "[Unit]\nRequires=k3s.service\nAfter=k3s.service\n")
	g.Enable("k3s dependent")
	g.InstallPackage(guest.Current(t).Deb)
	g.SetUserData(userData(t, 2, asServer))
	g.Boot()
	must(t, g.AwaitCloudInit())
	awaitStarts(t, g, 2)
	wantStarts(t, g, "k3s server", "dependent run")
	a.wantStoredCA(t, g)
}

// withScript makes a multi-part document. cloud-init runs its scripts in the
// order of their names, and the user data's own is "runcmd".
func withScript(userData, name, script string) string {
	return fmt.Sprintf(`Content-Type: multipart/mixed; boundary="next"
MIME-Version: 1.0

--next
Content-Type: text/x-shellscript
Content-Disposition: attachment; filename=%q

%s
--next
Content-Type: text/cloud-config

%s
--next--
`, name, script, userData)
}

func TestK3sMayComeBeforeOrAfterTheUserData(t *testing.T) {
	t.Parallel()
	const installK3s = "#!/bin/sh -e\n" + guest.K3sInstaller + ` server --data-dir /srv/k3s
if [ -d /run/systemd/system ]; then systemctl enable k3s; systemctl restart k3s; else rc-update add k3s default; rc-service k3s restart; fi`
	a := newAccount(t, "k3s")
	text := userData(t, 2, asServer)
	for _, name := range []string{"first.sh", "setup.sh"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			guest.Each(t, func(t *testing.T, system guest.Init) {
				g := a.guest(t, system)
				g.StageK3s(guest.Sleeper)
				g.Copy("/usr/local/bin/k3spki", guest.Current(t).Program)
				g.SetUserData(withScript(text, name, installK3s))
				g.Boot()
				must(t, g.AwaitCloudInit())
				awaitStarts(t, g, 1)
				awaitSync(g)
				wantEnabled(t, g, "k3spki-sync", true)
				g.Must("test -s /srv/k3s/server/tls/server-ca.key; test ! -e /var/lib/rancher/k3s")
			})
		})
	}
}
