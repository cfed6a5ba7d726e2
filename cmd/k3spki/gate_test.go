package main

import (
	"path/filepath"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/gate"
)

// withSettings gives the site a file of settings. The program exports what it
// reads there, so each name is restored when the test ends.
func (s *site) withSettings(text string) {
	dir := s.t.TempDir()
	write(s.t, dir, map[string]string{"settings": text})
	s.env[gate.SettingsVariable] = filepath.Join(dir, "settings")
	for _, name := range []string{"K3SPKI_CLUSTER", "K3SPKI_ROLE", gate.DryRunVariable, gate.RootVariable} {
		s.t.Setenv(name, "")
	}
}

func TestAVariableBeatsTheSettingsExceptBeforeAStart(t *testing.T) {
	s := newSite(t, identity.K3s)
	s.withSettings("K3SPKI_ROLE=agent\nK3SPKI_CLUSTER=other\n")
	install := "install --timeout 1s --root " + t.TempDir()
	s.want(0, install+" --dry-run", "would write", tokenFile)
	s.env["K3SPKI_BEFORE_START"] = "true"
	s.want(1, install, "other/")
}

func TestBeforeAStartInstallInstallsOrFails(t *testing.T) {
	s := newSite(t, identity.K3s)
	root := t.TempDir()
	s.withSettings("K3SPKI_DRY_RUN=true\nK3SPKI_ROOT=" + t.TempDir() + "\n")
	s.env["K3SPKI_BEFORE_START"] = "true"
	s.env[gate.RootVariable] = root
	s.want(2, "install --role agent --dry-run", "take the flag out")
	s.want(0, "install --role agent", "K3SPKI_DRY_RUN, K3SPKI_ROOT", "wrote "+filepath.Join(root, tokenFile))

	s.env[gate.SettingsVariable] = t.TempDir()
	s.want(0, "install", "the file of settings is not used", "nothing to change")
}
