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

func TestK3osGetsItsConfigurationBackAfterEachBoot(t *testing.T) {
	for role, sign := range map[string]string{"server": serverDir + "db/state.db", "agent": "var/lib/rancher/k3s/agent/client-kubelet.crt"} {
		s := newSite(t, identity.K3os)
		root := s.install(role)
		write(t, root, map[string]string{sign: ""})
		config, kept := read(root, dropIn), snapshot(t, filepath.Join(root, "var"))
		for _, store := range []string{"there", "away"} {
			if store == "away" {
				write(t, "/", map[string]string{s.secret("agent-token"): "unreadable"})
			}
			pkitest.Must(0, os.RemoveAll(filepath.Join(root, "etc")))
			if s.want(0, "install --root "+root); read(root, dropIn) != config || !maps.Equal(kept, snapshot(t, filepath.Join(root, "var"))) {
				t.Errorf("with the store %s, the %s has another drop-in, or /var changed", store, role)
			}
		}
	}
}

func TestImportOfK3os(t *testing.T) {
	s, root := emptySite(t), foreignServer(t, pkitest.Default, "")
	write(t, root, map[string]string{"k3os/system/config.yaml": ""})
	s.want(0, "import --root "+root, "running k3os cluster")
	fresh := s.install("server")
	if read(fresh, serverDir+"tls/server-ca.crt") != read(root, serverDir+"tls/server-ca.crt") || !strings.HasSuffix(read(fresh, "var/lib/k3spki/token"), "::server:marker\n") {
		t.Error("a new server got another identity")
	}
	s.want(exitFailure, "install --role agent --root "+t.TempDir(), "k3os cannot learn another")
}
