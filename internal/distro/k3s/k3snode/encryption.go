package k3snode

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k3s/supervisor"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// This file keeps sync away from a running `secrets-encrypt`. Until its last step,
// `rotate-keys` has the new key on one server's disk alone, and Secrets are already
// being written with it. That server cannot start again, and another server's
// restart or save spreads the old keys. See encryptionRotateKeys in k3s-io/k3s,
// pkg/server/handlers/secrets-encrypt.go.

// reencryptionBlocker says what other evidence than this server's disk there is
// that encryption keys are changing, or returns "".
func (o *serverObservation) reencryptionBlocker(servers kube.Servers) string {
	// The value is a stage and a hash. See WriteEncryptionHashAnnotation in
	// k3s-io/k3s, pkg/secretsencrypt/config.go.
	annotation := o.config.Program() + ".io/encryption-config-hash"
	for _, name := range slices.Sorted(maps.Keys(servers.NodeAnnotations)) {
		stage, _, _ := strings.Cut(servers.NodeAnnotations[name][annotation], "-")
		if stage == "reencrypt_active" || stage == "reencrypt_request" {
			return fmt.Sprintf("`%s secrets-encrypt` is at the stage %s on %s, and no server may restart until it has finished; if it has failed, read that server's log",
				o.config.Program(), stage, name)
		}
	}
	for _, peer := range servers.Peers {
		if peer.UnhealthyReason == "" && peer.Report != nil && peer.Report.UnsavedEncryption {
			return fmt.Sprintf("server %s has secrets-encrypt files that the datastore may lack, and no server may restart until they are saved; run `k3spki status` there", peer.Name)
		}
	}
	return ""
}

// unsavedEncryption says why this server's encryption files may be ahead of the
// datastore, or returns "".
func (o *serverObservation) unsavedEncryption(answers serverAnswers) string {
	config := o.config.Server(supervisor.EncryptionConfig)
	state := o.config.Server(supervisor.EncryptionState)
	const keep = "Do not delete it, whatever k3s advises, as it may hold the only copy of a key. Back it up, and let `secrets-encrypt` finish"
	newer := o.stopsStart(supervisor.EncryptionConfig, answers) || o.stopsStart(supervisor.EncryptionState, answers)
	switch {
	case newer && hasAllKeys(answers.datastore[supervisor.EncryptionConfig], o.disk[supervisor.EncryptionConfig]):
		return fmt.Sprintf("%s or %s is newer than the datastore's, so the server would not start again. The datastore has all its keys: unless `secrets-encrypt` is running, stop the server, delete both files, and start it",
			config, state)
	case newer:
		return config + " has keys that the datastore lacks, so the server would not start again. " + keep
	case o.encryptionStepUnfinished():
		return config + " has changed under the running server, which may then not start again. " + keep + ", and then restart the server yourself if this message stays"
	}
	return ""
}

// encryptionStepUnfinished is for a datastore that cannot be read. A step writes
// the configuration first, and its hash to the state file just before it saves.
// See reencryptAndRemoveKey in k3s-io/k3s, pkg/server/handlers/secrets-encrypt.go.
func (o *serverObservation) encryptionStepUnfinished() bool {
	state := strings.TrimSpace(o.disk[supervisor.EncryptionState].Reveal())
	if state == "" || !o.writtenSinceStart(supervisor.EncryptionConfig) {
		return false
	}
	hash := sha256.Sum256([]byte(o.disk[supervisor.EncryptionConfig].Reveal()))
	return !strings.HasSuffix(state, fmt.Sprintf("-%x", hash))
}

// encryptionKey is one key of an EncryptionConfiguration. A Secret names the
// provider and the key that it was written with.
type encryptionKey struct{ provider, name, secret string }

// hasAllKeys reports whether every key in the configuration file is in saved too.
// It is false if either cannot be read.
func hasAllKeys(saved, file pki.Secret) bool {
	savedKeys, savedErr := encryptionKeys(saved)
	fileKeys, fileErr := encryptionKeys(file)
	if savedErr != nil || fileErr != nil || len(fileKeys) == 0 {
		return false
	}
	return !slices.ContainsFunc(fileKeys, func(key encryptionKey) bool { return !slices.Contains(savedKeys, key) })
}

func encryptionKeys(file pki.Secret) ([]encryptionKey, error) {
	var config struct {
		Resources []struct {
			Providers []map[string]struct {
				Keys []struct{ Name, Secret string }
			}
		}
	}
	if err := json.Unmarshal([]byte(file.Reveal()), &config); err != nil {
		return nil, err
	}
	var keys []encryptionKey
	for _, resource := range config.Resources {
		for _, providers := range resource.Providers {
			for provider, settings := range providers {
				for _, key := range settings.Keys {
					keys = append(keys, encryptionKey{provider: provider, name: key.Name, secret: key.Secret})
				}
			}
		}
	}
	return keys, nil
}
