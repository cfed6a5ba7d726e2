package hosts_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/guest"
)

// oddUnits has the [Service] section of each unit. K3S stands for the program's path.
var oddUnits = map[string]string{
	"k3s-quotes":   `ExecStart=K3S server --a "1 2" --b='3 "4"' --c=x" "y'z' --d "" --e \;`,
	"k3s-escapes":  `ExecStart=K3S server --a a\x20b --b '\t\s\\\'' --c \101\u00e9 --d \q`,
	"k3s-comments": "ExecStart=K3S server \\\n# the big disk\n  --a 1 \\\n;  --b old \\\n\t--c 3 \\\n\nEnvironment=K3S_A=1",
	"k3s-windows":  "ExecStart = K3S server \\\r\n --a 1\r\nEnvironmentFile=/etc/odd/windows\r",
	"k3s-blank":    "ExecStart=K3S server --a \\ \n --b 2",
	"k3s-prefixes": "Environment=A=1\nExecStart=-:@K3S other server --a ${A}",
	"k3s-dollars":  "Environment=\"A=--a '1 2' --b 3\\\\ 4\" B=b\nExecStart=K3S server $A $NONE --c ${B}/${NONE}x --d x$B --e $$B --f ${B:-x}",
	"k3s-files": "Environment=K3S_A=unit K3S_U=1 'K3S_Q=a b'\nEnvironmentFile=/etc/odd/windows\nEnvironmentFile=\n" +
		"EnvironmentFile=-/etc/odd/*.env\nEnvironmentFile=-/none\nUnsetEnvironment=K3S_U\nExecStart=K3S server",
	"k3s-state":    "StateDirectory=odd\nExecStart=K3S server --a ${STATE_DIRECTORY} --b %S/%j/%N --c 5%%",
	"k3s-shell":    `ExecStart=/bin/sh -c 'set -a; . /etc/odd/1.env; D=$${D:-/d}; exec k3s server --a "$$D/$$K3S_A" --b $$1' name given`,
	"k3s-wrappers": "ExecStart=/usr/bin/env K3S_A=env nice -n 1 /bin/bash -ce \"/etc/odd/script --a 1\"",
	"k3s-dropins":  "Environment=K3S_OLD=1\nExecStart=K3S server --a old",
	"other@":       "ExecStart=K3S agent --a %i --b %I --c %p --d %f",
}

var oddFiles = map[string]string{
	"/etc/odd/windows": "K3S_A=windows\r\nK3S_W='a b' \r\n",
	"/etc/odd/1.env":   "K3S_A=first\nK3S_B=\"a\\\"b\"\n",
	"/etc/odd/2.env":   "# K3S_A=no\nK3S_A = second one \nK3S_C=a\\\nb\n",
	"/etc/odd/script":  "#!/bin/bash\nargs=(server \"$@\")\n[ -f /none ] || args+=(--b '2 3')\nexec k3s \"${args[@]}\"\n",

	"/etc/systemd/system.conf.d/odd.conf":                  "[Manager]\nDefaultEnvironment=K3S_DEFAULT=1\n",
	"/usr/lib/systemd/system/k3s-dropins.service":          "[Service]\nEnvironment=K3S_SHADOWED=1\n",
	"/usr/lib/systemd/system/k3s-dropins.service.d/a.conf": "[Service]\nEnvironment=\nExecStart=\nExecStart=k3s server --a new\n",
	"/usr/lib/systemd/system/k3s-dropins.service.d/b.conf": "[Service]\nEnvironment=K3S_B=vendor\n",
	"/etc/systemd/system/k3s-dropins.service.d/b.conf":     "[Service]\nEnvironment=K3S_C=admin\n",
	"/etc/systemd/system/k3s-dropins.service.d/c.bak":      "[Service]\nEnvironment=K3S_BAK=1\n",
	"/etc/systemd/system/k3s-.service.d/d.conf":            "[Service]\nEnvironment=K3S_PREFIX=1\n",
	"/etc/systemd/system/alias.service.d/e.conf":           "[Service]\nEnvironment=K3S_ALIAS=1\n",
	"/etc/systemd/system/other@.service.d/a.conf":          "[Service]\nEnvironment=K3S_TEMPLATE=%i\n",
}

// settings lists a service's flags in the order of their names, and its K3S_ variables.
func settings(flags, variables []string) string {
	variables = slices.DeleteFunc(variables, func(variable string) bool { return !strings.HasPrefix(variable, "K3S_") })
	return strings.Join(slices.Concat(slices.Sorted(slices.Values(flags)), slices.Sorted(slices.Values(variables))), "\n")
}

