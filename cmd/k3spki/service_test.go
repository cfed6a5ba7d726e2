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

const (
	units        = "etc/systemd/system/"
	enabledUnits = units + "multi-user.target.wants/"
	startScript  = "usr/local/bin/start-k3s"
)

func execStart(line string) string { return "[Service]\nExecStart=" + line + "\n" }

func rootWith(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	write(t, root, files)
	return root
}

// In each case the service keeps its data in /srv/k3s, and holder has its token.
func TestInstallAndCheckImageFollowTheService(t *testing.T) {
	const flags = "server --data-dir /srv/k3s --token marker"
	s := newSite(t, identity.K3s)
	for name, c := range map[string]struct {
		holder string
		files  map[string]string
	}{
		"sh -c":    {k3sUnit, map[string]string{k3sUnit: execStart("/bin/sh -c 'exec k3s " + flags + "'")}},
		"bash -ce": {k3sUnit, map[string]string{k3sUnit: execStart(`/bin/bash -ce "/usr/local/bin/k3s ` + flags + `"`)}},
		"a script": {startScript, map[string]string{
			k3sUnit:     execStart("/" + startScript),
			startScript: "#!/bin/sh\nIP=$(hostname -I)\nexec k3s " + flags + " --node-ip \"$IP\"\n",
		}},
		"$ARGS": {"etc/conf.d/k3s", map[string]string{
			k3sUnit:          execStart("/usr/bin/k3s $ARGS\nEnvironmentFile=/etc/conf.d/k3s"),
			"etc/conf.d/k3s": `ARGS="` + flags + `"`,
		}},
		"a file that the unit names": {units + "k3s-site.env", map[string]string{
			k3sUnit:                execStart("/usr/bin/k3s server\nEnvironmentFile=-/" + units + "k3s-site.env"),
			units + "k3s-site.env": "K3S_DATA_DIR=/srv/k3s\nK3S_TOKEN=marker\n",
		}},
		"comments in a continued line": {k3sUnit, map[string]string{
			k3sUnit: execStart("/usr/bin/k3s server \\\n# the big disk\n --data-dir /srv/k3s \\\n#  --data-dir /mnt/old \\\n --token marker"),
		}},
		"the enabled one of two": {"usr/lib/systemd/system/k3s-server.service", map[string]string{
			"usr/lib/systemd/system/k3s-server.service": execStart("/usr/bin/k3s " + flags),
			enabledUnits + "k3s-server.service":         "",
			k3sUnit:                                     execStart("/usr/bin/k3s server --data-dir /mnt/old"),
		}},
		"INSTALL_K3S_NAME": {units + "k3s-edge.service.env", map[string]string{
			units + "k3s-edge.service":     execStart("/usr/bin/k3s server\nEnvironmentFile=-/" + units + "%n.env"),
			units + "k3s-edge.service.env": "K3S_DATA_DIR=/srv/k3s\nK3S_TOKEN=marker\n",
		}},
		"OpenRC": {"etc/conf.d/cluster", map[string]string{
			"etc/init.d/cluster": "#!/sbin/openrc-run\ncommand=/usr/bin/k3s\ncommand_args=\"${K3S_OPTS} >>/var/log/k3s.log 2>&1\"\n",
			"etc/conf.d/cluster": `K3S_OPTS="` + flags + `"`,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s.t = t
			root := rootWith(t, c.files)
			if out := s.want(exitFailure, "check-image --root "+root, "/"+c.holder, "token"); strings.Count(out, "token,") != 1 {
				t.Errorf("only one file holds the token:\n%s", out)
			}
			s.want(0, "install --role server --root "+root, "srv/k3s/server/tls/server-ca.key", dropIn)
		})
	}
}

func TestFlagsThatCannotBeKnown(t *testing.T) {
	s := newSite(t, identity.K3s)
	for _, script := range []string{
		"#!/usr/bin/python3\nmarker()\n",
		"#!/bin/sh\nexec k3s server $(cat /etc/marker)\n",
		"#!/bin/sh\nexec k3s server --data-dir \"$(findmnt marker)/k3s\"\n",
	} {
		root := rootWith(t, map[string]string{k3sUnit: execStart("/" + startScript + " -c marker"), startScript: script})
		before := snapshot(t, root)
		for _, command := range []string{"install --role server", "status", "import"} {
			s.want(exitFailure, command+" --root "+root, "/"+k3sUnit, "--data-dir")
		}
		if !maps.Equal(before, snapshot(t, root)) {
			t.Error("something was written")
		}
		s.want(0, "install --role server --data-dir /srv/k3s --root "+root, "srv/k3s/server/tls/server-ca.key")
	}
}

