package hosts_test

import (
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
