package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
)

const (
	encryptionConfig = "cred/encryption-config.json"
	encryptionState  = "cred/encryption-state.json"
)

// withKeys returns an encryption configuration with the named keys.
func withKeys(provider string, names ...string) string {
	var keys []string
	for _, name := range names {
		keys = append(keys, fmt.Sprintf(`{"name":%q,"secret":"marker-%s"}`, name, name))
	}
	return fmt.Sprintf(`{"resources":[{"resources":["secrets"],"providers":[{%q:{"keys":[%s]}},{"identity":{}}]}]}`, provider, strings.Join(keys, ","))
}

// encryptingPuppet returns a server that has started with two encryption keys.
func encryptingPuppet(t *testing.T) *puppet {
	p := newSite(t, identity.K3s).puppet("")
	config := withKeys("aescbc", "a", "b")
	write(t, p.dir, map[string]string{
		encryptionConfig: config,
		encryptionState:  fmt.Sprintf("prepare-%x", sha256.Sum256([]byte(config))),
	})
	p.boot()
	p.datastore = p.disk()
	return p
}

func TestNothingRestartsOrSavesDuringSecretsEncrypt(t *testing.T) {
	writes := func(name, text string) func(*puppet) {
		return func(p *puppet) { write(p.site.t, p.dir, map[string]string{name: text}) }
	}
	const keep, remove = "Do not delete it", "delete both files"
	for name, c := range map[string]struct {
		change func(*puppet)
		sqlite bool
		says   string
	}{
		"a new key":             {change: writes(encryptionConfig, withKeys("aescbc", "c", "a", "b")), says: keep},
		"a new key on SQLite":   {change: writes(encryptionConfig, withKeys("aescbc", "c", "a", "b")), sqlite: true, says: keep},
		"another provider":      {change: writes(encryptionConfig, withKeys("secretbox", "a")), says: keep},
		"a file that is broken": {change: writes(encryptionConfig, "marker"), says: keep},
		"the same keys":         {change: writes(encryptionConfig, withKeys("aescbc", "b", "a")), says: remove},
		"a new stage":           {change: writes(encryptionState, "rotate-0"), says: remove},
		"a Node's stage":        {change: func(p *puppet) { p.stage = "reencrypt_active" }, says: "reencrypt_active on puppet"},
		"the stage until 2024":  {change: func(p *puppet) { p.stage = "reencrypt_request" }, says: "reencrypt_request on puppet"},
	} {
		t.Run(name, func(t *testing.T) {
			p := encryptingPuppet(t)
			if c.sqlite {
				p.datastore = nil
			}
			p.site.want(0, "status --root "+p.root, "settled")
			c.change(p)
			p.site.want(exitFailure, "status --root "+p.root, c.says)
			p.writeLeaf("client-scheduler", 20)
			p.site.rotate(identity.KindServiceKeys)
			p.sync(exitFailure, restartFails, c.says)
			p.wantCalls(t, 0, 0)
		})
	}
}

func TestARoundThatHasBegunWaitsForSecretsEncrypt(t *testing.T) {
	p := encryptingPuppet(t)
	p.site.rotate(identity.KindServerToken)
	p.stage = "reencrypt_active"
	p.sync(exitFailure, restartFails, "reencrypt_active")
	// The round had left its first phase just before the Node changed.
	p.leases["k3spki"] = bytes.ReplaceAll(p.leases["k3spki"], []byte("announced"), []byte("submitting"))
	p.sync(exitFailure, restartFails, "reencrypt_active")
	p.wantCalls(t, 0, 0)

	p.stage = "reencrypt_finished"
	p.sync(exitFailure, restartFails, "restarting k3s failed")
	p.wantCalls(t, 1, 1)
}

func TestAnotherServersUnsavedKeyStopsRestarts(t *testing.T) {
	other := encryptingPuppet(t)
	write(t, other.dir, map[string]string{encryptionConfig: withKeys("aescbc", "c", "a")})
	other.site.want(exitFailure, "sync --restart-command false --root "+other.root)

	p := other.site.puppet("")
	lease := other.leases["k3spki-server-puppet"]
	lease = bytes.ReplaceAll(lease, []byte("ownerReferences"), []byte("unused")) // it has no Node here
	p.leases["k3spki-server-other"] = bytes.ReplaceAll(lease, []byte("puppet"), []byte("other"))
	p.writeLeaf("client-scheduler", 20)
	p.sync(exitFailure, restartFails, "server other has secrets-encrypt files")
	p.wantCalls(t, 0, 0)
}

func TestANewerIPSecKeyStopsRestarts(t *testing.T) {
	p := encryptingPuppet(t)
	write(t, p.dir, map[string]string{"cred/ipsec.psk": "another"})
	p.writeLeaf("client-scheduler", 20)
	p.sync(exitFailure, restartFails, "ipsec.psk was replaced")
	p.wantCalls(t, 0, 0)
}
