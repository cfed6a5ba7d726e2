package main

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki/pkitest"
)

func TestInstallFollowsWrappersToTheDataDirectory(t *testing.T) {
	const (
		usual    = "var/lib/rancher/k3s"
		moved    = "srv/k3s"
		variable = "\nEnvironment=K3S_DATA_DIR=/srv/k3s"
	)
	s := newSite(t, identity.K3s)
	for line, dir := range map[string]string{
		"/usr/bin/sudo /usr/local/bin/k3s server":                    usual,
		"sudo -n -u root -- k3s server" + variable:                   usual,
		"sudo -E stdbuf -oL k3s server" + variable:                   moved,
		"sudo --preserve-env=K3S_DATA_DIR k3s server" + variable:     moved,
		"sudo K3S_DATA_DIR=/srv/k3s k3s server":                      moved,
		"sudo -u kube k3s server -d /srv/k3s":                        moved,
		"nice doas k3s server" + variable:                            usual,
		"runuser -u root -- k3s server" + variable:                   moved,
		"setpriv --reuid=0 --init-groups k3s server" + variable:      moved,
		"/opt/execs/k3s server":                                      moved,
		"/opt/calls/k3s server":                                      moved,
		"k3s server\nBindPaths=/var/lib/rancher /a:/var/lib/kubelet": usual,
		"k3s server\nBindPaths=/a:/var/lib/rancher/k3s/storage":      usual,
		"k3s server\nBindPaths=/a:/var/lib\nBindPaths=":              usual,
		"k3s server --rootless -d /srv/k3s":                          moved,

		"k3s server\nEnvironmentFile=-/run/env\nExecStartPre=touch /run/env.lock": usual,
	} {
		t.Run(line, func(t *testing.T) {
			s.t = t
			root := rootWith(t, map[string]string{
				k3sUnit:         execStart(line),
				"opt/execs/k3s": "#!/bin/sh\nexec /opt/current \"$@\" --data-dir /srv/k3s\n",
				"opt/calls/k3s": "#!/bin/sh\ncheck \"$@\"\n/opt/current \"$@\" --data-dir /srv/k3s\n",
			})
			s.want(0, "install --role server --root "+root, dir+"/server/tls/server-ca.key")
		})
	}
}

func TestADataDirectoryThatCannotBeKnown(t *testing.T) {
	s := newSite(t, identity.K3s)
	for line, reason := range map[string]string{
		"k3s server --rootless":                               "home",
		"sudo -u kube k3s server":                             "home",
		"sudo -R /jail k3s server":                            "another program",
		"sudo k3s server\nEnvironment=K3S_DATA_DIR=/srv/k3s":  "may keep",
		"k3s server\nBindPaths=/srv/k3s:/var/lib/rancher/k3s": "mounts",

		"k3s server\nEnvironmentFile=-/run/env\nExecStartPre=sh -c 'probe >/run/env'": "ExecStartPre",
	} {
		t.Run(line, func(t *testing.T) {
			s.t = t
			root := rootWith(t, map[string]string{k3sUnit: execStart(line), "etc/sudoers.d/k3s": `Defaults env_keep += "K3S_*"`})
			before := snapshot(t, root)
			s.want(exitFailure, "install --role server --root "+root, reason, "--data-dir")
			if !maps.Equal(before, snapshot(t, root)) {
				t.Error("something was written")
			}
			s.want(0, "install --role server --data-dir /srv/k3s --root "+root, "srv/k3s/server/tls/server-ca.key")
		})
	}
}

func TestAMountOverTheConfigurationStopsOnlyANewNode(t *testing.T) {
	s := newSite(t, identity.K3s)
	unit := map[string]string{k3sUnit: execStart("k3s server\nBindReadOnlyPaths=/srv/etc:/etc/rancher")}
	s.want(exitFailure, "install --role server --root "+rootWith(t, unit), "mounts", "on the host")
	p := s.puppet("")
	write(t, p.root, unit)
	s.want(0, "install --root "+p.root, "nothing to change")
}

func TestAMountOverTheDataOfK0s(t *testing.T) {
	s := newSite(t, identity.K0s)
	root := rootWith(t, map[string]string{k0sUnit: execStart("k0s controller\nBindPaths=/srv/k0s:/var/lib/k0s")})
	s.want(exitFailure, "install --role server --root "+root, "mounts", "--data-dir")
	s.want(0, "install --role server --data-dir /srv/k0s --root "+root, "srv/k0s/pki/ca.key")
}

func TestAnEtcdOnOtherFilesIsNamed(t *testing.T) {
	s := etcdSite(t)
	for line, setting := range map[string]string{
		"etcd --trusted-ca-file /marker":               "etcd.service sets trusted-ca-file",
		"etcd\nEnvironment=ETCD_PEER_KEY_FILE=/marker": "sets peer-key-file in ETCD_PEER_KEY_FILE",
		"etcd --config-file /etc/etcd.yml":             "/etc/etcd.yml sets cert-file in client-transport-security",
	} {
		root := rootWith(t, map[string]string{
			units + "etcd.service": execStart(line),
			"etc/etcd.yml":         "client-transport-security:\n  cert-file: /marker\n",
		})
		s.want(0, "install --role etcd --endpoint https://127.0.0.1:1 --root "+root, setting)
		if out := s.want(exitFailure, "status --root "+root, setting, "--user-managed etcd-certificates"); strings.Contains(out, "will read its files") {
			t.Errorf("etcd reads other files:\n%s", out)
		}
		s.want(0, "status --user-managed etcd-certificates --root "+root, setting)
	}
}

func TestAnEtcdOnOurFilesByOtherNamesIsSettled(t *testing.T) {
	s := etcdSite(t)
	line := "etcd --trusted-ca-file /etc/link.pem --cert-file /" + sslDir + "member-a.pem --key-file /" + sslDir + "member-key.pem"
	root := rootWith(t, map[string]string{units + "etcd.service": execStart(line)})
	pkitest.Must(0, os.Symlink("/"+sslDir+"ca.pem", filepath.Join(root, "etc/link.pem")))
	s.want(0, "install --role etcd --endpoint https://127.0.0.1:1 --root "+root)
	s.want(0, "status --root "+root, "will read its files")
}

func TestInstallWarnsOfAServiceThatDoesNotFit(t *testing.T) {
	s := newSite(t, identity.K3s)
	agent := rootWith(t, map[string]string{units + "k3s-node.service": execStart("k3s agent")})
	s.want(0, "install --role server --root "+agent, "runs an agent", "k3s-node")

	p := s.puppet("")
	write(t, p.root, map[string]string{units + "kube.service": execStart("k3s server")})
	s.want(0, "install --service typo --root "+p.root, "names no service", "found=kube")
	root := rootWith(t, map[string]string{units + "kube.service": execStart("k3s server")})
	s.want(0, "install --role server --root "+root)
	s.want(exitFailure, "status --service typo --root "+root, "names no service", "found=kube")
}