func TestANodeThatHasRunKeepsWorkingBehindAScript(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	write(t, p.root, map[string]string{k3sUnit: execStart("/" + startScript), startScript: "\x7fELF"})
	s.want(0, "install --root "+p.root, "nothing to change")
	s.rotate(identity.KindServerToken)
	p.sync(exitFailure, restartFails, "restarting k3s failed")
}

func TestCheckImageNamesAServiceThatItCannotFollow(t *testing.T) {
	s := emptySite(t)
	root := rootWith(t, map[string]string{k3sUnit: execStart("/" + startScript + " marker")})
	s.want(exitFailure, "check-image --root "+root, "/"+k3sUnit, "not checked")
	s.want(0, "check-image --allow /"+k3sUnit+" --root "+root)
}

func TestCheckImageFindsTokensThatAreNotInUse(t *testing.T) {
	s := emptySite(t)
	for holder, files := range map[string]map[string]string{
		k3sUnit:                       {k3sUnit: execStart("k3s server -t marker"), k3sUnit + ".d/a.conf": execStart("\nExecStart=k3s server")},
		"etc/default/k3s":             {k3sUnit: execStart("k3s server\nEnvironmentFile=-/none"), "etc/default/k3s": "K3S_TOKEN=marker"},
		units + "kube@.service":       {units + "kube@.service": execStart("rke2 agent --token=marker --node-name %i")},
		units + "k0sworker.service":   {units + "k0sworker.service": execStart("k0s worker marker")},
		"etc/rancher/k3s/config.yaml": {"etc/rancher/k3s/config.yaml": "t+: marker"},
	} {
		s.want(exitFailure, "check-image --root "+rootWith(t, files), "/"+holder)
	}
}

func TestTheRoleAndTheRestartFollowTheService(t *testing.T) {
	s := newSite(t, identity.K3s)
	p := s.puppet("")
	write(t, p.root, map[string]string{
		units + "k3s-server.service":        execStart("/usr/bin/k3s server"),
		units + "k3s-agent.service":         execStart("/usr/bin/k3s agent"),
		enabledUnits + "k3s-server.service": "",
	})
	pkitest.Must(0, os.Remove(filepath.Join(p.root, "var/lib/k3spki/node.json")))
	s.rotate(identity.KindServerToken)
	p.sync(exitFailure, restartFails, "restarting k3s-server failed")

	agent := rootWith(t, map[string]string{
		units + "k3s-node.service":        execStart("/usr/bin/k3s agent --token-file /mine"),
		enabledUnits + "k3s-node.service": "",
	})
	s.want(exitFailure, "install --root "+agent, "/"+units+"k3s-node.service sets token-file")
}

func TestTwoServicesInOneRoleAreNamed(t *testing.T) {
	s := newSite(t, identity.K3s)
	root := rootWith(t, map[string]string{
		units + "k3s-a.service": execStart("k3s server -d /a"),
		units + "k3s-b.service": execStart("k3s server -d /b"),
	})
	for _, command := range []string{"install --role server", "status", "import"} {
		s.want(exitFailure, command+" --root "+root, "k3s-a and k3s-b", "--service")
	}
	s.want(0, "install --role server --service k3s-b.service --root "+root, "b/server/tls/server-ca.key")
	write(t, root, map[string]string{"b/server/token": read(root, tokenFile)})
	s.want(0, "import --dry-run --service k3s-b --root "+root, "prod/roots")
}

func TestAK0sUnitsEscapesAreUndone(t *testing.T) {
	s := newSite(t, identity.K0s)
	root := rootWith(t, map[string]string{k0sUnit: execStart(`/usr/local/bin/k0s controller --data-dir=/x/a\x20b`)})
	s.want(0, "install --role server --root "+root, "x/a b/pki/ca.key")
}

func TestImportFromAReleaseWithoutEtcd(t *testing.T) {
	s := emptySite(t)
	root := foreignServer(t, pkitest.Default, "")
	pkitest.Must(0, os.RemoveAll(filepath.Join(root, serverDir, "tls/etcd")))
	s.want(exitFailure, "import --root "+root, "too old", "v1.19", "Upgrade the server first")
	if len(snapshot(t, s.dir)) != 0 {
		t.Error("something was stored")
	}
}
