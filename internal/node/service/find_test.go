package service_test

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/specs"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/service"
)

const (
	etcUnits = "/etc/systemd/system/"
	libUnits = "/usr/lib/systemd/system/"
	wants    = etcUnits + "multi-user.target.wants/"
	mainUnit = etcUnits + "k3s.service"
	script   = "/opt/start"
)

// files maps paths to their content, or to "-> TARGET" for a link.
type files = map[string]string

func find(d identity.Distribution, contents files) distro.Services {
	disk := fstest.MapFS{}
	for name, text := range contents {
		file := &fstest.MapFile{Data: []byte(text)}
		if target, isLink := strings.CutPrefix(text, "-> "); isLink {
			file = &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
		}
		disk[name[1:]] = file
	}
	return service.InImage(distro.Disk{FS: disk}, "").Find(specs.Of(d))
}

func runs(line string) string { return "[Service]\nExecStart=" + line + "\n" }

// describe gives the flags and K3S_ variables, with "?" for what is computed, and "doubt" at the end if there is one.
func describe(command distro.Command) string {
	var parts []string
	add := func(setting distro.Setting) {
		if setting.Computed {
			setting.Value = "?"
		}
		parts = append(parts, setting.Name+"="+setting.Value)
	}
	for _, flag := range command.Flags {
		add(flag)
	}
	for _, variable := range command.Environment {
		if strings.HasPrefix(variable.Name, "K3S_") {
			add(variable)
		}
	}
	if command.Doubt != "" {
		parts = append(parts, "doubt")
	}
	return strings.Join(parts, "|")
}

func wantServer(t *testing.T, name string, contents files, want string) {
	t.Helper()
	command, err := find(identity.K3s, contents).For(identity.RoleServer)
	if got := describe(command); got != want || err != nil {
		t.Errorf("%s:\n got %s (%s, %v)\nwant %s", name, got, command.Doubt, err, want)
	}
}

// test/hosts holds more of these to real systemd.
func TestCommandLines(t *testing.T) {
	for line, want := range map[string]string{
		`k3s server -d /a\x20b --e=\u00e9\s\q`:                        `d=/a b|e=é \q`,
		`-@/bin/k3s other server -d %S/%N --n=%H --p 5%%`:             "d=/var/lib/k3s|n=?|p=5%",
		"k3s server $A --b ${A} --c x$A\nEnvironment=\"A=--a '1 2'\"": "a=1 2|b=true|a '1 2'=true|c=x$A",
		":k3s server --a ${A}\nEnvironment=A=1":                       "a=${A}",
		"k3s server -d ${STATE_DIRECTORY}\nStateDirectory=kube":       "d=/var/lib/kube",
		"k3s server -d ${HOME}/k3s":                                   "d=?",
		"k3s server\nEnvironmentFile=/missing":                        "",
		"k3s server\nEnvironmentFile=-/etc/%H.env":                    "doubt",
		"k3s server\nRootDirectory=/jail":                             "doubt",
		"k3s server\n[Install]\nEnvironment=K3S_A=1":                  "",
		"k3s --debug server --cluster-init -d /a":                     "debug=true|cluster-init=true|d=/a",
		"/opt/k3s-v1.30-arm64 server -d /a":                           "d=/a",
		"env -u K3S_B K3S_A=1 k3s server\nEnvironment=K3S_B=2":        "K3S_A=1",
		"nice -n 5 ionice -c 2 k3s server -d /a":                      "d=/a",
		"chroot /jail k3s server -d /a":                               "d=/a|doubt",
		"/bin/sh /var/lib/k3spki/before-start k3s server -d /a":       "d=/a",
		`bash -euo pipefail -c 'exec "$$@"' - k3s server -d /a`:       "d=/a",
		`sh -c 'k3s server --ip $(hostname -I) 2>&1 | tee /log'`:      "ip=?",
		`sh -c 'exec k3s server --cluster-init $(cat /flags)'`:        "cluster-init=true|=?|doubt",
		`/opt/missing -c secret server -d /a`:                         "d=/a|doubt",
	} {
		wantServer(t, line, files{mainUnit: runs(line)}, want)
	}
}

