package aws_test

import (
	"os"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/launch"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
	"github.com/k3spki/terraform-provider-k3spki/test/rig"
	"github.com/k3spki/terraform-provider-k3spki/test/rig/tf"
)

const k0sTokenFile = "/etc/k0s/k3spki/token"

// k0sImage returns a machine on which `k0s install` has run with flags. That
// enables the service, and wants a token file to be there.
func k0sImage(t *testing.T, system initSystem, role string, flags ...string) *machine {
	t.Helper()
	m, service := newMachine(t, system, []string{"k0s" + role}), "k0s"+role
	for _, flag := range flags {
		if file, ok := strings.CutPrefix(flag, "--token-file="); ok {
			write(t, m.path(file), "")
		}
	}
	if system == systemd {
		write(t, m.path("etc/systemd/system/"+service+".service"), "[Service]\nExecStart=/usr/local/bin/k0s "+role+" "+strings.Join(flags, " ")+"\n")
	} else {
		write(t, m.path("etc/init.d/"+service), "command=note-start\ncommand_args=\"'"+strings.Join(append([]string{service}, flags...), "' '")+"' \"\n")
	}
	m.enable(service)
	return m
}

// k0sUserData has a node join, if it does, an address where nothing answers.
func k0sUserData(t *testing.T, store string, role identity.Role, joins bool) string {
	t.Helper()
	node := launch.Node{Cluster: "prod", Role: role, Distribution: identity.K0s, Store: store, InstallArgs: []string{"--timeout=2s"}}
	if joins {
		node.JoinURL = "https://" + rig.Loopback(rig.FreePort(t))
	}
	return pkitest.Must(node.UserData())
}

func TestK0sStartsOnlyAfterInstall(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		role  identity.Role
		joins bool
		kind  string
		flags []string
		has   []string
	}{
		"first controller": {"server", false, "controller", nil, []string{"/var/lib/k0s/pki/ca.key", "/var/lib/k0s/manifests/k3spki/worker-token.yaml"}},
		"later controller": {"server", true, "controller", []string{"--data-dir=/srv/k0s", "--token-file=" + k0sTokenFile}, []string{"/srv/k0s/pki/sa.key", k0sTokenFile}},
		"worker":           {"agent", true, "worker", nil, []string{"/var/lib/k0s/kubelet-bootstrap.conf"}},
		"worker with file": {"agent", true, "worker", []string{"--token-file=/etc/k0s/join"}, []string{"/etc/k0s/join"}},
	} {
		for _, system := range []initSystem{systemd, openRC} {
			t.Run(name+", "+string(system), func(t *testing.T) {
				t.Parallel()
				spec, m := directoryIdentity(t, identity.K0s), k0sImage(t, system, c.kind, c.flags...)
				userData := k0sUserData(t, spec, c.role, c.joins)
				want(t, k3spki(t, nil, "check-image --root "+m.root), 0)

				dir := strings.TrimPrefix(spec, "file:")
				must(t, os.Rename(dir, dir+".away"))
				if r := m.boot(userData); r.Code == 0 || !strings.Contains(r.Stderr, "does not exist") {
					t.Fatalf("without a store, the user data ended with %s", r)
				}
				m.ran()

				must(t, os.Rename(dir+".away", dir))
				m.boot(userData)
				m.ran("k0s"+c.kind, "k3spki-sync")
				for _, file := range c.has {
					if read(m.root, file) == "" {
						t.Errorf("the service started without %s", file)
					}
				}
				if c.role == identity.RoleAgent && read(m.root, "var/lib/k0s/pki/ca.key") != "" {
					t.Error("a worker has the CA's key")
				}
			})
		}
	}
}

func TestK0sControllerOnTheWrongImage(t *testing.T) {
	t.Parallel()
	spec := directoryIdentity(t, identity.K0s)
	for _, system := range []initSystem{systemd, openRC} {
		joiner := k0sImage(t, system, "controller")
		tf.Says(t, joiner.boot(k0sUserData(t, spec, "server", true)).Stderr, "would found a second cluster")
		joiner.ran()

		first := k0sImage(t, system, "controller", "--token-file="+k0sTokenFile)
		tf.Says(t, first.boot(k0sUserData(t, spec, "server", false)).Stderr, "to found the cluster, install the service without --token-file")
	}
}
