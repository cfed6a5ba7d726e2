package hosts_test

import (
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/guest"
)

func TestTheRolesOfEtcdBoot(t *testing.T) {
	t.Parallel()
	a := newAccount(t, "etcd")
	a.workspace.WriteFile("certificate.tf", `
resource "k3spki_certificate" "app" {
  cluster     = k3spki_cluster_ca.this.cluster
  name        = "app"
  ca          = "etcd-server"
  common_name = "app"
  usages      = ["client"]
}`)
	a.workspace.Apply()
	const client = "role = \"etcd-client\"\ncertificates = [\"app\"]"
	for name, c := range map[string]struct{ arguments, service string }{
		"member":                {arguments: `role = "etcd"`, service: "etcd"},
		"client":                {arguments: client},
		"client with a service": {arguments: client + "\nservice = \"app\"", service: "app"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := a.guest(t, guest.Systemd)
			if c.service != "" {
				addService(g, c.service, c.service+" run")
			}
			// etcd does not run as root, but its gate must.
			g.Write("/etc/systemd/system/etcd.service.d/user.conf", "[Service]\nUser=daemon\n")
			g.InstallPackage(guest.Current(t).Deb)
			g.Must("install --owner=daemon --mode=644 /dev/null /var/log/sleepers")
			g.SetUserData(userData(t, 2, c.arguments))
			g.Boot()
			must(t, g.AwaitCloudInit())
			g.Must("test -s /etc/ssl/etcd/ssl/ca.pem")
			awaitSync(g)
			if c.service != "" {
				awaitStarts(t, g, 1)
			}
		})
	}
}