func TestScripts(t *testing.T) {
	for text, want := range map[string]string{
		`echo k3s server -d /no; exec k3s server "$@"`:                           "given=a b",
		`D=${D:-/a}; [ -f /etc/vars ] && . /etc/vars; exec k3s server -d $D`:     "d=/from-file",
		`[ -f /none ] && . /none; K3S_A=1; K3S_B=2 exec k3s server`:              "K3S_B=2",
		`set -a; K3S_A=1; set +a; export K3S_B="$(date)"; k3s server`:            "K3S_A=1|K3S_B=?",
		`if probe; then X="--label a"; fi; exec k3s server -d /a $X`:             "d=/a|label=?",
		`if probe; then D=/a; else D=/b; fi; exec k3s server -d $D`:              "d=?",
		`case $(uname -m) in arm*) D=/a;; *) D=/a;; esac; k3s server -d $D`:      "d=/a",
		`until probe; do sleep 1; done; main() { k3s server "$@"; }; main -d /a`: "d=/a",
		`args=(server -d "/a b"); args+=(--x 1); exec k3s "${args[@]}"`:          "d=/a b|x=1",
		`for f in /etc/var*; do . "$f"; done; exec k3s server -d "$D"`:           "d=/from-file",
		`D=$(probe); exec k3s server -d "${D:+/a}"`:                              "d=?",
		`cd "$(probe)"; exec k3s server --data-dir data`:                         "data-dir=?",
		`probe >/etc/vars; . /etc/vars; exec k3s server`:                         "doubt",
		`exec "$(command -v k3s)" server -d /a`:                                  "d=/a",
		"cat >/c.yaml <<END\ndata-dir: $(probe)\nEND\nk3s server":                "doubt",
		`echo "node-ip: $(probe)" >/c.yaml; k3s server`:                          "",
		`eval "$(probe)"; exec k3s server`:                                       "doubt",
		`export $(xargs </etc/vars); exec k3s server`:                            "doubt",
		`while :; do x=$x$x.; done; k3s server`:                                  "doubt",
		`exec /opt/start k3s`:                                                    "doubt",
		`k3s server 'unclosed`:                                                   "doubt",
		strings.Repeat("modprobe a || true\n", 20) + `k3s server -d /a`:          "d=/a",
	} {
		contents := files{mainUnit: runs(script + " --given 'a b'"), script: "#!/bin/bash\n" + text, "/etc/vars": "D=/from-file\r\n"}
		wantServer(t, text, contents, want)
	}
}

func TestOpenRC(t *testing.T) {
	const (
		initScript = "/etc/init.d/k3s"
		settings   = "/etc/conf.d/k3s"
		plain      = "#!/sbin/openrc-run\ncommand=/bin/k3s\ncommand_args=\"server '-d' '/a b' $EXTRA \\\n\n >>/log 2>&1\"\n"
	)
	for name, c := range map[string]struct {
		files
		want string
	}{
		"conf.d": {files{initScript: plain, settings: "EXTRA='--x 1'\nK3S_A=1\nexport K3S_B=2"}, "d=/a b|x=1|K3S_B=2"},
		"a file that it loads": {files{
			initScript:                 plain + "set -o allexport\nif [ -f /etc/site ]; then sourcex /etc/site; fi",
			"/etc/site":                "K3S_A=1",
			"/etc/rancher/k3s/k3s.env": "K3S_B=2",
		}, "d=/a b|K3S_A=1"},
		"the user data's gate": {files{
			initScript: plain,
			settings:   `start() { command_args="/var/lib/k3spki/before-start $command $command_args"; command=/bin/sh; default_start; } # k3spki`,
		}, "d=/a b"},
		"the package's gate": {files{
			initScript: plain,
			settings:   "start() {\ncommand_args=\"$command $command_args\"\ncommand=/usr/share/k3spki/openrc/k3spki-gate\ndefault_start\n}",
		}, "d=/a b"},
		"a start of its own": {files{initScript: "start() { start-stop-daemon --start --exec /bin/k3s -e K3S_A=1 -b -- server -d /a; }"}, "d=/a|K3S_A=1"},
		"start_pre":          {files{initScript: plain + `start_pre() { command_args="server -d /b"; }`}, "d=/b"},
		"a wrapper":          {files{initScript: "command=/opt/missing"}, "doubt"},
		"no script yet":      {files{settings: "K3S_A=1\ncommand_args='server -d /a'"}, "d=/a|K3S_A=1"},
	} {
		wantServer(t, name, c.files, c.want)
	}
}

func TestWhichServiceIsTheNodes(t *testing.T) {
	server := runs("k3s server")
	agent := runs("k3s agent")
	for want, contents := range map[string]files{
		"k3s ":              nil,
		"k3s agent":         {mainUnit: agent},
		"k3s-node agent":    {etcUnits + "k3s-node.service": agent},
		"k3s-server server": {libUnits + "k3s-server.service": server, libUnits + "k3s-agent.service": agent, wants + "k3s-server.service": "-> /x"},
		"kube@a server":     {libUnits + "kube@.service": server, wants + "kube@a.service": "-> " + libUnits + "kube@.service"},
		"real server":       {libUnits + "real.service": server, mainUnit: "-> " + libUnits + "real.service"},
		"linked server":     {"/opt/unit": server, etcUnits + "linked.service": "-> /opt/unit"},
		"unmasked server":   {libUnits + "k3s.service": server, mainUnit: "-> /dev/null", wants + "k3s.service": "", etcUnits + "unmasked.service": server},
		"k3s-agent agent":   {mainUnit: server, wants + "k3s.service": "", mainUnit + ".d/a.conf": "[Unit]\nConditionPathExists=!/gate", "/gate": "", etcUnits + "k3s-agent.service": agent},
		"enabled-rc agent":  {"/etc/init.d/k3s": "command_args=server", "/etc/init.d/enabled-rc": "command=k3s command_args=agent", "/etc/runlevels/default/enabled-rc": ""},
		"beside-tools agent": {
			etcUnits + "beside-tools.service": agent,
			etcUnits + "k3s-backup.service":   runs("k3s etcd-snapshot save"),
			etcUnits + "k3s-wait.service":     runs("sh -c 'echo k3s server; systemctl restart k3s'"),
			etcUnits + "k3spki-sync.service":  runs("k3spki sync --restart-command 'k3s server'"),
		},
		"ambiguous: a and b": {etcUnits + "a.service": server, etcUnits + "b.service": agent, wants + "a.service": "", wants + "b.service": ""},
	} {
		services := find(identity.K3s, contents)
		role, err := services.Role()
		if names, isAmbiguous := strings.CutPrefix(want, "ambiguous: "); isAmbiguous {
			if err == nil || !strings.Contains(err.Error(), names) {
				t.Errorf("%s: got %q, %v", want, role, err)
			}
			continue
		}
		asked := role
		if role == "" {
			asked = identity.RoleServer
		}
		command, forErr := services.For(asked)
		if got := fmt.Sprint(command.Service, " ", role); got != want || err != nil || forErr != nil {
			t.Errorf("got %q, want %q: %v, %v", got, want, err, forErr)
		}
	}
}

