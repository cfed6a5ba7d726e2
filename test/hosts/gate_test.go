package hosts_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/envfile"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/guest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/moto"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

// A gate is one way to make k3s wait for install.
type gate struct {
	name string
	// version is that of the user data. With 0, the package's own files are the gate.
	version  int
	released bool
}

var (
	packagedGate     = gate{name: "package"}
	version1         = gate{name: "version 1", version: 1}
	version2         = gate{name: "version 2", version: 2}
	version2Released = gate{name: "version 2, released program", version: 2, released: true}
	everyGate        = []gate{packagedGate, version1, version2, version2Released}
)

// eachGate runs test for each gate and init system, with a function that closes the gate and starts k3s.
func eachGate(t *testing.T, gates []gate, test func(t *testing.T, network *guest.Network, g *guest.Guest, start func())) {
	t.Helper()
	for _, gate := range gates {
		t.Run(gate.name, func(t *testing.T) {
			t.Parallel()
			script := gate.script(t)
			guest.Each(t, func(t *testing.T, system guest.Init) {
				network := guest.NewNetwork(t)
				g := network.Add("node", system)
				g.InstallK3s("server", guest.Sleeper)
				g.Write(settingsFile, "K3SPKI_CLUSTER=prod\nK3SPKI_ROLE=server\n")
				g.Boot()
				g.InstallPackage(gate.packages(t).Deb)
				test(t, network, g, func() { g.Must(script) })
			})
		})
	}
}

func (gate gate) packages(t *testing.T) guest.Packages {
	t.Helper()
	if gate.released {
		return guest.Released()
	}
	return guest.Current(t)
}

// packageSetup is what the package's files tell a user to do.
const packageSetup = `
if [ -d /run/systemd/system ]; then
  mkdir -p /etc/systemd/system/k3s.service.d
  ln -s /usr/lib/systemd/system/k3spki-install.conf /etc/systemd/system/k3s.service.d/
  systemctl daemon-reload
  systemctl enable k3s k3spki-sync
  systemctl --no-block start k3s k3spki-sync
else
  mkdir -p /etc/conf.d /usr/local/etc/init.d
  cat /usr/share/k3spki/openrc/k3spki-install.conf >>/etc/conf.d/k3s
  cp /usr/share/k3spki/openrc/k3spki-sync /usr/local/etc/init.d
  for service in k3s k3spki-sync; do rc-update add $service default; rc-service $service start; done
fi`

func (gate gate) script(t *testing.T) string {
	t.Helper()
	if gate.version == 0 {
		return packageSetup
	}
	return userData(t, gate.version, asServer, asShell)
}

func addSettings(g *guest.Guest, lines string) { g.Write(settingsFile, g.Read(settingsFile)+lines) }

func TestNothingInTheSettingsIsRun(t *testing.T) {
	t.Parallel()
	a := newAccount(t, "k3s")
	gates := []gate{packagedGate, version2, version2Released}
	eachGate(t, gates, func(t *testing.T, network *guest.Network, g *guest.Guest, start func()) {
		network.ServeAWS(a.aws.URL)
		addSettings(g, "K3SPKI_MAINTENANCE_WINDOW=Sun 02:00-05:00\r\nOWNER=platform (on call)\nNOTE=$(touch /ran)\ntouch /ran\n")
		start()
		awaitStarts(t, g, 1)
		a.wantStoredCA(t, g)
		g.Await(`grep '"Sun 02:00-05:00"' /var/lib/k3spki/sync.json`)
		g.Must("test ! -e /ran")
	})
}

// The user data and the program each have a reader. Real systemd is the judge.
func TestTheSettingsMeanTheSameToEveryReader(t *testing.T) {
	t.Parallel()
	const settings = `X_PLAIN=Sun 02:00-05:00
  X_SPACED = a  b	
X_SHELL=$(id) $HOME (a) * ; # b
X_EQUALS=a=b==
X_APOSTROPHE=it's
X_SINGLE='a \b "c" '
X_DOUBLE="a \b \"c\" \$d \\"
X_ESCAPED=a\ b\\c
X_LONG="a \
  b \
c"
X_EMPTY=
X_TWICE=1
X_TWICE=2
#X_COMMENT=1
;X_COMMENT=2
X_NOT A NAME=1
stray text
` + "X_CRLF=\"é\"\r\nX_LAST=no line end"
	g := newAccount(t, "k3s").guest(t, guest.Systemd)
	g.Write(settingsFile, settings)
	g.Boot()
	g.InstallPackage(guest.Released().Deb)
	g.Must(userData(t, 2, asServer, asShell))
	read := func(reader string) (variables map[string]string) {
		const dump = ` python3 -c 'import json, os; print(json.dumps({k: v for k, v in os.environ.items() if k.startswith("X_")}))'`
		must(t, json.Unmarshal([]byte(g.Must(reader+dump)), &variables))
		return variables
	}
	g.Await("systemctl is-active dbus.socket")
	want := read("systemd-run --quiet --pipe --property=EnvironmentFile=" + settingsFile)
	if len(want) != 13 {
		t.Errorf("systemd read %q", want)
	}
	if got := read("sh /var/lib/k3spki/run"); !maps.Equal(got, want) {
		t.Errorf("the user data read\n%q, and systemd\n%q", got, want)
	}
	if got := envfile.Parse(settings); !maps.Equal(got, want) {
		t.Errorf("the program read\n%q, and systemd\n%q", got, want)
	}
}

