package k0snode

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/k3spki/terraform-provider-k3spki/internal/distro"
	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/fetch"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/kube"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/material"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/status"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
)

// changes is the files that Observe found wanting, in the order of their writing.
type changes struct{ tokens, cas, keys []host.File }

// Observe implements member.Machine.
func (m *Machine) Observe(_ context.Context, view *rollout.View, stored *fetch.Material, roster kube.Roster) ([]status.Item, error) {
	if stored == nil || m.facts.Agent != (stored.CA == nil) {
		return nil, nil
	}
	files := &rollout.Files{Serials: rollout.Serials{CA: stored.Trust.Serial}, Servers: roster.Present}
	ca, err := m.observeCAs(files, stored, view.Now)
	if view.Files = files; err != nil || m.facts.Agent {
		return []status.Item{ca}, err
	}
	files.ServiceKeys, files.ServerToken, files.AgentToken = stored.ServiceKeys.Serial, stored.ServerToken.Generation, stored.AgentToken.Generation
	keys, err := m.observeKeys(files, stored.ServiceKeys)
	if err != nil {
		return nil, err
	}
	manifests, err := Manifests(m.layout, *stored)
	if err != nil {
		files.Refusal = err.Error()
	} else if m.changes.tokens, err = m.host.Changed(manifests); err != nil {
		return nil, err
	}
	files.Tokens = len(m.changes.tokens) > 0
	if loaded := view.Memory.Loaded; view.Health == rollout.Ready {
		for _, item := range []*status.Item{&ca, &keys} {
			if item.Served = item.Disk; loaded != nil && loaded.Boot == view.Boot && loaded.Holding != files.Disk {
				item.Served, item.Lag = "awaits a restart", max(1, item.Lag)
			}
		}
	}
	return []status.Item{ca, keys, m.tokenItem(identity.RoleServer, stored.ServerToken), m.tokenItem(identity.RoleAgent, stored.AgentToken)}, nil
}

// Configure implements member.Machine.
func (m *Machine) Configure(config rollout.Config) error {
	var files []host.File
	if config.ServerToken != 0 {
		files = append(files, m.changes.tokens...)
	}
	if config.CAs {
		files = append(files, m.changes.cas...)
	}
	if config.Keys {
		files = append(files, m.changes.keys...)
	}
	for i := range files {
		files[i].Owner = m.host.OwnerOf(files[i].Path)
	}
	return m.host.Update(files...)
}

// Manifests returns the Secrets of both join tokens. Only the leader's disk
// counts, so every controller gets the same.
func Manifests(layout k0s.Layout, stored fetch.Material) ([]host.File, error) {
	if stored.AgentToken.Current().Equal(stored.ServerToken.Current()) {
		return nil, identity.ErrSameTokens
	}
	manifest := func(role identity.Role, token *identity.Token) host.File {
		return host.File{Path: layout.Manifest(role), Content: k0s.DeriveToken(role, token.Current()).Manifest(), Mode: 0o600, DirMode: 0o755}
	}
	return []host.File{manifest(identity.RoleServer, stored.ServerToken), manifest(identity.RoleAgent, stored.AgentToken)}, nil
}

func item(kind identity.Kind, stored, disk int) status.Item {
	item := status.Item{Name: string(kind), Stored: strconv.Itoa(stored), Disk: "other", Lag: max(0, stored-disk)}
	if disk > 0 {
		item.Disk = strconv.Itoa(disk)
	}
	return item
}

func absent(kind identity.Kind, stored int) status.Item {
	return status.Item{Name: string(kind), Stored: strconv.Itoa(stored), Lag: stored}
}

func (m *Machine) tokenItem(role identity.Role, token *identity.Token) status.Item {
	text, err := m.host.Read(m.layout.Manifest(role))
	if err != nil {
		return absent(token.Kind, token.Generation) // as after an import
	}
	return item(token.Kind, token.Generation, 1+slices.IndexFunc(token.Passwords, func(password identity.Password) bool {
		return k0s.DeriveToken(role, password.Text).Manifest().Reveal() == text
	}))
}

// observeKeys treats sa.key and sa.pub as the one file that k3s has.
func (m *Machine) observeKeys(files *rollout.Files, stored *identity.ServiceKeys) (status.Item, error) {
	keyFile, publicFile := m.layout.PKI(distro.K0sServiceKey), m.layout.PKI(distro.K0sServicePub)
	key, keyErr := m.host.Read(keyFile)
	public, publicErr := m.host.Read(publicFile)
	if errors.Join(keyErr, publicErr) != nil {
		files.Foreign = fmt.Sprintf("%s or %s cannot be read, and k0s replaces both at its next start if one is missing; `k3spki install` puts it back", keyFile, publicFile)
		return absent(stored.Kind, stored.Generation), nil
	}
	have, err := k0s.JoinServiceKeys(pki.NewSecret(key), public)
	if err != nil {
		files.Foreign = fmt.Sprintf("%s and %s: %v; copy both from another controller", keyFile, publicFile, err)
		return item(stored.Kind, stored.Generation, 0), nil
	}
	signer, err := pki.ParseKey(have)
	if err != nil {
		return status.Item{}, err
	}
	files.Disk.Keys = digestKeys(have)
	found := item(stored.Kind, stored.Generation, stored.GenerationOf(signer.Public()))
	next, summary, err := material.NextServiceKey(have, stored)
	switch {
	case errors.Is(err, material.ErrForeign):
		files.Foreign = fmt.Sprintf("%s: %v", keyFile, err)
		return found, nil
	case err != nil || summary == "":
		return found, err
	case found.Lag == 0:
		found.Disk, found.Lag = found.Disk+" + retired", 1
	}
	pair, err := distro.ServiceKeyFiles(identity.K0s, &identity.ServiceKeys{ServiceKey: next})
	// sa.pub goes first: it has the old signer too, so either half suits it.
	slices.Reverse(pair)
	m.changes.keys, files.Keys, files.Summary = host.Place(m.layout.PKI(""), pair, time.Time{}), new(digestKeys(next)), summary
	return found, err
}

// digestKeys takes a file that has been read or made here, so it parses.
func digestKeys(file pki.Secret) rollout.Keys {
	keys, _ := pki.ParsePublicKeys(file.Reveal())
	digest := func(key crypto.PublicKey) string {
		text, _ := pki.EncodePublicKeys(key)
		return material.Digest(text)
	}
	digests := make([]string, len(keys))
	for i, key := range keys {
		digests[i] = digest(key)
	}
	return rollout.Keys{Signer: digests[0], Trusted: strings.Join(digests, " ")}
}
