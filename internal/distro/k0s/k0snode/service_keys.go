package k0snode

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/workloads"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// keyFindings is how a controller's service keys compare with the store's.
type keyFindings struct {
	item report.Item
	disk rollout.Keys
	span rollout.Span
	// next is the next safe state of the keys, or nil. files has it, and summary describes it.
	next    *rollout.Keys
	files   []host.File
	summary string
	// loss is what that state takes away from workloads.
	loss workloads.Loss
	// otherCluster says why the keys on disk cannot be rotated to the store's.
	otherCluster string
}

// observeKeys treats sa.key and sa.pub as the one file that the store keeps.
func (m Machine) observeKeys(stored *identity.ServiceKeys) (keyFindings, error) {
	keyFile := m.layout.PKI(k0s.ServiceKey)
	publicFile := m.layout.PKI(k0s.ServicePublicKey)
	key, keyErr := m.host.Read(keyFile)
	public, publicErr := m.host.Read(publicFile)
	if keyErr != nil || publicErr != nil {
		// See CreateKeyPair in k0sproject/k0s, pkg/certificate/manager.go.
		return keyFindings{
			item:         absentItem(stored.Kind, stored.Generation),
			otherCluster: fmt.Sprintf("%s or %s cannot be read, and k0s replaces both at its next start if one is missing; `k3spki install` puts it back", keyFile, publicFile),
		}, nil
	}
	held, err := k0s.JoinServiceKeys(pki.NewSecret(key), public)
	if err != nil {
		return keyFindings{
			item:         generationItem(stored.Kind, stored.Generation, 0),
			otherCluster: fmt.Sprintf("%s and %s: %v; copy both from another controller", keyFile, publicFile, err),
		}, nil
	}
	return m.compareKeys(held, stored)
}

// compareKeys finds the next step from the keys that the controller holds.
func (m Machine) compareKeys(held pki.Secret, stored *identity.ServiceKeys) (keyFindings, error) {
	generation, hasSurplus := steps.PlaceServiceKey(held, stored)
	found := keyFindings{
		item: generationItem(stored.Kind, stored.Generation, generation),
		span: rollout.NewSpan(generation, stored.RetireBefore, hasSurplus),
		disk: digestKeys(held),
	}
	next, summary, err := steps.NextServiceKey(held, stored)
	if errors.Is(err, steps.ErrOtherCluster) {
		found.otherCluster = fmt.Sprintf("%s: %v", m.layout.PKI(k0s.ServiceKey), err)
		return found, nil
	}
	if err != nil || summary == "" {
		return found, err
	}
	if found.item.Lag == 0 {
		// The signer is current, so the step is to drop the old keys.
		found.item.Disk += " + retired"
		found.item.Lag = 1
	}
	pair, err := k0s.Spec.KeyFiles(&identity.ServiceKeys{ServiceKey: next})
	if err != nil {
		return keyFindings{}, err
	}
	// sa.pub is written first. It has the old signer too, so it suits either sa.key.
	slices.Reverse(pair)
	found.files = host.Place(m.layout.PKI(""), pair, time.Time{})
	found.next = new(digestKeys(next))
	found.summary = summary
	found.loss = workloads.LossOf(steps.Set{ServiceKey: held}, steps.Set{ServiceKey: next}, time.Time{})
	return found, nil
}

// digestKeys takes a file that has been read or made here, so it parses.
func digestKeys(file pki.Secret) rollout.Keys {
	keys, _ := pki.ParsePublicKeys(file.Reveal())
	digests := make([]string, len(keys))
	for i, key := range keys {
		text, _ := pki.EncodePublicKeys(key)
		digests[i] = steps.Digest(text)
	}
	return rollout.Keys{Signer: digests[0], Trusted: strings.Join(digests, " ")}
}