// received returns what a unit's process really got. Every flag of the table has a value.
func received(t *testing.T, g *guest.Guest, unit string) string {
	var got struct{ Args, Env []string }
	must(t, json.Unmarshal([]byte(g.Must("cat '/run/got/"+unit+".service'")), &got))
	var flags []string
	for args := got.Args[1:]; len(args) > 0; args = args[1:] {
		flag := strings.TrimPrefix(args[0], "--")
		if !strings.Contains(flag, "=") {
			args = args[1:]
			flag += "=" + args[0]
		}
		flags = append(flags, flag)
	}
	return settings(flags, got.Env)
}

// answers returns what k3spki makes of each service, by asking "systemd" and by reading "files".
// script prints the output of the program describe.
func answers(t *testing.T, g *guest.Guest, script string) map[string]map[string]distro.Command {
	var lists map[string][]distro.Command
	must(t, json.Unmarshal([]byte(g.Must(script)), &lists))
	bySource := map[string]map[string]distro.Command{}
	for source, commands := range lists {
		bySource[source] = map[string]distro.Command{}
		for _, command := range commands {
			bySource[source][command.Service] = command
		}
	}
	return bySource
}

func described(command distro.Command) string {
	assignments := func(all []distro.Setting) (texts []string) {
		for _, setting := range all {
			texts = append(texts, setting.Name+"="+setting.Value)
		}
		return texts
	}
	return settings(assignments(command.Flags), assignments(command.Environment)) + command.Doubt
}

func TestOddUnitsAreReadAsSystemdRunsThem(t *testing.T) {
	t.Parallel()
	const instance = `other@a-b\x2dc`
	g := guest.NewNetwork(t).Add("node", guest.Systemd)
	program := rig.Build(t, rig.Program{Name: "describe", Dir: "test/hosts/describe"})
	g.Copy("/usr/local/bin/describe", program)
	g.Copy("/usr/local/bin/k3s", program)
	for name, text := range oddUnits {
		g.Write("/etc/systemd/system/"+name+".service", "[Service]\nType=oneshot\n"+strings.Replace(text, "K3S ", "/usr/local/bin/k3s ", 1)+"\n")
	}
	for name, text := range oddFiles {
		g.Write(name, text)
	}
	g.Link("/etc/systemd/system/alias.service", "/etc/systemd/system/k3s-dropins.service")
	g.Link("/etc/systemd/system/rescue.target.wants/"+instance+".service", "/etc/systemd/system/other@.service")
	g.Boot()

	units := slices.Sorted(maps.Keys(oddUnits))
	units[slices.Index(units, "other@")] = instance
	g.Await("busctl status >/dev/null")
	g.Must("mkdir /run/got && systemctl start '" + strings.Join(units, "' '") + "'")
	found := answers(t, g, "describe")
	for _, unit := range units {
		want := received(t, g, unit)
		for _, source := range []string{"systemd", "files"} {
			if got := described(found[source][unit]); got != want {
				t.Errorf("%s, from %s:\n%s\nbut the process got:\n%s", unit, source, got, want)
			}
		}
	}
	if len(found["systemd"]) != len(units) || len(found["files"]) != len(units) {
		t.Errorf("%d units run k3s, and these were found: %v", len(units), found)
	}

	// The files stand in if the bus fails, and they know nothing of this variable.
	g.Must("systemctl set-environment LIVE=yes")
	for unit, command := range answers(t, g, "describe")["systemd"] {
		if command.Variable("LIVE").Value != "yes" {
			t.Errorf("systemd was not asked about %s", unit)
		}
	}
	checkEditedUnit(t, g)
}

// checkEditedUnit edits a unit that systemd has loaded. Until a reload, it starts as it was.
func checkEditedUnit(t *testing.T, g *guest.Guest) {
	const (
		name = "k3s-edited"
		file = "/etc/systemd/system/" + name + ".service"
	)
	g.Must(`cat >` + file + ` <<END
[Service]
RemainAfterExit=yes
ExecStartPre=/bin/sh -c 'describe >/run/before-start'
ExecStart=k3s server --a loaded
[Install]
WantedBy=multi-user.target
END
systemctl enable ` + name + ` && systemctl show ` + name + ` && sed -i s/loaded/edited/ ` + file)

	found := answers(t, g, "describe")
	if flag, _ := found["files"][name].Flag("a"); flag.Value != "edited" {
		t.Errorf("the files' answer is %#v", flag)
	}
	if doubt := found["systemd"][name].Doubt; !strings.Contains(doubt, "daemon-reload") {
		t.Errorf("while it is stopped, the doubt is %q", doubt)
	}
	g.Must("systemctl start " + name)
	for script, use := range map[string]distro.Use{"cat /run/before-start": distro.Calling, "describe": distro.Running} {
		asked := answers(t, g, script)["systemd"][name]
		flag, _ := asked.Flag("a")
		if flag.Value != "loaded" || flag.File != file || asked.Use != use || asked.Doubt != "" {
			t.Errorf("%s: systemd's answer is %#v", script, asked)
		}
	}
}
