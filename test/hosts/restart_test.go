package hosts_test

import (
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/guest"
)

var restartProgram = rig.Program{Name: "restart-service", Dir: "test/hosts/restart"}

// openRCNode returns a guest whose k3s has started once.
func openRCNode(t *testing.T, prepare func(*guest.Guest)) *guest.Guest {
	t.Helper()
	g := guest.NewNetwork(t).Add("node", guest.OpenRC)
	g.InstallK3s("server", guest.Sleeper)
	g.Copy("/usr/bin/restart-service", rig.Build(t, restartProgram))
	prepare(g)
	g.Boot()
	control(g, "start", "k3s")
	awaitStarts(t, g, 1)
	return g
}

func TestEveryRestartWorksUnderOpenRC(t *testing.T) {
	t.Parallel()
	g := openRCNode(t, func(g *guest.Guest) {
		addService(g, "dependent", "dependent run")
		g.Write("/etc/conf.d/dependent", "rc_need=k3s\n")
	})
	control(g, "start", "dependent")
	dependent := g.AwaitService("dependent")
	restart := func(starts int) {
		t.Helper()
		g.Must("restart-service k3s")
		awaitStarts(t, g, starts)
		g.Must("rc-service k3s status")
	}
	restart(3)
	restart(4)

	t.Log("the released program's restart has left OpenRC thinking that k3s is stopped")
	g.Must("rc-service --nodeps k3s restart; ! rc-service k3s status")
	awaitStarts(t, g, 5)
	restart(6)
	if g.AwaitService("dependent") != dependent {
		t.Error("a service that needs k3s was restarted")
	}
	control(g, "stop", "k3s")
	g.Await("! pgrep --exact sleep")
}

// slowToStop stops only once /release exists, and like k0s refuses to run twice.
const slowToStop = `#!/bin/sh
mkdir /run/k3s-runs || { echo "refused" >>/var/log/sleepers; exit 1; }
trap 'until [ -e /release ]; do sleep 0.2; done; rmdir /run/k3s-runs; exit' TERM
echo "started" >>/var/log/sleepers
while :; do sleep 0.2; done
`

func TestARestartUnderOpenRCWaitsForTheOldProcess(t *testing.T) {
	t.Parallel()
	g := openRCNode(t, func(g *guest.Guest) { g.Write("/usr/local/bin/k3s", slowToStop) })
	restart := g.Must("restart-service k3s >/dev/null 2>&1 & echo $!")
	// OpenRC has given up waiting once it says this.
	g.Await("rc-service k3s status | grep stopped")
	t.Log("sync is stopped between the stop and the start")
	g.Must("kill " + restart)
	g.Await("! kill -0 " + restart)
	g.Write("/release", "")
	awaitStarts(t, g, 2)
	wantStarts(t, g, "started", "started")
	g.AwaitService("k3s")
}
