package hosts_test

import (
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/guest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

// upgrade installs a package over the released one, which must restart sync and leave k3s alone.
func upgrade(t *testing.T, g *guest.Guest, file string) {
	t.Helper()
	k3s := g.AwaitService("k3s")
	oldSync := awaitSync(g)
	g.InstallPackage(file)
	g.Await("test ! -e /proc/" + oldSync)
	g.Await("cmp /usr/bin/k3spki /proc/$(pgrep --full '^k3spki sync --watch')/exe")
	g.AwaitService("k3spki-sync")
	if now := g.AwaitService("k3s"); now != k3s {
		t.Errorf("k3s was process %s, and is now %s", k3s, now)
	}
	wantEnabled(t, g, "k3spki-sync", true)
	if g.Init == guest.Systemd {
		g.Must("! systemctl show --property=NeedDaemonReload k3s k3spki-sync | grep yes")
	}
}

func TestUpgradeAndRemoval(t *testing.T) {
	t.Parallel()
	a := newAccount(t, "k3s")
	for name, c := range map[string]struct {
		system guest.Init
		gate   gate
		rpm    bool
	}{
		"deb":                    {system: guest.Systemd, gate: packagedGate},
		"deb, version 1":         {system: guest.Systemd, gate: version1},
		"deb, version 2":         {system: guest.Systemd, gate: version2},
		"deb, OpenRC":            {system: guest.OpenRC, gate: packagedGate},
		"deb, OpenRC, version 1": {system: guest.OpenRC, gate: version1},
		"deb, OpenRC, version 2": {system: guest.OpenRC, gate: version2},
		"rpm":                    {system: guest.Systemd, gate: packagedGate, rpm: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			released := guest.Released().Deb
			current := guest.Current(t).Deb
			remove := "dpkg --remove k3spki"
			if c.rpm {
				released = guest.Released().RPM
				current = guest.Current(t).RPM
				remove = "rpm --erase --force-debian k3spki"
			}
			g := a.guest(t, c.system)
			g.InstallK3s("server", guest.Sleeper)
			g.InstallPackage(released)
			g.Write(settingsFile, "K3SPKI_CLUSTER=prod\nK3SPKI_ROLE=server\n")
			g.Boot()
			g.Must(c.gate.script(t))
			awaitStarts(t, g, 1)

			upgrade(t, g, current)

			said := g.Must(remove)
			tf.Says(t, said, "sync is stopped and disabled", "start")
			g.Await("! pgrep --full '^k3spki sync'")
			wantEnabled(t, g, "k3spki-sync", false)
			g.Must(`! find /etc/systemd/system -name 'k3spki*' -xtype l | grep .`)
			wantStarts(t, g, "k3s server")
			control(g, "stop", "k3s")
			control(g, "start", "k3s")
			awaitStarts(t, g, 2)

			t.Log("the package comes back")
			g.InstallPackage(current)
			tf.Says(t, g.Must("k3spki --version"), "k3spki version")
		})
	}
}

// cloud-init writes the gate again at every boot.
func TestANodeRebootsAfterTheRemoval(t *testing.T) {
	t.Parallel()
	a := newAccount(t, "k3s")
	for _, gate := range []gate{version1, version2} {
		t.Run(gate.name, func(t *testing.T) {
			t.Parallel()
			g := a.guest(t, guest.Systemd)
			g.InstallK3s("server", guest.Sleeper)
			g.InstallPackage(guest.Current(t).Deb)
			g.SetUserData(userData(t, gate.version, asServer))
			g.Boot()
			must(t, g.AwaitCloudInit())
			awaitStarts(t, g, 1)
			g.Must("dpkg --purge k3spki")
			g.Reboot()
			awaitStarts(t, g, 2)
		})
	}
}

func TestTheUninstallOfK3sLeavesNoKey(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		system  guest.Init
		version int
		// debComes is "first" if the image has the package, and "later" if it replaces a plain program.
		debComes string
	}{
		"version 2":                  {system: guest.Systemd, version: 2},
		"version 2, OpenRC":          {system: guest.OpenRC, version: 2},
		"version 1, package":         {system: guest.Systemd, version: 1, debComes: "first"},
		"version 1, package's later": {system: guest.Systemd, version: 1, debComes: "later"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := newAccount(t, "k3s")
			g := a.guest(t, c.system)
			g.InstallK3s("server", guest.Sleeper)
			g.Copy("/usr/bin/k3spki", guest.Current(t).Program)
			if c.debComes == "first" {
				g.InstallPackage(guest.Current(t).Deb)
			}
			g.Boot()
			g.Must(userData(t, c.version, asServer, asShell, joinsNobody, "elect_founder = true"))
			awaitStarts(t, g, 1)
			g.Await("pgrep --full '^k3spki founder confirm'")
			if c.debComes == "later" {
				g.InstallPackage(guest.Current(t).Deb)
				wantEnabled(t, g, "k3spki-sync", true)
			}
			a.wantStoredCA(t, g)

			said := g.Must("k3s-uninstall.sh")
			g.Run("k3spki sync") // its service may still run, and must bring nothing back
			if left := g.Run("grep -rlE 'PRIVATE KEY|K10[0-9a-f]{64}' /etc/rancher /var/lib/rancher /var/lib/k3spki").Stdout; left != "" {
				t.Errorf("these are left:\n%s%s", left, said)
			}
		})
	}
}