func TestEveryEtcdMemberIsFound(t *testing.T) {
	services := find(identity.Etcd, files{
		etcUnits + "etcd.service":        runs("/usr/local/bin/etcd"),
		etcUnits + "etcd-events.service": runs("/usr/local/bin/etcd\nEnvironmentFile=-/etc/etcd-events.env"),
		etcUnits + "etcd-backup.service": runs("/usr/local/bin/etcdctl snapshot save /var/lib/etcd"),
		etcUnits + "etcd-proxy.service":  runs("/usr/local/bin/etcd grpc-proxy start"),
		"/etc/etcd-events.env":           "ETCD_NAME=events",
	})
	if got := fmt.Sprint(services.Commands); got != "[etcd etcd-events]" {
		t.Fatal(got)
	}
	want := distro.Setting{Name: "ETCD_NAME", Value: "events", File: "/etc/etcd-events.env"}
	if got := services.Commands[1].Variable("ETCD_NAME"); got != want {
		t.Error(got)
	}
}

func TestEachObservationLooksOnce(t *testing.T) {
	disk := fstest.MapFS{mainUnit[1:]: {Data: []byte(runs("k3s server -d /a"))}}
	next := service.InImage(distro.Disk{FS: disk}, "").EachObservation()
	look := func(finder *service.Finder) string { return describe(finder.Find(specs.Of(identity.K3s)).Commands[0]) }
	first := next()
	look(first)
	disk[mainUnit[1:]].Data = []byte(runs("k3s server -d /b"))
	if same, later := look(first), look(next()); same != "d=/a" || later != "d=/b" {
		t.Errorf("got %s, and then %s", same, later)
	}
}

// checkCommands holds whatever is found to what its users rely on.
func checkCommands(t *testing.T, contents files) {
	for _, command := range find(identity.K3s, contents).Commands {
		for _, flag := range command.Flags {
			if flag.File == "" || strings.Contains(flag.Value, "\uE000") || flag.Computed && flag.Value != "" {
				t.Errorf("a flag is %+v", flag)
			}
		}
	}
}

func FuzzUnit(f *testing.F) {
	f.Add("[Service]\nExecStart=-@k3s a server \\\n#c\n $A ${B} \"\\x20%i\" ; b \\;\nEnvironmentFile=-/v*", "A='-d \"x'\nB=\\")
	f.Add("ExecStart=env -C a sh -c 'k3s server $$A'\nEnvironment=A=%H", "")
	f.Fuzz(func(t *testing.T, unit, variables string) {
		checkCommands(t, files{mainUnit: unit, "/variables": variables})
	})
}

func FuzzScript(f *testing.F) {
	f.Add(`f() { k3s server "${@:2}" ${A:=b} $((1+C)); }; a=(x y); for i in "${a[@]}"; do p && f $i; done`)
	f.Add("command=k3s command_args='server -d ~/{a,b}'; case $1 in [a-z]*) shift;; esac")
	f.Fuzz(func(t *testing.T, text string) {
		checkCommands(t, files{mainUnit: runs(script), script: "#!/bin/sh\n" + text, "/etc/init.d/k3s-agent": text})
	})
}

// BenchmarkFind is a later observation's look at a host with as many units as a server has.
func BenchmarkFind(b *testing.B) {
	root := b.TempDir()
	disk := fstest.MapFS{mainUnit[1:]: {Data: []byte(runs("k3s server"))}}
	for i := range 250 {
		disk[fmt.Sprintf("%sother%d.service", libUnits[1:], i)] = &fstest.MapFile{Data: []byte(runs("/usr/bin/other --flag"))}
	}
	if err := os.CopyFS(root, disk); err != nil {
		b.Fatal(err)
	}
	finder := service.NewFinder(host.New(root), "", "").EachObservation()
	finder().Find(specs.Of(identity.K3s))
	b.ReportAllocs()
	for b.Loop() {
		if found := finder().Find(specs.Of(identity.K3s)); len(found.Commands) != 1 {
			b.Fatal(found.Commands)
		}
	}
}
