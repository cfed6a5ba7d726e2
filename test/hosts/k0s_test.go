package hosts_test

import (
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/test/rig/guest"
)

const (
	k0sTokenFile = "/etc/k0s/k3spki/token"
	onK0s        = `distribution = "k0s"`
	// joinsNobody is an address in the guest where nothing answers.
	joinsNobody = `join_url = "https://127.0.0.1:9443"`
)

// installK0s does what `k0s install` does, which enables the service and wants a token file to be there.
func installK0s(t *testing.T, g *guest.Guest, command string) {
	t.Helper()
	if _, file, found := strings.Cut(command, "--token-file="); found {
		g.Write(file, "")
	}
	service := "k0s" + strings.Fields(command)[1]
	addService(g, service, command)
	g.Enable(service)
	g.Copy("/usr/local/bin/k3spki", guest.Current(t).Program)
}

func TestK0sStartsOnlyAfterInstall(t *testing.T) {
	t.Parallel()
	a := newAccount(t, "k0s")
	for name, c := range map[string]struct {
		role, join string
		command    string
		has        []string
	}{
		"first controller": {role: asServer, command: "k0s controller", has: []string{"/var/lib/k0s/pki/ca.key", "/var/lib/k0s/manifests/k3spki/worker-token.yaml"}},
		"later controller": {
			role: asServer, join: joinsNobody, command: "k0s controller --data-dir=/srv/k0s --token-file=" + k0sTokenFile,
			has: []string{"/srv/k0s/pki/sa.key", k0sTokenFile},
		},
		"worker":           {role: asAgent, join: joinsNobody, command: "k0s worker", has: []string{"/var/lib/k0s/kubelet-bootstrap.conf"}},
		"worker with file": {role: asAgent, join: joinsNobody, command: "k0s worker --token-file=/etc/k0s/join", has: []string{"/etc/k0s/join"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			text := userData(t, 2, onK0s, c.role, c.join, impatient)
			guest.Each(t, func(t *testing.T, system guest.Init) {
				network := guest.NewNetwork(t)
				g := network.Add("node", system)
				installK0s(t, g, c.command)
				g.Must("k3spki check-image")
				g.SetUserData(text)
				bootFailing(t, g, "store is unavailable")
				wantStarts(t, g)

				network.ServeAWS(a.aws.URL)
				awaitStarts(t, g, 1)
				awaitSync(g)
				wantStarts(t, g, c.command)
				for _, file := range c.has {
					if g.Read(file) == "" {
						t.Errorf("the service started without %s", file)
					}
				}
				if c.role == asAgent && g.Read("/var/lib/k0s/pki/ca.key") != "" {
					t.Error("a worker has the CA's key")
				}
			})
		})
	}
}

func TestK0sControllerOnTheWrongImage(t *testing.T) {
	t.Parallel()
	a := newAccount(t, "k0s")
	joiner := userData(t, 2, onK0s, asServer, joinsNobody, impatient)
	founder := userData(t, 2, onK0s, asServer, impatient)
	guest.Each(t, func(t *testing.T, system guest.Init) {
		g := a.guest(t, system)
		installK0s(t, g, "k0s controller")
		g.SetUserData(joiner)
		bootFailing(t, g, "would found a second cluster")
		wantStarts(t, g)

		g = a.guest(t, system)
		installK0s(t, g, "k0s controller --token-file="+k0sTokenFile)
		g.SetUserData(founder)
		g.Boot()
		g.Await("grep 'to found the cluster, install the service without --token-file' /var/log/cloud-init-output.log")
	})
}
