package hosts_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/guest"
)

func TestAGuestKeepsItsDiskAndHasNoRouteOut(t *testing.T) {
	t.Parallel()
	guest.Each(t, func(t *testing.T, system guest.Init) {
		g := guest.NewNetwork(t).Add("node", system)
		g.InstallK3s("server", guest.Sleeper)
		g.Enable("k3s")
		g.Boot()
		g.AwaitService("k3s")
		if routes := g.Must("tail -n +2 /proc/net/route | cut -f 1,3,8"); routes != "eth0\t00000000\t00FFFFFF" {
			t.Errorf("the guest should have one route, to its own /24, and has:\n%s", routes)
		}
		g.Await("test -s /var/log/sleepers")
		g.PowerCut()
		g.Boot()
		g.Await("sed -n 2p /var/log/sleepers | grep .")
		g.Reboot()
		g.Await("sed -n 3p /var/log/sleepers | grep .")
		if starts := g.Sleepers(); !slices.Equal(starts, slices.Repeat([]string{"k3s server"}, 3)) {
			t.Errorf("three boots started %q", starts)
		}
	})
}

func TestTheStandInRunsAsAUnit(t *testing.T) {
	t.Parallel()
	g := guest.NewNetwork(t).Add("node", guest.Systemd)
	g.InstallK3s("server --token sesame", guest.StandIn)
	g.Boot()
	g.Must("systemctl start k3s")
	g.Must("openssl s_client -connect 127.0.0.1:6443 -CAfile /var/lib/rancher/k3s/server/tls/server-ca.crt -verify_return_error </dev/null")
	if shown := g.Must("tr '\\0' ' ' </proc/" + g.AwaitService("k3s") + "/cmdline"); shown != "/usr/local/bin/k3s server" {
		t.Errorf("its command line is %q", shown)
	}
}

// needsOfK3s notes its start only if it finds what a real k3s would exit without.
const needsOfK3s = `#!/bin/sh -ex
test -c /dev/kmsg
cmp /proc/sys/kernel/panic /opt/sysctl/kernel/panic
grep -q '^eth0.00000000' /proc/net/route
test -s /etc/cni/net.d/lo.conf
echo "$1 with" $(ls /etc/rancher/k3s/config.yaml.d; ls /var/lib/rancher/k3s/agent/images) >>/var/log/sleepers
exec sleep infinity
`

func TestANamedK3sRunsInPlaceOfTheStandIn(t *testing.T) {
	program := filepath.Join(t.TempDir(), "k3s")
	must(t, os.WriteFile(program, []byte(needsOfK3s), 0o700))
	t.Setenv(guest.K3sVariable, program)
	guest.Each(t, func(t *testing.T, system guest.Init) {
		g := guest.NewNetwork(t).Add("node", system)
		want := "agent with 00-guest.yaml 01-guest-openrc.yaml"
		if system == guest.Systemd {
			want = "server with 00-guest.yaml 01-guest-server.yaml 02-guest-pods.yaml pod.tar"
			g.InstallK3s("server", guest.StandIn)
			g.InstallKubelet()
			g.Enable("k3s")
		} else {
			g.InstallK3s("agent", guest.StandIn)
			g.Enable("k3s-agent")
		}
		g.Boot()
		awaitStarts(t, g, 1)
		wantStarts(t, g, want)
	})
}
