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

	"github.com/k3spki/terraform-provider-k3spki/internal/distro/k0s"
	"github.com/k3spki/terraform-provider-k3spki/internal/identity"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/host"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/records"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/rollout"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/steps"
	"github.com/k3spki/terraform-provider-k3spki/internal/node/syncer"
	"github.com/k3spki/terraform-provider-k3spki/internal/pki"
	"github.com/k3spki/terraform-provider-k3spki/internal/report"
)

// changes is the files that Observe found wanting, in the order of their writing.
type changes struct{ tokens, cas, keys []host.File }

// Observe implements syncer.Machine.
func (m *Machine) Observe(_ context.Context, known syncer.Known) (syncer.Findings, error) {
	stored := known.Stored
	// An agent's records are of no use to a controller, nor the other way round.
	if stored == nil || m.facts.IsAgent != (stored.CA == nil) {
		return syncer.Findings{}, nil
	}
	files := &rollout.Files{Serials: rollout.Serials{CA: stored.Trust.Serial}, Servers: known.Servers.Present}
	items, err := m.observeFiles(files, known.View, stored)
	return syncer.Findings{Files: files, Items: items, ReplaceFiles: m.replaceFiles}, err
}

// observeFiles fills in files, and describes the node's identity.
func (m *Machine) observeFiles(files *rollout.Files, view rollout.View, stored *records.Records) ([]report.Item, error) {
	ca, err := m.observeCAs(files, stored, view.Now)
	if err != nil || m.facts.IsAgent {
		return []report.Item{ca}, err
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
		for _, item := range []*report.Item{&ca, &keys} {
			if item.Served = item.Disk; loaded != nil && loaded.StartID == view.StartID && loaded.Digests != files.Disk {
				item.Served, item.Lag = "awaits a restart", max(1, item.Lag)
			}
		}
	}
	return []report.Item{ca, keys, m.tokenItem(identity.RoleServer, stored.ServerToken), m.tokenItem(identity.RoleAgent, stored.AgentToken)}, nil
}

func (m *Machine) replaceFiles(replace rollout.Replacement) error {
	var files []host.File
	if replace.Tokens {
		files = append(files, m.changes.tokens...)
	}
	if replace.CAs {
		files = append(files, m.changes.cas...)
	}
	if replace.Keys {
		files = append(files, m.changes.keys...)
	}
	for i := range files {
		files[i].Owner = m.host.OwnerOf(files[i].Path)
	}
	return m.host.Update(files...)
}

// Manifests returns the Secrets of both join tokens. Only the leader's disk
// counts, so every controller gets the same.
func Manifests(layout k0s.Layout, stored records.Records) ([]host.File, error) {
	if stored.AgentToken.Current().Equal(stored.ServerToken.Current()) {
		return nil, identity.ErrSameTokens
	}
	manifest := func(role identity.Role, token *identity.Token) host.File {
		return host.File{Path: layout.Manifest(role), Content: k0s.DeriveToken(role, token.Current()).Manifest(), Mode: 0o600, DirMode: 0o755}
	}
	return []host.File{manifest(identity.RoleServer, stored.ServerToken), manifest(identity.RoleAgent, stored.AgentToken)}, nil
}

func item(kind identity.Kind, stored, disk int) report.Item {
	item := report.Item{Name: string(kind), Stored: strconv.Itoa(stored), Disk: "other", Lag: max(0, stored-disk)}
	if disk > 0 {
		item.Disk = strconv.Itoa(disk)
	}
	return item
}

func absent(kind identity.Kind, stored int) report.Item {
	return report.Item{Name: string(kind), Stored: strconv.Itoa(stored), Lag: stored}
}

func (m *Machine) tokenItem(role identity.Role, token *identity.Token) report.Item {
	text, err := m.host.Read(m.layout.Manifest(role))
	if err != nil {
		return absent(token.Kind, token.Generation) // as after an import
	}
	return item(token.Kind, token.Generation, 1+slices.IndexFunc(token.Passwords, func(password identity.Password) bool {
		return k0s.DeriveToken(role, password.Text).Manifest().Reveal() == text
	}))
}

// observeKeys treats sa.key and sa.pub as the one file that k3s has.
func (m *Machine) observeKeys(files *rollout.Files, stored *identity.ServiceKeys) (report.Item, error) {
	keyFile, publicFile := m.layout.PKI(k0s.ServiceKey), m.layout.PKI(k0s.ServicePublicKey)
	key, keyErr := m.host.Read(keyFile)
	public, publicErr := m.host.Read(publicFile)
	if errors.Join(keyErr, publicErr) != nil {
		files.OtherCluster = fmt.Sprintf("%s or %s cannot be read, and k0s replaces both at its next start if one is missing; `k3spki install` puts it back", keyFile, publicFile)
		return absent(stored.Kind, stored.Generation), nil
	}
	have, err := k0s.JoinServiceKeys(pki.NewSecret(key), public)
	if err != nil {
		files.OtherCluster = fmt.Sprintf("%s and %s: %v; copy both from another controller", keyFile, publicFile, err)
		return item(stored.Kind, stored.Generation, 0), nil
	}
	signer, err := pki.ParseKey(have)
	if err != nil {
		return report.Item{}, err
	}
	files.Disk.Keys = digestKeys(have)
	found := item(stored.Kind, stored.Generation, stored.GenerationOf(signer.Public()))
	next, summary, err := steps.NextServiceKey(have, stored)
	switch {
	case errors.Is(err, steps.ErrOtherCluster):
		files.OtherCluster = fmt.Sprintf("%s: %v", keyFile, err)
		return found, nil
	case err != nil || summary == "":
		return found, err
	case found.Lag == 0:
		found.Disk, found.Lag = found.Disk+" + retired", 1
	}
	pair, err := k0s.Spec.KeyFiles(&identity.ServiceKeys{ServiceKey: next})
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
		return steps.Digest(text)
	}
	digests := make([]string, len(keys))
	for i, key := range keys {
		digests[i] = digest(key)
	}
	return rollout.Keys{Signer: digests[0], Trusted: strings.Join(digests, " ")}
}