func TestNoSettingOpensTheGate(t *testing.T) {
	t.Parallel()
	a := newAccount(t, "k3s")
	eachGate(t, everyGate, func(t *testing.T, network *guest.Network, g *guest.Guest, start func()) {
		network.ServeAWS(a.aws.URL)
		addSettings(g, "K3SPKI_DRY_RUN=true\nK3SPKI_ROOT=/srv/elsewhere\n")
		start()
		awaitStarts(t, g, 1)
		a.wantStoredCA(t, g)
	})
}

func TestADryRunIsOneOnlyByHand(t *testing.T) {
	t.Parallel()
	a := newAccount(t, "k3s")
	g := a.guest(t, guest.Systemd)
	g.InstallK3s("server", guest.Sleeper)
	const install = "k3spki install --cluster prod --role server"
	g.Write("/etc/systemd/system/k3s.service.d/own.conf", "[Service]\nEnvironment=K3SPKI_DRY_RUN=true\nExecStartPre=/bin/sh -c '"+install+" && true'\n")
	g.Boot()
	g.InstallPackage(guest.Current(t).Deb)
	g.Await("systemctl is-active dbus.socket")
	// A remote shell is part of a service too, but holds no start back.
	tf.Says(t, g.Must("systemd-run --quiet --pipe --setenv=K3SPKI_DRY_RUN=true "+install+" 2>&1"), "would write")
	g.Must("test ! -e " + k3sServerCA)
	g.Must("systemctl start k3s")
	a.wantStoredCA(t, g)
}

// giveK3sAKey sets a key for snapshots on S3, where k3s's installer keeps the service's variables.
func giveK3sAKey(g *guest.Guest, key string) {
	variables := "AWS_ACCESS_KEY_ID=" + key + "\nAWS_SECRET_ACCESS_KEY=testing\nAWS_REGION=eu-north-1\n"
	if g.Init == guest.OpenRC {
		g.Write("/etc/rancher/k3s/k3s.env", variables)
	} else {
		g.Write("/etc/systemd/system/k3s.service.env", variables)
	}
}

func TestInstallDoesNotSignWithTheKeyOfK3s(t *testing.T) {
	t.Parallel()
	a := newAccount(t, "k3s")
	refused := a.aws.Inject(moto.Rule{AccessKey: "snapshots", Fault: moto.Deny})
	eachGate(t, everyGate, func(t *testing.T, network *guest.Network, g *guest.Guest, start func()) {
		network.ServeAWS(a.aws.URL)
		giveK3sAKey(g, "snapshots")
		start()
		awaitStarts(t, g, 1)
		a.wantStoredCA(t, g)

		// k3spki's own key is for k3spki alone.
		own := "own-" + g.IP
		control(g, "stop", "k3s")
		addSettings(g, "AWS_ACCESS_KEY_ID="+own+"\nAWS_SECRET_ACCESS_KEY=testing\n")
		control(g, "start", "k3s")
		awaitStarts(t, g, 2)
		g.Await("grep --null-data --line-regexp AWS_ACCESS_KEY_ID=snapshots /proc/" + g.AwaitService("k3s") + "/environ")
		if !slices.ContainsFunc(a.aws.Calls(), func(call moto.Call) bool { return call.AccessKey == own }) {
			t.Error("install did not sign with the key in its settings")
		}
		if refused.Hits() > 0 {
			t.Error("the store was called with the key of k3s")
		}
	})
}

// A node outside AWS may have been given its only key that way.
func TestInstallFallsBackOnTheKeyOfK3sAndSaysSo(t *testing.T) {
	t.Parallel()
	a := newAccount(t, "k3s")
	g := a.guest(t, guest.Systemd)
	g.InstallK3s("server", guest.Sleeper)
	g.Remove("/root/.aws/credentials")
	g.Write("/etc/systemd/system/k3s.service.env", "AWS_ACCESS_KEY_ID=only\nAWS_SECRET_ACCESS_KEY=sesame\n")
	g.Boot()
	g.InstallPackage(guest.Current(t).Deb)
	refused := a.aws.Inject(moto.Rule{AccessKey: "only", Fault: moto.Deny})
	g.Run(version1.script(t)) // its own run of the gate has no key
	g.Await("journalctl --unit=k3s | grep 'own variables (AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY) cannot read'")
	refused.Remove()
	awaitStarts(t, g, 1)
	a.wantStoredCA(t, g)
	g.Await("journalctl --unit=k3s | grep 'sync does not have them.*AWS_ACCESS_KEY_ID.*" + settingsFile + "'")
	if strings.Contains(g.Log("k3s"), "sesame") {
		t.Error("the log has the secret key")
	}
}

func TestAStopEndsAWaitingInstall(t *testing.T) {
	t.Parallel()
	a := newAccount(t, "k3s")
	eachGate(t, everyGate, func(t *testing.T, network *guest.Network, g *guest.Guest, start func()) {
		closeStore := network.ServeAWS(a.aws.URL)
		addSettings(g, "K3SPKI_TIMEOUT=1h\n")
		start()
		awaitStarts(t, g, 1)
		control(g, "stop", "k3s")
		closeStore()
		g.Remove("/var/lib/rancher/k3s")

		const findInstall = "pgrep --full '^k3spki install'"
		control(g, "start", "k3s")
		g.Await(findInstall)
		rig.Eventually(t, "install to wait", func() error { return contains(g.Log("k3s"), "connection refused") })
		control(g, "stop", "k3s")
		g.Await("! " + findInstall)
		wantStarts(t, g, "k3s server")
		g.Must("test ! -e /var/lib/rancher/k3s")
	})
}
